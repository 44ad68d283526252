package unlock

import (
	"context"
	"errors"
	"time"

	"github.com/statelock/statelock/cmd/lockctl/internal/cli"
	"github.com/statelock/statelock/cmd/lockctl/internal/console"
	"github.com/statelock/statelock/cmd/lockctl/internal/selection"
	"github.com/statelock/statelock/cmd/lockctl/internal/target"
	"github.com/statelock/statelock/cmd/lockctl/internal/view"
	"github.com/statelock/statelock/internal/ops/sweep"
	"github.com/statelock/statelock/lock"
)

// A result is unlock's JSON: a lock as it was, and whether it was removed.
type result struct {
	view.Entry
	Removed bool `json:"removed"`
	// Reason says why a lock in a bulk unlock was not removed.
	Reason string `json:"reason,omitempty"`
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

func printUnlocked(env *cli.Env, t *target.Target, entry lock.Entry, removed bool) error {
	if env.JSON {
		return console.JSON(env.Console, result{Entry: view.JSON(entry, time.Now()), Removed: removed})
	}
	rows := cli.Details(t, entry)
	if removed {
		rows[view.StatusRow] = console.Cells("Status:", "removed")
	}
	return env.Console.Print(env.Console.Table(rows))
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

// showHolder shows whose lock the user is about to be asked to break.
func showHolder(c *console.Console, t *target.Target, entry lock.Entry) {
	c.Aside(c.Table(cli.Details(t, entry)) + "\n")
	if sign := view.SignOfLife(view.Principal(entry), time.Now()); sign != "" {
		c.Aside(sign + "\n")
	}
}
