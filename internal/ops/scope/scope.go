// Package scope names sets of states: those under a prefix, those of some backends, and those of a
// repository, which it groups so that one connection and one listing serve many.
package scope

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/statelock/statelock/internal/protocol"
	"github.com/statelock/statelock/internal/state"
	"github.com/statelock/statelock/internal/store/ddbstore"
	"github.com/statelock/statelock/internal/tf/scan"
	"github.com/statelock/statelock/lock"
)

// A Scope is a set of states in one bucket.
type Scope struct {
	// Prefixes cover every key in the scope, and do not overlap.
	Prefixes []string
	// Contains tells the scope's keys from others under the prefixes.
	Contains func(key string) bool
	// Only is the key, if the scope is a single state.
	Only string
	// Declaring returns the backends that declare a key. It is set only by Of.
	Declaring func(key string) []scan.Declaration
	// EveryWorkspace is set if the scope is some backends with all their workspaces.
	EveryWorkspace bool
}

// IsPrefix reports whether the scope is everything under its prefixes.
func (s Scope) IsPrefix() bool { return s.Only == "" && s.Declaring == nil && !s.EveryWorkspace }

// MayHave reports whether a key is in the scope, or may be an alias of one that is.
func (s Scope) MayHave(key string) bool {
	cleaned := state.CleanKey(key)
	return s.Contains(key) || cleaned != key && s.Contains(cleaned) || s.Only != "" && cleaned == state.CleanKey(s.Only)
}

// Of returns the states of some backends of one bucket, in every workspace unless one is
// named. It has at most two prefixes: what the keys have in common, and what the workspaces have.
func Of(backends []scan.Declaration, workspace string) Scope {
	x := NewIndex(backends)
	declaring := func(key string) []scan.Declaration {
		return slices.DeleteFunc(x.Find(key), func(d scan.Declaration) bool {
			return workspace != "" && d.WorkspaceOf(key) != workspace
		})
	}
	scope := Scope{Declaring: declaring, EveryWorkspace: workspace == "", Contains: func(key string) bool { return len(declaring(key)) > 0 }}
	if len(backends) == 0 {
		return scope
	}
	keys, workspaces := backends[0].Key, backends[0].Layout().WorkspacesPrefix()
	for _, d := range backends {
		keys, workspaces = sharedPrefix(sharedPrefix(keys, d.Key), d.CleanKey()), sharedPrefix(workspaces, d.Layout().WorkspacesPrefix())
	}
	switch {
	case strings.HasPrefix(keys, workspaces):
		scope.Prefixes = []string{workspaces}
	case strings.HasPrefix(workspaces, keys):
		scope.Prefixes = []string{keys}
	default:
		scope.Prefixes = []string{workspaces, keys}
	}
	return scope
}

// sharedPrefix returns a if b starts with it, and otherwise the folders that both start with.
func sharedPrefix(a, b string) string {
	for !strings.HasPrefix(b, a) {
		a = a[:strings.LastIndex(a[:len(a)-1], "/")+1]
	}
	return a
}

// Locks returns the scope's locks and seals, sorted by key. It includes those that the table has under an alias.
func (s Scope) Locks(ctx context.Context, locker *protocol.Locker, scanned protocol.Scanned) ([]lock.Entry, error) {
	if s.Only != "" {
		entry, err := locker.Inspect(ctx, s.Only)
		if err != nil || entry.Status() == lock.StatusFree {
			return nil, err
		}
		return []lock.Entry{entry}, nil
	}
	entries, err := locker.SurveyBucket(ctx, s.Prefixes, scanned)
	return oneSealEach(slices.DeleteFunc(entries, func(e lock.Entry) bool { return !s.MayHave(e.Key) })), err
}

// TableLocks returns the locks and seals of every bucket in a table, sorted by bucket and key.
func TableLocks(ctx context.Context, table *ddbstore.Table, scanned func(n int)) ([]lock.Entry, error) {
	var entries []lock.Entry
	for item, err := range table.Scan(ctx, "", scanned) {
		if err != nil {
			return nil, err
		}
		if item.Lock != nil {
			entries = append(entries, TableEntry(item))
		}
	}
	slices.SortFunc(entries, ByState)
	return oneSealEach(entries), nil
}

// oneSealEach leaves out the seal of an alias if the state's cleaned key is sealed too. An alias's
// lock is kept, since only its own key can unlock it.
func oneSealEach(entries []lock.Entry) []lock.Entry {
	sealed := map[string]bool{}
	for _, e := range entries {
		sealed[ddbstore.ID(e.Bucket, e.Key)] = e.Sealed()
	}
	return slices.DeleteFunc(entries, func(e lock.Entry) bool {
		cleaned := state.CleanKey(e.Key)
		return cleaned != e.Key && len(e.Holders()) == 0 && sealed[ddbstore.ID(e.Bucket, cleaned)]
	})
}

// TableEntry returns the lock or seal that an item of the table holds.
func TableEntry(item ddbstore.Item) lock.Entry {
	bucket, key, _ := strings.Cut(item.Path, "/")
	return protocol.JudgeItem(bucket, key, item.Lock.Record)
}

// ByState orders entries by bucket, and then by key.
func ByState(a, b lock.Entry) int {
	return cmp.Or(cmp.Compare(a.Bucket, b.Bucket), cmp.Compare(a.Key, b.Key))
}
