//go:build linux || darwin

package wrap_test

import (
	"crypto/tls"
	"flag"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/statelock/statelock/internal/testbed"
	"github.com/statelock/statelock/internal/testbed/clients"
	"github.com/statelock/statelock/internal/testbed/tools"
)

var rounds = flag.Int("rounds", 0, "run every combination of client, mode, transport and fault this often (default: a sample, once)")

const (
	applyFirst = " -- TF apply -auto-approve -var=value=first"
	// headStart is how long the process that wakes first has to itself.
	headStart = 500 * time.Millisecond
)

// A fault takes a job's lock from it, calls succeed, and lets the job go on. With
// clientFirst the client tries to save before lockctl can know; otherwise after.
type fault struct {
	name   string
	happen func(s *stack, j *job, w *wire, clientFirst bool, succeed func())
}

var faults = []fault{
	{"frozen", func(_ *stack, j *job, _ *wire, clientFirst bool, succeed func()) {
		j.signalGroup(syscall.SIGSTOP)
		succeed()
		if clientFirst {
			j.finishApply()
			testbed.Must(j.t, syscall.Kill(j.client, syscall.SIGCONT))
			_ = syscall.Kill(j.provisioner, syscall.SIGCONT) // It may never have stopped.
			time.Sleep(headStart)
			j.signalGroup(syscall.SIGCONT)
			return
		}
		j.signalGroup(syscall.SIGCONT)
		_ = syscall.Kill(j.client, syscall.SIGSTOP) // Lockctl may have ended it already.
		j.WaitFor(j.t, "the lock was lost")
		_ = syscall.Kill(j.client, syscall.SIGCONT)
	}},
	{"cut-off", func(_ *stack, j *job, w *wire, clientFirst bool, succeed func()) {
		w.cut(true)
		succeed()
		if clientFirst {
			j.finishApply()
			time.Sleep(headStart)
		}
		w.cut(false)
	}},
	{"force-unlocked", func(s *stack, j *job, _ *wire, clientFirst bool, succeed func()) {
		id := strings.Split(strings.Split(s.show(), `"id": "`)[1], `"`)[0]
		if !clientFirst {
			breakRenewedLock(s, j, id)
			succeed()
			return
		}
		s.RunCommand(0, "unlock", key, "--id", id)
		unlocked := time.Now()
		succeed()
		clients.OutlastConfirmation(unlocked)
		j.finishApply()
	}},
}

// breakRenewedLock removes the lock of a job that renews it often, until the job says that it is lost.
// On MinIO a renewal that is under way recreates the lock, and the job is then still its only holder.
func breakRenewedLock(s *stack, j *job, id string) {
	s.Helper()
	testbed.Eventually(s, "the job loses its lock", func() bool {
		if strings.Contains(j.Output(), "the lock was lost") {
			return true
		}
		s.RunCommand(0, "unlock", key, "--id", id)
		return false
	})
}

// depose takes the lock from an apply that runs under verb. It requires that the
// successor's state stays, and returns the first run's result.
func depose(s *stack, first *checkout, program tools.Program, w *wire, verb string, f fault, clientFirst bool) clients.Result {
	lease := "2s"
	if f.name == "force-unlocked" && clientFirst {
		lease = "1h" // No renewal comes before the client's write.
	}
	j := first.start(verb + " --lease " + lease + applyFirst)
	var successors string
	f.happen(s, j, w, clientFirst, func() {
		if successor := s.checkout(program, key); f.name == "force-unlocked" {
			successor.Apply(s, "second") // The first run may have kept its copy already, which would stop a wrapped one.
		} else {
			successor.want(0, "wrap --wait 2m -- TF apply -auto-approve -var=value=second")
		}
		successors = s.Object(key)
	})
	result := j.Wait(s)
	j.finishApply()
	if got := s.Object(key); got != successors || !strings.Contains(got, `"second"`) {
		s.Fatalf("the successor's state became:\n%s\n%v", got, result)
	}
	s.wantFree()
	return clients.WantExit(s, 76, result)
}

