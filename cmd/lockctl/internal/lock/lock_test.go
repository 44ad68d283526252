package lock

import (
	"context"
	"testing"
	"time"

	"github.com/spf13/cobra"

	"github.com/statelock/statelock/cmd/lockctl/internal/cli"
	"github.com/statelock/statelock/cmd/lockctl/internal/cli/clitest"
	"github.com/statelock/statelock/cmd/lockctl/internal/view"
	"github.com/statelock/statelock/lock"
)

func running(run func(context.Context, *options) error) func(*cli.Env) *cobra.Command {
	return func(env *cli.Env) *cobra.Command { return newCommand(env, run) }
}

func TestTheFlagsMakeTheRequest(t *testing.T) {
	t.Setenv("LOCKCTL_WHO", "ci-bot\r\n")
	const until = "lockctl lock until 2026-12-27 12:00:00 UTC"
	for line, want := range map[string]lock.Request{
		"":                             {Who: "ci-bot", Operation: "lockctl lock"},
		"--who alice --id 1 -info why": {Who: "alice", ID: "1", Info: "why", Operation: "lockctl lock"},
		"-r . --for 2d":                {Who: "ci-bot", Lease: 48 * time.Hour, Operation: until},
		"--for 2d --wait 1m --queue":   {Who: "ci-bot", Lease: 48 * time.Hour, Wait: time.Minute, Queue: true, Operation: until + " or later"},
	} {
		var got lock.Request
		clitest.WantOutput(t, running(func(_ context.Context, o *options) error { got = o.request; return nil }), line, 0)
		if got.Operation = operation(got, time.Date(2026, 12, 25, 12, 0, 0, 0, time.UTC)); got != want {
			t.Errorf("%q gave %+v, want %+v", line, got, want)
		}
	}
}

func TestWrongUsageLocksNothing(t *testing.T) {
	for line, want := range map[string]string{
		"--for 0": "between 2s and 365d", "--for 1s": "between", "--for 366d": "between", "--for 2": "want a duration",
		"--who=": "--who is empty", "-r . app": "one too many", "--stacks file": "needs -r",
	} {
		clitest.WantOutput(t, running(func(context.Context, *options) error { return nil }), line, cli.ExitUsage, want)
	}
}

func TestAFreezePrintsItsIDOnceOrEveryLockAsJSON(t *testing.T) {
	records := []lock.Record{{Store: lock.StoreS3, Status: lock.StatusHeld, Info: lock.Info{ID: "thaw"}}}
	command := running(func(_ context.Context, o *options) error {
		return printFreeze(o.Env, []view.Item{{Entry: lock.Entry{Key: "a", Records: records}}, {Entry: lock.Entry{Key: "b", Records: records}}})
	})
	if _, screen := clitest.Run(t, command, ""); screen.Stdout.String() != "thaw\n" {
		t.Errorf("it printed %q", &screen.Stdout)
	}
	clitest.WantOutput(t, command, "--json", 0, `[ { "bucket": "", "key": "a"`, `"key": "b"`, `"id": "thaw"`)
}
