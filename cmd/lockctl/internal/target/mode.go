package target

import (
	"slices"

	"github.com/statelock/statelock/backend"
	"github.com/statelock/statelock/internal/protocol"
	"github.com/statelock/statelock/internal/tf/scan"
	"github.com/statelock/statelock/lock"
)

// ModeOf returns the mode that a backend declares, or "" if it declares no lock.
func ModeOf(c backend.Config) protocol.Mode {
	return protocol.ModeOf(c.UseLockfile, c.DynamoDBTable)
}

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
	return t.modeForAll(t.scope.Declaring(key))
}

// modeForAll returns the mode that has the stores of all these backends.
func (t *Target) modeForAll(backends []scan.Declaration) protocol.Mode {
	return ModeWith(func(store lock.Store) bool {
		return slices.ContainsFunc(backends, func(d scan.Declaration) bool { return Uses(t.ModeFor(d), store) })
	})
}

// ModeFor returns the mode of one of the target's Declarations. The target's own Mode has the stores of them all.
func (t *Target) ModeFor(d scan.Declaration) protocol.Mode {
	switch {
	case t.flags.Mode != "":
		return protocol.Mode(t.flags.Mode)
	case d.Mode() != scan.ModeNone:
		return d.Mode()
	case t.flags.Table != "":
		return protocol.ModeDual
	}
	return protocol.ModeS3
}

// CheckLockIsKnown refuses an s3:// target whose flags do not say how its state is locked. A
// command that writes the state must call it: leaving out a table would ignore a lock in
// that table, and leave a digest there that stops Terraform.
func (t *Target) CheckLockIsKnown() error {
	if t.Dir != "" || t.flags.Mode != "" || ModeOf(t.Config) != "" {
		return nil
	}
	return Usage("an s3:// target does not say how its state is locked; pass --table TABLE if its backend has a dynamodb_table, " +
		"and --mode s3 if it has none, or give its directory as the target")
}
