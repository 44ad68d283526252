package cli_test

import (
	"strings"
	"testing"

	"github.com/statelock/statelock/internal/testbed"
	"github.com/statelock/statelock/internal/testbed/clients"
)

// offline is a sandbox with no servers, for what is refused before any request.
func offline(t *testing.T) *sandbox { return &sandbox{t, clients.Sandbox{TB: t}} }

func TestWrongUsageOfRunIsRefusedBeforeAnyRequest(t *testing.T) {
	t.Parallel()
	const state = "s3://bucket/key"
	for _, c := range []struct {
		code  int
		words string
		args  []string
	}{
		{125, "after --", []string{"run", state, "true"}},
		{125, "--nope", []string{"run", "--nope", "--", "true"}},
		{125, "--lease", []string{"run", state, "--lease", "1s", "--", "true"}},
		{125, "--json", []string{"run", state, "--json", "--", "true"}},
		{125, "is a prefix", []string{"run", "s3://bucket", "--", "true"}},
		{126, "cannot be executed", []string{"run", state, "--", "/"}},
		{127, "not found", []string{"run", state, "--", "no-such-program"}},
	} {
		r := clients.Run(t, offline(t).Lockctl(c.args...))
		if r.ExitCode != c.code || !strings.Contains(r.Stderr, c.words) || r.Stdout != "" {
			t.Errorf("%.80q: want exit %d and %q, got %v", c.args, c.code, c.words, r)
		}
	}
}

func TestHelpHasExamplesAndTheShellCanComplete(t *testing.T) {
	t.Parallel()
	run := func(args ...string) string {
		return clients.WantExit(t, 0, clients.Run(t, offline(t).Lockctl(args...))).Stdout
	}
	for _, command := range []string{"show", "list", "lock", "unlock", "force-unlock", "run", "doctor", "setup", "migrate"} {
		testbed.WantText(t, run(command, "--help"), "Examples:", "lockctl "+command)
	}
	testbed.WantText(t, run("--version"), "lockctl version ")
	testbed.WantText(t, run("completion", "bash"), "__start_lockctl")
	testbed.WantText(t, run("__complete", "show", "--mode", ""), "s3\ndynamodb\ndual\n")
}
