package supervise

import (
	"context"
	"errors"
	"fmt"

	"github.com/statelock/statelock/internal/protocol"
	"github.com/statelock/statelock/internal/run/child"
	"github.com/statelock/statelock/internal/tf/tfdir"
	"github.com/statelock/statelock/lock"
)

// Wrap runs a command so that each client that it starts, or is, locks its own state.
func (s *Supervisor) Wrap(ctx context.Context, command []string) Result {
	client, err := findClient(command)
	switch {
	case err != nil:
		return failed(err)
	case client != nil:
		return s.wrapClient(ctx, client)
	}
	return s.asHolder(ctx, func(ctx context.Context) Result {
		scratch, command, shims, err := s.intercept(command)
		defer scratch.remove()
		if err != nil {
			return failed(err)
		}
		result := s.runToEnd(ctx, child.Command{Args: command, Env: shims})
		if result.Err == nil && !scratch.sawClient() {
			s.Warn("the command started no terraform or tofu from PATH, so lockctl locked nothing; a client that it starts by its path keeps its own locking")
		}
		return scratch.explain(result)
	})
}

// A wrapping is one client under wrap.
type wrapping struct {
	*Supervisor
	client *Client
	// outer are the locks that this process runs under, which the client may join.
	outer outerHolds
	// wantsLock is unset for a client that at most joins a lock that is in its way.
	wantsLock bool
}

// wrapClient gets out of the way of a client that has no use for a lock of ours.
func (s *Supervisor) wrapClient(ctx context.Context, client *Client) Result {
	// Init locks only to copy states between backends.
	w := &wrapping{Supervisor: s, client: client, outer: inheritedHolds(), wantsLock: !client.LockOff && client.Subcommand != "init"}
	needed := func() bool { return w.wantsLock || len(w.outer) > 0 || w.speculates() }
	if client.Unreadable != "" && !client.program.Returning {
		return w.stepAside(ctx, errors.New("lockctl cannot read its command line, because "+client.Unreadable))
	}
	if client.program.Returning || !client.TakesLockFlag() || !needed() {
		s.prepareToRead(ctx, client, w.outer...)
		return w.stepAside(ctx, nil)
	}
	used, err := client.Backend(ctx)
	w.wantsLock = w.wantsLock && (err != nil || used.Config.UseLockfile || used.Config.DynamoDBTable != "")
	switch {
	case errors.Is(err, tfdir.ErrNotS3), !needed():
		return w.stepAside(ctx, nil)
	case err != nil:
		return w.stepAside(ctx, err)
	}
	return s.asHolder(ctx, func(ctx context.Context) Result { return w.supervise(ctx, used) })
}

func (w *wrapping) speculates() bool { return w.Speculative && w.client.Subcommand == "plan" }

// stepAside runs the client as it was given. Reason, if any, is why it gets no lock of ours.
func (w *wrapping) stepAside(ctx context.Context, reason error) Result {
	if ctx.Err() != nil {
		return failed(context.Cause(ctx))
	}
	if reason != nil && w.wantsLock {
		w.Warn(w.client.Client + " keeps its own locking, with no lease: " + reason.Error())
	}
	if child.IsHolder() {
		// The front would pass each Ctrl-C on to a client that has had it already.
		return w.runToEnd(ctx, w.client.unchanged())
	}
	ended, err := child.Become(ctx, w.client.unchanged())
	return Result{Status: ended.Status, Err: err}
}

func (w *wrapping) supervise(ctx context.Context, used tfdir.ClientBackend) Result {
	scratch, _, shims, err := w.intercept(w.client.args)
	defer scratch.remove()
	if w.client.shims = shims; err != nil {
		w.Warn(err.Error())
	}
	j, err := w.connect(ctx, w.client, used)
	if err != nil {
		return w.stepAside(ctx, err)
	}
	defer j.state.Close()
	result := w.lockAndRun(ctx, j, scratch)
	if reason, inDoubt := errors.AsType[doubt](result.Err); inDoubt {
		result = w.stepAside(ctx, reason.error)
	}
	outerScratch().noteResult(j.state.URL, result)
	return result
}

// lockAndRun fails with a doubt if it has run nothing, and the client is to lock for itself.
func (w *wrapping) lockAndRun(ctx context.Context, j *job, scratch scratch) Result {
	if len(w.outer) > 0 {
		result := j.join(ctx, w.outer, w.wantsLock)
		if !errors.Is(result.Err, protocol.ErrNotThatLock) {
			return result
		}
		if w.wantsLock {
			w.Say(fmt.Sprintf("the lock %s in %s is not held on %s, so this run does not join it", w.outer[len(w.outer)-1].ID, idVariable, j.state.URL))
		}
	}
	if w.speculates() {
		if result, ran := j.speculate(ctx); ran {
			return result
		}
	}
	if !w.wantsLock {
		return failed(doubt{})
	}
	if j.wouldWaitInVain(ctx) {
		return failed(j.unproved())
	}
	j.letClientCreateWorkspace(ctx)
	held, err := w.take(ctx, j.state, w.client, operation("wrap", w.client.args[0], w.client), scratch)
	switch holder, isHeld := errors.AsType[*lock.HeldError](err); {
	case isHeld && holder.Entry.Sealed():
		return failed(SealedError{holder})
	case errors.Is(err, lock.ErrHeld), errors.Is(err, lock.ErrUnknownOutcome):
		return failed(err)
	case errors.Is(err, lock.ErrUnsafeStore), errors.Is(err, lock.ErrAccessDenied), err != nil && w.client.wrapped():
		// The client's own lock asks less of a store and of a policy than a lease does, and a wrapper may bring other credentials.
		return failed(doubt{err})
	case err != nil:
		return failed(err)
	}
	return held.release(ctx, j.runUnder(ctx, held.guard))
}

// A SealedError is for a client that locks in the table, on a state that has moved to
// lockfiles. Trying again does not help, so it does not match lock.ErrHeld.
type SealedError struct{ Seal *lock.HeldError }

func (e SealedError) Error() string { return e.Seal.Error() }
