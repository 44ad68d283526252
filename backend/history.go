package backend

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"time"

	"github.com/statelock/statelock/internal/engine/handle"
	"github.com/statelock/statelock/internal/ops/history"
	"github.com/statelock/statelock/internal/state"
	"github.com/statelock/statelock/internal/store/s3store"
	"github.com/statelock/statelock/lock"
)

// ErrNoVersion means that a state has no version with the given ID, or no longer has.
var ErrNoVersion = s3store.ErrNoVersion

// A HistoryEntry is one hold of a state's lock: the time from when a holder took it until it was
// released or removed. A write outside every hold is an entry of its own.
type HistoryEntry struct {
	// Info is the holder. It is zero for a write outside every hold, and if the lock's record cannot be read.
	Info lock.Info
	// Started and Ended are by the store's clock. Ended is zero while the lock is held.
	Started, Ended time.Time
	// Outcome is "held", "released", "taken_over", "broken" or, for a write outside every hold, "no_lockfile".
	Outcome string
	// BrokenBy and Reason are set for "broken", which means "lockctl unlock --reason". A lock
	// that was force-unlocked in any other way looks "released".
	BrokenBy, Reason string
	// Versions are those of the state that were written during the entry, newest first.
	Versions []Version
	// Uncertain is set if the bucket's record leaves a doubt about who held the lock or who wrote
	// a version. That happens when lockfiles are pruned, or two holds share the second of a write.
	Uncertain bool
}

// A Version is one version of a state.
type Version struct {
	ID   string
	Time time.Time
	Size int64
	// Deleted is set if this is the deletion of the state.
	Deleted bool
}

// History yields who has held a workspace's lock and what they wrote, newest first. That includes
// Terraform and OpenTofu. It reads more of the bucket's versions only as the loop goes on, and
// reads no state. An error is the last thing it yields.
//
// Without versioning, the bucket knows only the present. A table keeps no history, so where the
// state is locked only in one, every write appears as "no_lockfile".
func (b *Backend) History(ctx context.Context, workspace string) iter.Seq2[HistoryEntry, error] {
	return func(yield func(HistoryEntry, error) bool) {
		key, err := b.StateKey(workspace)
		if err != nil {
			yield(HistoryEntry{}, err)
			return
		}
		for row, err := range history.Rows(ctx, b.inner().Versions(), key) {
			if !yield(entryOf(row), err) {
				return
			}
		}
	}
}

func entryOf(row history.Row) HistoryEntry {
	e := HistoryEntry{Info: row.Holder, Started: row.Started, Ended: row.Ended, Outcome: string(row.Outcome), Uncertain: row.Gap || row.Archived}
	if row.Note != nil {
		e.BrokenBy, e.Reason = row.Note.Who, row.Note.Reason
	}
	for _, w := range row.Writes {
		e.Versions = append(e.Versions, Version{ID: w.ID, Time: w.Modified, Size: w.Size, Deleted: w.Marker})
		e.Uncertain = e.Uncertain || len(w.OtherHolders) > 0
	}
	return e
}

// ReadVersion returns the version of a workspace's state that has this ID, or nil if that version
// is a deletion. It takes no lock. It fails with [ErrNoVersion] if there is no such version.
func (b *Backend) ReadVersion(ctx context.Context, workspace, id string) ([]byte, error) {
	key, err := b.StateKey(workspace)
	if err != nil {
		return nil, err
	}
	data, err := history.ReadVersion(ctx, b.inner().Versions(), key, id)
	if err != nil {
		return nil, fmt.Errorf("cannot read version %q of %q: %w", id, key, err)
	}
	return nilIfEmpty(data, nil)
}

// Restore stores an earlier version as the state, as "lockctl restore" does. It also brings back
// a state that was deleted, and mends a digest that does not match. It needs no Read before it.
//
// The serial becomes higher than that of every version since, so that all saved plans are stale.
// The exception is a version that OpenTofu has encrypted, which is stored as it is. Where the
// [Config] sets no encryption or no tags, the state keeps those that it has, also through this
// State's later writes.
//
// It fails with [ErrNoVersion] if there is no such version. It fails with [lock.ErrInvalid] if the
// version is not a state, has another lineage than the stored state, or is plain text where that
// is encrypted. To store such a version all the same, use [Backend.ReadVersion] and
// [State.Overwrite]. Its other errors are those of Write.
func (s *State) Restore(ctx context.Context, id string) error {
	inner := handle.Unwrap(s)
	plan, err := s.planRestore(ctx, id)
	if errors.Is(err, state.ErrNotState) || errors.Is(err, history.ErrOtherLineage) || errors.Is(err, history.ErrDecrypts) {
		err = fmt.Errorf("%w: %w", lock.ErrInvalid, err)
	}
	if err != nil {
		return fmt.Errorf("cannot restore version %q of %q: %w", id, inner.Key, err)
	}
	if plan.SerialErr != nil {
		inner.Backend.States().Logger.WarnContext(ctx, "a plan that was saved from a later version may apply again, since not all their serials could be read",
			"key", inner.Key, "error", plan.SerialErr)
	}
	return plan.Store(ctx, inner.Session)
}

func (s *State) planRestore(ctx context.Context, id string) (plan history.Restoration, err error) {
	inner := handle.Unwrap(s)
	wanted, err := history.Fetch(ctx, inner.Backend.Versions(), inner.Key, id)
	if err != nil {
		return plan, err
	}
	current, err := inner.Session.ReadUnchecked(ctx)
	if err != nil {
		return plan, err
	}
	if plan, err = history.PlanRestore(ctx, inner.Backend.Versions(), wanted, current); err != nil {
		return plan, err
	}
	return plan, plan.Check()
}
