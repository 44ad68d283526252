package protocol

import (
	"time"

	"github.com/statelock/statelock/internal/record"
	"github.com/statelock/statelock/internal/retry"
)

// storeClockMargin covers the rounding of the store's two times to whole seconds.
const storeClockMargin = time.Second

// A sighting is the latest read of a record, and what the reads so far prove about it.
type sighting struct {
	Object
	// valid is false before the first read.
	valid bool
	// since is when the first reply with this revision arrived.
	since retry.Instant
	// changed is set if an earlier read found something else.
	changed bool
	// expired is set once the record has surely gone unrenewed for its whole lease.
	expired bool
}

// next adds a read that was sent at asked and answered at answered.
func (s sighting) next(found Object, asked, answered retry.Instant) sighting {
	if !s.valid || s.Revision != found.Revision {
		s = sighting{valid: true, since: answered, changed: s.valid}
	}
	s.Object = found
	if found.Lease > 0 {
		// Either we have watched this revision for a whole lease, or the store's clock says that
		// it was that old. If we saw it arrive, we know its age without the store's clock.
		s.expired = asked.AtLeastSince(s.since) >= found.Lease || !s.changed && expiredByStoreClock(found) ||
			timedLockEnded(found, asked)
	}
	return s
}

// timedLockEnded judges a lock of lockctl lock --for by the clients' clocks, where the store has
// none. Nobody renews such a lock, so watching it would prove nothing and only double its length.
func timedLockEnded(o Object, now retry.Instant) bool {
	return record.IsTimed(o.Info) && !hasStoreClock(o) && !o.Written.IsZero() && now.Wall.Sub(o.Written) > o.Lease
}

func hasStoreClock(o Object) bool { return !o.Modified.IsZero() && !o.ReadAt.IsZero() }

func expiredByStoreClock(o Object) bool {
	return o.Lease > 0 && hasStoreClock(o) && o.ReadAt.Sub(o.Modified) >= o.Lease+storeClockMargin
}

// expired reports whether the record that c last saw may be taken over. The table has no
// clock, so its record also counts as expired if the lockfile of the same attempt has.
func (a *acquisition) expired(c *claim) bool {
	if c.seen.expired || a.abandoned(c) {
		return true
	}
	lockfile := a.claims[0]
	if c == lockfile || c.seen.Lease == 0 {
		return false
	}
	if lockfile.held() {
		// We have replaced that lockfile. This shows that its holder is gone only while our own
		// lease is fresh: later on, that holder may have taken the lockfile back.
		return !lockfile.stale() && sameAttempt(lockfile.current.replaced.Record, c.seen.Record)
	}
	return lockfile.seen.expired && sameAttempt(lockfile.seen.Record, c.seen.Record)
}
