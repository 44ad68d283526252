package fleet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/statelock/statelock/internal/migration/cutover"
	"github.com/statelock/statelock/internal/retry"
	"github.com/statelock/statelock/internal/tf/scan"
	"github.com/statelock/statelock/lock"
)

// maxOutages is how many states in a row may find a store unwell before a run stops.
const maxOutages = workers

// An Outcome is what became of one state.
type Outcome string

// The outcomes.
const (
	Unchanged Outcome = "unchanged"
	// Planned is a change that has not been tried: in a dry run, or one that stopped early.
	Planned Outcome = "planned"
	Changed Outcome = "changed"
	Locked  Outcome = "locked"
	// Orphaned is a state that was left alone, because its digest is the only sign that it is missing.
	Orphaned Outcome = "orphan"
	Failed   Outcome = "failed"
)

// A Result is the outcome for one state.
type Result struct {
	*State
	Outcome Outcome
	// Reason is set for Locked, Orphaned and Failed.
	Reason error
	// Warnings name the declarations that the change works against.
	Warnings []string
}

// Pending reports whether Apply will try the state. A lock may be gone by then.
func (r Result) Pending() bool { return r.Outcome == Planned || r.Outcome == Locked }

// Plan returns what the change would do to each state. Repair needs Verify first.
func (f *Fleet) Plan(c cutover.Change) []Result {
	results := make([]Result, len(f.States))
	for i, s := range f.States {
		r := Result{State: s, Outcome: Planned}
		switch {
		case s.Err != nil:
			r.Outcome, r.Reason = Failed, s.Err
		case !slices.ContainsFunc(s.byKey, func(status *cutover.Status) bool { return needs(status, c) }) && !s.LockedByMigrate():
			r.Outcome = Unchanged
		case cutover.HeldByOthers(s.Lock):
			r.Outcome, r.Reason = Locked, &lock.HeldError{Entry: s.Lock}
		case s.Digest == cutover.DigestOrphan && c.Verb != cutover.Unseal && !c.Orphans && !s.LockedByMigrate():
			r.Outcome, r.Reason = Orphaned, cutover.ErrOrphan
		}
		if r.Pending() {
			r.Warnings = f.warnings(c.Verb, s)
		}
		results[i] = r
	}
	return results
}

// needs reports whether the change would alter what the stores have under one key.
func needs(s *cutover.Status, c cutover.Change) bool {
	switch c.Verb {
	case cutover.Seal:
		return !s.Sealed || s.Digest != cutover.DigestNone
	case cutover.Unseal:
		return s.Sealed
	default:
		return !s.Digest.Sound()
	}
}

func (f *Fleet) warnings(verb cutover.Verb, s *State) (warnings []string) {
	for _, d := range where(s.Declarations, scan.Declaration.Writes) {
		switch {
		case verb == cutover.Seal && d.Mode() == scan.ModeNone:
			warnings = append(warnings, d.Place()+" takes no lock, so a seal does not shut it out; add use_lockfile = true")
		case verb == cutover.Seal && d.Names(f.Table) && !d.UseLockfile:
			warnings = append(warnings, d.LockfilePlace()+" has no use_lockfile = true yet, and the seal shuts it out until it has")
		case verb == cutover.Seal && d.DynamoDBTable != "" && !d.Names(f.Table):
			warnings = append(warnings, d.TablePlace()+" uses table "+d.DynamoDBTable+", so a seal in "+f.Table+" does not shut it out")
		case verb != cutover.Seal && d.UseLockfile && d.DynamoDBTable == "":
			warnings = append(warnings, d.Place()+" uses only the lockfile, so it can run beside a table-only client, and its next write makes the digest stale")
		}
	}
	return warnings
}

// Apply carries out a plan in parallel, and updates it. Each state is judged again
// under its locks. It returns why it stopped early, if it did.
func (f *Fleet) Apply(ctx context.Context, c cutover.Change, plan []Result, done func(n int)) error {
	var outages atomic.Int64
	group, running := errgroup.WithContext(ctx)
	group.SetLimit(workers)
	for i := range plan {
		r := &plan[i]
		if !r.Pending() {
			continue
		}
		group.Go(func() error {
			if running.Err() != nil {
				return nil
			}
			defer done(1)
			changed, err := f.change(running, c, r.State)
			if stop := context.Cause(running); stop != nil && errors.Is(err, stop) && !errors.Is(err, lock.ErrUnknownOutcome) {
				return nil
			}
			r.Outcome, r.Reason = outcomeOf(changed, err), err
			switch {
			case concernsAll(err):
				return err
			case !retry.Transient(err):
				outages.Store(0)
			case outages.Add(1) >= maxOutages:
				return fmt.Errorf("stopped after %d failures in a row: %w", maxOutages, err)
			}
			return nil
		})
	}
	if err := group.Wait(); ctx.Err() == nil {
		return err
	}
	return context.Cause(ctx)
}

// change makes the change under the state's key and each alias.
func (f *Fleet) change(ctx context.Context, c cutover.Change, s *State) (anyChanged bool, err error) {
	for _, status := range s.byKey {
		if c.Verb == cutover.Repair && !needs(status, c) && !status.LockedByMigrate() {
			continue
		}
		changed, err := f.migrator().Change(ctx, c, cmp.Or(status.Alias, status.Key))
		if anyChanged = anyChanged || changed; err != nil {
			return anyChanged, err
		}
	}
	if len(s.byKey) > 1 && c.Verb == cutover.Unseal {
		// The clients of the alias would leave this digest stale with their first write.
		err = f.backend.States().DeleteDigest(ctx, s.Key)
	}
	return anyChanged, err
}

func outcomeOf(changed bool, err error) Outcome {
	switch {
	case err == nil && changed:
		return Changed
	case err == nil:
		return Unchanged
	case errors.Is(err, lock.ErrUnknownOutcome):
		return Failed
	case errors.Is(err, lock.ErrHeld):
		return Locked
	case errors.Is(err, cutover.ErrOrphan):
		return Orphaned
	}
	return Failed
}
