package wrap

import (
	"context"
	"slices"
	"testing"

	"github.com/spf13/cobra"

	"github.com/statelock/statelock/cmd/lockctl/internal/cli"
	"github.com/statelock/statelock/cmd/lockctl/internal/cli/clitest"
	"github.com/statelock/statelock/internal/run/child"
	"github.com/statelock/statelock/internal/run/supervise"
	"github.com/statelock/statelock/lock"
)

func TestFlagsAndVariablesReachTheSupervisorAndTheShims(t *testing.T) {
	t.Setenv("LOCKCTL_NO_FENCE", "1")
	t.Setenv("LOCKCTL_LEASE", "5m")
	var got *supervise.Supervisor
	note := func(o *options, _ context.Context) error { got = o.supervisor(); return nil } //nolint:unparam // It stands in for the command.

	clitest.WantOutput(t, func(env *cli.Env) *cobra.Command { return newCommand(env, note) }, "--speculative --lease 45s --who ann -- true", 0)
	want := []string{"LOCKCTL_LEASE=45s", "LOCKCTL_WHO=ann", "LOCKCTL_NO_FENCE=true", "LOCKCTL_SPECULATIVE=true"}
	if !got.NoFence || !got.Speculative || got.WaitGiven || !slices.Equal(got.ShimEnv, want) {
		t.Errorf("wrap has %+v", got.Options)
	}
	clitest.WantOutput(t, func(env *cli.Env) *cobra.Command { return newRunCommand(env, note) }, "--wait 0 -- true", 0)
	if !got.NoFence || !got.WaitGiven || got.OnExpired != supervise.Replan || got.Request.Lease != defaultLease {
		t.Errorf("run has %+v", got.Options)
	}
}

func TestAFlagOfTheCommandWithNoDashesBeforeItGetsAHint(t *testing.T) {
	clitest.WantOutput(t, NewCommand, "terraform plan -no-color", 125, "put -- before the command")
}

func TestAResultBecomesAnExitCodeAndTheClientsOwnWords(t *testing.T) {
	holder := func(status lock.Status) *lock.HeldError {
		return &lock.HeldError{Entry: lock.Entry{Records: []lock.Record{{Status: status, Info: lock.Info{ID: "7", Who: "ann\x1b"}}}}}
	}
	for _, c := range []struct {
		command string
		result  supervise.Result
		code    int
		phrases []string
	}{
		{"tofu plan", supervise.Result{Err: holder(lock.StatusHeld)}, 75, []string{"Error: Error acquiring the state lock", "ID: 7", `Who: ann\x1b`}},
		{"tofu plan -json", supervise.Result{Err: holder(lock.StatusHeld)}, 75, []string{`"type":"diagnostic"`, `"summary":"Error acquiring the state lock"`}},
		{"tofu plan", supervise.Result{Err: supervise.SealedError{Seal: holder(lock.StatusSealed)}}, 125, []string{"use_lockfile = true"}},
		{"make", supervise.Result{Status: 1, Err: lock.ErrLost, Advice: "first\nsecond"}, 76, []string{"first", "second"}},
		{"make", supervise.Result{Advice: "kept"}, 0, []string{"kept"}},
		{"make", supervise.Result{Status: 2}, 2, nil},
		{"make", supervise.Result{Err: child.ErrNotFound}, 127, nil},
	} {
		clitest.WantOutput(t, func(env *cli.Env) *cobra.Command {
			return newCommand(env, func(o *options, _ context.Context) error { return o.report(c.result) })
		}, "-- "+c.command, c.code, c.phrases...)
	}
}

func TestOnlyAShimWithDetailedExitCodesHidesOurs(t *testing.T) {
	for _, c := range []struct {
		process    []string
		code, want int
	}{
		{[]string{"tofu", "plan", "-detailed-exitcode"}, 75, 1},
		{[]string{"tofu", "plan", "-detailed-exitcode"}, 2, 2},
		{[]string{"tofu", "plan"}, 75, 75},
		{[]string{"lockctl", "wrap", "--", "tofu", "plan", "-detailed-exitcode"}, 75, 75},
	} {
		if got := ShimExitCode(c.process, c.code); got != c.want {
			t.Errorf("%q with %d exits %d", c.process, c.code, got)
		}
	}
}
