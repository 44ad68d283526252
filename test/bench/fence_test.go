package bench_test

import (
	"crypto/tls"
	"flag"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/statelock/statelock/internal/record"
	"github.com/statelock/statelock/internal/testbed"
	"github.com/statelock/statelock/internal/testbed/clients"
	"github.com/statelock/statelock/internal/testbed/tools"
)

var uploadSize = flag.Int64("upload", 1024, "how many MiB pass through the fence")

// BenchmarkFenceThroughput compares an upload to the bucket's address under lockctl wrap
// with the same upload made directly.
func BenchmarkFenceThroughput(b *testing.B) {
	measure, client := newMeter(b), filepath.Join(b.TempDir(), "terraform")
	testbed.Must(b, os.Rename(build(b, "upload"), client))
	for _, scheme := range []string{"https", "http"} {
		b.Run(scheme, func(b *testing.B) {
			minio := testbed.NewMinIO(b, testbed.MinIOOptions{TLS: scheme == "https"})
			sandbox := clients.SandboxOn(b, clients.Backend{Servers: &testbed.Servers{S3: minio}, Bucket: minio.Bucket(b), Mode: clients.Lockfile})
			store := withSink(b, minio, func() string {
				info := record.DecodeLockfile([]byte(sandbox.Object(key + ".tflock"))).Info
				return fmt.Sprint(info.ID, info.Path, info.Created)
			})
			c := clients.New(b, tools.Terraform, clients.Backend{
				Servers: &testbed.Servers{S3: store}, Bucket: sandbox.Bucket, Key: key, Mode: clients.Lockfile,
			})
			c.Init(b)
			reportFile := filepath.Join(b.TempDir(), "report")
			c.Env = []string{
				"UPLOAD_URL=" + store.Endpoint + sinkPath, fmt.Sprint("UPLOAD_BYTES=", *uploadSize*mebibyte),
				"UPLOAD_REPORT=" + reportFile, "SSL_CERT_FILE=" + store.CAFile,
			}
			upload := func(cmd *exec.Cmd, wantFence bool) (elapsed time.Duration, peak int64) {
				cmd.Env = c.Environ()
				_, peak = measure(cmd)
				written, err := os.ReadFile(reportFile)
				testbed.Must(b, err)
				var fenced bool
				_, err = fmt.Sscan(string(written), &elapsed, &fenced)
				testbed.Must(b, err)
				testbed.Equal(b, "that the upload went through the fence", fenced, wantFence)
				return elapsed, peak
			}

			var directTimes, fencedTimes []time.Duration
			var highest int64
			for range 5 {
				elapsed, _ := upload(exec.Command(client), false)
				directTimes = append(directTimes, elapsed)
				elapsed, peak := upload(c.Lockctl(b, "wrap", "--", client, "apply"), true)
				fencedTimes, highest = append(fencedTimes, elapsed), max(highest, peak)
			}
			direct, fenced := median(directTimes), median(fencedTimes)
			report(b, float64(*uploadSize)/direct.Seconds(), "direct-MiB/s", true)
			report(b, float64(*uploadSize)/fenced.Seconds(), "fenced-MiB/s", true)
			report(b, float64(direct)/float64(fenced), "of-direct", fenced <= 2*direct)
			report(b, float64(highest)/mebibyte, "MiB", highest < 40*mebibyte)
		})
	}
}

const sinkPath = "/sink"

// withSink returns the store at an address that clients proxy. What is put to sinkPath
// there is dropped, since MinIO's own work would hide the cost of the fence. A GET describes the lock.
func withSink(b *testing.B, store *testbed.Server, describeLock func() string) *testbed.Server {
	upstream, err := url.Parse(store.Endpoint)
	testbed.Must(b, err)
	toStore := httputil.NewSingleHostReverseProxy(upstream)
	toStore.Transport = store.Config(b).HTTPClient.(*http.Client).Transport
	front := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != sinkPath {
			toStore.ServeHTTP(w, r)
		} else if r.Method == http.MethodGet {
			_, _ = io.WriteString(w, describeLock())
		} else if n, _ := io.Copy(io.Discard, r.Body); n != *uploadSize*mebibyte {
			w.WriteHeader(http.StatusBadRequest)
		}
	}))
	b.Cleanup(front.Close)
	if store.CAFile == "" {
		front.Start()
	} else {
		certificate, err := tls.LoadX509KeyPair(store.CAFile, filepath.Join(filepath.Dir(store.CAFile), "private.key"))
		testbed.Must(b, err)
		front.TLS = &tls.Config{Certificates: []tls.Certificate{certificate}}
		front.StartTLS()
	}
	return store.Via(strings.Replace(front.URL, "127.0.0.1", "LOCALHOST", 1))
}
