package unlock

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"github.com/spf13/cobra"

	"github.com/statelock/statelock/cmd/lockctl/internal/cli"
	"github.com/statelock/statelock/cmd/lockctl/internal/cli/clitest"
	"github.com/statelock/statelock/cmd/lockctl/internal/target"
	"github.com/statelock/statelock/internal/ops/sweep"
	"github.com/statelock/statelock/lock"
)

func describe(_ context.Context, o *options) error {
	return o.Console.Print(fmt.Sprintf("%v id=%s asks=%t", o.args, o.id, !o.yes))
}

func TestTheArgumentsChooseOneLockOrMany(t *testing.T) {
	command := func(env *cli.Env) *cobra.Command {
		return newCommand(env, func(ctx context.Context, o *options) error {
			return errors.Join(describe(ctx, o), o.Console.Print(fmt.Sprintf(" many=%t", o.which.Filtered())))
		})
	}
	for line, want := range map[string]string{
		"":                           "[] id= asks=true many=false",
		"1 s3://bkt/k":               "[s3://bkt/k] id=1 asks=false many=false",
		". --id 1":                   "[.] id=1 asks=false many=false",
		"s3://bkt/team/ 1":           "[s3://bkt/team/] id=1 asks=false many=true",
		"s3://bkt --id 1":            "[s3://bkt] id=1 asks=false many=true",
		"-r . --id 1":                "[] id=1 asks=false many=true",
		"-r . --expired":             "[] id= asks=true many=true",
		"s3://bkt --who runner@* -y": "[s3://bkt] id= asks=false many=true",
	} {
		clitest.WantOutput(t, command, line, 0, want)
	}
	for line, want := range map[string]string{
		"-r . --yes": "needs a filter", "-r . --id 1 --expired": "expired", "-r . --id=": "--id is empty", "--reason=": "is empty",
		"s3://bkt/a s3://bkt/b": "both targets", "s3://bkt/a 1 --expired": "at most 1", "bkt/k": "did you mean s3://bkt/k",
	} {
		clitest.WantOutput(t, command, line, cli.ExitUsage, want)
	}
}

func TestForceUnlockNeedsAnIDAndAsksUnlessForced(t *testing.T) {
	command := func(env *cli.Env) *cobra.Command { return newForceCommand(env, describe) }
	clitest.WantOutput(t, command, "1 s3://bkt/k", 0, "[s3://bkt/k] id=1 asks=true")
	clitest.WantOutput(t, command, "-force 1", 0, "[] id=1 asks=false")
	clitest.WantOutput(t, command, "-force s3://bkt/k", cli.ExitUsage, "needs the lock's ID")
}

func TestALockThatChangedHandsIsNoFailureOfABulkUnlock(t *testing.T) {
	locks := []sweep.Lock{{}, {Entry: lock.Entry{Bucket: "bkt", Key: "k"}}}
	after := func(err error) func(*cli.Env) *cobra.Command {
		return func(env *cli.Env) *cobra.Command {
			return newCommand(env, func(ctx context.Context, o *options) error {
				return summariseBulk(ctx, o.Console, locks, []sweep.Outcome{{Removed: true}, {Err: err}})
			})
		}
	}
	clitest.WantOutput(t, after(lock.ErrHeld), "", 0, "changed hands", "removed 1 lock")
	clitest.WantOutput(t, after(lock.ErrAccessDenied), "", cli.ExitFailed, "could not unlock s3://bkt/k: access denied", "removed 1 lock")
}

// The question goes to standard error, so a log of standard output must name the holder itself.
func TestAFileOrPipeGetsTheHolderEvenAfterTheQuestion(t *testing.T) {
	entry := lock.Entry{Bucket: "bkt", Key: "k", Records: []lock.Record{{Status: lock.StatusHeld, Info: lock.Info{Who: "ann"}}}}
	command := func(env *cli.Env) *cobra.Command {
		return newCommand(env, func(_ context.Context, o *options) error { return printUnlocked(o, &target.Target{}, entry, true) })
	}
	clitest.WantOutput(t, command, "", 0, "Status: removed", "Who: ann")
	clitest.WantOutput(t, command, "--yes", 0, "Status: removed", "Who: ann")
	clitest.WantOutput(t, command, "--json", 0, `"who": "ann"`)
}
