package protocol

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/statelock/statelock/internal/record"
	"github.com/statelock/statelock/internal/retry"
	"github.com/statelock/statelock/lock"
)

// ForceUnlock implements lock.Locker.
func (l *Locker) ForceUnlock(ctx context.Context, seen lock.Entry) error {
	_, err := l.Break(ctx, seen)
	return err
}

// Break is ForceUnlock that also reports whether it removed a record. If that is false and
// the error is nil, the lock had already gone.
func (l *Locker) Break(ctx context.Context, seen lock.Entry) (removed bool, err error) {
	if err := l.checkEntry(seen); err != nil {
		return false, err
	}
	if seen.Status() == lock.StatusSealed {
		return false, &lock.HeldError{Entry: seen}
	}
	var (
		errs      []error
		survivors []lock.Record
		broken    []lock.Info
		began     = l.clock.Now()
	)
	// The lockfile goes first. If it turns out to have been renewed, its holder is alive, and
	// the table's record with the same nonce is spared too.
	spared, warn := "", l.retryWarning(ctx, seen.Key)
	for _, r := range seen.Holders() {
		if r.Status == lock.StatusExpired && r.Nonce == spared {
			continue
		}
		var survivor *lock.Record
		err := l.watchIfPresumed(ctx, seen.Key, r)
		if err == nil {
			// Only now, or a failure during the watch would use up the time for retries.
			survivor, err = l.breakRecord(retry.Persist(ctx, warn), seen.Key, r)
		}
		if errors.Is(err, errNotThere) {
			err = nil
		} else if err == nil && survivor == nil {
			broken = append(broken, r.Info)
		}
		if err != nil || survivor != nil && survivor.Nonce == r.Nonce {
			spared = r.Nonce
		}
		if survivor != nil {
			survivors = append(survivors, *survivor)
		}
		errs = append(errs, err)
	}
	if len(survivors) > 0 {
		errs = append(errs, &lock.HeldError{Entry: l.entry(seen.Key, survivors...)})
	}
	for _, info := range slices.CompactFunc(broken, func(a, b lock.Info) bool { return a.ID == b.ID }) {
		l.notify(ctx, lock.Event{Kind: lock.EventForceUnlocked, Key: seen.Key, ID: info.ID, Other: info, Duration: l.clock.Now().AtLeastSince(began)})
	}
	return len(broken) > 0, join(errs...)
}

func (l *Locker) checkEntry(seen lock.Entry) error {
	if seen.Bucket != l.bucket() {
		return fmt.Errorf("%w: the entry is for bucket %q, and this Locker for %q", lock.ErrInvalid, seen.Bucket, l.bucket())
	}
	for _, r := range seen.Records {
		if _, err := l.storeOf(r); err != nil {
			return err
		}
	}
	return l.checkKey(seen.Key)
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

// breakRecord removes the record that was seen, or returns the one found in its place.
// It returns errNotThere if there was none.
func (l *Locker) breakRecord(ctx context.Context, key string, seen lock.Record) (*lock.Record, error) {
	s, err := l.storeOf(seen)
	if err != nil {
		return nil, err
	}
	var latest Object
	deletes := removal{renewable: seen.Lease > 0}
	err = l.remove(ctx, s, key, seen.Revision, &deletes, func(ctx context.Context) (_ string, err error) {
		latest, err = l.read(ctx, s, key)
		renewed := seen.Nonce != "" && latest.Nonce == seen.Nonce && seen.Status != lock.StatusExpired
		if latest.Revision == seen.Revision || renewed {
			return latest.Revision, err
		}
		return "", err
	})
	stillAlive := err == nil && seen.Nonce != "" && latest.Nonce == seen.Nonce &&
		latest.Revision != seen.Revision && seen.Status == lock.StatusExpired
	switch {
	case stillAlive || errors.Is(err, errNotThere) && latest.Exists():
		return new(describe(s, latest)), nil
	case err != nil && deletes.uncertain:
		return nil, fmt.Errorf("%w: the lock on %s may or may not be gone from %s: %w", lock.ErrUnknownOutcome, l.url(key), s.Kind, err)
	}
	return nil, err
}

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
	return r.Lease > 0 && r.Store == lock.StoreDynamoDB && !withLockfile && !record.IsManual(r.Info)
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
