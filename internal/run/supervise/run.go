package supervise

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"

	"github.com/statelock/statelock/internal/ops/recovery"
	"github.com/statelock/statelock/internal/protocol"
	"github.com/statelock/statelock/internal/run/child"
	"github.com/statelock/statelock/internal/tf/tfdir"
	"github.com/statelock/statelock/lock"
)

// Run holds one state's lock for as long as a command runs. Open opens that state, and gets
// the command if it is a client, or else nil.
func (s *Supervisor) Run(ctx context.Context, command []string, open func(context.Context, *Client) (*State, error)) Result {
	return s.asHolder(ctx, func(ctx context.Context) Result {
		client, err := findClient(command)
		if err != nil {
			return failed(err)
		}
		st, err := open(ctx, client)
		if err != nil {
			return failed(err)
		}
		defer st.Close()
		if outer := inheritedHolds(); len(outer) > 0 {
			// A failure of this read will show again in the attempt.
			if entry, _ := st.Locker().Inspect(ctx, st.Key); slices.ContainsFunc(entry.Holders(), outer.include) {
				return Result{
					Err:    &lock.HeldError{Entry: entry},
					Advice: "This command already runs under that lock. Run it without lockctl run, or with lockctl wrap, which joins the lock.",
				}
			}
		}
		scratch, command, shims, err := s.intercept(command)
		defer scratch.remove()
		if err != nil {
			s.Warn(err.Error())
		}
		h, err := s.take(ctx, st, client, operation("run", command[0], client), scratch)
		switch {
		case err != nil:
			return failed(err)
		case client == nil:
			return scratch.repeatAdvice(h.runOther(ctx, child.Command{Args: command, Env: shims}))
		}
		client.shims = shims
		return scratch.repeatAdvice(h.runOwnClient(ctx, client))
	})
}

// runOwnClient turns off the client's own locking if, and only if, our lock is found in
// every place where the client would put its own. It ends the holding.
func (h *holding) runOwnClient(ctx context.Context, c *Client) Result {
	if !c.TakesLockFlag() {
		if c.Unreadable != "" {
			h.Warn(c.Client + " keeps its own locking: lockctl cannot read its command line, because " + c.Unreadable)
		}
		h.prepareToRead(ctx, c, h.shared)
		return h.runOther(ctx, c.unchanged())
	}
	result, otherState := h.tryOwnClient(ctx, c)
	reason, inDoubt := errors.AsType[doubt](result.Err)
	switch {
	case !inDoubt:
		return h.release(ctx, result)
	case c.LockOff && !otherState && ctx.Err() == nil:
		// With -lock=false from the user, our lock may be all that guards the client's state.
		b := &barrier{guard: h.guard, client: c, blind: true}
		if c.WritesState() {
			b.obstacle = fmt.Errorf("its state is in doubt: %w", reason.error)
		}
		return h.release(ctx, b.runClient(ctx, recovery.Base{}))
	case c.LockOff || c.Subcommand == "init" && c.wrapped() || ctx.Err() != nil: // There is nothing to warn of.
	case otherState:
		h.Warn(c.Client + " keeps its own locking: " + reason.Error())
	default:
		h.Warn(c.Client + " keeps its own locking, and is blocked if it needs the lock on " + h.state.URL + ": " + reason.Error())
	}
	return h.runOther(ctx, c.unchanged())
}

// tryOwnClient fails with a doubt if it has run nothing. OtherState is then set if the client is sure to use another state.
func (h *holding) tryOwnClient(ctx context.Context, c *Client) (result Result, otherState bool) {
	used, err := c.Backend(ctx)
	if err != nil {
		return failed(doubt{err}), errors.Is(err, tfdir.ErrNotS3)
	}
	j, err := h.connect(ctx, c, used)
	if err != nil {
		return failed(doubt{err}), false
	}
	defer j.state.Close()
	switch _, err := j.findHold(ctx, h.shared); {
	case errors.Is(err, protocol.ErrNotThatLock):
		return failed(doubt{fmt.Errorf("it works on another state, store or lock than %s (workspace %s of s3://%s/%s)",
			h.state.URL, used.Workspace, used.Config.Bucket, used.Config.Key)}), j.state.URL != h.state.URL
	case errors.Is(err, protocol.ErrHalfThatLock):
		return failed(err), false
	case err != nil:
		return failed(doubt{err}), false
	}
	// The client's own settings, such as its encryption, are the ones to write its state with.
	holders := h.state
	h.state = j.state
	defer func() { h.state = holders }()
	return j.runUnder(ctx, h.guard), false
}

// runOther runs a command that no barrier stands before, and ends the holding.
func (h *holding) runOther(ctx context.Context, command child.Command) Result {
	command.Env = slices.Concat(command.Env, h.shared.environment())
	safe, stopCommand := context.WithCancelCause(h.hold.Context())
	defer stopCommand(nil)
	stopTelling := context.AfterFunc(safe, func() { h.Say("the lock was lost; stopping the command") })

	var serving, watchers sync.WaitGroup
	var cutShort bool
	hosting, stopHosting := context.WithCancel(safe)
	serving.Go(func() { h.serveGuests(hosting) })
	running, ended := context.WithCancel(safe)
	watchers.Go(func() { h.stopOnLapse(running, stopCommand) })
	watchers.Go(func() {
		select {
		case <-child.FrontDied():
			cutShort = !command.Client && !h.shared.clientAtWork()
		case <-running.Done():
		}
	})
	end, err := h.runCommand(ctx, safe, command)
	result := Result{Status: end.Status, Err: err}
	ended()
	watchers.Wait()
	stopTelling()

	if loss := context.Cause(safe); loss != nil {
		result = lost(result, loss)
	} else if done, err := h.shared.excludeClients(safe, func() {
		h.Say("keeping the lock until the client that the command left running has ended")
	}); err == nil {
		defer done()
	}
	stopHosting()
	serving.Wait()
	if cutShort && result.Err == nil {
		return h.leave(ctx, result) // So the next holder hears that this one did not finish.
	}
	if _, err := os.Stat(h.shared.file("refused")); err == nil && result.Err == nil && result.Status != 0 {
		result.Err = refusal{reason: "the command failed after a saved plan was refused"}
	}
	return h.release(ctx, result)
}

// stopOnLapse counts a lease that was not renewed in time as lost, since nothing else
// keeps the command from the state. It makes an exception while a client has joined:
// that one is held back until the store has answered, and can then still save its state.
func (h *holding) stopOnLapse(ctx context.Context, stopCommand context.CancelCauseFunc) {
	noTime, cancel := context.WithCancelCause(ctx)
	cancel(errors.New("its lease was not renewed in time"))
	for sleep(ctx, fileInterval) {
		if h.hold.TimeLeft() > 0 || h.shared.clientAtWork() {
			continue
		}
		// Confirm adds why the renewals have failed.
		if err := h.hold.Confirm(noTime); err != nil && h.hold.TimeLeft() <= 0 {
			stopCommand(fmt.Errorf("%w: %w", lock.ErrLost, err))
			return
		}
	}
}
