package sweep

import (
	"cmp"
	"slices"

	"github.com/statelock/statelock/internal/engine"
	"github.com/statelock/statelock/internal/ops/scope"
	"github.com/statelock/statelock/lock"
)

// A Lock is an entry, and the backend that it was read through.
type Lock struct {
	lock.Entry
	Backend *engine.Backend
	// Dir is the directory that declares the state, if the lock was found through a tree.
	Dir string
}

// LocksOf returns the entries that were read through b.
func LocksOf(b *engine.Backend, entries []lock.Entry) []Lock {
	locks := make([]Lock, len(entries))
	for i, e := range entries {
		locks[i] = Lock{Entry: e, Backend: b}
	}
	return locks
}

// Merge sorts locks by bucket and key. Two backends may reach one state, as with different
// credentials, so it drops a lock whose records another has too.
func Merge(locks []Lock) (merged []Lock) {
	slices.SortStableFunc(locks, func(a, b Lock) int { return cmp.Or(scope.ByState(a.Entry, b.Entry), len(b.Records)-len(a.Records)) })
	first := 0 // Where the current state's locks start in merged.
	for _, l := range locks {
		if len(merged) > 0 && scope.ByState(merged[first].Entry, l.Entry) != 0 {
			first = len(merged)
		}
		if !slices.ContainsFunc(merged[first:], l.isPartOf) {
			merged = append(merged, l)
		}
	}
	return merged
}

// isPartOf reports whether other has all of l's records. One that was renewed between the two reads counts as the same.
func (l Lock) isPartOf(other Lock) bool {
	return !slices.ContainsFunc(l.Records, func(r lock.Record) bool {
		return !slices.ContainsFunc(other.Records, func(o lock.Record) bool {
			return o.Store == r.Store && (o.Revision == r.Revision || r.Nonce != "" && o.Nonce == r.Nonce)
		})
	})
}