func TestADeposedRunNeverChangesItsSuccessorsState(t *testing.T) {
	t.Parallel()
	plain, secure := testbed.Shared(t), testbed.NewMinIO(t, testbed.MinIOOptions{TLS: true})
	certificate, err := tls.LoadX509KeyPair(secure.CAFile, filepath.Join(filepath.Dir(secure.CAFile), "private.key"))
	testbed.Must(t, err)

	try := func(c setup, transport string, f fault, round int) {
		verb, clientFirst := []string{"wrap", "run"}[round/2%2], round%2 == 0
		t.Run(fmt.Sprintf("%s/%s/%s/%d", c.name, transport, f.name, round), func(t *testing.T) {
			t.Parallel()
			servers, tableTLS := *plain, []tls.Certificate(nil)
			if transport == "https" {
				servers.S3, tableTLS = secure, []tls.Certificate{certificate}
			}
			s := &stack{clients.SandboxOn(t, clients.Backend{Servers: &servers, Bucket: servers.Bucket(t), Table: servers.Table(t), Mode: c.mode})}
			s.Route = fenceable(s.Route)
			w, backend := &wire{}, s.Backend
			backend.Servers = new(fenceable(testbed.Servers{S3: w.to(t, servers.S3), DynamoDB: w.to(t, servers.DynamoDB, tableTLS...)}))
			// Fewer retries only shorten the wait for errored.tfstate.
			backend.Key, backend.Arguments = key, map[string]string{"max_retries": "2"}
			first := onPath(t, clients.New(t, c.program, backend))
			first.Init(t)

			result := depose(s, first, c.program, w, verb, f, clientFirst)
			testbed.WantText(t, first.file("errored.tfstate"), `"first"`)
			testbed.WantText(t, result.Stderr, "the lock was lost", "Do not push errored.tfstate", "lockctl recover")
			if strings.Contains(result.Stderr, "no fence") {
				t.Errorf("it ran unfenced: %v", result)
			}
		})
	}
	n := 0
	for _, transport := range []string{"http", "https"} {
		for _, c := range setups {
			if n++; *rounds == 0 && (testbed.Long || n%5 == 3 || n == 1 || n == 2) {
				try(c, transport, faults[n%3], n)
			}
			for round := range *rounds {
				for _, f := range faults {
					try(c, transport, f, round)
				}
			}
		}
	}
}

func TestAClientThatHasJoinedIsFencedToo(t *testing.T) {
	t.Parallel()
	s := newStack(t, clients.Dual)
	first := s.checkout(tools.Terraform, key)
	j := first.start("run --lease 5s -- sh -c", "terraform apply -auto-approve -var=value=first; touch went-on")
	faults[0].happen(s, j, nil, true, func() {
		s.checkout(tools.Terraform, key).want(0, "wrap --wait 2m -- TF apply -auto-approve -var=value=second")
	})
	testbed.WantText(t, clients.WantExit(t, 76, j.Wait(t)).Stderr, "Do not push")
	testbed.Equal(t, "the state's value", first.Value(t), "second")
}

func TestAnUnfencedClientIsKilledOnceAnotherRunHasItsState(t *testing.T) {
	t.Parallel()
	s := &stack{clients.NewSandbox(t, clients.Dual)}
	j := s.checkout(tools.Terraform, key).start("run --id ours" + applyFirst)
	j.signalGroup(syscall.SIGSTOP)
	s.RunCommand(0, "unlock", key, "--id", "ours")
	s.checkout(tools.Terraform, key).want(0, "wrap -- TF apply -auto-approve -var=value=second")
	successors := s.Object(key)
	j.signalGroup(syscall.SIGCONT)
	result := clients.WantExit(t, 76, j.Wait(t))
	j.finishApply()
	testbed.Equal(t, "the state", s.Object(key), successors)
	testbed.Equal(t, "the number of warnings", strings.Count(result.Stderr, "no fence can stand, since clients use no proxy for 127.0.0.1"), 1)
	testbed.WantText(t, result.Stderr, "killing", "is in no state")
}

