package migrate

import (
	"errors"
	"testing"

	"github.com/statelock/statelock/cmd/lockctl/internal/cli"
	"github.com/statelock/statelock/cmd/lockctl/internal/console"
	"github.com/statelock/statelock/cmd/lockctl/internal/console/consoletest"
	"github.com/statelock/statelock/internal/migration/cutover"
	"github.com/statelock/statelock/internal/migration/fleet"
	"github.com/statelock/statelock/lock"
)

func TestTheWorstOutcomeOfAChangeDecidesItsExitCode(t *testing.T) {
	type outcomes = []fleet.Outcome
	for _, c := range []struct {
		verb     cutover.Verb
		outcomes outcomes
		dryRun   bool
		applyErr error
		want     int
	}{
		{verb: cutover.Seal, outcomes: outcomes{fleet.Changed, fleet.Unchanged}},
		{verb: cutover.Seal, outcomes: outcomes{fleet.Changed, fleet.Locked}, want: cli.ExitHeld},
		{verb: cutover.Seal, outcomes: outcomes{fleet.Locked, fleet.Orphaned}, want: cli.ExitFailed},
		{verb: cutover.Seal, outcomes: outcomes{fleet.Locked, fleet.Orphaned}, dryRun: true},
		{verb: cutover.Seal, outcomes: outcomes{fleet.Failed}, dryRun: true, want: cli.ExitFailed},
		{verb: cutover.Repair, outcomes: outcomes{fleet.Orphaned}},
		{verb: cutover.Unseal, outcomes: outcomes{fleet.Locked, fleet.Failed}, want: cli.ExitFailed},
		{verb: cutover.Unseal, outcomes: outcomes{fleet.Planned}, applyErr: lock.ErrLost, want: cli.ExitFailed},
	} {
		var results []fleet.Result
		for _, outcome := range c.outcomes {
			results = append(results, fleet.Result{Outcome: outcome})
		}
		got, err := 0, changeError(c.verb, results, c.dryRun, c.applyErr)
		if exit, ok := errors.AsType[cli.ExitError](err); ok {
			got = exit.Code
		} else if err != nil {
			got = cli.ExitFailed
		}
		if got != c.want {
			t.Errorf("%+v: got exit %d: %v", c, got, err)
		}
	}
}

func TestThePlanIsAResultOnlyInADryRunAndItsWarningsComeLast(t *testing.T) {
	plan := []fleet.Result{
		{State: &fleet.State{Status: cutover.Status{Key: "a"}}, Outcome: fleet.Planned, Warnings: []string{"no lockfile"}},
		{State: &fleet.State{Status: cutover.Status{Key: "b"}}, Outcome: fleet.Unchanged},
	}
	const table, warning = "KEY  OUTCOME\na    to seal\n", "lockctl: warning: a: no lockfile\n"
	for _, c := range []struct {
		dryRun, yes    bool
		stdout, stderr string
	}{
		{dryRun: true, stdout: table, stderr: warning},
		{stderr: table + "\n" + warning},
		{yes: true, stderr: warning},
	} {
		screen := consoletest.New(console.Streams{})
		o := &options{Env: &cli.Env{Console: screen.Console}, change: cutover.Change{Verb: cutover.Seal}, dryRun: c.dryRun, yes: c.yes}
		if err := showPlan(o, plan); err != nil || screen.Stdout.String() != c.stdout || screen.Stderr.String() != c.stderr {
			t.Errorf("%+v: got %q and %q, %v", c, &screen.Stdout, &screen.Stderr, err)
		}
	}
}
