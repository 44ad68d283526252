package history

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/statelock/statelock/internal/record"
	"github.com/statelock/statelock/internal/store/s3store"
)

// statesAtOnce is how many states' histories are read at a time.
const statesAtOnce = 16

// An activity is what a listing shows of one state without reading anything.
type activity struct {
	key string
	// latest is the time of the newest version of the state, its lockfile or its note.
	latest time.Time
	held   bool
}

// ReadAll returns the histories of the scope's states as one. It reads only those of the
// states that were active recently enough to have a row that q picks. It calls scanned with the
// size of each page that it lists.
func ReadAll(ctx context.Context, b Bucket, in Scope, q Query, scanned func(n int)) (Log, error) {
	states, err := findActivity(ctx, b, in, scanned)
	if err != nil {
		return Log{}, err
	}
	total := len(states)
	states = slices.DeleteFunc(states, func(a activity) bool { return a.latest.Before(q.Since) && !a.held })
	all := Log{More: len(states) < total}
	for batch := range slices.Chunk(states, statesAtOnce) {
		if q.Limit > 0 && len(all.Rows) == q.Limit {
			// Only a row that started after the oldest so far could still get in.
			oldest := all.Rows[q.Limit-1].Started
			if batch[0].latest.Before(oldest) {
				all.More = true
				break
			}
			q.Since = later(q.Since, oldest)
		}
		logs := make([]Log, len(batch))
		group, ctx := errgroup.WithContext(ctx)
		for i, a := range batch {
			group.Go(func() (err error) { logs[i], err = Read(ctx, b, a.key, q); return err })
		}
		if err := group.Wait(); err != nil {
			return Log{}, err
		}
		for _, log := range logs {
			all.Rows, all.More = append(all.Rows, log.Rows...), all.More || log.More
			all.Unversioned, all.NotesErr = all.Unversioned || log.Unversioned, cmp.Or(all.NotesErr, log.NotesErr)
		}
		all.keepNewest(q.Limit)
	}
	return all, nil
}

// findActivity returns the scope's states, the most recently active first. That includes a state
// that was deleted, and one that was locked but never written.
func findActivity(ctx context.Context, b Bucket, in Scope, scanned func(n int)) ([]activity, error) {
	found := map[string]activity{}
	for _, prefix := range in.Prefixes {
		for page, err := range b.NewestVersionPages(ctx, prefix) {
			if err != nil {
				return nil, err
			}
			for _, v := range page {
				if key := recordedState(v.Key); key != "" && in.Contains(key) {
					holds := v.Current && !v.Marker && v.Key == key+s3store.LockSuffix
					found[key] = activity{key, later(found[key].latest, v.Modified), found[key].held || holds}
				}
			}
			scanned(len(page))
		}
	}
	return slices.SortedFunc(maps.Values(found), func(a, b activity) int {
		return cmp.Or(b.latest.Compare(a.latest), strings.Compare(a.key, b.key))
	}), nil
}

// recordedState returns the state whose history the object at key is part of, or "" if there is none.
func recordedState(key string) string {
	state := stateOf(key)
	switch {
	case state == "" && !s3store.IsCompanion(key) && !strings.HasSuffix(key, "/"):
		return key
	case strings.HasSuffix(key, s3store.QueueSuffix) || strings.HasSuffix(state, record.JoinedSuffix):
		return ""
	}
	return state
}
