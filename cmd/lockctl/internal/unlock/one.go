package unlock

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/statelock/statelock/cmd/lockctl/internal/cli"
	"github.com/statelock/statelock/cmd/lockctl/internal/console"
	"github.com/statelock/statelock/cmd/lockctl/internal/target"
	"github.com/statelock/statelock/cmd/lockctl/internal/view"
	"github.com/statelock/statelock/internal/ops/sweep"
	"github.com/statelock/statelock/lock"
)

// runOne breaks the lock of one state. It removes the records that it read, and no newer ones.
func runOne(ctx context.Context, o *options) error {
	t, err := o.Resolve(ctx, o.args)
	if err != nil && o.idMayBeTarget && len(o.args) == 0 {
		return target.NotATarget(o.id)
	} else if err != nil {
		return err
	}
	if t.Key == "" && o.id == "" {
		return target.Usage("unlocking under a prefix needs at least one of --id, --older-than, --who and --expired")
	}
	s, err := o.OpenState(ctx, t)
	if err != nil {
		return err
	}
	defer s.Close()
	seen, err := s.Locker().Inspect(ctx, t.Key)
	if err != nil {
		return err
	}
	id, found := storedID(seen, o.id)
	if o.idMayBeTarget && !found {
		return cli.AdvisedError{Err: target.NotATarget(o.id), Advice: "Nor is it the ID of a lock on " + t.URL() + "."}
	}
	if seen.Status() == lock.StatusFree {
		return printFree(o.Env, t, seen, t.FindState(ctx, s))
	}

	chosen, kept := choose(seen, id)
	switch {
	case seen.Status() == lock.StatusSealed:
		return cli.AdvisedError{Err: &lock.HeldError{Entry: seen}, Advice: "Only this removes a seal: " + t.StateCommand("migrate unseal")}
	case len(chosen.Records) == 0:
		return cli.AdvisedError{
			Err:    fmt.Errorf("no lock has the ID %s: %w", o.id, &lock.HeldError{Entry: seen}),
			Advice: "To see and break that lock: " + t.Command("unlock"),
		}
	case o.dryRun:
		o.Console.Say("dry run: this lock would be removed")
		return printUnlocked(o, t, chosen, false)
	}
	if err := breakLock(ctx, o, t, sweep.Lock{Entry: chosen, Backend: s}); err != nil {
		return err
	}
	if len(kept.Holders()) > 0 {
		o.Console.Warn("another record remains: " + (&lock.HeldError{Entry: kept}).Error())
	}
	return printUnlocked(o, t, chosen, true)
}

// choose splits an entry into the records to remove and the rest. An empty id chooses
// all but a seal.
func choose(seen lock.Entry, id string) (chosen, kept lock.Entry) {
	chosen, kept = lock.Entry{Bucket: seen.Bucket, Key: seen.Key}, lock.Entry{Bucket: seen.Bucket, Key: seen.Key}
	for _, r := range seen.Records {
		if r.Status == lock.StatusSealed || id != "" && r.Info.ID != id {
			kept.Records = append(kept.Records, r)
			continue
		}
		chosen.Records = append(chosen.Records, r)
	}
	if id != "" {
		chosen = sweep.Regardless(chosen)
	}
	return chosen, kept
}

// breakLock gets the user's consent, removes the records, and leaves any note.
func breakLock(ctx context.Context, o *options, t *target.Target, chosen sweep.Lock) error {
	if !o.yes {
		o.Console.Aside(o.Console.Table(cli.Details(t, chosen.Entry)) + "\n")
		if sign := view.SignOfLife(view.Principal(chosen.Entry), time.Now()); sign != "" {
			o.Console.Aside(sign + "\n")
		}
	}
	if err := o.Console.Confirm(ctx, o.yes, "If its holder is still running, breaking this lock can destroy the state. Break it?"); err != nil {
		return err
	}
	if slices.ContainsFunc(chosen.Records, func(r lock.Record) bool { return r.Presumed }) {
		o.Console.Say("the table has no clock, so the lease is watched until it has surely run out; --id skips this")
	}
	removed, err := chosen.Backend.Locker().Break(ctx, chosen.Entry)
	if errors.Is(err, lock.ErrHeld) {
		return fmt.Errorf("the lock was renewed or changed hands after it was read, and stays: %w", err)
	} else if err != nil {
		return err
	}
	o.Console.Say("unlocked " + view.URL(chosen.Entry))
	leaveNotes(ctx, o, []sweep.Lock{chosen}, []sweep.Outcome{{Removed: removed}})
	return nil
}

func printFree(env *cli.Env, t *target.Target, entry lock.Entry, state target.Presence) error {
	env.Console.Say(view.URL(entry) + " is already free (looked in " + cli.LookedIn(t) + ")")
	env.WarnIfMissing(t, state)
	if !env.JSON {
		return nil
	}
	out := result{Entry: view.JSON(entry, time.Now())}
	out.StateExists = state.Exists
	return console.JSON(env.Console, out)
}

func printUnlocked(o *options, t *target.Target, entry lock.Entry, removed bool) error {
	if o.JSON {
		return console.JSON(o.Console, result{Entry: view.JSON(entry, time.Now()), Removed: removed})
	}
	// A terminal shows the holder already, above the question. A file or a pipe has not had it.
	if removed && !o.yes && o.Console.OutColumns > 0 {
		return nil
	}
	rows := cli.Details(t, entry)
	if removed {
		rows[view.StatusRow] = console.Cells("Status:", "removed")
	}
	return o.Console.Print(o.Console.Table(rows))
}
