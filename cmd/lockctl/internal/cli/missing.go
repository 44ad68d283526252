package cli

import (
	"context"

	"github.com/statelock/statelock/cmd/lockctl/internal/console"
	"github.com/statelock/statelock/cmd/lockctl/internal/target"
	"github.com/statelock/statelock/internal/engine"
	"github.com/statelock/statelock/internal/text"
)

// NoState returns the words for a free lock whose state is missing.
func NoState(p target.Presence) string {
	if p.NoBucket {
		return "there is no state at this key, and no such bucket"
	}
	return "there is no state at this key"
}

// Suggestions returns a row for each key that may have been meant.
func Suggestions(t *target.Target, p target.Presence) (rows [][]console.Cell) {
	for _, near := range p.Near {
		line := text.Command("s3://" + t.Config.Bucket + "/" + near.Key)
		if workspace, ok := t.Layout().Workspace(near.Key); ok {
			line += " (workspace " + workspace + ")"
		}
		if near.HasLockfile {
			line += ", which is locked"
		}
		label := "Or:"
		if len(rows) == 0 {
			label = "Did you mean:"
		}
		rows = append(rows, console.Cells(label, line))
	}
	return rows
}

// WarnIfMissing keeps "free" from reassuring someone who has mistyped the key.
func (env *Env) WarnIfMissing(t *target.Target, p target.Presence) {
	if p.Missing() {
		env.Console.Warn(NoState(p))
		env.Console.Aside(env.Console.Table(Suggestions(t, p)))
	}
}

// WarnIfMistyped is for a command that is about to lock the target's state. Every new stack
// begins with no state, so it warns only if a similar key is in use.
func (env *Env) WarnIfMistyped(ctx context.Context, t *target.Target, s *engine.Backend) {
	if p := t.FindState(ctx, s); len(p.Near) > 0 {
		env.WarnIfMissing(t, p)
	}
}

// WarnIfEmpty is WarnIfMissing for a command that found no lock in the target's scope.
func (env *Env) WarnIfEmpty(ctx context.Context, t *target.Target, s *engine.Backend) {
	switch {
	case t.Scope().Only == "" && !t.EmptyScope(ctx, s):
	case t.Key != "":
		env.WarnIfMissing(t, t.FindState(ctx, s))
	default:
		env.Console.Warn("there is no state under " + text.Command(t.URL()))
	}
}
