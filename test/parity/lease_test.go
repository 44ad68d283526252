//go:build linux

package parity_test

import (
	"flag"
	"fmt"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/statelock/statelock/internal/testbed"
	"github.com/statelock/statelock/internal/testbed/clients"
)

var rounds = flag.Int("rounds", 0, "how often TestFrozenRunsLoseNoUpdate tries each of its scenarios")

const dropProxies = "unset HTTP_PROXY HTTPS_PROXY http_proxy https_proxy"

// frozenScenarios freeze an apply whose writes may not pass through the fence.
var frozenScenarios = []scenario{
	{name: "frozen-on-loopback", route: loopback, play: func(t *trial) { freezeUnfenced(t, t.checkout(), "wrap") }},
	{name: "frozen-with-no-proxy-variables", onlyLong: true, play: func(t *trial) { freezeUnfenced(t, t.checkout().behindScript(dropProxies), "wrap") }},
	{name: "frozen-with-a-dotted-bucket", onlyLong: true, route: dottedBucket, suits: overHTTP, mayBeShutOut: true, play: func(t *trial) {
		c := t.checkout()
		freeze(t, c, c.elsewhere(), "wrap")
	}},
}

// leaseScenarios show that a lock which guards a write expires by time only behind a fence.
var leaseScenarios = slices.Concat(frozenScenarios, []scenario{
	{name: "frozen-behind-the-fence-and-a-wrapper", onlyLong: true, mayBeShutOut: true, stored: []string{"second"}, play: func(t *trial) {
		c := t.checkout().behindNode()
		freeze(t, c, c.elsewhere(), "wrap")
	}},
	{name: "frozen-on-loopback-under-run", onlyLong: true, route: loopback, play: func(t *trial) { freezeUnfenced(t, t.checkout(), "run") }},
	{name: "frozen-on-loopback-beside-its-successor", onlyLong: true, route: loopback, play: func(t *trial) {
		c := t.checkout()
		t.rival("the successor", freeze(t, c, c.nextDoor(), "wrap"))
	}},
	{name: "no-lease-with-no-fence", onlyLong: true, play: func(t *trial) {
		c := t.checkout()
		ways := []string{
			"lockctl wrap --no-fence", "lockctl run --no-fence", "env LOCKCTL_NO_FENCE=1 lockctl wrap",
			"env ALL_PROXY=" + testbed.ClosedEndpoint() + " lockctl wrap",
		}
		if !t.wrapped {
			ways = ways[:1]
		}
		for _, way := range ways {
			j := c.startHalfway(way + " -- " + apply + " -replace=terraform_data.slow")
			testbed.Equal(t, "the lease under "+way, t.lock().Lease, 0)
			t.wantExit(0, 0, j.finish())
		}
	}},
	{name: "killed-on-loopback", route: loopback, stored: []string{"second"}, play: func(t *trial) {
		c := t.checkout()
		c.startHalfway("lockctl wrap -- " + apply)
		c.killEverything()
		t.rival("a job on another machine", c.elsewhere().withSecond().run("lockctl wrap --wait 0s -- "+applySecond))
		t.heir("the next job on that machine", c.nextDoor().withSecond().run("lockctl wrap --wait 0s -- "+applySecond))
	}},
	{name: "lockctl-killed-on-loopback-while-its-client-lives", onlyLong: true, route: loopback, play: func(t *trial) {
		// Nothing stands between this client and the store, so the next job must stay out for as long as it lives.
		c := t.checkoutWithProvider()
		next := c.nextDoor().withSecond()
		j := c.startHalfway("lockctl wrap --lease 2s -- " + apply)
		signal(append(c.running("lockctl"), j.pid), syscall.SIGKILL)
		if r := next.run("lockctl wrap --wait 3s -- " + applySecond); len(c.client()) > 0 {
			t.rival("the next job", r)
		}
		j.finish()
	}},
	{name: "two-machines-join-one-lock", stored: []string{"first", "slow", "second"}, play: func(t *trial) {
		c := t.checkout()
		if t.wrapped {
			c.want(0, "lockctl lock --id release")
			c.Env = append(c.Env, "LOCKCTL_LOCK_ID=release")
		}
		other := c.elsewhere().withSecond()
		first := c.startHalfway("lockctl wrap -- " + apply)
		second := other.start("lockctl wrap -- " + applySecond + " -lock-timeout=2m")
		if second.endsWithin(3 * headStart) {
			t.Errorf("the second job did not wait for its turn: %v", second.end())
		}
		t.wantExit(0, 0, first.finish())
		t.heir("the second job", second.end())
		if t.wrapped {
			testbed.Equal(t, "the lock that is left", t.lock(), lockEntry{Status: "held", ID: "release"})
			c.want(0, "lockctl unlock --id release")
		}
		t.wantFree()
	}},
})

// freeze stops a whole machine in mid-apply for longer than its lease, lets a successor try to
// apply, and wakes the client ahead of its lockctl. It returns the successor's result.
func freeze(t *trial, c, next *checkout, verb string) clients.Result {
	t.seed(key)
	j := c.startHalfway("lockctl " + verb + " --lease 2s -- " + apply)
	signal(c.processes(), syscall.SIGSTOP)
	wait := "3s"
	if t.lock().Lease > 0 {
		wait = "2m" // A successor will get in, however slow the machine is.
	}
	successor := next.withSecond().run("lockctl wrap --wait " + wait + " -- " + applySecond)

	j.finishSlow()
	signal(c.allButLockctl(), syscall.SIGCONT)
	for deadline := time.Now().Add(2 * headStart); len(c.client()) > 0 && time.Now().Before(deadline); {
		time.Sleep(50 * time.Millisecond)
	}
	signal(c.processes(), syscall.SIGCONT)
	r, o := j.end(), t.outcome()

	if successor.ExitCode != 0 {
		t.wantExit(1, 75, successor)
		t.wantExit(0, 0, r)
		testbed.Equal(t, "the stored resources", fmt.Sprint(o.stored), "[first slow]")
	} else {
		testbed.Equal(t, "the stored resources", fmt.Sprint(o.stored), "[second]")
		testbed.Equal(t, "the resources in errored.tfstate", fmt.Sprint(o.errored), "[first slow]")
		clients.WantExit(t, 76, r)
	}
	t.wantFree()
	return successor
}

func freezeUnfenced(t *trial, c *checkout, verb string) {
	t.wantExit(1, 75, t.rival("the successor", freeze(t, c, c.elsewhere(), verb)))
}

// TestFrozenRunsLoseNoUpdate repeats the wrapped half of frozenScenarios, going round the setups:
//
//	go test ./test/parity -run FrozenRuns -rounds 40 -parallel 8
func TestFrozenRunsLoseNoUpdate(t *testing.T) {
	t.Parallel()
	for _, sc := range frozenScenarios {
		all := setups(sc.suits)
		for round := range *rounds {
			s := all[round%len(all)]
			t.Run(fmt.Sprintf("%s/%s/%d", sc.name, s, round), func(t *testing.T) {
				t.Parallel()
				sc.playIn(t, s, true)
			})
		}
	}
}
