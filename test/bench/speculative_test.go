//go:build unix

package bench_test

import (
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/statelock/statelock/internal/testbed"
	"github.com/statelock/statelock/internal/testbed/clients"
	"github.com/statelock/statelock/internal/testbed/faultproxy"
	"github.com/statelock/statelock/internal/testbed/tools"
)

const (
	pullRequests = 16
	providerWait = 5 * time.Second
)

// BenchmarkSpeculativePlans starts 16 plans of one state at once, each of which waits 5 s on a
// provider. It times them with -lock=false, with --speculative, and plain with -lock-timeout. In
// further rounds an apply arrives among them, and is timed from its start until it has the lock.
func BenchmarkSpeculativePlans(b *testing.B) {
	clients.BuildLockctl(b) // Its first use would otherwise build it, inside a timed round.
	r := newRig(b, clients.Lockfile, roundTrip)
	main := clients.New(b, tools.Terraform, r.Backend)
	main.Init(b)
	main.Apply(b, "stored")
	var checkouts []*clients.Client
	for range pullRequests {
		checkouts = append(checkouts, slowCheckout(b, r))
	}
	unlocked := func(c *clients.Client) *exec.Cmd { return c.Command("plan", "-lock=false") }
	speculative := func(c *clients.Client) *exec.Cmd {
		return c.Lockctl(b, "wrap", "--speculative", "--", c.Path(), "plan")
	}
	locking := func(c *clients.Client) *exec.Cmd { return c.Command("plan", "-lock-timeout=30m") }

	// untilLocked runs an apply, which is the only one to send this text to the lockfile.
	untilLocked := func(apply *exec.Cmd, operation string) time.Duration {
		r.resetLogs()
		start := time.Now()
		if output, err := apply.CombinedOutput(); err != nil {
			b.Fatalf("%v: %s", err, output)
		}
		for _, put := range r.proxies[0].Log(faultproxy.S3(http.MethodPut, key+".tflock"), faultproxy.BodyContains(operation)) {
			if put.Status == http.StatusOK {
				return put.Replied.Sub(start)
			}
		}
		b.Fatal("the apply took no lock")
		return 0
	}

	baseline := planAll(b, checkouts, unlocked, nil)
	sideBySide := planAll(b, checkouts, speculative, nil)
	var wrappedApply, plainApply time.Duration
	planAll(b, checkouts, speculative, func() {
		wrappedApply = untilLocked(main.Lockctl(b, "wrap", "--", main.Path(), "apply", "-auto-approve", "-var=value=wrapped"), "apply")
	})
	inTurn := planAll(b, checkouts, locking, func() {
		plainApply = untilLocked(main.Command("apply", "-auto-approve", "-lock-timeout=30m", "-var=value=plain"), "OperationTypeApply")
	})

	b.Log(baseline, sideBySide, inTurn, plainApply, wrappedApply) // A benchmark that fails prints no metrics.
	report(b, baseline.Seconds(), "lock-false-s", true)
	report(b, sideBySide.Seconds(), "speculative-s", true)
	report(b, inTurn.Seconds(), "lock-timeout-s", true)
	ratio := float64(sideBySide) / float64(baseline)
	report(b, ratio, "x-lock-false", ratio <= 1.3)
	report(b, plainApply.Seconds(), "plain-apply-waits-s", true)
	report(b, wrappedApply.Seconds(), "apply-waits-s", wrappedApply <= time.Second)
}

// slowCheckout returns a checkout whose plan has a real provider read from the pipe "cloud".
func slowCheckout(b *testing.B, r *rig) *clients.Client {
	c := clients.New(b, tools.Terraform, r.Backend)
	c.WriteFile(b, "slow.tf", `data "local_file" "slow" { filename = "cloud" }`)
	testbed.Must(b, syscall.Mkfifo(filepath.Join(c.Dir, "cloud"), 0o600))
	c.Init(b, "-plugin-dir="+tools.Path(b, tools.LocalProvider))
	return c
}

// planAll starts a plan in each checkout, and returns how long it takes until all have ended.
// If there is an apply, it arrives once every plan that can start is waiting on its provider.
func planAll(b *testing.B, checkouts []*clients.Client, plan func(*clients.Client) *exec.Cmd, apply func()) time.Duration {
	var plans sync.WaitGroup
	waiting := make(chan struct{}, len(checkouts))
	start := time.Now()
	for _, c := range checkouts {
		cmd := plan(c)
		go func() {
			// Opening the pipe returns when the provider has opened it too.
			if cloud, err := os.OpenFile(filepath.Join(c.Dir, "cloud"), os.O_WRONLY, 0); err == nil {
				waiting <- struct{}{}
				time.Sleep(providerWait)
				_ = cloud.Close()
			}
		}()
		plans.Go(func() {
			// A speculative plan that the apply overtakes exits 75.
			if output, err := cmd.CombinedOutput(); err != nil && (apply == nil || cmd.ProcessState.ExitCode() != 75) {
				b.Errorf("%v: %s", err, output)
			}
		})
	}
	if apply != nil {
		awaitQuiet(waiting)
		apply()
	}
	plans.Wait()
	return time.Since(start)
}

// awaitQuiet returns when a second has passed since the last event, or a minute has passed with none.
func awaitQuiet(events <-chan struct{}) {
	for quiet := time.Minute; ; quiet = time.Second {
		select {
		case <-events:
		case <-time.After(quiet):
			return
		}
	}
}
