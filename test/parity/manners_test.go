//go:build linux

package parity_test

import (
	"encoding/json"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/statelock/statelock/internal/testbed"
	"github.com/statelock/statelock/internal/testbed/clients"
)

// mannerScenarios show that pipelines which were written for Terraform work unchanged.
var mannerScenarios = []scenario{
	{name: "held-lock", play: func(t *trial) {
		c := t.checkout()
		t.holdLock(key)
		r := t.wantExit(1, 75, t.rival("the plan", c.run("lockctl wrap -- $TF plan -detailed-exitcode")))
		testbed.WantText(t, r.Stderr, lockError, "colleague@laptop")
		wantLockDiagnostic(t, t.wantExit(1, 75, t.rival("the apply", c.run("lockctl wrap -- "+apply+" -json"))).Stdout)
	}},
	{name: "shim-with-detailed-exitcode", play: func(t *trial) {
		const plan = "$TF plan -detailed-exitcode"
		c := t.checkout()
		c.installShims()
		c.want(2, plan)
		t.holdLock(key)
		testbed.WantText(t, c.want(1, plan).Stderr, lockError)
		if t.wrapped {
			c.want(1, "env LOCKCTL_LEASE=soon "+plan)
			c.want(1, "env TF_CLI_ARGS_plan=-detailed-exitcode $TF plan")
			c.want(75, "$TF plan")
			c.want(75, "lockctl wrap -- "+plan)
		}
	}},
	{name: "terragrunt-with-detailed-exitcode", onlyLong: true, play: func(t *trial) {
		c := t.checkout()
		c.withTerragrunt()
		c.installShims()
		t.holdLock(key)
		testbed.WantText(t, c.want(1, "terragrunt run --all -- plan -detailed-exitcode").Output, lockError)
	}},
	{name: "plan-file-in-TF_CLI_ARGS_apply", stored: both, play: func(t *trial) {
		c := t.checkout()
		c.want(0, savePlan)
		c.Env = append(c.Env, "TF_CLI_ARGS_apply=saved", "TF_CLI_ARGS=")
		j := c.startHalfway("lockctl wrap -- $TF apply")
		testbed.Equal(t, "the lock's status", t.lock().Status, "held")
		t.wantExit(0, 0, j.finish())
	}},
	{name: "state-list-in-a-new-workspace", play: func(t *trial) {
		c := t.checkout()
		c.Env = append(c.Env, "TF_WORKSPACE=preview")
		c.want(0, "lockctl wrap -- $TF plan")
		c.want(0, "lockctl wrap -- $TF state list")
	}},
	{name: "short-lock-timeout-in-table-mode", onlyLong: true, suits: func(s setup) bool { return s.mode == clients.Table }, play: func(t *trial) {
		c := t.checkout()
		c.startHalfway("lockctl wrap --lease 4s -- " + apply)
		if c.killEverything(); t.wrapped {
			time.Sleep(5 * time.Second)
		}
		t.heir("the next job", c.elsewhere().run("lockctl wrap -- $TF plan -lock-timeout=1s"))
	}},
	{name: "providers-of-a-plan-get-no-proxy", onlyLong: true, play: func(t *trial) {
		c := t.checkoutWithSlowPlan()
		j := c.startHalfway("lockctl wrap -- $TF plan")
		testbed.Equal(t, "that the lock has a lease", t.lock().Lease > 0, t.wrapped)
		providers := c.running("terraform-provider-local")
		testbed.Equal(t, "that a provider runs", len(providers) > 0, true)
		for variable := range strings.SplitSeq(readFile(fmt.Sprintf("/proc/%d/environ", providers[0])), "\x00") {
			if name, _, _ := strings.Cut(variable, "="); slices.Contains([]string{"HTTP_PROXY", "HTTPS_PROXY"}, strings.ToUpper(name)) {
				t.Errorf("the provider has %s", name)
			}
		}
		t.wantExit(0, 0, j.finish())
	}},
	{name: "unreachable-host", suits: overHTTP, play: func(t *trial) {
		host := hostOf(withName(testbed.ClosedEndpoint()))
		c := t.checkout()
		c.WriteFile(t, "call.tf", `resource "terraform_data" "call" {
  provisioner "local-exec" { command = "for url in http://$HOST http://$HOST https://$HOST; do curl -s $url && echo $url >>answered; done; curl -V" }
}`)
		c.Env = append(c.Env, "HOST="+host)
		r := c.want(0, "lockctl wrap -- "+apply)
		testbed.Equal(t, "the URLs that curl took to have answered", c.file("answered"), "")
		if t.wrapped {
			testbed.Equal(t, "the number of lockctl's lines in "+r.Stderr, len(ownLines(r)), 1)
			testbed.WantText(t, strings.ToUpper(r.Stderr), "LOCALHOST")
		}
	}},
	{name: "upstream-proxy-speaks-tls", onlyLong: true, route: httpsProxy, suits: overTLS, stored: both, play: func(t *trial) {
		j := t.checkout().startHalfway("lockctl wrap -- " + apply)
		testbed.Equal(t, "that the lock has a lease", t.lock().Lease > 0, t.wrapped)
		t.wantExit(0, 0, j.finish())
	}},
	{name: "role-has-only-what-terraform-needs", onlyLong: true, suits: withLockfile, stored: both, play: func(t *trial) {
		c := t.checkout()
		user := t.store.Servers.S3.User(t, fmt.Sprintf(`{"Version": "2012-10-17", "Statement": [
			{"Effect": "Allow", "Action": ["s3:ListBucket"], "Resource": ["arn:aws:s3:::%[1]s"],
				"Condition": {"StringEquals": {"s3:prefix": ["%[2]s", "env:/"]}}},
			{"Effect": "Allow", "Action": ["s3:GetObject", "s3:PutObject"], "Resource": ["arn:aws:s3:::%[1]s/%[2]s"]},
			{"Effect": "Allow", "Action": ["s3:GetObject", "s3:PutObject", "s3:DeleteObject"], "Resource": ["arn:aws:s3:::%[1]s/%[2]s.tflock"]}
		]}`, t.store.Bucket, key))
		c.Env = append(c.Env, "AWS_ACCESS_KEY_ID="+user.AccessKey, "AWS_SECRET_ACCESS_KEY="+user.SecretKey)
		testbed.Equal(t, "standard error", c.want(0, "lockctl wrap -- "+apply).Stderr, "")
		t.wantFree()
	}},
	{name: "apply-fails-beside-an-old-errored-state", onlyLong: true, stored: both, play: func(t *trial) {
		t.seed(key)
		c := t.checkout()
		old := strings.Replace(emptyState, `"serial": 3`, `"serial": 9`, 1)
		c.WriteFile(t, "errored.tfstate", old)
		testbed.Must(t, os.Remove(c.Dir+"/cloud")) // So the provisioner fails.
		c.want(1, "lockctl wrap -- "+apply)
		testbed.Equal(t, "errored.tfstate", c.file("errored.tfstate"), old)
		t.heir("the next job", c.withSecond().run("lockctl wrap -- "+applySecond))
	}},
	{name: "client-is-never-seen", stored: both, play: func(t *trial) {
		c := t.checkout()
		r := c.want(0, "lockctl wrap -- sh -c '"+c.Path()+" apply -auto-approve'")
		testbed.Equal(t, "that lockctl says so", len(ownLines(r)) > 0, t.wrapped)
	}},
	{name: "command-line-cannot-be-read", play: func(t *trial) {
		c := t.checkout().behindScript(`[ "$1" = --verbose ] && shift`)
		t.holdLock(key)
		r := t.rival("the apply", c.run("lockctl wrap -- $TF --verbose apply -auto-approve"))
		testbed.WantText(t, r.Stderr, lockError)
		testbed.Equal(t, "that lockctl says so", len(ownLines(r)) > 0, t.wrapped)
	}},
	{name: "shims-only-for-clients-that-exist", play: func(t *trial) {
		c := t.newCheckout()
		shims, err := os.ReadDir(c.installShims())
		testbed.Must(t, err)
		for _, shim := range shims {
			testbed.Equal(t, "a shim's name", shim.Name(), c.name())
		}
		testbed.Equal(t, "that there is a shim", len(shims) > 0, t.wrapped)
	}},
	{name: "blocked-by-a-live-holder", stored: both, play: func(t *trial) {
		c := t.checkout()
		j := c.startHalfway("lockctl wrap --lease 12s -- " + apply)
		started := time.Now()
		r := t.wantExit(1, 75, t.rival("a colleague", c.elsewhere().run("lockctl wrap -- $TF plan")))
		testbed.WantText(t, r.Stderr, lockError)
		if announced := announcedWait.FindStringSubmatch(r.Stderr); announced != nil {
			if wait, err := time.ParseDuration(announced[1]); err != nil || time.Since(started) < wait {
				t.Errorf("it announced a wait of %s, and gave up after %v", announced[1], time.Since(started))
			}
		}
		if t.wrapped {
			testbed.WantText(t, c.want(0, "lockctl show").Stdout, "alive")
		}
		t.wantExit(0, 0, j.finish())
	}},
	{name: "sealed-state", suits: withTable, play: func(t *trial) {
		c := t.checkout()
		t.seedWithDigest()
		c.want(0, "lockctl migrate seal "+t.store.URL(key)+" --yes --table "+t.store.Table)
		r := t.rival("the plan", c.run("lockctl wrap -- $TF plan"))
		testbed.WantText(t, r.Stderr, lockError, "use_lockfile")
		if strings.Contains(strings.ToLower(r.Stderr), "try again later") {
			t.Errorf("no wait ends a seal: %v", r)
		}
	}},
}

var announcedWait = regexp.MustCompile(`for up to (\d\w+)`)

// wantLockDiagnostic requires lines of JSON, one of which is the error that a held lock gives.
func wantLockDiagnostic(t *trial, stdout string) {
	t.Helper()
	found := false
	for line := range strings.Lines(stdout) {
		var message struct {
			Level      string `json:"@level"`
			Type       string
			Diagnostic struct{ Severity, Summary, Detail string }
		}
		testbed.Must(t, json.Unmarshal([]byte(line), &message))
		d := message.Diagnostic
		found = found || message.Level == "error" && message.Type == "diagnostic" &&
			d.Severity == "error" && d.Summary == lockError && strings.Contains(d.Detail, "colleague@laptop")
	}
	if !found {
		t.Errorf("no diagnostic for the lock in:\n%s", stdout)
	}
}
