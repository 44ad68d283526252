// Package migrate holds the lockfile and the table's item together, as Terraform
// and OpenTofu do with both use_lockfile and dynamodb_table. That excludes clients
// of either kind, which is what a move from one to the other needs.
//
// A Lock never waits while it has half of the lock, and a hold that loses either half is lost.
//
// [Locker.Status], [Locker.Seal], [Locker.Unseal] and [Locker.Repair] are the steps of
// lockctl migrate, for one state. None changes the state itself. The last three lock it,
// return a [*lock.HeldError] if someone else has, and are safe to repeat after a failure.
//
// Give them the key exactly as the backend block has it. Terraform 1.5 keeps the state of "./a"
// at "a", and its lock and digest under "./a". So if both keys are in use, each needs a call.
package migrate

import (
	"context"
	"fmt"
	"iter"

	"github.com/statelock/statelock/backend/ddblock"
	"github.com/statelock/statelock/backend/s3lock"
	"github.com/statelock/statelock/internal/engine/handle"
	"github.com/statelock/statelock/internal/migration/cutover"
	"github.com/statelock/statelock/internal/protocol"
	"github.com/statelock/statelock/lock"
)

// Locker is a [lock.Locker] and a [lock.Resumer] on both stores. Use [New].
type Locker struct{ core }

type core = handle.Of[*cutover.Migrator]

var _ lock.Resumer = (*Locker)(nil)

// New joins two Lockers of the same bucket, which stay usable on their own. It
// uses the logger and the observer of lockfile.
func New(lockfile *s3lock.Locker, table *ddblock.Locker) (*Locker, error) {
	if lockfile == nil || table == nil {
		return nil, fmt.Errorf("%w: both Lockers are required", lock.ErrInvalid)
	}
	inBucket, inTable := handle.Unwrap(lockfile), handle.Unwrap(table)
	dual, err := protocol.Dual(inBucket.Protocol, inTable.Protocol)
	if err != nil {
		return nil, err
	}
	return handle.Wrap[Locker](cutover.New(dual, inBucket, inTable)), nil
}

func (l *Locker) protocol() *protocol.Locker { return handle.Unwrap(&l.core).Locker() }

// Lock implements [lock.Locker].
func (l *Locker) Lock(ctx context.Context, key string, req lock.Request) (lock.Hold, error) {
	return l.protocol().Lock(ctx, key, req)
}

// Resume implements [lock.Resumer].
func (l *Locker) Resume(ctx context.Context, key string, req lock.Request) (lock.Hold, error) {
	return l.protocol().ResumeHold(ctx, key, req)
}

// Detach implements [lock.Resumer].
func (l *Locker) Detach(hold lock.Hold) error { return l.protocol().Detach(hold) }

// Inspect implements [lock.Locker].
func (l *Locker) Inspect(ctx context.Context, key string) (lock.Entry, error) {
	return l.protocol().Inspect(ctx, key)
}

// List implements [lock.Locker].
func (l *Locker) List(ctx context.Context, prefix string) iter.Seq2[lock.Entry, error] {
	return l.protocol().List(ctx, prefix)
}

// ForceUnlock implements [lock.Locker].
func (l *Locker) ForceUnlock(ctx context.Context, seen lock.Entry) error {
	return l.protocol().ForceUnlock(ctx, seen)
}
