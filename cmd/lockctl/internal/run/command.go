package run

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/statelock/statelock/cmd/lockctl/internal/cli"
	"github.com/statelock/statelock/cmd/lockctl/internal/supervise"
	"github.com/statelock/statelock/internal/run/child"
	"github.com/statelock/statelock/lock"
)

const watchInterval = 50 * time.Millisecond

// runCommand runs a command that no fence stands before, and then releases the lock.
func (o *options) runCommand(ctx context.Context, h held, command child.Command) error {
	command.Env = slices.Concat(h.shims, h.shared.Environment(), command.Env)
	safe, stopCommand := context.WithCancelCause(h.hold.Context())
	defer stopCommand(nil)
	stopTelling := context.AfterFunc(safe, func() { o.Console.Say("the lock was lost; stopping the command") })

	var watchers sync.WaitGroup
	var cutShort bool
	running, ended := context.WithCancel(safe)
	watchers.Go(func() { h.stopOnLapse(running, stopCommand) })
	watchers.Go(func() {
		select {
		case <-child.FrontDied():
			cutShort = !command.Client && !h.shared.ClientAtWork()
		case <-running.Done():
		}
	})
	var outcome supervise.Outcome
	outcome.Status, outcome.Failure = o.RunCommand(ctx, safe, command)
	ended()
	watchers.Wait()
	stopTelling()

	if loss := context.Cause(safe); loss != nil {
		outcome.Failure = outcome.Lost(loss)
	} else if done, err := h.shared.TakeTurn(safe, func() {
		o.Console.Say("keeping the lock until the client that the command left running has ended")
	}); err == nil {
		defer done()
	}
	// In these two cases the lease is left to run out, so that the next holder hears of it.
	switch {
	case cutShort && outcome.Failure == nil:
		return supervise.Exit(outcome.Status, nil)
	case h.shared.PlanRefused() && outcome.Status != 0:
		return supervise.Exit(cli.ExitHeld, outcome.Failure)
	}
	return o.Release(ctx, h.target, h.hold, outcome)
}

// stopOnLapse counts a lease that was not renewed in time as lost, since nothing else
// keeps the command from the state. It makes an exception while a client has joined:
// that one is held back until the store has answered, and can then still save its state.
func (h held) stopOnLapse(ctx context.Context, stopCommand context.CancelCauseFunc) {
	noTime, cancel := context.WithCancelCause(ctx)
	cancel(errors.New("its lease was not renewed in time"))
	for tick := time.Tick(watchInterval); ; {
		select {
		case <-ctx.Done():
			return
		case <-tick:
		}
		if h.hold.TimeLeft() > 0 || h.shared.ClientAtWork() {
			continue
		}
		// Confirm adds why the renewals have failed.
		if err := h.hold.Confirm(noTime); err != nil && h.hold.TimeLeft() <= 0 {
			stopCommand(fmt.Errorf("%w: %w", lock.ErrLost, err))
			return
		}
	}
}
