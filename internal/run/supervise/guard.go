package supervise

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/statelock/statelock/internal/ops/recovery"
	"github.com/statelock/statelock/internal/run/fence"
	"github.com/statelock/statelock/internal/state"
	"github.com/statelock/statelock/lock"
)

// A heldLock is a hold of ours, or another process's that we have joined.
type heldLock interface {
	fence.Lock
	state.Lock
	Info() lock.Info
}

// A leaseSwitch takes the lease off a lock, so that it cannot expire, and puts it back.
type leaseSwitch interface {
	SuspendLease(ctx context.Context) error
	RestoreLease(ctx context.Context) error
}

// A guard is a held lock on a state, ours or another process's, with all that it takes to run clients under it.
type guard struct {
	*Supervisor
	state *State
	lock  heldLock
	lease leaseSwitch
	// shared describes the lock to what runs under it.
	shared outerHold
	// joined is set if another process holds the lock.
	joined bool

	// mark is this process's own copy: see readMark.
	mark *mark
	// lastClient is the latest that this process ran under the lock, or nil.
	lastClient *Client
}

// runUnder runs the client with its own locking off. It fails with a doubt if it has run
// nothing, and the client had better lock for itself.
func (j *job) runUnder(ctx context.Context, g *guard) Result {
	if err := j.checkUnchanged(ctx); err != nil {
		return failed(err)
	}
	if err := j.createWorkspace(ctx); err != nil {
		return failed(err)
	}
	b := j.raiseBarrier(ctx, g)
	defer b.close()
	if j.client.wrapped() {
		// Before init there is no backend to ask about.
		if j.client.Subcommand == "init" || !j.client.sees(ctx, g.lock.Info(), b.environment()) {
			return failed(j.unproved())
		}
		b.requireUse()
	}
	base, err := j.noteBase(ctx)
	if err == nil {
		err = g.refusePlan(ctx, j.client)
	}
	if err != nil {
		return failed(err)
	}
	return b.runClient(ctx, base)
}

// runClient runs the client behind the barrier to its end, and looks after what it leaves.
func (b *barrier) runClient(ctx context.Context, base recovery.Base) Result {
	if err := b.prepare(ctx); err != nil {
		return failed(err)
	}
	defer b.stayBusy()()
	shared := b.shared
	shared.Busy, b.lastClient = true, b.client
	command := b.client.withoutLocking(slices.Concat(shared.environment(), b.environment())...)
	if b.client.WritesState() {
		command.Liveness = shared.Liveness
	}
	e := b.prepareEnding(base)
	stop, kill, stopWatching := b.watch(ctx)
	command.Kill = kill
	ended, err := b.runCommand(ctx, stop, command)
	stopWatching()
	b.close()
	return e.finish(ctx, ended, err)
}

// noteBase notes the state that a client starts from, and refuses to let it write while a recovery copy waits.
// Its two requests go side by side. A plan is only warned, so it need not wait for the answer.
func (j *job) noteBase(ctx context.Context) (base recovery.Base, err error) {
	if !j.client.WritesState() || j.client.Subcommand == "init" {
		go j.warnOfCopy(ctx)
		return base, nil
	}
	var reading sync.WaitGroup
	// Without a base, a merge has less to go by. The client will have its own error to show.
	reading.Go(func() { base, _ = recovery.NoteBase(ctx, j.state.Backend, j.state.Key) })
	copies, err := recovery.Waiting(ctx, j.state.Backend, j.state.Key)
	reading.Wait()
	switch {
	case len(copies) > 0:
		return base, refusal{j.state.URL + lacksWork + ", and " + j.client.Client + " would fork it", j.state.recoverAdvice()}
	case err != nil && !errors.Is(err, lock.ErrAccessDenied):
		return base, fmt.Errorf("look for unrecovered work on %s: %w", j.state.URL, err)
	}
	return base, nil
}

const lacksWork = " lacks the work of a run that could not save"

func (j *job) warnOfCopy(ctx context.Context) {
	if copies, _ := recovery.Waiting(ctx, j.state.Backend, j.state.Key); len(copies) > 0 {
		j.Warn(j.state.URL + lacksWork + ". " + j.state.recoverAdvice())
	}
}

func (st *State) recoverAdvice() string {
	return "To merge that work into the state, run: " + st.Command("recover")
}
