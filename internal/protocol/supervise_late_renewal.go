package protocol

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/statelock/statelock/internal/retry"
	"github.com/statelock/statelock/lock"
)

// A supervised holder renews a lease however late, and takes a swap that succeeds
// as proof that no one had the lock in between. On MinIO it is no proof, because a swap
// there creates an absent key:
//
//	holder:     reads its record ─────────── delay ───────────► its swap creates the key
//	successor:                    takes over, writes, releases
//
// So on a store that is not trusted, a swap counts only if it landed before the lease
// ran out, or just after the read before it. Our own clock shows that for a swap that
// is answered promptly, and the store's clock for any other.

// A supervision watches one claim for a late write of ours that has recreated the record.
// The methods that a plain lock calls accept a nil receiver.
type supervision struct {
	// recreated is set when a late write of ours may have found no record in its place.
	recreated bool
	// priorReads has the read before each renewal, by the renewal's serial, until that is
	// known to have landed in time.
	priorReads map[int64]priorRead
	// stored is for Check and Confirm, which run beside the renewer.
	stored atomic.Pointer[storedWrite]
}

// A priorRead is the read that showed our record just before a renewal.
type priorRead struct {
	// asked is when the read was sent, and written when the record that it found was.
	asked, written retry.Instant
	// modified and readAt are the store's times in its answer.
	modified, readAt time.Time
}

var (
	errSlowRead = &retry.Fault{Effect: retry.NotApplied, Err: errors.New("the read before the renewal took too long")}
	// errSlowSuspension has the write repeated. A guest doubts a slow write until it sees the
	// next one, and no renewal would follow a write that removes the lease.
	errSlowSuspension = &retry.Fault{Effect: retry.NotApplied, Err: errors.New("the write that removed the lease took too long")}
)

func (c *claim) supervise() {
	c.supervision = &supervision{priorReads: map[int64]priorRead{}}
	c.supervision.noteStored(c)
}

func (h *Hold) supervised() bool { return h.claims[0].supervision != nil }

// renewSupervised is renew for a lease that may have lapsed long ago.
func (c *claim) renewSupervised(ctx context.Context, lease time.Duration) error {
	var err error
	if c.store.Trusted {
		err = c.renewOrRead(ctx, lease)
	} else {
		err = c.renewInTime(ctx, lease)
	}
	switch {
	case c.supervision.recreated:
		return c.lostToLateWrite()
	case err == nil && lease == 0 && !c.store.Trusted && c.age() > c.answers.window():
		return errSlowSuspension
	}
	return err
}

// renewOrRead renews in a trusted store. While no write gets through to a lapsed lease, only a
// read can tell of a take-over.
func (c *claim) renewOrRead(ctx context.Context, lease time.Duration) error {
	if err := c.readBeforeRenewal(ctx); err != nil || c.supervision.recreated {
		return err // A further swap would make a recreated record look sound to guests.
	}
	err := c.sendRenewal(ctx, lease)
	if errors.Is(err, ErrRefused) {
		return c.explainRefusal(ctx)
	}
	if err != nil && c.lapsed() {
		if found := c.expectOwn(ctx); errors.Is(found, lock.ErrLost) {
			return found
		}
	}
	return err
}

// renewInTime renews in a store that is not trusted, by the rule at the top of this file.
func (c *claim) renewInTime(ctx context.Context, lease time.Duration) error {
	asked := c.clock.Now()
	if err := c.expectOwn(ctx); err != nil || c.supervision.recreated {
		return err
	}
	if c.clock.Now().AtMostSince(asked) > c.answers.window() {
		return errSlowRead
	}
	read := priorRead{asked: asked, written: c.current.sent, modified: c.seen.Modified, readAt: c.seen.ReadAt}
	if c.current.Lease == 0 {
		// The record cannot expire. Only a write that lands after the read could start a lease.
		read.written, read.modified = asked, c.seen.ReadAt
	}
	serial := c.sent.serial + 1
	c.supervision.priorReads[serial] = read
	switch err := c.sendRenewal(ctx, lease); {
	case errors.Is(err, ErrRefused):
		return c.explainRefusal(ctx)
	case err != nil:
		return err
	case !c.timelyByOurClock(read):
		return c.expectOwn(ctx) // The answer has the store's clock, by which accepts decides.
	}
	delete(c.supervision.priorReads, serial)
	return nil
}

// accepts judges a read that found c's current write. conditionHeld is false if that write
// was conditional on another revision than the one that the store had before.
func (s *supervision) accepts(c *claim, found Object, conditionHeld bool) bool {
	if s == nil {
		return true
	}
	read, unjudged := s.priorReads[c.current.Serial]
	delete(s.priorReads, c.current.Serial)
	late := unjudged && !c.timelyByOurClock(read) && !c.timelyByStoreClock(read, found)
	if s.recreated = s.recreated || late || !conditionHeld; s.recreated {
		return false
	}
	s.noteStored(c)
	return true
}

// timelyByOurClock reports whether a swap that is known to have landed by now did so in time.
func (c *claim) timelyByOurClock(read priorRead) bool {
	now := c.clock.Now()
	return now.AtMostSince(read.written) < holderShare(c.draft.Lease) || now.AtMostSince(read.asked) <= 2*c.answers.window()
}

func (c *claim) timelyByStoreClock(read priorRead, landed Object) bool {
	if !hasStoreClock(landed) || read.modified.IsZero() || read.readAt.IsZero() {
		return false
	}
	return landedWithinLease(landed, read.modified, c.draft.Lease) || landed.Modified.Sub(read.readAt) <= c.answers.window()
}

// landedWithinLease reports whether a record landed before anyone could take over an
// earlier one, which the store wrote at the given time.
func landedWithinLease(landed Object, earlier time.Time, lease time.Duration) bool {
	return !earlier.IsZero() && landed.Modified.Sub(earlier)+storeClockMargin <= holderShare(lease)
}

// A storedWrite is the serial of the write that the store was last found to have, and
// the serial of the latest that had been sent when the hold first found it there.
type storedWrite struct{ serial, lastSent int64 }

func (s *supervision) lastStored() *storedWrite {
	if s == nil {
		return nil
	}
	return s.stored.Load()
}

func (s *supervision) noteStored(c *claim) {
	if known := s.lastStored(); s != nil && (known == nil || known.serial != c.current.Serial) {
		s.stored.Store(&storedWrite{c.current.Serial, c.sent.serial})
	}
}

// outdates reports whether found, a record of ours, was sent on condition of another
// revision. It can then have landed only in the place of a record that had gone.
func (w *storedWrite) outdates(found Object) bool {
	return w != nil && found.Serial != w.serial && found.Serial <= w.lastSent
}

func (c *claim) lostToLateWrite() error {
	return c.lostError(c.key, "a write of its record reached "+string(c.store.Kind)+
		" so late that someone else may have held the lock in between")
}
