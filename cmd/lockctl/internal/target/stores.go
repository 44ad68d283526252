package target

import (
	"slices"

	"github.com/statelock/statelock/internal/protocol"
	"github.com/statelock/statelock/internal/tf/scan"
	"github.com/statelock/statelock/lock"
)

// Uses reports whether a mode keeps its lock in a store.
func Uses(mode protocol.Mode, store lock.Store) bool {
	return mode == protocol.ModeDual || string(mode) == string(store)
}

// ModeWith returns the mode that has just the wanted stores, or "" if neither is wanted.
func ModeWith(wanted func(lock.Store) bool) protocol.Mode {
	switch lockfile, table := wanted(lock.StoreS3), wanted(lock.StoreDynamoDB); {
	case lockfile && table:
		return protocol.ModeDual
	case lockfile:
		return protocol.ModeS3
	case table:
		return protocol.ModeDynamoDB
	}
	return ""
}

// ModeAt returns the mode of one state in the target's Scope. In a tree it has the stores of
// the backends that declare that state, which may be fewer than the target's.
func (t *Target) ModeAt(key string) protocol.Mode {
	if t.tree == nil {
		return t.Mode
	}
	backends := t.scope.Declaring(key)
	return ModeWith(func(store lock.Store) bool {
		return slices.ContainsFunc(backends, func(d scan.Declaration) bool { return Uses(t.ModeFor(d), store) })
	})
}
