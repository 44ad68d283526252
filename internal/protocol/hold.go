package protocol

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/statelock/statelock/internal/record"
	"github.com/statelock/statelock/internal/retry"
	"github.com/statelock/statelock/lock"
)

// A Hold implements lock.Hold.
type Hold struct {
	locker *Locker
	key    string
	// taken is the write that won the lock, and replaced the record that it replaced.
	taken      record.Record
	replaced   lock.Record
	supervised bool

	ctx    context.Context
	cancel context.CancelCauseFunc
	// began is when the lock was granted.
	began       retry.Instant
	endReported sync.Once

	// claims are used by the renewer while it runs, and afterwards by whoever holds turn.
	claims     []*claim
	background sync.WaitGroup
	// leavingQueue is for the goroutine that takes the winner of the lock out of the queue.
	leavingQueue sync.WaitGroup
	// renewing is the index of the claim that the renewer has got to.
	renewing int
	// phase shifts this lease's timetable of renewals against those of the others.
	phase time.Duration
	// roundLease is the lease that the renewer is writing, or zero if it is suspending that.
	roundLease time.Duration
	status     sharedStatus

	// turn is a mutex for Unlock, Seal and Detach, and guards finished. It is a channel because
	// testing/synctest stops its clock while a goroutine waits for a sync.Mutex.
	turn     chan struct{}
	finished bool
	// asking is the turn of the one Confirm that reads the stores.
	asking chan struct{}
}

// newHold begins the hold that a call, made at asked, has won.
func newHold(ctx context.Context, l *Locker, claims []*claim, asked retry.Instant, supervised bool) *Hold {
	first := claims[0]
	h := &Hold{
		locker: l, key: first.key, taken: first.current.Record, supervised: supervised, claims: claims,
		turn: make(chan struct{}, 1), asking: make(chan struct{}, 1), began: l.clock.Now(),
	}
	h.ctx, h.cancel = context.WithCancelCause(context.WithoutCancel(ctx))
	h.status.update(h.ctx, func(*leaseStatus) {})
	for _, c := range slices.Backward(claims) {
		c.supervised, c.recreated = supervised, false
		c.noteStored()
		if c.current.replaced.Nonce != "" {
			h.replaced = describeExpired(c.store, c.current.replaced)
		}
	}
	took := h.began.AtLeastSince(asked)
	h.Notify(ctx, lock.Event{Kind: lock.EventAcquired, Duration: took})
	if previous, ok := h.Replaced(); ok {
		h.Notify(ctx, lock.Event{Kind: lock.EventTakenOver, Duration: took, Other: previous})
		l.log.InfoContext(ctx, TookOverMessage, "state", l.url(h.key), "id", previous.ID, "who", previous.Who)
	}
	if slices.ContainsFunc(claims, (*claim).hasWriteInFlight) {
		l.log.WarnContext(ctx, "an earlier try got no answer; if it arrives after the release, it brings the lock back",
			"state", l.url(h.key), "id", h.taken.Info.ID)
	}
	if h.taken.Lease > 0 {
		h.startRenewing()
	}
	return h
}

// Info implements lock.Hold.
func (h *Hold) Info() lock.Info { return h.taken.Info }

// Replaced implements lock.Hold.
func (h *Hold) Replaced() (lock.Info, bool) { return h.replaced.Info, h.replaced.Nonce != "" }

// ReplacedRecord is Replaced with the whole record. In dual mode that is the lockfile, unless
// only the table had one.
func (h *Hold) ReplacedRecord() (lock.Record, bool) { return h.replaced, h.replaced.Nonce != "" }

// Context implements lock.Hold.
func (h *Hold) Context() context.Context { return h.ctx }

// Err returns lock.ErrLost if the hold is known to be over. It sends no request.
func (h *Hold) Err() error {
	h.checkDeadline()
	cause := context.Cause(h.ctx)
	if cause == nil || errors.Is(cause, lock.ErrLost) {
		return cause
	}
	if errors.Is(cause, errDetached) {
		return lostError(h.locker.url(h.key), "it was detached")
	}
	return lostError(h.locker.url(h.key), "it was already released")
}

// Check implements lock.Hold.
func (h *Hold) Check(ctx context.Context) error {
	if err := h.Err(); err != nil {
		return err
	}
	errs := inParallel(len(h.claims), func(i int) error {
		return retry.Run(ctx, h.locker.retry, func() error { return h.checkRecord(ctx, h.claims[i]) })
	})
	if err := h.Err(); err != nil {
		return err
	}
	return join(errs...)
}

// Unlock implements lock.Hold.
func (h *Hold) Unlock(ctx context.Context) error {
	defer h.FinishQueueing()
	h.turn <- struct{}{}
	defer func() { <-h.turn }()
	if h.finished {
		return nil
	}
	return h.release(ctx, h.stop())
}

// end cancels the hold's context, with a loss, errDetached or nil. The first cause is final.
func (h *Hold) end(cause error) {
	h.cancel(cause)
	if first := context.Cause(h.ctx); errors.Is(first, lock.ErrLost) {
		h.notifyEnd(h.ctx, first)
	}
}

// stop ends the hold's context and its goroutines. It returns the loss, if that came first.
func (h *Hold) stop() error {
	h.checkDeadline()
	h.end(nil)
	h.background.Wait()
	for _, c := range h.claims {
		c.supervised = false // A release renews the record only to remove it safely.
	}
	if cause := context.Cause(h.ctx); errors.Is(cause, lock.ErrLost) {
		return cause
	}
	return nil
}

// release removes the table's record before the lockfile, so that whoever gets the
// lockfile finds the table free.
func (h *Hold) release(ctx context.Context, lost error) (result error) {
	defer func() { h.notifyEnd(ctx, result) }()
	var failures []error
	warn := h.locker.retryWarning(ctx, h.key)
	for _, c := range slices.Backward(h.claims) {
		switch err := c.release(ctx, warn); {
		case !errors.Is(err, lock.ErrLost):
			failures = append(failures, err)
		case lost == nil:
			lost = err
		}
	}
	if failure := join(failures...); failure != nil {
		return join(lost, h.locker.unknownOutcome(h.key, h.taken.Info.ID, false, failure))
	}
	h.finished = true
	if slices.ContainsFunc(h.claims, (*claim).hasWriteInFlight) {
		return join(lost, h.locker.unknownOutcome(h.key, h.taken.Info.ID, true, errInFlight))
	}
	return lost
}

func lostError(url, reason string) error {
	return fmt.Errorf("%w on %s: %s", lock.ErrLost, url, reason)
}
