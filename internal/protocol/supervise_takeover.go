package protocol

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/statelock/statelock/lock"
)

// Terms are what a caller inside this module may ask of a lock beyond a [lock.Request].
type Terms struct {
	// Supervised is for a holder that calls [Hold.Confirm] before each write. A lease
	// that lapsed is then no loss: the holder keeps trying to renew it, however late.
	// The hold ends with lock.ErrLost when a store shows another record or none, or
	// when a late write of ours may have filled the place of a record that had gone.
	Supervised bool
	// TakeOver, if set, is asked before an expired record is overwritten. An error ends
	// the call at once, and leaves that record in place. An operation that is not empty
	// replaces the request's in every record that the call writes from then on. The answer
	// for a lockfile covers the table's half of the same lock, so no lock is left half taken.
	//
	// If a call with a lease fails after it has written such an operation over a dead record,
	// it leaves its own record to expire, and the error is a *lock.UnknownOutcomeError.
	TakeOver func(dead lock.Record) (operation string, err error)
	// Abandoned, if set, reports whether the holder of a statelock record is known to be
	// dead. The record then counts as expired, whether or not it has a lease. Abandoned is
	// asked about each store's record, several times at each poll, and never about a seal.
	Abandoned func(lock.Record) bool
	// OutlastDead, if set, is asked once when the request's Wait has run out, if the holder in
	// the way has a lease that this call has not seen renewed. If it returns true, the call waits
	// on, with no message, until the lease is renewed or the lock can be taken.
	OutlastDead func(holder lock.Record) bool
}

// A supervisor is the Terms of one Lock call, and what has come of them.
type supervisor struct {
	Terms
	// marked is set once TakeOver has changed the operation, and outlasting once OutlastDead
	// has extended the wait.
	marked, outlasting bool
}

// A vetoError is the error of TakeOver. Whatever it wraps, it ends a wait.
type vetoError struct{ error }

func (e vetoError) Unwrap() error { return e.error }

// askToTakeOver has TakeOver approve the next write of c, if that replaces another's record.
func (a *acquisition) askToTakeOver(ctx context.Context, c *claim) error {
	if a.supervisor.TakeOver == nil || !c.seen.Exists() || c.owns(c.seen.Object) {
		return nil
	}
	lockfile := a.claims[0]
	if !lockfile.held() || !sameAttempt(lockfile.current.replaced.Record, c.seen.Record) {
		operation, err := a.supervisor.TakeOver(describeExpired(c.store, c.seen.Object))
		if err == nil && operation != "" {
			err = a.setOperation(operation)
		}
		if err != nil {
			return vetoError{err}
		}
	}
	// The table's record copies the lockfile's fields, so the lockfile gets the operation first.
	if lockfile.hasOldOperation() {
		return lockfile.refresh(ctx)
	}
	return nil
}

func (a *acquisition) setOperation(operation string) error {
	draft := a.claims[0].draft
	draft.Info.Operation = strings.ToValidUTF8(operation, "\uFFFD")
	if err := checkSize(draft); err != nil {
		return err
	}
	for _, c := range a.claims {
		c.draft = draft
	}
	a.supervisor.marked = true
	return nil
}

var errMarkLeft = errors.New("it replaced the lock of a run that did not finish, and is left to expire so that the next run hears of that")

// mustLeaveMark reports whether a record of ours may have replaced a dead one, and carries
// the operation that says so. A roll-back would remove the last trace of that holder.
func (a *acquisition) mustLeaveMark() bool {
	return a.supervisor.marked && a.claims[0].draft.Lease > 0 && slices.ContainsFunc(a.claims, func(c *claim) bool {
		if c.held() {
			return c.current.replaced.Exists()
		}
		return c.sent.unsure && c.seen.Exists()
	})
}

// hasOldOperation reports whether our stored record is from before TakeOver changed the operation.
func (c *claim) hasOldOperation() bool {
	return c.held() && c.current.Info.Operation != c.draft.Info.Operation
}

// abandoned reports whether the caller knows that the holder whom c last saw is dead.
func (a *acquisition) abandoned(c *claim) bool {
	return a.supervisor.Abandoned != nil && c.seen.Nonce != "" && !c.seen.Seal && a.supervisor.Abandoned(describe(c.store, c.seen.Object))
}

// outlastMargin is added to a lease that is waited out. It covers the last reads, and a queue.
const outlastMargin = 5 * time.Second

// silentHolder returns the record in the way with the longest lease, if every record in the
// way has a lease that was not renewed while we watched.
func (a *acquisition) silentHolder() (holder lock.Record, silent bool) {
	for _, c := range a.claims {
		switch {
		case !a.blocks(c):
		case c.seen.Lease == 0 || c.seen.changed:
			return lock.Record{}, false
		case c.seen.Lease > holder.Lease:
			holder = describe(c.store, c.seen.Object)
		}
	}
	return holder, holder.Lease > 0
}

// outlast follows a read that found the lock held after the request's Wait. It reports
// whether to wait on for a holder that may be dead.
func (a *acquisition) outlast() bool {
	holder, silent := a.silentHolder()
	if silent && !a.supervisor.outlasting && a.supervisor.OutlastDead != nil && a.supervisor.OutlastDead(holder) {
		a.supervisor.outlasting, a.wait.limit = true, a.clock.Now().AtLeastSince(a.started)+holder.Lease+outlastMargin
	}
	return silent && a.remaining() > 0
}
