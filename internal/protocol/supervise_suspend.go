package protocol

import (
	"context"
	"fmt"

	"github.com/statelock/statelock/lock"
)

// SuspendLease rewrites the records of a supervised hold with no lease, and stops renewing
// them. It returns nil once none of them can expire, and lock.ErrLost if the lock was
// lost first.
//
// Like Confirm, it waits through passing failures until ctx ends, and returns a lasting
// refusal at once. After a failure the hold counts as leased, and goes on trying to suspend
// the lease until RestoreLease is called.
func (h *Hold) SuspendLease(ctx context.Context) error { return h.changeLease(ctx, true) }

// RestoreLease undoes SuspendLease, and fails in the same ways. TimeLeft is finite from
// the moment of the call, since a write that seems to fail may have landed.
func (h *Hold) RestoreLease(ctx context.Context) error { return h.changeLease(ctx, false) }

// changeLease leaves the writes to the renewer, so that none can cross a renewal. A renewal
// in flight cannot undo them either: its condition names a revision that they have replaced.
func (h *Hold) changeLease(ctx context.Context, suspend bool) error {
	if !h.supervised() {
		return fmt.Errorf("%w: only a supervised hold can suspend its lease", lock.ErrInvalid)
	}
	if err := h.Err(); err != nil || h.lease == nil {
		return err
	}
	h.lease.update(func(s *leaseStatus) {
		if s.suspended() && !suspend {
			s.renewed = h.locker.clock.Now()
		}
		s.suspend, s.changing, s.refused = suspend, s.changing || s.suspend != suspend, false
	})
	for {
		status := h.lease.status()
		switch err := h.Err(); {
		case err != nil:
			return err
		case status.suspend != suspend:
			return fmt.Errorf("%w: the lease on %s was suspended and restored at the same time", lock.ErrInvalid, h.locker.url(h.key))
		case !status.changing:
			return nil
		case status.refused:
			return fmt.Errorf("the lease on %s could not be changed: %w", h.locker.url(h.key), status.failure)
		case ctx.Err() != nil:
			return gaveUp(ctx, "the lease on "+h.locker.url(h.key)+" could not be changed", status.failure)
		}
		select {
		case <-status.outdated.Done():
		case <-ctx.Done():
		}
	}
}
