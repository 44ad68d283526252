package protocol

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/statelock/statelock/internal/retry"
	"github.com/statelock/statelock/lock"
)

// A round is one renewal of all the records, which may take several tries.
type round struct {
	// lease is what the round writes: the lease's length, or zero to suspend it.
	lease time.Duration
	// next is the index of the claim that it has got to.
	next int
}

// renew makes one try at renewing the lease, and reports whether that succeeded.
func (l *lease) renew() bool {
	h := l.hold
	began := h.locker.clock.Now()
	suspend := l.status().suspend
	err := l.renewRecords(suspend)
	switch {
	case errors.Is(err, lock.ErrLost):
		h.end(err)
	case h.Err() != nil:
		// Loss is final, even if this renewal got through after the deadline.
	case err == nil:
		if h.TimeLeft() <= 0 {
			h.locker.log.InfoContext(h.ctx, "renewed a lease that had lapsed", "state", h.locker.url(h.key))
		}
		l.update(func(s *leaseStatus) {
			s.failure, s.refused, s.changing = nil, false, s.suspend != suspend
			l.countFromOldest(s)
		})
		if !suspend {
			h.Notify(h.ctx, lock.Event{Kind: lock.EventRenewed, Duration: h.locker.clock.Now().AtLeastSince(began)})
		}
	default:
		// Keep trying even after a refusal, since credentials and policies can be mended.
		previous, lapsed := l.status().failure, h.TimeLeft() <= 0
		if previous == nil {
			h.locker.log.WarnContext(h.ctx, "could not renew the lease; retrying", "state", h.locker.url(h.key), "error", err)
		}
		l.update(func(s *leaseStatus) {
			s.failure, s.refused = err, retry.Lasting(previous, err)
			// A write that was found to have landed extends a lease, but does not revive one.
			if !lapsed {
				l.countFromOldest(s)
			}
		})
	}
	return err == nil
}

// renewRecords renews the lockfile and then the table's record. The order matters. A
// waiter that saw the lockfile expire takes the table's record for expired too, and may be
// about to swap it. Writing that record after the lockfile makes the waiter's swap fail.
func (l *lease) renewRecords(suspend bool) error {
	h := l.hold
	lease := l.length
	if suspend {
		lease = 0
	}
	// While only the table fails, the lockfile is renewed no more often than usual.
	if l.round.next == len(h.claims) || h.claims[0].age() >= l.length/3 || lease != l.round.lease {
		l.round = round{lease: lease}
	}
	for ; l.round.next < len(h.claims); l.round.next++ {
		if err := h.Err(); err != nil {
			return err
		}
		c := h.claims[l.round.next]
		renew := c.renew
		if h.supervised() {
			renew = c.renewSupervised
		}
		if err := renew(h.ctx, lease); err != nil {
			return err
		}
	}
	return nil
}

// countFromOldest counts the lease from the oldest of the records, if they all have one.
func (l *lease) countFromOldest(s *leaseStatus) {
	h := l.hold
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
	if err := c.readBeforeRenewal(ctx); err != nil {
		return err
	}
	err := c.sendRenewal(ctx, lease)
	if errors.Is(err, ErrRefused) {
		return c.explainRefusal(ctx)
	}
	return err
}

// readBeforeRenewal makes sure that the record is ours, unless the renewal's condition is enough.
// On MinIO it is not: a swap there would bring back a record that was force-unlocked.
func (c *claim) readBeforeRenewal(ctx context.Context) error {
	if c.store.Trusted && !c.sent.unsure {
		return nil
	}
	return c.expectOwn(ctx)
}

func (c *claim) sendRenewal(ctx context.Context, lease time.Duration) error {
	w := c.rewrite(c.revision)
	w.Lease = lease
	return c.put(ctx, w, c.renewalTimeout())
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
		return c.lostError(c.key, "its record in "+string(c.store.Kind)+" was removed or replaced")
	}
}

// renewalTimeout cuts a request short, so that one that hangs does not use up the
// lease. Once a supervised lease has lapsed, haste saves nothing, so a slow store gets more time.
func (c *claim) renewalTimeout() time.Duration {
	if c.supervision != nil && c.lapsed() {
		return readTimeout
	}
	return min(max(c.draft.Lease/4, c.answers.window()), writeTimeout)
}

// expectOwn reads once, and returns lock.ErrLost unless the record is ours.
func (c *claim) expectOwn(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, c.renewalTimeout())
	defer cancel()
	if err := c.readOnce(ctx); err != nil {
		return err
	}
	if !c.held() {
		return c.lost(c.seen.Object)
	}
	return nil
}

// renewIfStale renews the records if one has used up half its lease already, as happens
// when a write lands late. A hold must not begin with a lease that is nearly over, nor with
// an operation that a take-over has replaced.
func (a *acquisition) renewIfStale(ctx context.Context) error {
	for range 3 {
		if !slices.ContainsFunc(a.claims, func(c *claim) bool { return c.leaseIsStale() || c.hasOldOperation() }) {
			return nil
		}
		// Renew both, the lockfile first. A waiter that saw the lockfile expire takes the
		// table's record for expired too, until that is written again.
		for _, c := range a.claims {
			if err := c.refresh(ctx); err != nil {
				return err
			}
		}
	}
	return fmt.Errorf("the store answers too slowly for a lease of %v on %s: ask for a longer one",
		a.claims[0].draft.Lease, a.url(a.key))
}

// refresh rewrites a record of an attempt that is not complete yet.
func (c *claim) refresh(ctx context.Context) error {
	err := retry.Run(ctx, c.retry, func() error { return c.renew(ctx, c.draft.Lease) })
	if errors.Is(err, lock.ErrLost) {
		return errInterrupted
	}
	return err
}

// leaseIsStale reports whether our record has used up over half its lease. It is then renewed
// before a hold begins with it, and before a delete that may ignore its condition.
func (c *claim) leaseIsStale() bool { return c.current.Lease > 0 && c.age() > c.current.Lease/2 }

// lapsed reports whether our record is older than the holder may rely on.
func (c *claim) lapsed() bool { return c.age() >= holderShare(c.draft.Lease) }
