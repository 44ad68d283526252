package selection

import (
	"context"
	"errors"
	"log/slog"
	"slices"

	"github.com/statelock/statelock/cmd/lockctl/internal/console"
	"github.com/statelock/statelock/cmd/lockctl/internal/target"
	"github.com/statelock/statelock/internal/engine"
	"github.com/statelock/statelock/internal/ops/scope"
	"github.com/statelock/statelock/internal/ops/sweep"
	"github.com/statelock/statelock/internal/protocol"
	"github.com/statelock/statelock/internal/tf/scan"
	"github.com/statelock/statelock/lock"
)

// surveyTree finds the locks of every state under -r. A target that fails leaves its error in outcomes.
func (s *Selection) surveyTree(ctx context.Context, flags target.TreeFlags) (err error) {
	if s.tree, err = s.env.ResolveBackends(ctx, flags); err != nil {
		return err
	}
	s.opened = make([]*engine.Backend, len(s.tree.Targets))
	found := make([][]sweep.Lock, len(s.tree.Targets))
	progress := s.env.Console.Progress("Keys scanned", 0)
	s.outcomes = s.env.EachTarget(ctx, s.tree, func(i int, t *target.Target) error {
		b, err := t.Open(ctx, s.env.Console.Logger(slog.LevelInfo))
		if err != nil {
			return err
		}
		// Only idle connections are closed, so that many accounts do not use up the descriptors.
		defer b.Close()
		s.opened[i] = b
		entries, err := locksOf(ctx, t, b, progress.Add)
		if err != nil {
			return err
		}
		found[i] = asDeclared(t, sweep.LocksOf(b, entries))
		return t.CheckScope(ctx, b, entries)
	})
	progress.Done()
	s.Locks = sweep.Merge(slices.Concat(found...))
	backends := 0
	for _, t := range s.tree.Targets {
		backends += len(t.Declarations)
	}
	s.lookedIn = "the stores of " + console.Count(backends, "backend") + " under " + flags.Roots()
	return context.Cause(ctx)
}

// locksOf lists what the target's keys have in common. A policy may allow only some top
// folders to be listed, so after a denial it lists each of those that the keys are in.
func locksOf(ctx context.Context, t *target.Target, b *engine.Backend, scanned func(n int)) ([]lock.Entry, error) {
	entries, err := t.Scope().Locks(ctx, b.Locker(), scanned)
	if !errors.Is(err, lock.ErrAccessDenied) {
		return entries, err
	}
	narrower := scope.Scope{Prefixes: scope.TopFolders(t.Declarations), Contains: t.Scope().Contains}
	if slices.Contains(narrower.Prefixes, "") || !slices.Contains(t.Scope().Prefixes, "") {
		return nil, err
	}
	return narrower.Locks(ctx, b.Locker(), scanned)
}

// asDeclared gives each lock its directory, and keeps only the records in the stores that
// its own backends use. The target's other backends may use more.
func asDeclared(t *target.Target, locks []sweep.Lock) (kept []sweep.Lock) {
	for _, l := range locks {
		backends := t.Scope().Declaring(l.Key)
		l.Records = slices.DeleteFunc(l.Records, func(r lock.Record) bool {
			return !slices.ContainsFunc(backends, func(d scan.Declaration) bool { return usesStore(t.ModeFor(d), r.Store) })
		})
		if len(l.Records) > 0 {
			l.Dir = backends[0].Dir
			kept = append(kept, l)
		}
	}
	return kept
}

func usesStore(mode protocol.Mode, store lock.Store) bool {
	return mode == protocol.ModeDual || (mode == protocol.ModeS3) == (store == lock.StoreS3)
}
