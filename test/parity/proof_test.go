//go:build linux

package parity_test

import (
	"strings"
	"time"

	"github.com/statelock/statelock/internal/testbed"
)

const prodKey = "env:/prod/" + key

// proofScenarios have a wrapper in the client's place. The client's locking may go off only
// once the client has shown that it sees lockctl's lock.
var proofScenarios = []scenario{
	{name: "wrapper-selects-a-held-workspace", play: func(t *trial) { wrapperSelectsHeldWorkspace(t, "lockctl wrap -- "+apply) }},
	{name: "wrapper-selects-a-held-workspace-under-run", onlyLong: true, play: func(t *trial) {
		wrapperSelectsHeldWorkspace(t, "lockctl run -- sh -c '"+apply+"'")
	}},
	{name: "wrapper-selects-a-free-workspace", onlyLong: true, play: func(t *trial) {
		t.seed(prodKey)
		c := t.checkout().behindScript("export TF_WORKSPACE=prod")
		colleague := c.elsewhere().withSecond()
		j := c.startHalfway("lockctl wrap -- " + apply)
		testbed.WantText(t, t.rival("a colleague", colleague.run("env TF_WORKSPACE=prod "+applySecond)).Stderr, lockError)
		t.wantFree() // The default workspace is not this run's business.
		r := t.wantExit(0, 0, j.finish())
		testbed.WantText(t, t.store.Object(prodKey), `"first"`, `"slow"`)
		if t.wrapped {
			testbed.Equal(t, "the number of lockctl's lines", len(ownLines(r)), 1)
		}
	}},
	{name: "wrapper-leaves-a-held-workspace", onlyLong: true, play: func(t *trial) {
		t.seed(prodKey)
		c := t.checkout().behindScript("export TF_WORKSPACE=prod")
		t.holdLock(key)
		t.heir("the apply", c.run("lockctl wrap -- "+apply))
	}},
	{name: "wrapper-leaves-a-workspace-whose-holder-died", onlyLong: true, play: func(t *trial) {
		t.seed(prodKey)
		c := t.checkout()
		prod := c.elsewhere().withSecond().behindScript("export TF_WORKSPACE=prod")
		prod.want(0, savePlan+" -target=terraform_data.second")
		c.startHalfway("lockctl wrap --lease 2s -- " + apply)
		c.killEverything()
		time.Sleep(4 * time.Second)
		t.heir("the other workspace's plan", prod.run("lockctl wrap -- "+applySaved))
	}},
	{name: "wrapper-supplies-the-credentials", onlyLong: true, stored: both, play: func(t *trial) {
		c := t.checkout().behindScript("export AWS_SECRET_ACCESS_KEY=" + t.store.Servers.S3.SecretKey)
		c.Env = append(c.Env, "AWS_SECRET_ACCESS_KEY=the-runners-own")
		t.heir("the apply", c.run("lockctl wrap -- "+apply))
	}},
	{name: "wrapper-changes-to-a-held-directory", onlyLong: true, play: func(t *trial) {
		c := t.checkout()
		t.backend.Key = "other/terraform.tfstate"
		other := t.checkout()
		t.holdLock(t.backend.Key)
		c.behindScript("cd '" + other.Dir + "'")
		testbed.WantText(t, t.rival("the apply", c.run("lockctl wrap -- "+apply)).Stderr, lockError)
		testbed.Equal(t, "the number of side effects", len(t.effects()), 0)
	}},
	{name: "harmless-wrapper-gets-a-lease", stored: []string{"second"}, play: func(t *trial) {
		c := t.checkout().behindNode()
		c.startHalfway("lockctl wrap --lease 2s -- " + apply)
		testbed.Equal(t, "that the lock has a lease", t.lock().Lease > 0, t.wrapped)
		c.killEverything()
		t.heir("the next job", c.elsewhere().withSecond().run("lockctl wrap -- "+applySecond))
	}},
	{name: "wrapper-logs-its-calls-and-TF_CLI_ARGS-is-set", onlyLong: true, stored: both, play: func(t *trial) {
		c := t.checkout().behindScript(`echo "$1" >>calls`)
		c.Env = append(c.Env, "TF_CLI_ARGS=-input=false -no-color")
		j := c.startHalfway("lockctl wrap -- " + apply)
		testbed.Equal(t, "that the lock has a lease", t.lock().Lease > 0, t.wrapped)
		if r := t.wantExit(0, 0, j.finish()); r.Stderr != "" || strings.Contains(r.Stdout, "unlock") {
			t.Errorf("the output is not just the apply's: %v", r)
		}
		testbed.Equal(t, "the wrapper's calls", c.file("calls"), map[bool]string{false: "apply\n", true: "force-unlock\napply\n"}[t.wrapped])
	}},
	{name: "wrapper-adds-a-flag-to-every-call", onlyLong: true, stored: both, play: func(t *trial) {
		c := t.checkout().behindScript(`set -- "$@" -var-file=ci.tfvars`)
		c.WriteFile(t, "ci.tfvars", "")
		c.want(0, "lockctl wrap -- "+apply)
		t.wantFree()
	}},
	{name: "answer-arrives-on-standard-input", onlyLong: true, stored: both, play: func(t *trial) {
		c := t.checkout().behindScript(`[ "$1" = apply ] || cat >/dev/null`)
		c.WriteFile(t, "answer", "yes\n")
		c.want(0, "lockctl wrap -- $TF apply <answer")
	}},
}

func wrapperSelectsHeldWorkspace(t *trial, line string) {
	t.seed(prodKey)
	c := t.checkout().behindScript("export TF_WORKSPACE=prod")
	t.holdLock(prodKey)
	testbed.WantText(t, t.rival("the apply", c.run(line)).Stderr, lockError)
	testbed.Equal(t, "the number of side effects", len(t.effects()), 0)
	testbed.Equal(t, "the workspace's state", t.store.Object(prodKey), emptyState)
	t.wantFree()
}
