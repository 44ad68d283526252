package protocol

import (
	"context"
	"slices"
	"time"

	"github.com/statelock/statelock/internal/record"
	"github.com/statelock/statelock/lock"
)

// Verify finds out whether the leases that only the table has are expired, by watching
// for a renewal. That takes a whole lease if they are, and up to a third of one if not.
func (l *Locker) Verify(ctx context.Context, seen lock.Entry) (lock.Entry, error) {
	if err := l.checkEntry(seen); err != nil {
		return lock.Entry{}, err
	}
	seen.Records = slices.Clone(seen.Records)
	for i, r := range seen.Records {
		if !Unverified(seen, r) {
			continue
		}
		s, _ := l.storeOf(r) // Checked above.
		dead, err := l.watch(ctx, s, seen.Key, r)
		if err != nil {
			return lock.Entry{}, err
		}
		seen.Records[i].Status, seen.Records[i].Presumed = lock.StatusHeld, false
		if dead {
			seen.Records[i].Status = lock.StatusExpired
		}
	}
	return seen, nil
}

// Unverified reports whether r is a lease in the table with no lockfile beside it, so that
// no store's clock can tell its age.
func Unverified(e lock.Entry, r lock.Record) bool {
	first := e.Records[0]
	withLockfile := first.Store != r.Store && attemptOf(first.Nonce, first.Info) == attemptOf(r.Nonce, r.Info)
	return r.Lease > 0 && r.Store == lock.StoreDynamoDB && !withLockfile && !record.IsTimed(r.Info)
}

// watchIfPresumed gives a lease that only this machine's clock calls expired one whole
// lease to be renewed. If it is, its revision changes, and breakRecord leaves it alone.
func (l *Locker) watchIfPresumed(ctx context.Context, key string, seen lock.Record) error {
	if seen.Status != lock.StatusExpired || !seen.Presumed {
		return nil
	}
	s, err := l.storeOf(seen)
	if err == nil {
		_, err = l.watch(ctx, s, key, seen)
	}
	return err
}

// watch reports whether a record stays unchanged for its whole lease.
func (l *Locker) watch(ctx context.Context, s *checkedStore, key string, r lock.Record) (bool, error) {
	var seen sighting
	for {
		asked := l.clock.Now()
		found, err := l.read(ctx, s, key)
		if err != nil || found.Revision != r.Revision {
			return false, err
		}
		if seen = seen.next(found, asked, l.clock.Now()); seen.expired || found.Lease == 0 {
			return seen.expired, nil
		}
		left := found.Lease - l.clock.Now().AtLeastSince(seen.since)
		if err := l.clock.Sleep(ctx, min(left, max(found.Lease/10, time.Second))); err != nil {
			return false, err
		}
	}
}
