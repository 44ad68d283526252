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

// A guard is a lock on a state, as the clients that run under it need it.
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
	base, refused := j.lookBefore(ctx)
	if refused.Err == nil {
		refused = g.refusePlan(ctx, j.client)
	}
	if refused.Err != nil {
		return refused
	}
	return g.runClient(ctx, j.client, b, &ending{job: j, base: base})
}

// runClient starts the client, sees it out, and looks after what it leaves.
func (g *guard) runClient(ctx context.Context, c *Client, b *barrier, e *ending) Result {
	if err := b.prepare(ctx); err != nil {
		return failed(err)
	}
	defer g.stayBusy()()
	shared := g.shared
	shared.Busy, g.lastClient = true, c
	command := c.withoutLocking(slices.Concat(shared.environment(), b.environment())...)
	if c.WritesState() {
		command.Liveness = g.shared.Liveness
	}
	e.begin(g, c)
	stop, kill, stopWatching := b.watch(ctx)
	command.Kill = kill
	ended, err := g.runCommand(ctx, stop, command)
	stopWatching()
	b.close()
	return e.finish(ctx, g, c, ended, err)
}

// lookBefore notes the state that a client starts from, and refuses one that would fork it.
// Its two requests go side by side. A plan is only warned, so it need not wait for the answer.
func (j *job) lookBefore(ctx context.Context) (base recovery.Base, refused Result) {
	if !j.client.WritesState() || j.client.Subcommand == "init" {
		go j.warnOfCopy(ctx)
		return base, refused
	}
	var reading sync.WaitGroup
	// Without a base, a merge has less to go by. The client will have its own error to show.
	reading.Go(func() { base, _ = recovery.NoteBase(ctx, j.state.Backend, j.state.Key) })
	copies, err := recovery.Waiting(ctx, j.state.Backend, j.state.Key)
	reading.Wait()
	switch {
	case len(copies) > 0:
		refused = Result{Err: refusal(j.copyNotice() + ", and " + j.client.Client + " would fork it"), Advice: j.recoverAdvice()}
	case err != nil && !errors.Is(err, lock.ErrAccessDenied):
		refused = failed(fmt.Errorf("look for unrecovered work on %s: %w", j.state.URL, err))
	}
	return base, refused
}

func (j *job) warnOfCopy(ctx context.Context) {
	if copies, _ := recovery.Waiting(ctx, j.state.Backend, j.state.Key); len(copies) > 0 {
		j.Warn(j.copyNotice() + ". " + j.recoverAdvice())
	}
}

func (j *job) copyNotice() string {
	return j.state.URL + " lacks the work of a run that could not save"
}

func (j *job) recoverAdvice() string {
	return "To merge that work into the state, run: " + j.state.Command("recover")
}
