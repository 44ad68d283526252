// Package cutover has the terms of one state's move from the table to lockfiles.
// Package backend/migrate carries the steps out, and package fleet applies them to
// many states.
package cutover

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/statelock/statelock/lock"
)

// WriterPause lets a writer that took no lock follow its state with its digest.
const WriterPause = time.Second

// A Migrator has the parts of migrate.Locker.Status, so that a survey can leave out what
// a listing has told it. It is safe for concurrent use.
type Migrator interface {
	// Locate returns the Key and Spelling of the state that a backend with this key has.
	Locate(ctx context.Context, key string) (Status, error)
	// ReadLock fills in s.Lock and s.Sealed, and s.ETag if that is empty.
	ReadLock(ctx context.Context, s *Status) error
	// ReadDigest fills in s.Recorded.
	ReadDigest(ctx context.Context, s *Status) error
	// Verify judges s.Recorded against the state, and sets s.Digest. On a mismatch it
	// calls pause, to let a writer finish, and brings the rest of s up to date.
	Verify(ctx context.Context, s *Status, pause func() error) error
}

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
