package protocol

import (
	"cmp"
	"context"
	"iter"
	"maps"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/statelock/statelock/internal/record"
	"github.com/statelock/statelock/internal/retry"
	"github.com/statelock/statelock/lock"
)

// Inspect implements lock.Locker.
func (l *Locker) Inspect(ctx context.Context, key string) (lock.Entry, error) {
	if err := l.checkKey(key); err != nil {
		return lock.Entry{}, err
	}
	found, err := l.readAll(ctx, key)
	if err != nil {
		return lock.Entry{}, err
	}
	return l.entryOf(key, found), nil
}

// readAll reads the record in every store, at once.
func (l *Locker) readAll(ctx context.Context, key string) ([]Object, error) {
	found := make([]Object, len(l.stores))
	errs := inParallel(len(l.stores), func(i int) (err error) {
		found[i], err = l.read(ctx, l.stores[i], key)
		return err
	})
	if err := join(errs...); err != nil {
		return nil, err
	}
	return found, nil
}

// List implements lock.Locker.
func (l *Locker) List(ctx context.Context, prefix string) iter.Seq2[lock.Entry, error] {
	return func(yield func(lock.Entry, error) bool) {
		entries, err := l.Survey(ctx, prefix, func(int, []string) {})
		if err != nil {
			yield(lock.Entry{}, err)
		}
		for _, entry := range entries {
			if !yield(entry, nil) {
				return
			}
		}
	}
}

// Survey is List all at once. It calls scanned from several goroutines.
func (l *Locker) Survey(ctx context.Context, prefix string, scanned Scanned) ([]lock.Entry, error) {
	return l.survey(ctx, []string{prefix}, prefix, scanned)
}

// SurveyBucket returns the lockfiles under the prefixes, and all the table's items of the
// bucket. A scan reads the whole table whatever its prefix, so one serves them all.
func (l *Locker) SurveyBucket(ctx context.Context, prefixes []string, scanned Scanned) ([]lock.Entry, error) {
	return l.survey(ctx, prefixes, "", scanned)
}

func (l *Locker) survey(ctx context.Context, inBucket []string, inTable string, scanned Scanned) ([]lock.Entry, error) {
	listed := make([]map[string]Object, len(l.stores))
	group, ctx := errgroup.WithContext(ctx)
	for i, s := range l.stores {
		prefixes := inBucket
		if s.Table != "" {
			prefixes = []string{inTable}
		}
		listed[i] = map[string]Object{}
		group.Go(func() error {
			for _, prefix := range prefixes {
				objects, err := s.List(ctx, prefix, scanned)
				if err != nil {
					return err
				}
				maps.Copy(listed[i], objects)
			}
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	var keys []string
	for _, objects := range listed {
		keys = slices.AppendSeq(keys, maps.Keys(objects))
	}
	slices.Sort(keys)
	keys = slices.Compact(keys)

	entries := make([]lock.Entry, len(keys))
	found := make([]Object, len(l.stores))
	for n, key := range keys {
		for i := range found {
			found[i] = listed[i][key]
		}
		entries[n] = l.entryOf(key, found)
	}
	return entries, nil
}

// entryOf turns one read of each store into an entry, and tells dead leases from live ones.
func (l *Locker) entryOf(key string, found []Object) lock.Entry {
	var records []lock.Record
	for i, o := range found {
		if !o.Exists() {
			continue
		}
		r := describe(l.stores[i], o)
		clocked := o
		if sameAttempt(o.Record, found[0].Record) {
			clocked = found[0]
		}
		switch {
		case o.Lease == 0:
		case hasStoreClock(clocked):
			if expiredByStoreClock(clocked) {
				r.Status = lock.StatusExpired
			}
		case !o.Written.IsZero() && l.clock.Now().Wall.Sub(o.Written) > o.Lease:
			r.Status, r.Presumed = lock.StatusExpired, !record.IsTimed(o.Info)
		}
		records = append(records, r)
	}
	return l.entry(key, records...)
}

// JudgeItem returns the entry for a table's item that was read without a Locker, as a
// scan of every bucket's locks does. It has no revision, so it cannot be force-unlocked.
func JudgeItem(bucket, key string, r record.Record) lock.Entry {
	l := Locker{stores: []*checkedStore{{Traits: Traits{Kind: lock.StoreDynamoDB, Bucket: bucket}}}, clock: retry.SystemClock()}
	entry := l.entryOf(key, []Object{{Record: r, Revision: "unknown"}})
	entry.Records[0].Revision = ""
	return entry
}

// describe returns the public form of a record. It does not check whether the lease has expired.
func describe(s *checkedStore, o Object) lock.Record {
	r := lock.Record{
		Store: s.Kind, Status: lock.StatusHeld, Info: o.Info, Lease: o.Lease,
		Written: cmp.Or(o.Modified, o.Written), Raw: o.Raw, Nonce: o.Nonce, Revision: o.Revision,
	}
	switch {
	case o.Unreadable:
		r.Status = lock.StatusUnreadable
	case o.Seal:
		r.Status = lock.StatusSealed
	}
	return r
}

func describeExpired(s *checkedStore, o Object) lock.Record {
	r := describe(s, o)
	r.Status = lock.StatusExpired
	return r
}

func (l *Locker) entry(key string, records ...lock.Record) lock.Entry {
	return lock.Entry{Bucket: l.bucket(), Key: key, Records: records}
}
