package s3lock_test

import (
	"errors"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/statelock/statelock/backend/s3lock"
	"github.com/statelock/statelock/lock"
)

// A fakeAWS answers in place of the network, so no request here leaves the process.
type fakeAWS func(*http.Request) (status int, header http.Header, body string)

func (f fakeAWS) Do(req *http.Request) (*http.Response, error) {
	status, header, body := f(req)
	header.Set("X-Amz-Request-Id", "1")
	return &http.Response{StatusCode: status, Header: header, Body: io.NopCloser(strings.NewReader(body)), Request: req}, nil
}

func (f fakeAWS) locker(t *testing.T, cfg s3lock.Config) *s3lock.Locker {
	t.Helper()
	locker, err := s3lock.New(s3.New(s3.Options{
		Region: "us-west-2", HTTPClient: f, Credentials: credentials.NewStaticCredentialsProvider("dummy", "dummy", ""),
	}), cfg)
	if err != nil {
		t.Fatal(err)
	}
	return locker
}

// emptyBucket accepts every write, and has no object.
func emptyBucket(req *http.Request) (int, http.Header, string) {
	if req.Method == http.MethodGet {
		return http.StatusNotFound, http.Header{}, "<Error><Code>NoSuchKey</Code></Error>"
	}
	return http.StatusOK, http.Header{"Etag": {`"1"`}}, ""
}

func lockAndUnlock(t *testing.T, l lock.Locker) error {
	hold, err := l.Lock(t.Context(), "app.tfstate", lock.Request{})
	if err != nil {
		return err
	}
	return hold.Unlock(t.Context())
}

func TestARedirectIsFollowedOnlyToTheSameBucketOnAWS(t *testing.T) {
	t.Parallel()
	const home = "states.s3.us-west-2.amazonaws.com"
	for host, followed := range map[string]bool{
		"states.s3-us-west-2.amazonaws.com": true, "others.s3-us-west-2.amazonaws.com": false, "states.s3.example.com": false,
	} {
		t.Run(host, func(t *testing.T) {
			t.Parallel()
			reached := false
			err := lockAndUnlock(t, fakeAWS(func(req *http.Request) (int, http.Header, string) {
				if req.URL.Host == home {
					return http.StatusTemporaryRedirect, http.Header{"Location": {"https://" + host + req.URL.Path}},
						"<Error><Code>TemporaryRedirect</Code></Error>"
				}
				reached = true
				return emptyBucket(req)
			}).locker(t, s3lock.Config{Bucket: "states"}))
			if reached != followed || (err == nil) != followed || err != nil && !strings.Contains(err.Error(), "was redirected") {
				t.Errorf("reached the host: %v; error: %v", reached, err)
			}
		})
	}
}

func TestADirectoryBucketOnAWSCostsTwoRequestsAndItsSession(t *testing.T) {
	t.Parallel()
	var sent []string
	err := lockAndUnlock(t, fakeAWS(func(req *http.Request) (int, http.Header, string) {
		if req.URL.Query().Has("session") {
			return http.StatusOK, http.Header{}, "<R><Credentials><AccessKeyId>a</AccessKeyId><SecretAccessKey>s</SecretAccessKey>" +
				"<SessionToken>t</SessionToken><Expiration>2999-01-01T00:00:00Z</Expiration></Credentials></R>"
		}
		sent = append(sent, req.Method+req.Header.Get("Content-Md5"))
		return emptyBucket(req)
	}).locker(t, s3lock.Config{Bucket: "states--usw2-az1--x-s3"}))
	if err != nil || !slices.Equal(sent, []string{http.MethodPut, http.MethodDelete}) {
		t.Errorf("sent %q; error: %v", sent, err)
	}
}

func TestALockfileAloneIsRefusedOnAMultiRegionAccessPoint(t *testing.T) {
	t.Parallel()
	l := fakeAWS(emptyBucket).locker(t, s3lock.Config{Bucket: "arn:aws:s3::111122223333:accesspoint/abcdefghijklm.mrap", TrustStore: true})
	if err := lockAndUnlock(t, l); !errors.Is(err, lock.ErrUnsafeStore) || !strings.Contains(err.Error(), "Multi-Region Access Point") {
		t.Errorf("got %v", err)
	}
}
