package lock

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/google/uuid"

	"github.com/statelock/statelock/cmd/lockctl/internal/cli"
	"github.com/statelock/statelock/cmd/lockctl/internal/console"
	"github.com/statelock/statelock/cmd/lockctl/internal/target"
	"github.com/statelock/statelock/cmd/lockctl/internal/view"
	"github.com/statelock/statelock/internal/engine"
	"github.com/statelock/statelock/internal/ops/freeze"
	"github.com/statelock/statelock/internal/protocol"
	"github.com/statelock/statelock/internal/text"
	"github.com/statelock/statelock/internal/tf/scan"
	"github.com/statelock/statelock/lock"
)

func freezeTree(ctx context.Context, o *options) error {
	tree, err := o.ResolveBackends(ctx, o.tree)
	if err != nil {
		return err
	}
	if err := o.TreeError(ctx, tree, nil); err != nil {
		return cli.AdvisedError{Err: err, Advice: "Nothing was locked, because a freeze must cover every state."}
	}
	var unlocked []string
	for _, d := range tree.Declarations {
		if d.Writes() && d.Mode() == scan.ModeNone {
			unlocked = append(unlocked, d.Dir)
		}
	}
	if len(unlocked) > 0 {
		o.Console.Warn("plain Terraform will ignore the freeze where the backend has neither use_lockfile nor dynamodb_table: " + text.AndMore(unlocked))
	}
	return freezeTargets(ctx, o, tree.Targets)
}

// freezeTargets locks the states of a prefix, or of all a tree's targets.
func freezeTargets(ctx context.Context, o *options, targets []*target.Target) error {
	stores := &connections{env: o.Env, opened: map[route]*engine.Backend{}}
	defer stores.close()
	states, err := findStates(ctx, stores, targets)
	if err != nil {
		return err
	}
	o.request.ID, o.request.Operation = cmp.Or(o.request.ID, uuid.NewString()), operation(o.request, time.Now())
	// This comes first, so that it is on the screen if the process is killed.
	cli.SurviveClosedPipes()
	o.Console.Say("locking " + console.Count(len(states), "state") + "; to end the freeze: " + targets[0].Command("unlock", "--id", o.request.ID))

	progress := o.Console.Progress("Locks taken", 0)
	locks, err := freeze.Take(ctx, len(states), o.request.Wait, func(ctx context.Context, i int, wait time.Duration) ([]taken, error) {
		defer progress.Add(1)
		return o.takeState(ctx, stores, states[i], wait)
	})
	progress.Done()
	if err != nil {
		return notFrozen(o.Console, err, targets[0])
	}
	items := make([]view.Item, len(locks))
	for i, l := range locks {
		items[i].Entry = l.entry()
	}
	if err := handOver(ctx, locks, targets[0], printFreeze(o.Env, items)); err != nil {
		return err
	}
	if t := targets[0]; t.Dir == "" {
		o.Console.Say("froze " + console.Count(len(states), "state") + " (in " + cli.LookedIn(t) + ")")
	} else {
		o.Console.Say("froze " + console.Count(len(states), "state"))
	}
	return nil
}

func notFrozen(c *console.Console, err error, t *target.Target) error {
	if !errors.Is(err, lock.ErrUnknownOutcome) {
		c.Say("nothing is frozen: every lock that was taken has been released")
	}
	return cli.WithOwnFlags(err, t)
}

// takeState locks one state through each of its routes. The first usually does it all. A later
// one may lead to the same stores by other credentials, so it takes only what is not ours yet.
func (o *options) takeState(ctx context.Context, stores *connections, routes []route, wait time.Duration) (locks []taken, err error) {
	req := o.request
	req.Wait = wait
	for _, r := range routes {
		if len(locks) > 0 {
			req.Wait = 0 // Waiting with a part of the state held could deadlock.
			if r.mode, err = stores.missing(ctx, r, locks); err != nil {
				return locks, err
			} else if r.mode == "" {
				continue
			}
		}
		l, err := o.takeBy(ctx, stores, r, req)
		if held, ok := errors.AsType[*lock.HeldError](err); ok && held.Entry.Sealed() && r.mode == protocol.ModeDual && !errors.Is(err, lock.ErrUnknownOutcome) {
			r.mode = protocol.ModeS3 // The seal already shuts out those who use the table.
			l, err = o.takeBy(ctx, stores, r, req)
		}
		if err != nil {
			return locks, err
		}
		locks = append(locks, l)
	}
	return locks, nil
}

func (o *options) takeBy(ctx context.Context, stores *connections, r route, req lock.Request) (taken, error) {
	b, err := stores.open(ctx, r.target, r.mode)
	if err != nil {
		return taken{}, err
	}
	state := *r.target
	state.Key, state.Mode = r.key, r.mode
	return o.take(ctx, &state, b, req)
}
