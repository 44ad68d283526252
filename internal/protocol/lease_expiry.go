package protocol

import (
	"time"

	"github.com/statelock/statelock/internal/record"
	"github.com/statelock/statelock/internal/retry"
)

// storeClockMargin covers the rounding of the store's two times to whole seconds.
const storeClockMargin = time.Second

// provesExpiry reports whether a lease had gone unrenewed for its whole length when the read was
// sent. Either we have watched this revision that long, or the store's clock says that it was that
// old. If we saw it arrive, we know its age without the store's clock.
func (s sighting) provesExpiry(asked retry.Instant) bool {
	return asked.AtLeastSince(s.since) >= s.Lease || !s.changed && expiredByStoreClock(s.Object) || timedLockEnded(s.Object, asked)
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
		return !lockfile.leaseIsStale() && sameAttempt(lockfile.current.replaced.Record, c.seen.Record)
	}
	return lockfile.seen.expired && sameAttempt(lockfile.seen.Record, c.seen.Record)
}
