package cli

import (
	"errors"
	"fmt"
	"time"

	"github.com/statelock/statelock/cmd/lockctl/internal/console"
	"github.com/statelock/statelock/cmd/lockctl/internal/target"
	"github.com/statelock/statelock/cmd/lockctl/internal/view"
	"github.com/statelock/statelock/internal/protocol"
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
