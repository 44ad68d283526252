package protocol

import (
	"errors"
	"time"

	"github.com/statelock/statelock/internal/retry"
)

// A supervised holder renews a lease however late, and takes a swap that succeeds
// as proof that no one had the lock in between. On MinIO it is not, because a swap
// there creates an absent key:
//
//	holder:     reads its record ─────────── delay ───────────► its swap creates the key
//	successor:                    takes over, writes, releases
//
// So on a store that is not trusted, a swap counts only if it landed before the lease
// ran out, or just after the read before it. Our own clock shows that for a swap that
// is answered promptly, and the store's clock for any other.

// A premise is the read that showed our record just before a swap.
type premise struct {
	// asked is when the read was sent, and written when the record that it found was.
	asked, written retry.Instant
	// modified and readAt are the store's times in its answer.
	modified, readAt time.Time
}

var errOldPremise = &retry.Fault{Effect: retry.NotApplied, Err: errors.New("the read before the renewal took too long")}

// timelyByOurClock reports whether a swap that is known to have landed by now did so in time.
func (c *claim) timelyByOurClock(p *premise) bool {
	now := c.clock.Now()
	return now.AtMostSince(p.written) < holderShare(c.draft.Lease) || now.AtMostSince(p.asked) <= 2*c.answers.window()
}

func (c *claim) timelyByStoreClock(p *premise, landed Object) bool {
	if !hasStoreClock(landed) || p.modified.IsZero() || p.readAt.IsZero() {
		return false
	}
	return landedWithinLease(landed, p.modified, c.draft.Lease) || landed.Modified.Sub(p.readAt) <= c.answers.window()
}

// landedWithinLease reports whether a record landed before anyone could take over an
// earlier one, which the store wrote at the given time.
func landedWithinLease(landed Object, earlier time.Time, lease time.Duration) bool {
	return !earlier.IsZero() && landed.Modified.Sub(earlier)+storeClockMargin <= holderShare(lease)
}

// judgeLanding decides, from a read that found our current write, whether it came in time.
func (c *claim) judgeLanding(found Object) {
	if p := c.current.premise; p != nil && !c.timelyByOurClock(p) && !c.timelyByStoreClock(p, found) {
		c.recreated = true
	}
	c.current.premise = nil
}

// A storedWrite is the serial of the write that the store was last found to have, and
// the serial of the latest that had been sent when the hold first found it there.
type storedWrite struct{ serial, lastSent int64 }

func (c *claim) noteStored() {
	if known := c.stored.Load(); c.supervised && (known == nil || known.serial != c.current.Serial) {
		c.stored.Store(&storedWrite{c.current.Serial, c.serial})
	}
}

// outdates reports whether found, a record of ours, was sent on condition of another
// revision. It can then have landed only in the place of a record that had gone.
func (s *storedWrite) outdates(found Object) bool {
	return found.Serial != s.serial && found.Serial <= s.lastSent
}

func (c *claim) lapsedUnderSupervision() bool {
	return c.supervised && c.age() >= holderShare(c.draft.Lease)
}

func (c *claim) lostToLateWrite() error {
	return lostError(c.url(c.key), "a write of its record reached "+string(c.store.Kind)+
		" so late that someone else may have held the lock in between")
}
