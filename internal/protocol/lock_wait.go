package protocol

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/statelock/statelock/internal/retry"
	"github.com/statelock/statelock/lock"
)

const (
	minPoll = 200 * time.Millisecond
	maxPoll = 300 * time.Millisecond
	// maxSlowdown is the most by which a waiter multiplies its pauses while it is throttled.
	maxSlowdown = 16
	// maxSilence ends a wait on a store that has not answered once, which is more
	// likely a wrong address than an outage.
	maxSilence = 10 * time.Second
)

// A wait is how long a Lock call may wait, and what has happened so far.
type wait struct {
	limit time.Duration
	// answered is set once a store has answered at all, which shows that its address is right.
	answered bool
	// logged is set once the wait has been logged, and notified once the observer has been told.
	logged, notified bool
}

// await polls, with reads alone, after an attempt has failed. It returns nil when
// another attempt is worth making, and else the error for the caller.
func (a *acquisition) await(ctx context.Context, failure error) error {
	slowdown := 1
	for {
		if !a.keepWaiting(ctx, failure) {
			return retry.WithCause(ctx, failure)
		}
		slowdown = nextSlowdown(slowdown, failure)
		// The last pause ends at the deadline, for one more try.
		pause := min(time.Duration(slowdown)*a.clock.Between(minPoll, maxPoll), a.remaining())
		if err := a.clock.Sleep(ctx, pause); err != nil {
			return join(err, failure)
		}
		if failure = a.poll(ctx); failure == nil {
			return nil
		}
	}
}

// keepWaiting reports whether to go on after a failure, and if so announces the wait.
func (a *acquisition) keepWaiting(ctx context.Context, failure error) bool {
	a.wait.answered = a.wait.answered || !retry.FaultOf(failure).Unreachable
	if !a.worthWaiting(failure) {
		return false
	}
	a.announce(ctx, failure)
	return true
}

// nextSlowdown returns by how much to multiply the pause after a failure.
func nextSlowdown(slowdown int, failure error) int {
	if retry.FaultOf(failure).Throttled {
		return min(2*slowdown, maxSlowdown)
	}
	// Speed up slowly. A waiter that went straight back to full speed would keep
	// using up the store's capacity, which the holder needs.
	return max(slowdown-1, 1)
}

func (a *acquisition) remaining() time.Duration {
	return a.wait.limit - a.clock.Now().AtLeastSince(a.started)
}

func (a *acquisition) worthWaiting(failure error) bool {
	if _, vetoed := errors.AsType[vetoError](failure); vetoed {
		return false
	}
	if held, ok := errors.AsType[*lock.HeldError](failure); ok {
		if held.Entry.Sealed() {
			return false
		}
		if a.remaining() > 0 && !a.supervisor.outlasting {
			return true
		}
		return a.outlast() // Only a supervisor waits past the limit, for a holder that may be dead.
	}
	if a.remaining() <= 0 {
		return false
	}
	if !a.wait.answered {
		return a.clock.Now().AtLeastSince(a.started) < maxSilence
	}
	// Waiting does not cure expired credentials: the attempt has already tried fresh ones.
	return retry.Transient(failure) && !retry.FaultOf(failure).Expired || errors.Is(failure, errInterrupted)
}

func (a *acquisition) announce(ctx context.Context, failure error) {
	if !errors.Is(failure, lock.ErrHeld) {
		return
	}
	if !a.wait.logged && !a.supervisor.outlasting {
		a.wait.logged = true
		a.log.InfoContext(ctx, "waiting for the lock", "wait", a.wait.limit, "reason", failure)
	}
	a.notifyWaiting(ctx, failure)
}

// poll reads every store once. It returns nil if the lock looks free or expired,
// or if a late write of ours has landed, which must be completed or rolled back.
func (a *acquisition) poll(ctx context.Context) error {
	errs := inParallel(len(a.claims), func(i int) error {
		c := a.claims[i]
		err := c.readOnce(ctx)
		if denied(err) {
			c.seen = sighting{}
			return nil
		}
		return err
	})
	if slices.ContainsFunc(a.claims, (*claim).held) {
		return nil
	}
	if err := join(errs...); err != nil {
		return err
	}
	if a.blocked() {
		return a.seenAsHeld()
	}
	return nil
}

// blocked reports whether the latest reads show someone else's live record.
func (a *acquisition) blocked() bool { return slices.ContainsFunc(a.claims, a.blocks) }

func (a *acquisition) blocks(c *claim) bool {
	return c.seen.Exists() && !c.owns(c.seen.Object) && !a.expired(c)
}

// heldError names the holder. It first reads any store that the attempt did not get to.
func (a *acquisition) heldError(ctx context.Context) error {
	for _, c := range a.claims {
		if !c.held() && !c.seen.valid {
			_ = c.readOnce(ctx) // The holder is known already; this only adds detail.
		}
	}
	return a.seenAsHeld()
}

func (a *acquisition) seenAsHeld() error {
	var records []lock.Record
	for _, c := range a.claims {
		if c.seen.Exists() && !c.owns(c.seen.Object) {
			r := describe(c.store, c.seen.Object)
			if a.expired(c) {
				r.Status = lock.StatusExpired
			}
			records = append(records, r)
		}
	}
	return &lock.HeldError{Entry: a.entry(a.key, records...)}
}
