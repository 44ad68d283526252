package protocol

import (
	"time"

	"github.com/statelock/statelock/internal/record"
	"github.com/statelock/statelock/internal/retry"
	"github.com/statelock/statelock/lock"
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
			manualLockEnded(found, asked)
	}
	return s
}

// manualLockEnded judges a lock of lockctl lock --for by the clients' clocks, where the store has
// none. Nobody renews such a lock, so watching it would prove nothing and only double its length.
func manualLockEnded(o Object, now retry.Instant) bool {
	return record.IsManual(o.Info) && !hasStoreClock(o) && !o.Written.IsZero() && now.Wall.Sub(o.Written) > o.Lease
}

func hasStoreClock(o Object) bool { return !o.Modified.IsZero() && !o.ReadAt.IsZero() }

func expiredByStoreClock(o Object) bool {
	return o.Lease > 0 && hasStoreClock(o) && o.ReadAt.Sub(o.Modified) >= o.Lease+storeClockMargin
}

// An attemptID tells which try of which Lock call wrote a record. The nonce is not
// enough: a call whose lockfile expired during one try can win the lock with the next.
type attemptID struct {
	nonce   string
	created int64
}

func attemptOf(nonce string, info lock.Info) attemptID {
	return attemptID{nonce, info.Created.UnixNano()}
}

// sameAttempt reports whether two records are halves of one lock.
func sameAttempt(a, b record.Record) bool {
	return attemptOf(a.Nonce, a.Info) == attemptOf(b.Nonce, b.Info)
}

// holderShare is the part of a lease for which its holder relies on it. The last
// sixth is the margin for clocks that run at different rates, and for stopping.
func holderShare(lease time.Duration) time.Duration { return lease - lease/6 }

// stale reports whether our record has used up over half its lease. It is then renewed
// before a hold begins with it, and before a delete that may ignore its condition.
func (c *claim) stale() bool { return c.current.Lease > 0 && c.age() > c.current.Lease/2 }
