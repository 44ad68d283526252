package protocol

import (
	"context"
	"errors"
	"time"

	"github.com/statelock/statelock/internal/retry"
	"github.com/statelock/statelock/lock"
)

// renew makes one try at renewing the lease, and reports whether that succeeded.
func (h *Hold) renew() bool {
	began := h.locker.clock.Now()
	suspend := h.status.get().suspend
	err := h.renewRecords(suspend)
	switch {
	case errors.Is(err, lock.ErrLost):
		h.end(err)
	case h.Err() != nil:
		// Loss is final, even if this renewal got through after the deadline.
	case err == nil:
		if h.TimeLeft() <= 0 {
			h.locker.log.InfoContext(h.ctx, "renewed a lease that had lapsed", "state", h.locker.url(h.key))
		}
		h.status.update(h.ctx, func(s *leaseStatus) {
			s.trouble, s.refused, s.changing = nil, false, s.suspend != suspend
			h.countLease(s)
		})
		if !suspend {
			h.Notify(h.ctx, lock.Event{Kind: lock.EventRenewed, Duration: h.locker.clock.Now().AtLeastSince(began)})
		}
	default:
		// Keep trying even after a refusal, since credentials and policies can be mended.
		previous, lapsed := h.status.get().trouble, h.TimeLeft() <= 0
		if previous == nil {
			h.locker.log.WarnContext(h.ctx, "could not renew the lease; retrying", "state", h.locker.url(h.key), "error", err)
		}
		h.status.update(h.ctx, func(s *leaseStatus) {
			s.trouble, s.refused = err, retry.Lasting(previous, err)
			// A write that was found to have landed extends a lease, but does not revive one.
			if !lapsed {
				h.countLease(s)
			}
		})
	}
	return err == nil
}

// renewRecords renews the lockfile and then the table's record. The order matters. A
// waiter that saw the lockfile expire takes the table's record for expired too, and may be
// about to swap it. Writing that record after the lockfile makes the waiter's swap fail.
func (h *Hold) renewRecords(suspend bool) error {
	lease := h.taken.Lease
	if suspend {
		lease = 0
	}
	// While only the table fails, the lockfile is renewed no more often than usual.
	if h.renewing == len(h.claims) || h.claims[0].age() >= h.taken.Lease/3 || lease != h.roundLease {
		h.renewing, h.roundLease = 0, lease
	}
	for ; h.renewing < len(h.claims); h.renewing++ {
		if err := h.Err(); err != nil {
			return err
		}
		c := h.claims[h.renewing]
		err := c.renew(h.ctx, lease)
		if c.supervised && c.recreated {
			return c.lostToLateWrite()
		}
		if err != nil {
			return err
		}
		if suspend && !c.store.Trusted && c.age() > c.answers.window() {
			return errSlowSuspension
		}
	}
	return nil
}

// errSlowSuspension has the write repeated. A guest doubts a slow write until it sees the
// next one, and no renewal would follow this one.
var errSlowSuspension = &retry.Fault{Effect: retry.NotApplied, Err: errors.New("the write that removed the lease took too long")}

// countLease counts the lease from the oldest of the records, if they all have one.
func (h *Hold) countLease(s *leaseStatus) {
	sent := h.claims[0].current.sent
	for _, c := range h.claims {
		if c.current.Lease == 0 {
			return
		}
		if c.current.sent.Mono < sent.Mono {
			sent = c.current.sent
		}
	}
	s.renewed = sent
}

var errLateRenewal = &retry.Fault{Effect: retry.NotApplied, Contended: true, Err: errors.New("an earlier renewal arrived late")}

// renew makes one try at replacing our record by a newer write of it, with this lease.
func (c *claim) renew(ctx context.Context, lease time.Duration) error {
	asked := c.clock.Now()
	// A swap on MinIO would bring back a record that was force-unlocked.
	if !c.store.Trusted || c.unsure {
		if err := c.expectOwn(ctx); err != nil {
			return err
		}
	}
	w := c.rewrite(c.revision)
	w.Lease = lease
	if c.supervised && c.recreated {
		return c.lostToLateWrite() // A further swap would make the record look sound to guests.
	}
	if c.supervised && !c.store.Trusted {
		if c.clock.Now().AtMostSince(asked) > c.answers.window() {
			return errOldPremise
		}
		w.premise = &premise{asked: asked, written: c.current.sent, modified: c.seen.Modified, readAt: c.seen.ReadAt}
		if c.current.Lease == 0 {
			// Only a write that lands after the read can start a lease.
			w.premise.written, w.premise.modified = asked, c.seen.ReadAt
		}
	}
	err := c.put(ctx, w, c.renewalTimeout())
	switch {
	case errors.Is(err, ErrRefused):
		return c.explainRefusal(ctx)
	case err != nil && c.store.Trusted && c.lapsedUnderSupervision():
		// While no write gets through, only a read can tell of a take-over.
		if found := c.expectOwn(ctx); errors.Is(found, lock.ErrLost) {
			return found
		}
		return err
	case err != nil:
		return err
	case w.premise != nil && !c.timelyByOurClock(w.premise):
		return c.expectOwn(ctx) // The read has the store's clock.
	}
	c.current.premise = nil
	return nil
}

// explainRefusal finds out why a renewal was refused. Either the lock is lost, or an
// earlier renewal of ours landed late and changed the revision.
func (c *claim) explainRefusal(ctx context.Context) error {
	mayBeOurs := c.hasWriteInFlight()
	switch err := c.expectOwn(ctx); {
	case err == nil:
		return errLateRenewal
	case mayBeOurs || errors.Is(err, lock.ErrLost):
		return err
	default:
		c.revision = ""
		return lostError(c.url(c.key), "its record in "+string(c.store.Kind)+" was removed or replaced")
	}
}

// renewalTimeout cuts a request short, so that one that hangs does not use up the
// lease. Once that has lapsed there is nothing to save, and a slow store gets its time.
func (c *claim) renewalTimeout() time.Duration {
	if c.lapsedUnderSupervision() {
		return readTimeout
	}
	return min(max(c.draft.Lease/4, c.answers.window()), writeTimeout)
}

// expectOwn reads once, and returns lock.ErrLost unless the record is ours.
func (c *claim) expectOwn(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, c.renewalTimeout())
	defer cancel()
	if err := c.look(ctx); err != nil {
		return err
	}
	if !c.held() {
		return c.lost(c.seen.Object)
	}
	return nil
}