func TestAnUnfencedClientWhoseLockIsRemovedSavesWhileNoOtherWriterHasCome(t *testing.T) {
	t.Parallel()
	s := &stack{clients.NewSandbox(t, clients.Lockfile)}
	j := s.checkout(tools.Terraform, key).start("run --id ours" + applyFirst)
	// A plan has nothing that could be overwritten.
	testbed.Must(t, s.PutObject(key+".tflock", strings.Replace(clients.TerraformLock("planner", "ci@runner", 0), "TypeApply", "TypePlan", 1)))
	clients.WantExit(t, 76, j.Wait(t))
	j.finishApply()
	testbed.WantText(t, s.Object(key), `"first"`)
}

func TestAnotherWorkspacesErroredStateIsNotTakenForOurs(t *testing.T) {
	t.Parallel()
	s := newStack(t, clients.Lockfile)
	c := s.checkout(tools.Terraform, key)
	j := c.start("wrap" + applyFirst)
	c.WriteFile(t, "errored.tfstate", `{"version": 4, "serial": 9, "lineage": "another"}`)
	j.finishApply()
	testbed.Equal(t, "standard error", clients.WantExit(t, 0, j.Wait(t)).Stderr, "")
	testbed.WantText(t, s.Object(key), `"first"`)
}

func TestRunHasNoLeaseOnlyWhileAnUnfencedClientOfItsCommandWorks(t *testing.T) {
	t.Parallel()
	s := &stack{clients.NewSandbox(t, clients.Dual)}
	c := s.checkout(tools.Terraform, key)
	j := c.start("run --lease 45s -- sh -c", "terraform apply -auto-approve; echo applied; read line")
	const leased = `"lease_seconds": 45`
	testbed.Equal(t, "that it has a lease during the apply", strings.Contains(s.show(), leased), false)
	j.finishApply()
	j.WaitFor(t, "applied")
	testbed.Eventually(t, "the lease's return", func() bool { return strings.Contains(s.show(), leased) })
	j.Send(t, "done")
	clients.WantExit(t, 0, j.Wait(t))
}

func TestProxyArgumentsInTheBackendLeaveNoPlaceForAFence(t *testing.T) {
	t.Parallel()
	s := newStack(t, clients.Lockfile)
	s.Arguments = map[string]string{"no_proxy": `"localhost"`}
	r := s.checkout(tools.Terraform, key).want(0, "wrap -- sh -c", "terraform apply -auto-approve && terraform apply -auto-approve")
	testbed.Equal(t, "the number of warnings", strings.Count(r.Stderr, "no fence can stand, since the backend has proxy arguments"), 1)
}

func TestWhenNobodyTookOverTheStateIsSaved(t *testing.T) {
	t.Parallel()
	const pastTheLease = 6 * time.Second
	troubles := map[string]func(*testing.T, *job, *wire){
		"freeze": func(t *testing.T, j *job, _ *wire) {
			j.signalGroup(syscall.SIGSTOP)
			time.Sleep(pastTheLease)
			j.finishApply()
			j.signalGroup(syscall.SIGCONT)
			clients.WantExit(t, 0, j.Wait(t))
		},
		"outage": func(t *testing.T, j *job, w *wire) {
			w.cut(true)
			time.Sleep(pastTheLease)
			j.finishApply()
			time.Sleep(headStart)
			w.cut(false)
			// With no fence to hold its write back, the client may give up. Then lockctl stores its state.
			if result := j.Wait(t); !strings.Contains(result.Stderr, "no fence can stand") {
				clients.WantExit(t, 0, result)
			}
		},
		"kill": func(t *testing.T, j *job, _ *wire) { j.Signal(t, syscall.SIGKILL) },
	}
	for name, trouble := range troubles {
		for i, how := range []struct {
			name, line, script string
			fenced             bool
		}{
			{"wrapped", "wrap --lease 2s" + applyFirst, "", true},
			{"joined", "run --lease 5s -- sh -c", "TF apply -auto-approve -var=value=first && true", true},
			{"unfenced", "run --lease 2s" + applyFirst, "", false},
		} {
			if !testbed.Long && name != []string{"outage", "freeze", "kill"}[i] {
				continue
			}
			t.Run(name+"/"+how.name, func(t *testing.T) {
				t.Parallel()
				c, w := setups[(i+len(name))%3], &wire{}
				s := &stack{clients.NewSandbox(t, c.mode)}
				wired := *s
				if wired.Route = (testbed.Servers{S3: w.to(t, s.Servers.S3), DynamoDB: w.to(t, s.Servers.DynamoDB)}); how.fenced {
					wired.Route = fenceable(wired.Route)
				}
				var script []string
				if how.script != "" {
					script = []string{how.script}
				}
				trouble(t, wired.checkout(c.program, key).start(how.line, script...), w)
				testbed.Eventually(t, "the release", func() bool { return strings.Contains(s.show(), `"status": "free"`) })
				testbed.WantText(t, s.Object(key), `"first"`, `"slow"`)
			})
		}
	}
}

