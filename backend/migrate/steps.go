package migrate

import (
	"context"

	"github.com/statelock/statelock/internal/engine/handle"
	"github.com/statelock/statelock/internal/migration/cutover"
	"github.com/statelock/statelock/lock"
)

// ErrOrphan refuses a change that would remove the digest of a state that is gone or empty.
// That digest may be the only sign of the loss. Restore the state, or see [RepairOptions].
var ErrOrphan = cutover.ErrOrphan

// A Digest is how a state compares with the MD5 of it that clients keep in the table.
type Digest string

// The verdicts on a digest. A client that uses the table accepts only the first two.
const (
	DigestNone    Digest = "none"
	DigestMatches Digest = "matches"
	// DigestStale means that the state was written without its digest.
	DigestStale Digest = "stale"
	// DigestOrphan means that the state is gone or empty, and its digest remains.
	DigestOrphan Digest = "orphan"
)

// A Status is what the bucket and the table say of one state.
type Status struct {
	// Key is the object's key. It differs from the key that was asked for if that
	// has "./" or the like, and no object has it literally.
	Key    string
	Exists bool
	Digest Digest
	Sealed bool
	// Lock has no records unless someone has locked the state. A seal is not among them.
	Lock lock.Entry
	// InUse means that a write may be under way, so a stale digest may yet be put right.
	InUse bool
}

// Status reads a state's locks and judges its digest. It never writes. It downloads the
// state only if there is a digest and the ETag is not an MD5. Before it calls a digest
// stale or an orphan, it waits a second for a writer to finish.
func (l *Locker) Status(ctx context.Context, key string) (Status, error) {
	s, err := handle.Unwrap(l).Status(ctx, key)
	if err != nil {
		return Status{}, err
	}
	return Status{Key: s.Key, Exists: s.Exists(), Digest: Digest(s.Digest), Sealed: s.Sealed, Lock: s.Lock, InUse: s.InUse()}, nil
}

// Seal removes a state's digest and leaves a permanent lock in the table. That stops every
// client that names the table, and tells its user to move to use_lockfile. The state need not
// exist. Each workspace has a key of its own: seal them all before their backend loses the table.
func (l *Locker) Seal(ctx context.Context, key string) (changed bool, err error) {
	return handle.Unwrap(l).Change(ctx, cutover.Change{Verb: cutover.Seal}, key)
}

// Unseal gives a sealed state a right digest, and then removes the seal. From then on, a client
// that uses only the table can run at the same time as one that uses only the lockfile.
func (l *Locker) Unseal(ctx context.Context, key string) (changed bool, err error) {
	return handle.Unwrap(l).Change(ctx, cutover.Change{Verb: cutover.Unseal}, key)
}

// RepairOptions are the choices of [Locker.Repair].
type RepairOptions struct {
	// Orphans also removes the digest of a state that is gone or empty.
	Orphans bool
}

// Repair gives a state the digest of what is stored now, or none if it is sealed. A stale
// digest can be the sign of a lost update, so check the state first.
func (l *Locker) Repair(ctx context.Context, key string, opts RepairOptions) (changed bool, err error) {
	return handle.Unwrap(l).Change(ctx, cutover.Change{Verb: cutover.Repair, Orphans: opts.Orphans}, key)
}
