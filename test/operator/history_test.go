package operator_test

import (
	"regexp"
	"strings"
	"testing"

	"github.com/statelock/statelock/internal/testbed"
	"github.com/statelock/statelock/internal/testbed/clients"
)

func TestThePoliciesForHistoryRestoreAndPruneSuffice(t *testing.T) {
	testbed.OnlyLong(t)
	t.Parallel()
	b := newSandbox(t, clients.Dual)
	const state = `{"version":4,"serial":1,"lineage":"a"}`
	testbed.Must(b, b.PutObject(key, state))
	quietly := func(command string, args ...string) string {
		t.Helper()
		r := b.RunCommand(0, command, key, args...)
		if strings.Contains(r.Stderr, "warning") {
			t.Errorf("%s: %s", command, r.Stderr)
		}
		return r.Output
	}

	b.restrict(b.policiesTo(b.workOnTheState(), "Run unlock --reason"))
	quietly("lock", "--id", "stuck")
	quietly("unlock", "--id", "stuck", "--reason", "a test")

	b.restrict(b.policiesTo("Run history"))
	shown := quietly("history")
	testbed.WantText(b, shown, "stuck", ": a test")
	version := regexp.MustCompile(`wrote version (\S+)`).FindStringSubmatch(shown)[1]
	testbed.WantText(b, b.RunCommand(1, "restore", key, "--version", version, "--dry-run").Stderr, "access denied", "s3:GetObjectVersion")
	testbed.WantText(b, b.RunCommand(1, "history", key, "--prune", "--older-than", "0s", "--yes").Stderr, "access denied", "s3:DeleteObjectVersion")

	b.restrict(b.policiesTo(b.workOnTheState(), "Run restore"))
	quietly("restore", "--version", version, "--yes")
	testbed.WantText(b, b.Object(key), `"serial":2`)

	b.restrict(b.policiesTo("Run history --prune"))
	quietly("history", "--prune", "--older-than", "0s", "--yes")
	if left := quietly("history"); strings.Contains(left, "lockctl lock") {
		t.Errorf("a hold is left:\n%s", left)
	}
}
