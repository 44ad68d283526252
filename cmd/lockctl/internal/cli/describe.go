package cli

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/statelock/statelock/cmd/lockctl/internal/console"
	"github.com/statelock/statelock/cmd/lockctl/internal/target"
	"github.com/statelock/statelock/cmd/lockctl/internal/view"
	"github.com/statelock/statelock/internal/engine"
	"github.com/statelock/statelock/internal/protocol"
	"github.com/statelock/statelock/internal/text"
	"github.com/statelock/statelock/lock"
)

// Details returns a lock of the target as rows of name and value.
func Details(t *target.Target, entry lock.Entry) [][]console.Cell {
	return view.Details(entry, t.Mode == protocol.ModeDual, time.Now())
}

// LookedIn names the stores that were read, so that "free" does not mislead someone
// whose lock is in the other store.
func LookedIn(t *target.Target) string {
	switch {
	case t.Mode == protocol.ModeDual:
		return "S3 and table " + t.Config.DynamoDBTable
	case t.Mode == protocol.ModeDynamoDB:
		return "table " + t.Config.DynamoDBTable
	case t.Dir == "" && t.Config.DynamoDBTable == "":
		return "S3; for a DynamoDB lock, add --table"
	}
	return "S3"
}

// UnlockLine returns the command that would break the lock. It includes the ID if the
// lock has just one, so that running it later cannot break a newer lock.
func UnlockLine(t *target.Target, entry lock.Entry) string {
	if status := entry.Status(); status == lock.StatusHeld || status == lock.StatusExpired {
		return t.Command("unlock", "--id", view.Principal(entry).Info.ID)
	}
	return t.CommandAt("unlock", entry.Key)
}

// CopiesUnknown words a failure to look for recovery copies. It returns nil for a role that may
// not list the bucket, and for a bucket that is missing, which has none.
func CopiesUnknown(err error) error {
	if err == nil || errors.Is(err, lock.ErrAccessDenied) || errors.Is(err, lock.ErrNoBucket) {
		return nil
	}
	return fmt.Errorf("cannot tell whether a failed run waits to be recovered: %w", err)
}

// WarnOfScratch reports the scratch keys that doctor or setup could not remove.
func (env *Env) WarnOfScratch(left []string) {
	for _, sentence := range left {
		env.Console.Warn("scratch left behind, safe to remove: " + sentence)
	}
}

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
