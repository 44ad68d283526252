// Package fleet works on many states at once, above all to move them from the DynamoDB
// table to lockfiles. [Survey] finds the states of a [Scope], [Fleet.Verify] judges their
// digests, [Fleet.Apply] changes them under their locks, [Repository.Edits] says which
// lines of the configuration can change, and [Drop] removes the table.
package fleet

import (
	"context"
	"errors"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/statelock/statelock/internal/engine"
	"github.com/statelock/statelock/internal/migration/cutover"
	"github.com/statelock/statelock/internal/retry"
	"github.com/statelock/statelock/lock"
)

// workers is how many states are read or changed at once.
const workers = 16

// A Fleet is the states of one scope.
type Fleet struct {
	// Table is the table's name, or "".
	Table string
	// States are sorted by key.
	States []*State
	// LeftOut are the states outside the scope that share a backend with one inside it.
	LeftOut []*State
	// Ignored counts the objects that nothing shows to be states.
	Ignored int

	backend    *engine.Backend
	repository *Repository
}

// TableKnowsNone reports whether the bucket has states, but the table has no entry for any.
// This usually means that it is the wrong table.
func (f *Fleet) TableKnowsNone() bool {
	return f.Table != "" && slices.ContainsFunc(f.States, (*State).Exists) && !slices.ContainsFunc(f.States, func(s *State) bool {
		return s.Sealed || s.Recorded != "" || s.Locked()
	})
}

// Stored returns an entry for each key that the bucket or the table knows of. A state that is only declared may be a mistyped key.
func (f *Fleet) Stored() (entries []lock.Entry) {
	for _, s := range f.States {
		for _, key := range s.keys() {
			if s.isStored() {
				entries = append(entries, lock.Entry{Key: key})
			}
		}
	}
	return entries
}

// Unverified returns the states whose digests the survey could not show to be sound.
func (f *Fleet) Unverified() []*State {
	return slices.DeleteFunc(slices.Clone(f.States), func(s *State) bool { return s.Digest.Sound() || s.Err != nil })
}

// Verify judges the digests of Unverified, and calls done for each. It downloads a
// state only if its ETag is not an MD5, and then once for each digest unless it changes.
func (f *Fleet) Verify(ctx context.Context, done func(n int)) error {
	clock := f.backend.Retry().Clock
	until := clock.Now().Mono + cutover.WriterPause // One pause serves all the states.
	return examine(ctx, f.Unverified(), func(ctx context.Context, status *cutover.Status) error {
		if status.Alias == "" {
			defer done(1)
		}
		if status.Digest.Sound() {
			return nil
		}
		err := f.migrator().Verify(ctx, status, func() error { return clock.Sleep(ctx, max(0, until-clock.Now().Mono)) })
		if err != nil {
			status.Digest = cutover.DigestUnknown
		}
		return err
	})
}

func (f *Fleet) migrator() *cutover.Migrator { return cutover.For(f.backend) }

// examine reads each key of the states, several states at once. A failure that concerns
// one state becomes its Err, and any other ends the whole.
func examine(ctx context.Context, states []*State, read func(context.Context, *cutover.Status) error) error {
	group, running := errgroup.WithContext(ctx)
	group.SetLimit(workers)
	for _, s := range states {
		if running.Err() != nil {
			break
		}
		group.Go(func() error {
			for i := 0; i < len(s.byKey) && s.Err == nil; i++ {
				s.Err = read(running, s.byKey[i])
			}
			if s.sumUp(); retry.Transient(s.Err) || concernsAll(s.Err) {
				return s.Err
			}
			return nil
		})
	}
	if err := group.Wait(); ctx.Err() == nil {
		return err
	}
	return context.Cause(ctx)
}

// concernsAll reports whether every other state would fail in the same way.
func concernsAll(err error) bool {
	return errors.Is(err, lock.ErrNoTable) || errors.Is(err, lock.ErrNoBucket) || errors.Is(err, lock.ErrUnsafeStore)
}
