package unlock

import (
	"cmp"
	"context"
	"errors"

	"github.com/statelock/statelock/cmd/lockctl/internal/cli"
	"github.com/statelock/statelock/cmd/lockctl/internal/console"
	"github.com/statelock/statelock/cmd/lockctl/internal/selection"
	"github.com/statelock/statelock/cmd/lockctl/internal/view"
	"github.com/statelock/statelock/internal/ops/sweep"
	"github.com/statelock/statelock/lock"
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

// printBulk prints the locks that were removed or, if outcomes is nil, that would be.
func printBulk(env *cli.Env, found *selection.Selection, outcomes []sweep.Outcome) error {
	var (
		results = make([]result, len(found.Locks))
		shown   []sweep.Lock
	)
	for i, e := range found.List(found.Locks).JSON() {
		results[i].Entry = e
		if outcomes != nil && outcomes[i].Err != nil {
			results[i].Reason = outcomes[i].Err.Error()
			continue
		}
		results[i].Removed = outcomes != nil
		shown = append(shown, found.Locks[i])
	}
	if env.JSON {
		return console.JSON(env.Console, results)
	}
	if len(shown) == 0 {
		return nil
	}
	return env.Console.Print(found.List(shown).Text(env.Console, env.Console.OutColumns))
}

// summariseBulk says what became of the locks, and returns the command's error. A lock
// that changed hands is no failure, since the stuck one is gone.
func summariseBulk(ctx context.Context, c *console.Console, locks []sweep.Lock, outcomes []sweep.Outcome) error {
	var removed, failed int
	for i, outcome := range outcomes {
		switch err := outcome.Err; {
		case err == nil:
			removed++
		case errors.Is(err, lock.ErrHeld):
			c.Say("skipped a lock that was renewed or changed hands: " + err.Error())
		case !errors.Is(err, context.Cause(ctx)):
			failed++
			c.Say("could not unlock " + view.URL(locks[i].Entry) + ": " + err.Error())
		}
	}
	c.Say("removed " + console.Count(removed, "lock"))
	if failed > 0 {
		return errors.New(console.Count(failed, "lock") + " could not be removed")
	}
	return context.Cause(ctx)
}
