//go:build linux

package parity_test

import (
	"crypto/md5"
	"fmt"
	"strings"
	"syscall"
	"time"

	"github.com/statelock/statelock/internal/testbed"
	"github.com/statelock/statelock/internal/testbed/faultproxy"
)

const (
	savePlan   = "$TF plan -out=saved"
	applySaved = "$TF apply saved"
)

// planScenarios show that an apply which did not finish makes all earlier plans stale, and
// that nothing else does. Plain Terraform is safe here only because its lock stays stuck.
var planScenarios = []scenario{
	{name: "client-killed-alone", stored: []string{"second"}, play: func(t *trial) {
		c := t.checkout() // This is the first apply, so there is no serial to raise yet.
		c.want(0, savePlan)
		j := c.startHalfway("lockctl wrap -- " + applySaved)
		signal(c.client(), syscall.SIGKILL)
		j.finish()
		t.wantStaleForGood(c, "wrap")
	}},
	{name: "client-killed-alone-behind-a-wrapper", onlyLong: true, play: func(t *trial) {
		t.seed(key)
		c := t.checkout().behindNode()
		c.want(0, savePlan)
		j := c.startHalfway("lockctl wrap -- " + applySaved)
		signal(c.client(), syscall.SIGKILL)
		j.end() // The wrapper hides the kill, and only the provisioner that is left behind shows it.
		j.finishSlow()
		t.wantStale(c, "lockctl wrap -- "+applySaved)
	}},
	{name: "terminal-closes", stored: both, play: func(t *trial) {
		c := t.checkoutWithProvider()
		c.want(0, savePlan)
		j, keyboard := c.startHalfwayOnTerminal("lockctl wrap -- " + applySaved + " >&0 2>&0")
		testbed.Must(t, keyboard.Close())
		time.Sleep(headStart)
		j.finish()
		t.wantStale(c, "lockctl wrap -- "+applySaved)
	}},
	{name: "a-plan-takes-the-dead-lease-over", stored: []string{"second"}, play: func(t *trial) {
		t.seed(key)
		c := killWhileApplyingSaved(t, t.checkout(), "wrap")
		t.heir("a colleague's plan", c.run("lockctl wrap -- $TF plan"))
		t.wantStale(c, applySaved) // The client refuses it by itself.
		t.wantStaleForGood(c, "wrap")
	}},
	{name: "killed-under-run", onlyLong: true, play: func(t *trial) {
		t.wantStale(killWhileApplyingSaved(t, t.checkout(), "run"), "lockctl run --wait 1m -- "+applySaved)
	}},
	{name: "a-command-under-run-takes-the-dead-lease-over", onlyLong: true, play: func(t *trial) {
		t.seed(key)
		c := killWhileApplyingSaved(t, t.checkout(), "wrap")
		c.want(0, "lockctl run --wait 1m -- true")
		t.wantStale(c, "lockctl wrap -- "+applySaved)
	}},
	{name: "retried-on-loopback", onlyLong: true, route: loopback, play: func(t *trial) {
		c := t.checkout()
		c.want(0, savePlan)
		c.startHalfway("lockctl wrap -- " + applySaved)
		c.killEverything()
		t.wantStale(c, "lockctl wrap -- "+applySaved)
	}},
	{name: "a-role-that-only-reads-the-state-takes-over", onlyLong: true, stored: []string{"second"}, play: func(t *trial) {
		t.seed(key)
		c := killWhileApplyingSaved(t, t.checkout(), "wrap")
		readOnly := t.s3.Add(faultproxy.Rule{Match: stateWrites, Do: accessDenied, Times: faultproxy.Always})
		t.heir("a pull request's plan", c.run("lockctl wrap --lease 2s -- $TF plan"))
		readOnly.Remove()
		t.wantStaleForGood(c, "wrap")
	}},
	{name: "encrypted-state", onlyLong: true, suits: withOpenTofu, stored: []string{"second"}, play: func(t *trial) {
		c := t.newCheckout()
		c.WriteFile(t, "encryption.tf", encryption)
		c.Init(t)
		c.want(0, apply+" -target=terraform_data.none")
		testbed.WantText(t, t.store.Object(key), `"encrypted_data"`)
		c.WriteFile(t, "slow.tf", slowProvisioner)
		c = killWhileApplyingSaved(t, c, "wrap")
		t.heir("a colleague's plan", c.run("lockctl wrap --lease 2s -- $TF plan"))
		t.wantStaleForGood(c, "wrap --lease 2s")
	}},
	{name: "declined-and-failed-applies-spoil-no-plan", stored: both, play: func(t *trial) {
		t.seed(key)
		c := t.checkout()
		c.want(0, savePlan)
		c.WriteFile(t, "answer", "no\n")
		c.want(1, "lockctl wrap -- $TF apply <answer")
		c.want(1, "lockctl wrap -- "+apply+" -var=undeclared=1")
		t.heir("the saved plan", c.run("lockctl wrap -- "+applySaved))
	}},
	{name: "killed-between-state-and-digest", suits: withTable, stored: []string{"first", "slow", "second"}, play: func(t *trial) {
		c := t.checkout()
		t.seedWithDigest()
		hung := t.table.Add(faultproxy.Rule{Match: digestWrites, Do: faultproxy.Hang(), Times: faultproxy.Always})
		c.start("lockctl wrap --lease 2s -- " + apply)
		hung.Wait(t)
		c.killEverything()
		hung.Remove()
		testbed.WantText(t, t.store.Object(key), `"slow"`)
		t.heir("the next job", c.elsewhere().withSecond().run("lockctl wrap -- "+applySecond))
	}},
	{name: "digest-of-another-writer-is-not-mended", onlyLong: true, suits: withTable, play: func(t *trial) {
		c := t.checkout()
		t.seedWithDigest()
		c.startHalfway("lockctl wrap --lease 2s -- " + apply)
		c.killEverything()
		if t.wrapped {
			time.Sleep(5 * time.Second) // By the store's clock too, this write comes after the dead run's lease.
		}
		testbed.Must(t, t.store.PutObject(key, strings.Replace(emptyState, `"serial": 3`, `"serial": 2`, 1)))
		t.rival("the next job", c.elsewhere().withSecond().run("lockctl wrap -- "+applySecond))
	}},
}

