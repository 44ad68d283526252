package s3store_test

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"github.com/statelock/statelock/internal/store/s3store"
	"github.com/statelock/statelock/internal/testbed"
)

// answering returns a bucket on AWS whose every request gets this answer, and goes nowhere.
func answering(t *testing.T, status int, body string) *s3store.Bucket {
	client := s3.New(s3.Options{
		Region: "us-east-1", Credentials: aws.AnonymousCredentials{},
		HTTPClient: smithyhttp.ClientDoFunc(func(*http.Request) (*http.Response, error) {
			return &http.Response{StatusCode: status, Header: http.Header{"X-Amz-Request-Id": {"1"}}, Body: io.NopCloser(strings.NewReader(body))}, nil
		}),
	})
	bucket, err := s3store.New(client, s3store.Options{Bucket: "states"})
	testbed.Must(t, err)
	return bucket
}

func TestVersionsAndMarkersKeepTheirOrder(t *testing.T) {
	entry := func(kind, id string, second int) string {
		return fmt.Sprintf(`<%s><Key>a+b%%2Bc</Key><VersionId>%s</VersionId><IsLatest>%t</IsLatest><LastModified>2026-01-02T03:04:0%d.000Z</LastModified></%[1]s>`,
			kind, id, id == "1", second)
	}
	for name, entries := range map[string]string{
		"within one second":   entry("DeleteMarker", "1", 0) + entry("Version", "2", 0) + entry("DeleteMarker", "3", 0) + entry("Version", "4", 0),
		"with versions first": entry("Version", "2", 3) + entry("Version", "4", 1) + entry("DeleteMarker", "1", 3) + entry("DeleteMarker", "3", 2),
	} {
		bucket := answering(t, http.StatusOK, `<ListVersionsResult><Name>states</Name><EncodingType>url</EncodingType>`+entries+`</ListVersionsResult>`)
		got := ""
		for page, err := range bucket.VersionPages(t.Context(), "a b+c") {
			testbed.Must(t, err)
			for _, v := range page {
				got += fmt.Sprint(v.ID, ":", v.Marker, " ")
			}
		}
		testbed.Equal(t, name, got, "1:true 2:false 3:true 4:false ")
	}
}

func TestObjectLocksRefusalIsToldFromADenial(t *testing.T) {
	for message, want := range map[string]bool{
		"Access Denied because object protected by object lock.":           true,
		"User is not authorized on resource arn:aws:s3:::object-lock-test": false,
	} {
		bucket := answering(t, http.StatusForbidden, `<Error><Code>AccessDenied</Code><Message>`+message+`</Message></Error>`)
		_, err := bucket.Remove(t.Context(), s3store.Version{Key: "k", ID: "1"})
		testbed.Equal(t, message, errors.Is(err, s3store.ErrRetained), want)
	}
}
