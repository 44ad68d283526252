package unlock

import (
	"cmp"
	"context"

	"github.com/statelock/statelock/cmd/lockctl/internal/console"
	"github.com/statelock/statelock/cmd/lockctl/internal/selection"
	"github.com/statelock/statelock/internal/ops/sweep"
)

// runBulk breaks every lock that has the ID, or that matches the filters and has no live lease.
func runBulk(ctx context.Context, o *options) error {
	found, err := selection.Find(ctx, o.Env, o.args, &o.which)
	if err != nil {
		return err
	}
	defer found.Close()
	// What was left out is said before the question, and decides the exit code after it.
	incomplete := found.Incomplete(ctx)
	stuck := found.Locks
	if len(stuck) == 0 || o.dryRun {
		if len(stuck) > 0 {
			o.Console.Say("dry run: " + console.Count(len(stuck), "lock") + " would be removed")
		}
		return cmp.Or(printBulk(o.Env, found, nil), incomplete)
	}
	if !o.yes {
		o.Console.Aside(found.List(stuck).Text(o.Console, o.Console.ErrColumns) + "\n")
	}
	if found.WholeTable {
		o.Console.Say("with no target, only the table's records are removed; for their lockfiles too, give s3://BUCKET or -r DIR")
	}
	question := "Breaking the lock of a holder that is still running can destroy its state. Break " + console.Count(len(stuck), "lock") + "?"
	if err := o.Console.Confirm(ctx, o.yes, question); err != nil {
		return err
	}

	progress := o.Console.Progress("Unlocked", len(stuck))
	outcomes := sweep.Remove(ctx, stuck, progress.Add)
	progress.Done()
	leaveNotes(ctx, o, stuck, outcomes)
	printErr := printBulk(o.Env, found, outcomes)
	return cmp.Or(summariseBulk(ctx, o.Console, stuck, outcomes), printErr, incomplete)
}
