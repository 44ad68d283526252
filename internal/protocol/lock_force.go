package protocol

import (
	"context"
	"errors"
	"fmt"
	"slices"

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
			// The 30 s of retries start here, so that a failure during the watch does not use them up.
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

// breakRecord removes the record that was seen, or returns the one found in its place.
// It returns errNotThere if there was none.
func (l *Locker) breakRecord(ctx context.Context, key string, seen lock.Record) (*lock.Record, error) {
	s, err := l.storeOf(seen)
	if err != nil {
		return nil, err
	}
	var latest Object
	deletes := removal{revisionMayChange: seen.Lease > 0}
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
