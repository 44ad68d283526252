package setup

import (
	"io"
	"net/http"
	"net/url"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/statelock/statelock/backend"
	"github.com/statelock/statelock/internal/engine/handle"
	"github.com/statelock/statelock/internal/testbed"
)

func TestMain(m *testing.M) { os.Exit(testbed.Main(m)) }

// A recorder sends every request to one loopback server, and keeps the body of each CreateBucket.
type recorder struct {
	to        *url.URL
	transport http.Transport
	creates   []string
}

func (r *recorder) Do(req *http.Request) (*http.Response, error) {
	req = req.Clone(req.Context())
	req.URL.Scheme, req.URL.Host = r.to.Scheme, r.to.Host
	if req.Method == http.MethodPut && strings.Trim(req.URL.Path, "/") == "tfstate" && !req.URL.Query().Has("versioning") {
		var body []byte
		if req.Body != nil {
			var err error
			if body, err = io.ReadAll(req.Body); err != nil {
				return nil, err
			}
		}
		// The fake takes no configuration.
		r.creates, req.Body, req.ContentLength = append(r.creates, string(body)), nil, 0
	}
	if req.URL.Query().Has("versioning") {
		// It also panics on some deletes in a versioned bucket, so it gets none.
		return &http.Response{StatusCode: http.StatusOK, Header: http.Header{}, Body: http.NoBody, Request: req}, nil
	}
	return r.transport.RoundTrip(req)
}

func TestABucketOnAWSIsCreatedInItsRegion(t *testing.T) {
	t.Parallel()
	for region, constrained := range map[string]bool{"us-east-1": false, "eu-west-1": true} {
		t.Run(region, func(t *testing.T) {
			t.Parallel()
			server := testbed.NewFakeS3(t)
			to, err := url.Parse(server.Endpoint)
			if err != nil {
				t.Fatal(err)
			}
			client, config := &recorder{to: to}, server.Config(t)
			config.BaseEndpoint, config.HTTPClient, config.Region = nil, client, region
			b, err := backend.Open(t.Context(), backend.Config{
				Bucket: "tfstate", Key: "app.tfstate", AWS: &config,
				Endpoints: backend.Endpoints{S3: "https://s3." + region + ".amazonaws.com"}, UsePathStyle: new(true),
			})
			if err != nil {
				t.Fatal(err)
			}
			s := handle.Unwrap(b)
			defer s.Close()
			result, err := Run(t.Context(), s, Options{Timeout: time.Minute, Say: func(string) {}})
			if err != nil || result.BucketStatus != Created || len(client.creates) != 1 {
				t.Fatalf("got %+v and %v, after %q", result, err, client.creates)
			}
			if body := client.creates[0]; constrained && !strings.Contains(body, "<LocationConstraint>"+region+"<") || !constrained && body != "" {
				t.Errorf("CreateBucket's body is %q", body)
			}
		})
	}
}
