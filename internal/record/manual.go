package record

import (
	"strings"
	"time"

	"github.com/statelock/statelock/lock"
)

// ManualOperation starts the Operation of every lock that lockctl lock takes.
const ManualOperation = "lockctl lock"

// JoinedSuffix turns a state's key into that of the lock which a client holds while it works
// under a lock of lockctl lock. It keeps two such clients apart.
const JoinedSuffix = ".joined"

// IsManual reports whether lockctl lock took a lock. No process stands behind such a lock.
func IsManual(info lock.Info) bool { return strings.HasPrefix(info.Operation, ManualOperation) }

// TimedOperation starts the Operation of a lock of lockctl lock --for.
const TimedOperation = ManualOperation + " until "

// IsTimed reports whether lockctl lock --for took a lock. Nobody may renew its lease.
func IsTimed(info lock.Info) bool { return strings.HasPrefix(info.Operation, TimedOperation) }

// FrozenUntil returns the end of a lock of lockctl lock --for, unless r is another kind
// of lock or has expired.
func FrozenUntil(r lock.Record) (end time.Time, frozen bool) {
	return r.Written.Add(r.Lease), IsTimed(r.Info) && r.Lease > 0 && r.Status == lock.StatusHeld
}
