package selection

import (
	"cmp"
	"context"
	"slices"

	"github.com/statelock/statelock/cmd/lockctl/internal/console"
	"github.com/statelock/statelock/cmd/lockctl/internal/target"
	"github.com/statelock/statelock/internal/engine"
	"github.com/statelock/statelock/internal/ops/sweep"
	"github.com/statelock/statelock/lock"
)

// surveyTree finds the locks of every state under -r. A target that fails leaves its error in outcomes.
func (s *Selection) surveyTree(ctx context.Context, flags target.TreeFlags) (err error) {
	if s.tree, err = s.env.ResolveBackends(ctx, flags); err != nil {
		return err
	}
	s.opened = make([]*engine.Backend, len(s.tree.Targets))
	found := make([]findings, len(s.tree.Targets))
	progress := s.env.Console.Progress("Keys scanned", 0)
	s.outcomes = s.env.EachTarget(ctx, s.tree, func(i int, t *target.Target) error {
		b, err := t.Open(ctx, s.env.Console.Logger())
		if err != nil {
			return err
		}
		// Only idle connections are closed, so that many accounts do not use up the descriptors.
		defer b.Close()
		s.opened[i] = b
		found[i], err = s.search(ctx, t, b, progress.Add)
		return err
	})
	progress.Done()
	backends := 0
	for i, t := range s.tree.Targets {
		s.Locks, s.Unrecovered = append(s.Locks, found[i].locks...), append(s.Unrecovered, found[i].unrecovered...)
		s.CopiesErr = cmp.Or(s.CopiesErr, found[i].copiesErr)
		backends += len(t.Declarations)
	}
	s.Locks = sweep.Merge(s.Locks)
	s.lookedIn = "the stores of " + console.Count(backends, "backend") + " under " + flags.Roots()
	return context.Cause(ctx)
}

// asDeclared gives each lock its directory, and keeps only the records in the stores that
// its own backends use. The target's other backends may use more.
func asDeclared(t *target.Target, locks []sweep.Lock) (kept []sweep.Lock) {
	for _, l := range locks {
		key := stateOf(t.Scope(), l.Key)
		mode := t.ModeAt(key)
		l.Records = slices.DeleteFunc(l.Records, func(r lock.Record) bool { return !target.Uses(mode, r.Store) })
		if len(l.Records) > 0 {
			l.Dir = t.Scope().Declaring(key)[0].Dir
			kept = append(kept, l)
		}
	}
	return kept
}
