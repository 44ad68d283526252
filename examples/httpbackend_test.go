package examples_test

import (
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os/exec"
	"regexp"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/statelock/statelock/internal/testbed"
	"github.com/statelock/statelock/internal/testbed/clients"
	"github.com/statelock/statelock/internal/testbed/faultproxy"
	"github.com/statelock/statelock/internal/testbed/tools"
)

const httpBackend = `terraform {
  backend "http" {
    address        = %[1]q
    lock_address   = %[1]q
    unlock_address = %[1]q
    username       = "terraform"
    retry_max      = 150
    retry_wait_max = 1
  }
}
`

// slowResource keeps an apply in its middle until the file "proceed" exists, or its directory is gone.
const slowResource = `resource "terraform_data" "slow" {
  provisioner "local-exec" {
    command = "while [ -e main.tf ] && [ ! -e proceed ]; do sleep 0.1; done"
  }
}
`

// A front gives a server one address across its restarts, as a load balancer does.
type front struct {
	url      string
	upstream atomic.Pointer[url.URL]
	// failed counts the requests that found the server down.
	failed atomic.Int32
}

func newFront(t *testing.T) *front {
	f := &front{}
	server := httptest.NewServer(&httputil.ReverseProxy{
		Rewrite:  func(r *httputil.ProxyRequest) { r.SetURL(f.upstream.Load()) },
		ErrorLog: log.New(io.Discard, "", 0),
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, _ error) {
			f.failed.Add(1)
			w.WriteHeader(http.StatusBadGateway)
		},
	})
	t.Cleanup(server.Close)
	f.url = server.URL
	return f
}

func (f *front) sendTo(t *testing.T, address string) {
	upstream, err := url.Parse(address)
	testbed.Must(t, err)
	f.upstream.Store(upstream)
}

func TestAnApplyThroughTheHTTPBackendOutlivesTheServerAndKeepsTheS3BackendOut(t *testing.T) {
	t.Parallel()
	const key = "team/app.tfstate"
	program := build(t, "httpbackend")
	noInternet := []string{"HTTP_PROXY=" + testbed.ClosedEndpoint(), "HTTPS_PROXY=" + testbed.ClosedEndpoint()}

	bare := exec.Command(program, "-bucket", "acme-state")
	bare.Env = slices.Concat(testbed.Env(), noInternet, []string{"HTTPBACKEND_TOKEN="})
	testbed.WantText(t, clients.WantExit(t, 1, clients.Run(t, bare)).Stderr, "set HTTPBACKEND_TOKEN")
	testbed.WantText(t, clients.Run(t, exec.Command(program, "-h")).Stderr, `(default "127.0.0.1:`)

	for name, c := range map[string]struct {
		client tools.Program
		mode   clients.Mode
	}{"terraform": {tools.Terraform, clients.Dual}, "tofu": {tools.OpenTofu, clients.Lockfile}} {
		t.Run(name, func(t *testing.T) {
			if c.client != tools.Terraform {
				testbed.OnlyLong(t)
			}
			t.Parallel()
			b, entrance := clients.NewSandbox(t, c.mode), newFront(t)
			onS3, onHTTP := b.Client(c.client, key), b.Client(c.client, key)
			onS3.Init(t)
			bucket := faultproxy.New(t, b.Servers.S3.Endpoint)
			route := testbed.Servers{S3: b.Servers.S3.Via(bucket.URL), DynamoDB: b.Servers.DynamoDB}
			start := func() *clients.Running {
				cmd := exec.Command(program, "-bucket", b.Bucket, "-listen", "127.0.0.1:0")
				if c.mode == clients.Dual {
					cmd.Args = append(cmd.Args, "-table", b.Table)
				}
				cmd.Env = slices.Concat(route.Env(), noInternet, []string{"HTTPBACKEND_TOKEN=dummy"})
				server := clients.Start(t, cmd)
				server.WaitFor(t, "/states/")
				entrance.sendTo(t, regexp.MustCompile(`http://127\.0\.0\.1:\d+`).FindString(server.Output()))
				return server
			}
			kill := func(server *clients.Running) {
				entrance.sendTo(t, testbed.ClosedEndpoint()) // Another program may get the port.
				server.Kill()
			}
			wantBlocked := func() {
				t.Helper()
				result := clients.WantExit(t, 1, onS3.Run(t, "plan", "-input=false"))
				testbed.WantText(t, result.Output, "Error acquiring the state lock", "OperationTypeApply")
			}

			server := start()
			onHTTP.WriteFile(t, "backend.tf", fmt.Sprintf(httpBackend, entrance.url+"/states/"+key))
			onHTTP.WriteFile(t, "slow.tf", slowResource)
			onHTTP.Env = slices.Concat(noInternet, []string{"TF_HTTP_PASSWORD=dummy"})
			onHTTP.Init(t)
			bucket.ResetLog()
			apply := onHTTP.Start(t, "apply", "-auto-approve", "-input=false", "-var=value=through the server")
			apply.WaitFor(t, "Executing:")
			wantBlocked()

			// The first restart goes unnoticed. The second is under way when the client saves its state.
			kill(server)
			wantBlocked()
			server = start()
			wantBlocked()
			kill(server)
			failed := entrance.failed.Load()
			onHTTP.WriteFile(t, "proceed", "")
			testbed.Eventually(t, "a request to find the server down", func() bool { return entrance.failed.Load() > failed })
			wantBlocked()
			start()
			testbed.WantText(t, clients.WantExit(t, 0, apply.Wait(t)).Output, "Apply complete! Resources: 2 added")

			// The lockfile was in place between those tries too: its only delete was the last request.
			release, requests := faultproxy.S3(http.MethodDelete, ".tflock"), bucket.Log()
			testbed.Equal(t, "the deletes of the lockfile", len(bucket.Log(release)), 1)
			testbed.Equal(t, "that the delete came last", release(requests[len(requests)-1].Request), true)
			onS3.WriteFile(t, "slow.tf", slowResource)
			onS3.MustRun(t, "plan", "-detailed-exitcode", "-input=false", "-var=value=through the server")

			killed := onHTTP.Start(t, "apply", "-var=value=never") // It holds the lock at its prompt.
			killed.WaitFor(t, "Enter a value")
			killed.Kill()
			onHTTP.MustRun(t, "force-unlock", "-force", lockID(onS3.Run(t, "plan", "-input=false")))
			onS3.MustRun(t, "plan", "-input=false")
		})
	}
}
