// Package cutover moves one state from the table to lockfiles. Package backend/migrate is
// its public face, and package fleet applies it to many states.
package cutover

import (
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/statelock/statelock/lock"
)

// WriterPause lets a writer that took no lock follow its state with its digest.
const WriterPause = time.Second

// A Verb is one of the commands that change states.
type Verb string

// The verbs.
const (
	Repair Verb = "repair"
	Seal   Verb = "seal"
	Unseal Verb = "unseal"
)

// A Change is what to do to a state.
type Change struct {
	Verb Verb
	// Orphans lets Repair remove a digest whose state is gone.
	Orphans bool
}

// ErrOrphan refuses a change that would remove the only sign of a missing state.
var ErrOrphan = errors.New("the state is gone, but the table has its digest")

const operationPrefix = "lockctl migrate "

// Operation returns the Operation of the locks that are taken for the change.
func (v Verb) Operation() string { return operationPrefix + string(v) }

// HeldByOthers reports whether the entry has a lock that is not a migrate run's.
func HeldByOthers(e lock.Entry) bool {
	return slices.ContainsFunc(e.Holders(), func(r lock.Record) bool {
		return r.Lease == 0 || !strings.HasPrefix(r.Info.Operation, operationPrefix)
	})
}
