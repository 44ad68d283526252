package protocol

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/statelock/statelock/internal/retry"
	"github.com/statelock/statelock/lock"
)

// A Hold implements lock.Hold.
type Hold struct {
	locker *Locker
	key    string
	info   lock.Info
	// replaced is the expired record that this hold took over. Its Nonce is empty if there was none.
	replaced lock.Record
	// claims belong to the lease's renewer while that runs, and then to whoever holds finishing.
	claims []*claim
	// lease is nil for a lock that never expires. The methods that are called on it then do nothing.
	lease *lease

	ctx    context.Context
	cancel context.CancelCauseFunc
	// began is when the lock was granted.
	began       retry.Instant
	endReported sync.Once

	// finishing is held by Unlock, Seal and Detach, and guards finished.
	finishing mutex
	finished  bool
	// confirming is held by the one Confirm that reads the stores.
	confirming mutex
	// leavingQueue is for the goroutine that takes the winner of the lock out of the queue.
	// That takes a few seconds at most, and Unlock and Detach wait for it.
	leavingQueue sync.WaitGroup
}

// A mutex is locked by a send, so that a wait for it can be part of a select. With a
// sync.Mutex, testing/synctest would also stop its clock while a goroutine waits.
type mutex chan struct{}

func newMutex() mutex { return make(mutex, 1) }

func (m mutex) lock() { m <- struct{}{} }

func (m mutex) unlock() { <-m }

// newHold begins the hold that the call has won.
func (a *acquisition) newHold(ctx context.Context) *Hold {
	won := a.claims[0].current
	h := &Hold{
		locker: a.Locker, key: a.key, info: won.Info, claims: a.claims,
		began: a.clock.Now(), finishing: newMutex(), confirming: newMutex(),
	}
	h.ctx, h.cancel = context.WithCancelCause(context.WithoutCancel(ctx))
	for _, c := range slices.Backward(a.claims) {
		if a.supervisor.Supervised {
			c.supervise()
		}
		if c.current.replaced.Nonce != "" {
			h.replaced = describeExpired(c.store, c.current.replaced)
		}
	}
	took := h.began.AtLeastSince(a.started)
	h.Notify(ctx, lock.Event{Kind: lock.EventAcquired, Duration: took})
	if previous, ok := h.Replaced(); ok {
		h.Notify(ctx, lock.Event{Kind: lock.EventTakenOver, Duration: took, Other: previous})
		a.log.InfoContext(ctx, TookOverMessage, "state", a.url(a.key), "id", previous.ID, "who", previous.Who)
	}
	if slices.ContainsFunc(a.claims, (*claim).hasWriteInFlight) {
		a.log.WarnContext(ctx, "an earlier try got no answer; if it arrives after the release, it brings the lock back",
			"state", a.url(a.key), "id", h.info.ID)
	}
	if won.Lease > 0 {
		h.startLease(won.Lease)
	}
	return h
}

// Info implements lock.Hold.
func (h *Hold) Info() lock.Info { return h.info }

// Nonce is that of the hold's records.
func (h *Hold) Nonce() string { return h.claims[0].draft.Nonce }

// Replaced implements lock.Hold.
func (h *Hold) Replaced() (lock.Info, bool) { return h.replaced.Info, h.replaced.Nonce != "" }

// ReplacedRecord is Replaced with the whole record. In dual mode that is the lockfile, unless
// only the table had one.
func (h *Hold) ReplacedRecord() (lock.Record, bool) { return h.replaced, h.replaced.Nonce != "" }

// Context implements lock.Hold.
func (h *Hold) Context() context.Context { return h.ctx }

// Err returns lock.ErrLost if the hold is known to be over. It sends no request.
func (h *Hold) Err() error {
	h.lease.checkDeadline()
	cause := context.Cause(h.ctx)
	if cause == nil || errors.Is(cause, lock.ErrLost) {
		return cause
	}
	if errors.Is(cause, errDetached) {
		return h.locker.lostError(h.key, "it was detached")
	}
	return h.locker.lostError(h.key, "it was already released")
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

// checkRecord reads one record once, and ends the hold unless it is ours. It may run
// beside a renewal.
func (h *Hold) checkRecord(ctx context.Context, c *claim) error {
	// stored and answers serve supervision. A plain lock needs only the question of who owns the record.
	asked, stored := c.clock.Now(), c.supervision.lastStored()
	found, err := c.store.read(ctx, h.key)
	switch {
	case err != nil:
		return err
	case c.owns(found) && stored.outdates(found):
		c.missed.Store(true)
		h.end(c.lostToLateWrite())
	case c.owns(found):
		c.answers.note(asked, c.clock.Now())
	default:
		c.missed.Store(true)
		h.end(c.lost(found))
	}
	return nil
}

// Unlock implements lock.Hold.
func (h *Hold) Unlock(ctx context.Context) error {
	defer h.leavingQueue.Wait()
	h.finishing.lock()
	defer h.finishing.unlock()
	if h.finished {
		return nil
	}
	return h.release(ctx, h.stop(nil))
}

// end cancels the hold's context, with a loss, errDetached or nil. The first cause is final.
func (h *Hold) end(cause error) {
	h.cancel(cause)
	if first := context.Cause(h.ctx); errors.Is(first, lock.ErrLost) {
		h.notifyEnd(h.ctx, first)
	}
}

// stop ends the hold with this cause, unless it has ended, and waits for its goroutines.
// It returns the loss, if that came first.
func (h *Hold) stop(cause error) error {
	h.lease.checkDeadline()
	h.end(cause)
	h.lease.awaitEnd()
	if first := context.Cause(h.ctx); errors.Is(first, lock.ErrLost) {
		return first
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
		return join(lost, h.locker.unknownOutcome(h.key, h.info.ID, false, failure))
	}
	h.finished = true
	if slices.ContainsFunc(h.claims, (*claim).hasWriteInFlight) {
		return join(lost, h.locker.unknownOutcome(h.key, h.info.ID, true, errInFlight))
	}
	return lost
}

// TookOverMessage is the message that is logged when a Lock replaces an expired lease.
const TookOverMessage = "took over an expired lease"