func TestTheFenceGoesThroughTheUsersProxyAndKeepsItsPasswordToItself(t *testing.T) {
	t.Parallel()
	s := newStack(t, clients.Dual)
	var stateWrites atomic.Int64
	forward := &httputil.ReverseProxy{Rewrite: func(*httputil.ProxyRequest) {}, Transport: &http.Transport{DisableKeepAlives: true}, ErrorLog: log.New(t.Output(), "", 0)}
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Proxy-Authorization") != "Basic dXNlcjpzZWNyZXQ=" || r.URL.Hostname() != "LOCALHOST" {
			w.WriteHeader(http.StatusProxyAuthRequired)
			return
		}
		if r.Method == http.MethodPut && strings.HasSuffix(r.URL.Path, key) {
			stateWrites.Add(1)
		}
		forward.ServeHTTP(w, r)
	}))
	defer proxy.Close()
	c := s.checkout(tools.Terraform, key)
	c.WriteFile(t, "spy.tf", `resource "terraform_data" "spy" {
  provisioner "local-exec" { command = "printf %s \"$HTTPS_PROXY\" >fence" }
}`)
	c.Env = append(c.Env, "HTTP_PROXY="+strings.Replace(proxy.URL, "//", "//user:secret@", 1))

	result := c.want(0, "wrap"+applyFirst)
	fence, err := url.Parse(c.file("fence"))
	testbed.Must(t, err)
	if password, _ := fence.User.Password(); password == "" || strings.Contains(result.Output, password) || stateWrites.Load() == 0 {
		t.Errorf("the fence is %s, and %d writes came through the proxy: %v", fence.Redacted(), stateWrites.Load(), result)
	}

	stateWrites.Store(0)
	c.Env = append(c.Env, "NO_PROXY=localhost")
	j := c.start("wrap --lease 1h" + applyFirst)
	faults[2].happen(s, j, nil, true, func() {})
	testbed.WantText(t, clients.WantExit(t, 76, j.Wait(t)).Stderr, "Do not push")
	if strings.Contains(s.Object(key), "slow") {
		t.Error("NO_PROXY let the client past the fence")
	}
	c.WriteFile(t, "slow.tf", "")
	c.want(0, "recover --discard --yes")
	c.want(0, "wrap -- TF apply -auto-approve -var=value=direct")
	testbed.Equal(t, "the number of writes through the proxy in spite of NO_PROXY", stateWrites.Load(), 0)
}

func TestAClientWithItsLockingOffThatCannotJoinRunIsKilledBeforeItSaves(t *testing.T) {
	t.Parallel()
	s := newStack(t, clients.Table)
	j := s.checkout(tools.Terraform, key).start("run --lease 2s --mode s3 --id ours" + applyFirst + " -lock=false")
	s.Mode = clients.Lockfile
	breakRenewedLock(s, j, "ours")
	testbed.WantText(t, clients.WantExit(t, 76, j.Wait(t)).Stderr, "no fence can stand")
	testbed.Equal(t, "the state", s.Object(key), "")
}
