//go:build linux

package parity_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/statelock/statelock/internal/testbed"
	"github.com/statelock/statelock/internal/testbed/clients"
	"github.com/statelock/statelock/internal/testbed/faultproxy"
)

const speculate = "lockctl wrap --speculative -- $TF plan"

// speculativeScenarios are played wrapped only, since plain Terraform has nothing like them.
var speculativeScenarios = []scenario{
	{name: "plans-run-side-by-side-and-write-nothing", play: func(t *trial) {
		t.seedWithDigest()
		c := t.checkoutWithSlowPlan()
		other := c.nextDoor()
		t.forgetRequests()
		jobs := []*job{c.startHalfway(speculate + " -detailed-exitcode"), other.startHalfway("env LOCKCTL_SPECULATIVE=true lockctl wrap -- $TF plan")}
		t.wantFree()
		testbed.Equal(t, "standard error", clients.WantExit(t, 2, jobs[0].finish()).Stderr, "")
		clients.WantExit(t, 0, jobs[1].finish())
		t.wantNoWrites()
	}},
	{name: "credentials-can-only-read", onlyLong: true, play: func(t *trial) {
		t.seedWithDigest()
		c := t.checkout()
		reader := t.store.Servers.S3.User(t, fmt.Sprintf(`{"Version": "2012-10-17", "Statement": [{"Effect": "Allow",
			"Action": ["s3:ListBucket", "s3:GetObject"], "Resource": ["arn:aws:s3:::%s", "arn:aws:s3:::%[1]s/*"]}]}`, t.store.Bucket))
		c.Env = append(c.Env, "AWS_ACCESS_KEY_ID="+reader.AccessKey, "AWS_SECRET_ACCESS_KEY="+reader.SecretKey)
		t.forgetRequests()
		testbed.Equal(t, "standard error", c.want(0, speculate).Stderr, "")
		t.wantNoWrites() // The table's emulator has no permissions, so this stands for them.
	}},
	{name: "credentials-cannot-read-the-lock", onlyLong: true, suits: withLockfile, play: func(t *trial) {
		t.seedWithDigest()
		c := t.checkout()
		t.s3.Add(faultproxy.Rule{Match: faultproxy.S3("", ".tflock"), Do: accessDenied, Times: faultproxy.Always})
		// Whether it plans or not, it must not pass for a plan that no apply overtook.
		if r := c.run(speculate); r.ExitCode == 0 && len(ownLines(r)) == 0 {
			t.Errorf("it could not see the lock, and did not say so: %v", r)
		}
	}},
	{name: "overtaken-by-an-apply-and-its-saved-plan-is-stale", play: func(t *trial) {
		c := t.checkoutWithSlowPlan()
		colleague := c.elsewhere().withSecond()
		plan := c.startHalfway(speculate + " -out=saved")
		colleague.want(0, "lockctl wrap --wait 0s -- "+applySecond)
		wantOutdated(t, plan.finish())
		testbed.WantText(t, c.want(1, "lockctl wrap -- "+applySaved).Stderr, "Saved plan")
		testbed.Equal(t, "the runs of the saved plan's side effect", t.effects()["first"], 0)
	}},
	{name: "saved-during-an-apply", onlyLong: true, play: func(t *trial) {
		t.seedWithDigest()
		c, colleague := t.checkoutWithSlowPlan(), t.checkout()
		plan := c.startHalfway(speculate + " -out=saved")
		applying := colleague.startHalfway(apply) // A plain apply's lock counts as much as a wrapped one's.
		wantOutdated(t, plan.finish())
		clients.WantExit(t, 0, applying.finish())
		testbed.WantText(t, c.want(1, applySaved).Stderr, "Saved plan is stale")
		testbed.Equal(t, "the runs of the side effect", t.effects()["first"], 1)
	}},
	{name: "saved-during-an-apply-that-is-killed", onlyLong: true, play: func(t *trial) {
		t.seedWithDigest()
		c, colleague := t.checkoutWithSlowPlan(), t.checkout()
		plan := c.startHalfway(speculate + " -out=saved")
		colleague.startHalfway("lockctl wrap --lease 2s -- " + apply)
		colleague.killEverything()
		plan.finish()
		t.wantStale(c, "lockctl wrap -- "+applySaved)
	}},
	{name: "waits-for-a-running-apply", play: func(t *trial) {
		c := t.checkout()
		other := c.elsewhere()
		applying := c.startHalfway("lockctl wrap -- " + apply)
		testbed.WantText(t, other.want(75, "lockctl wrap --speculative --wait 0s -- $TF plan").Stderr, lockError)
		plan := other.start("lockctl wrap --speculative --wait 2m -- $TF plan -detailed-exitcode")
		if plan.endsWithin(2 * headStart) {
			t.Fatalf("the plan did not wait: %v", plan.end())
		}
		clients.WantExit(t, 0, applying.finish())
		clients.WantExit(t, 0, plan.end()) // It has no changes, so it saw what the apply did.
	}},
	{name: "a-freeze-or-another-plan-is-no-obstacle", onlyLong: true, play: func(t *trial) {
		t.seedWithDigest()
		c := t.checkoutWithSlowPlan()
		other := c.elsewhere()
		for _, line := range []string{"$TF plan", "lockctl wrap -- $TF plan"} {
			locking := c.startHalfway(line)
			other.want(0, speculate)
			clients.WantExit(t, 0, locking.finish())
		}
		c.want(0, "lockctl lock --id freeze")
		other.want(0, speculate)
		c.want(0, "lockctl unlock --id freeze")
		c.want(0, "lockctl lock -r . --for 1h")
		other.want(0, speculate)
		other.want(75, "lockctl wrap --speculative --wait 0s -- "+apply)
	}},
	{name: "shims-speculate-and-applies-lock-as-before", onlyLong: true, play: func(t *trial) {
		c := t.checkout()
		c.installShims()
		c.Env = append(c.Env, "LOCKCTL_SPECULATIVE=1")
		t.forgetRequests()
		c.want(0, savePlan)
		t.wantNoWrites()
		j := c.startHalfway(applySaved)
		testbed.Equal(t, "that the apply has a lease", t.lock().Lease > 0, true)
		c.want(1, "env LOCKCTL_WAIT=0s $TF plan -detailed-exitcode")
		clients.WantExit(t, 0, j.finish())
	}},
	{name: "terragrunt", onlyLong: true, play: func(t *trial) {
		t.seedWithDigest()
		c := t.checkout()
		other := c.elsewhere().withTerragrunt()
		c.withTerragrunt()
		t.forgetRequests()
		c.want(0, "lockctl wrap --speculative -- terragrunt run --all plan")
		t.wantNoWrites()
		// Terragrunt reads each file of its unit to copy it, so the pipe must be elsewhere.
		c.WriteFile(t, "slow.tf", strings.Replace(slowProvisioner, "cloud", "'"+other.Dir+"/cloud'", 1))
		j := other.untilHalfway(func() *job { return c.start("lockctl wrap --speculative -- terragrunt apply -auto-approve") })
		testbed.Equal(t, "that the apply has a lease", t.lock().Lease > 0, true)
		other.want(75, "lockctl wrap --speculative --wait 0s -- terragrunt run --all -- plan -detailed-exitcode")
		clients.WantExit(t, 0, j.finish())
	}},
	{name: "a-state-in-doubt-keeps-its-locking", play: func(t *trial) {
		t.seed(prodKey)
		c := t.checkout().behindScript("export TF_WORKSPACE=prod")
		t.holdLock(prodKey)
		// The wrapper takes the client to a state that lockctl does not expect, and an apply is at work there.
		testbed.WantText(t, c.want(1, speculate).Stderr, lockError)
	}},
	{name: "behind-a-harmless-wrapper", onlyLong: true, play: func(t *trial) {
		t.seedWithDigest()
		c := t.checkoutWithSlowPlan().behindNode()
		colleague := c.elsewhere().withSecond()
		t.forgetRequests()
		plan := c.startHalfway(speculate)
		t.wantNoWrites()
		colleague.want(0, "lockctl wrap --wait 0s -- "+applySecond)
		wantOutdated(t, plan.finish())
	}},
}

func TestSpeculativePlans(t *testing.T) {
	t.Parallel()
	for n, sc := range speculativeScenarios {
		for _, s := range sc.sample(n) {
			t.Run(sc.name+"/"+s.String(), func(t *testing.T) {
				t.Parallel()
				sc.playIn(t, s, true)
			})
		}
	}
}

func wantOutdated(t *trial, r clients.Result) {
	t.Helper()
	if len(ownLines(clients.WantExit(t, 75, r))) == 0 {
		t.Errorf("it does not say that the plan is outdated: %v", r)
	}
}

func (t *trial) forgetRequests() {
	t.s3.ResetLog()
	t.table.ResetLog()
}

func (t *trial) wantNoWrites() {
	t.Helper()
	for _, write := range append(t.s3.Log(faultproxy.Writes), t.table.Log(faultproxy.Writes)...) {
		t.Errorf("it wrote: %v", write.Request)
	}
}
