package recovery_test

import (
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/statelock/statelock/internal/ops/recovery"
	"github.com/statelock/statelock/internal/protocol"
	"github.com/statelock/statelock/internal/testbed"
	"github.com/statelock/statelock/internal/testbed/clients"
	"github.com/statelock/statelock/internal/testbed/faultproxy"
	"github.com/statelock/statelock/lock"
)

var (
	putState = faultproxy.S3(http.MethodPut, key)
	putCopy  = faultproxy.S3(http.MethodPut, ".zip")
	denied   = faultproxy.Answer(faultproxy.Error(http.StatusForbidden, "AccessDenied"))
)

// A crash after a read leaves what one after the write before it does, so the quick run takes only the writes.
func TestAfterACrashAtAnyRequestASecondRecoverFinishes(t *testing.T) {
	t.Parallel()
	counted := faultproxy.Writes
	if testbed.Long {
		counted = func(faultproxy.Request) bool { return true }
	}
	for crashAt := int32(1); ; crashAt++ {
		b := &sandbox{clients.NewSandbox(t, clients.Dual)}
		copyKey, direct := b.fork("b"), b.Route
		var requests atomic.Int32
		reached, killed := make(chan struct{}), make(chan struct{})
		rule := faultproxy.Rule{Match: counted, Times: faultproxy.Always, After: func(faultproxy.Request, int) {
			if requests.Add(1) == crashAt {
				close(reached)
				<-killed
			}
		}}
		proxies := []*faultproxy.Proxy{b.ProxyS3(), b.ProxyTable()}
		for _, proxy := range proxies {
			proxy.Add(rule)
		}
		running := clients.Start(b, b.Command("recover", key, "--yes", "--depose"))
		select {
		case <-running.Done():
			if clients.WantExit(b, 0, running.Wait(b)); crashAt < 9 {
				t.Errorf("recover made only %d requests", crashAt-1)
			}
			t.Logf("killed at each of %d requests", crashAt-1)
			return
		case <-reached:
			running.Kill()
			close(killed)
		}
		for _, proxy := range proxies {
			proxy.Close()
		}
		b.Route = direct
		if strings.Contains(b.Object(key), "deposed") {
			b.wantIDs("1 2 3")
		} else if b.wantIDs("1 3"); b.Object(copyKey) == "" {
			t.Fatalf("request %d: the copy is gone, and the state lacks it", crashAt)
		}
		b.RunCommand(0, "unlock", key, "--yes") // In place of waiting for the lease.
		b.recover(0, "--yes", "--depose")
		b.wantIDs("1 2 3")
		testbed.Equal(b, "the copy", b.Object(copyKey), "")
	}
}

func TestTheCopyStaysUnlessTheMergedStateIsKnownToBeStored(t *testing.T) {
	b := newSandbox(t, clients.Dual)
	copyKey, proxy := b.fork("c"), b.ProxyS3()

	proxy.Add(faultproxy.Rule{Match: putState, Before: func(faultproxy.Request) {
		if err := b.PutObject(key, stateOf(3, "a=1 c=3 d=4")); err != nil {
			t.Error(err)
		}
	}})
	testbed.WantText(b, b.recover(1, "--yes").Stderr, "someone else changed")
	b.wantIDs("1 3 4")

	late := proxy.Add(faultproxy.Rule{Match: putState, Do: faultproxy.HoldBack()})
	refusal := proxy.Add(faultproxy.Rule{Match: putState, Do: denied})
	testbed.WantText(b, b.recover(1, "--yes").Stderr, "may have been written")
	testbed.Equal(b, "refusals", refusal.Fired(), 1)
	testbed.WantText(b, b.Object(copyKey), "errored.tfstate")

	proxy.Add(faultproxy.Rule{Match: putState, Do: faultproxy.ForwardThenCut()})
	proxy.Add(faultproxy.Rule{Match: faultproxy.S3(http.MethodDelete, ".zip"), Do: denied})
	testbed.WantText(b, b.recover(1, "--yes").Stderr, "could not be deleted", "To finish: lockctl recover")
	b.wantIDs("1 2 3 4")

	proxy.Add(faultproxy.Rule{Match: faultproxy.S3(http.MethodDelete, ".zip"), Do: faultproxy.ForwardThenCut()})
	b.recover(0, "--yes")
	testbed.Equal(b, "the copy", b.Object(copyKey), "")

	b.store(stateOf(9, "e=5"))
	status, err := late.Deliver()
	testbed.Must(b, err)
	testbed.Equal(b, "the answer to the late write", status, http.StatusPreconditionFailed)
}

func TestKeepOutlastsFaultsAndFallsBackToACopy(t *testing.T) {
	t.Parallel()
	answer := func(status int, code string) faultproxy.Action {
		return faultproxy.Answer(faultproxy.Error(status, code))
	}
	refuseState := faultproxy.Rule{Match: putState, Times: faultproxy.Always, Do: denied}
	for name, c := range map[string]struct {
		rules  []faultproxy.Rule
		stored string
		copies int
		fails  bool
	}{
		"more failures than a request retries": {rules: []faultproxy.Rule{{Match: putState, Times: 8, Do: answer(503, "SlowDown")}}, stored: "2"},
		"expired credentials":                  {rules: []faultproxy.Rule{{Times: 2, Do: answer(400, "ExpiredToken")}}, stored: "2"},
		"a lost reply":                         {rules: []faultproxy.Rule{{Match: putState, Do: faultproxy.ForwardThenCut()}}, stored: "2"},
		"a refused state":                      {rules: []faultproxy.Rule{refuseState}, stored: "1", copies: 1},
		"a lost reply for the copy": {
			rules: []faultproxy.Rule{refuseState, {Match: putCopy, Do: faultproxy.ForwardThenCut()}}, stored: "1", copies: 1,
		},
		"the state's encryption is not known": {
			rules: []faultproxy.Rule{{Match: faultproxy.S3(http.MethodGet, key), Times: faultproxy.Always, Do: denied}}, stored: "1", fails: true,
		},
		"both refused": {rules: []faultproxy.Rule{refuseState, {Match: putCopy, Do: denied}}, stored: "1", fails: true},
	} {
		t.Run(name, func(t *testing.T) {
			b := newSandbox(t, clients.Dual)
			b.store(stateOf(1, "a=1"))
			proxy := b.ProxyS3()
			opened := b.open()
			hold, err := opened.Locker().LockOn(t.Context(), key, lock.Request{}, protocol.Terms{})
			testbed.Must(b, err)
			proxy.ResetLog()
			base, err := recovery.NoteBase(t.Context(), opened, key)
			testbed.Must(b, err)
			testbed.Equal(b, "requests for the base", len(proxy.Log()), 1)

			proxy.Imitate(c.rules)
			kept, err := recovery.Keep(t.Context(), opened, key, hold, base, []byte(stateOf(2, "a=2")))
			if c.fails {
				testbed.WantError(b, err, lock.ErrAccessDenied)
			} else {
				testbed.Must(b, err)
			}
			testbed.Equal(b, "stored as the state", kept.AsState, c.stored == "2")
			b.wantIDs(c.stored)

			proxy.ResetLog()
			copies, err := recovery.Waiting(t.Context(), opened, key)
			testbed.Must(b, err)
			testbed.Equal(b, "copies, and requests to find them", [2]int{len(copies), len(proxy.Log())}, [2]int{c.copies, 1})
			proxy.Add(faultproxy.Rule{Do: denied})
			_, err = recovery.Waiting(t.Context(), opened, key)
			testbed.WantError(b, err, lock.ErrAccessDenied)
		})
	}
}