const encryption = `terraform {
  encryption {
    key_provider "pbkdf2" "key" {
      passphrase = "a passphrase for a test"
      iterations = 200000
    }
    method "aes_gcm" "method" { keys = key_provider.pbkdf2.key }
    state { method = method.aes_gcm.method }
  }
}`

var digestWrites = faultproxy.All(faultproxy.Operation("PutItem"), faultproxy.BodyContains(`"Digest"`))

func (t *trial) seedWithDigest() {
	t.seed(key)
	testbed.Must(t, t.store.PutItem(t.store.Bucket+"/"+key+"-md5", "Digest", fmt.Sprintf("%x", md5.Sum([]byte(emptyState)))))
}

// killWhileApplyingSaved saves a plan, and ends the machine halfway through its apply.
// It returns a checkout on another machine, which has the same plan.
func killWhileApplyingSaved(t *trial, c *checkout, verb string) *checkout {
	c.want(0, savePlan)
	c.startHalfway("lockctl " + verb + " --lease 2s -- " + applySaved)
	c.killEverything()
	testbed.Equal(t, "the runs of the side effect", t.effects()["first"], 1)
	return c.elsewhere()
}

// wantStale requires that a second try of the half-applied plan is refused.
func (t *trial) wantStale(c *checkout, line string) {
	t.Helper()
	r := t.rival("the half-applied plan", c.run(line))
	if r.ExitCode == 0 || t.effects()["first"] != 1 {
		t.Fatalf("the half-applied plan ran again: %v", r)
	}
}

// wantStaleForGood also requires that a new plan can be applied, and that making it does not revive the old one.
func (t *trial) wantStaleForGood(c *checkout, verb string) {
	t.Helper()
	under := "lockctl " + verb + " -- "
	if t.wantStale(c, under+applySaved); !t.wrapped {
		return // The plain lock is stuck until a human removes it.
	}
	c.withSecond().want(0, under+"$TF plan -out=new -target=terraform_data.second")
	t.wantStale(c, under+applySaved)
	c.want(0, under+"$TF apply new")
	t.wantFree()
}
