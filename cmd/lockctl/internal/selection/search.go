package selection

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/statelock/statelock/cmd/lockctl/internal/cli"
	"github.com/statelock/statelock/cmd/lockctl/internal/target"
	"github.com/statelock/statelock/cmd/lockctl/internal/view"
	"github.com/statelock/statelock/internal/engine"
	"github.com/statelock/statelock/internal/ops/scope"
	"github.com/statelock/statelock/internal/ops/sweep"
	"github.com/statelock/statelock/internal/protocol"
	"github.com/statelock/statelock/internal/record"
	"github.com/statelock/statelock/internal/store/s3store"
	"github.com/statelock/statelock/lock"
)

// An Unrecovered is a state for which recovery copies wait. Its entry has no records.
type Unrecovered struct {
	view.Item
	// Command merges the copies in.
	Command string
}

// findings are one target's part of a Selection.
type findings struct {
	locks       []sweep.Lock
	unrecovered []Unrecovered
	copiesErr   error
}

// search finds the locks of the target's states, and of the clients that have joined those. The
// listing of the lockfiles finds the recovery copies too.
func (s *Selection) search(ctx context.Context, t *target.Target, b *engine.Backend, scanned func(n int)) (found findings, err error) {
	var (
		entries []lock.Entry
		listed  []string
	)
	err = t.ListScope(func(states scope.Scope) (err error) {
		within := states
		within.Contains = func(key string) bool { return states.Contains(stateOf(states, key)) }
		entries, err = within.Locks(ctx, b.Locker(), func(n int, copies []string) {
			if scanned(n); len(copies) > 0 { // Only the bucket's goroutine has any.
				listed = append(listed, copies...)
			}
		})
		return err
	})
	if err != nil {
		return found, err
	}
	if s.withCopies {
		if t.Mode == protocol.ModeDynamoDB || t.Scope().Only != "" {
			listed, err = listCopies(ctx, t, b) // The locks were found without a listing.
		}
		found.unrecovered, found.copiesErr = unrecovered(t, listed), cli.CopiesUnknown(err)
	}
	if found.locks = sweep.LocksOf(b, entries); s.tree != nil {
		found.locks = asDeclared(t, found.locks)
	}
	return found, t.CheckScope(ctx, b, entries)
}

// stateOf returns the key of the state that a lock is about.
func stateOf(states scope.Scope, lockKey string) string {
	if states.Contains(lockKey) {
		return lockKey
	}
	return strings.TrimSuffix(lockKey, record.JoinedSuffix)
}

func listCopies(ctx context.Context, t *target.Target, b *engine.Backend) (keys []string, err error) {
	err = t.ListScope(func(states scope.Scope) error {
		for _, prefix := range states.Prefixes {
			for page, err := range b.Objects().Pages(ctx, prefix) {
				if err != nil {
					return err
				}
				for _, object := range page {
					if _, _, isCopy := s3store.ParseCopyKey(object.Key); isCopy {
						keys = append(keys, object.Key)
					}
				}
			}
		}
		return nil
	})
	return keys, err
}

// unrecovered groups the keys of copies by their states, and leaves out other states than the target's.
func unrecovered(t *target.Target, copyKeys []string) (found []Unrecovered) {
	states, copies := t.Scope(), map[string][]view.Copy{}
	slices.Sort(copyKeys) // That puts a state's oldest copy first.
	for _, copyKey := range slices.Compact(copyKeys) {
		if key, at, _ := s3store.ParseCopyKey(copyKey); states.Contains(key) {
			copies[key] = append(copies[key], view.Copy{Key: copyKey, Time: at})
		}
	}
	for _, key := range slices.Sorted(maps.Keys(copies)) {
		item := view.Item{Entry: lock.Entry{Bucket: t.Config.Bucket, Key: key}, Copies: copies[key]}
		if states.Declaring != nil {
			item.Dir = states.Declaring(key)[0].Dir
		}
		found = append(found, Unrecovered{item, t.CommandAt("recover", key)})
	}
	return found
}
