package testbed_test

import (
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/statelock/statelock/internal/testbed"
)

func TestMotoBehindAWSNamesGrantsOneConditionalWrite(t *testing.T) {
	t.Parallel()
	names := testbed.BehindAWSNames(t, testbed.SharedMoto(t))
	bucket, client := names.Servers.Bucket(t), names.Servers.S3.S3Client(t)
	var granted atomic.Int32
	var writers sync.WaitGroup
	for range 16 {
		writers.Go(func() {
			if _, err := client.PutObject(t.Context(), probeInput(bucket)); err == nil {
				granted.Add(1)
			}
		})
	}
	writers.Wait()
	testbed.Equal(t, "the number of writes granted", granted.Load(), 1)
	testbed.Equal(t, "the host", names.Hosts()[0], bucket+".s3.us-east-1.amazonaws.com")
}

func TestAWSNamesForwardToNoOtherHost(t *testing.T) {
	t.Parallel()
	other := httptest.NewTLSServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("the other host was reached") }))
	defer other.Close()
	server := testbed.BehindAWSNames(t, testbed.NewFakeS3(t)).Servers.S3
	transport := other.Client().Transport.(*http.Transport)
	proxyFor := server.Config(t).HTTPClient.(*http.Client).Transport.(*http.Transport).Proxy
	proxy, err := proxyFor(httptest.NewRequest(http.MethodGet, "https://s3.amazonaws.com", nil))
	testbed.Must(t, err)
	transport.Proxy = http.ProxyURL(proxy)
	_, err = other.Client().Get(other.URL) //nolint:bodyclose // There is no response.
	testbed.WantError(t, err, nil, "Forbidden")
}
