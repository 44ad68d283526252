package selection

import (
	"context"
	"slices"
	"time"

	"github.com/statelock/statelock/cmd/lockctl/internal/target"
	"github.com/statelock/statelock/internal/ops/scope"
	"github.com/statelock/statelock/internal/ops/sweep"
	"github.com/statelock/statelock/internal/protocol"
)

// surveyTable finds the table's locks of every bucket, and reads no lockfile. The filter may be nil.
func (s *Selection) surveyTable(ctx context.Context, filter *sweep.Filter) error {
	t, err := target.EveryBucket(s.env.Flags)
	if err != nil {
		return err
	}
	if t.Mode == protocol.ModeS3 {
		return target.Usage("--mode s3 needs a target, such as s3://BUCKET")
	}
	logger := s.env.Console.Logger()
	table, done, err := t.OpenTable(ctx, logger)
	if err != nil {
		return err
	}
	defer done()
	progress := s.env.Console.Progress("Keys scanned", 0)
	defer progress.Done()
	entries, err := scope.TableLocks(ctx, table, progress.Add)
	if err != nil {
		return err
	}
	s.Locks, s.WholeTable, s.lookedIn = sweep.LocksOf(nil, entries), true, "table "+s.env.Flags.Table
	if filter == nil {
		return nil
	}

	// A lock is watched and removed through its bucket's Locker, which must have read it.
	// So each bucket with a match is read again. The other buckets' locks are only counted.
	var buckets []string
	for _, l := range filter.Match(s.Locks, time.Now()) {
		buckets = append(buckets, l.Bucket)
	}
	buckets = slices.Compact(buckets)
	others := slices.DeleteFunc(s.Locks, func(l sweep.Lock) bool { return slices.Contains(buckets, l.Bucket) })
	for i := range others {
		others[i].Records = nil // None may come of age before the filter is applied.
	}
	s.Locks = others
	for _, t.Config.Bucket = range buckets {
		b, err := t.OpenIn(ctx, protocol.ModeDynamoDB, logger)
		if err != nil {
			return err
		}
		s.opened = append(s.opened, b)
		if entries, err = b.Locker().Survey(ctx, "", func(n int, _ []string) { progress.Add(n) }); err != nil {
			return err
		}
		s.Locks = append(s.Locks, sweep.LocksOf(b, entries)...)
	}
	return nil
}
