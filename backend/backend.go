// Package backend reads and writes Terraform state in S3 under the locks that
// Terraform and OpenTofu take, and keeps the digest that they expect.
//
// Start with [Open], which takes the arguments of a backend "s3" block as a [Config].
// [Backend.Lock] then gives a [State], to read, write and unlock. The packages below this one
// find a directory's Config (tfconfig), run Terraform under your lock (fence), give tests a
// Backend in memory (backendtest), and lock without reading states (s3lock, ddblock and migrate).
//
// A write never replaces state that its writer has not read, even one made by a
// client that ignored the lock. The reverse does not hold: Terraform's own writes
// are unconditional.
package backend

import (
	"context"
	"slices"
	"time"

	"github.com/statelock/statelock/backend/ddblock"
	"github.com/statelock/statelock/backend/migrate"
	"github.com/statelock/statelock/backend/s3lock"
	"github.com/statelock/statelock/internal/engine"
	"github.com/statelock/statelock/internal/engine/handle"
	"github.com/statelock/statelock/internal/migration/cutover"
	"github.com/statelock/statelock/internal/protocol"
	"github.com/statelock/statelock/internal/record"
	"github.com/statelock/statelock/internal/run/unfinished"
	"github.com/statelock/statelock/internal/state"
	"github.com/statelock/statelock/lock"
)

// DefaultWorkspace is the workspace whose state is at [Config.Key] itself.
const DefaultWorkspace = "default"

// Test for these with [errors.Is]. The errors of package lock also occur.
var (
	// ErrConflict means that the stored state is not the one that was last read or
	// written under this lock. It was left as it is.
	ErrConflict = state.ErrConflict
	// ErrStale means that [State.Write] was given a state that is older than the stored one, or
	// unrelated to it. Nothing was written. [State.Overwrite] does not make this check.
	ErrStale = state.ErrStale
	// ErrDigestMismatch means that the table's digest is not the state's, which
	// also stops Terraform. The message gives the command that repairs it.
	ErrDigestMismatch = state.ErrDigestMismatch
)

// A Backend is one state and its workspaces. It is safe for concurrent use. Use [Open]
// or [OpenBucket].
type Backend struct{ backendCore }

type backendCore = handle.Of[*engine.Backend]

func (b *Backend) inner() *engine.Backend { return handle.Unwrap(&b.backendCore) }

// errNoKey is for a call that names a workspace, on a Backend that has no state.
var errNoKey = refuse(true, "this Backend is a whole bucket's; choose a state with WithKey")

// Close gives [Config.Observer] up to 5 s to catch up, and frees idle connections. It releases
// no lock. On a Backend from [Backend.WithKey] it does nothing.
func (b *Backend) Close() { b.inner().Close() }

// StateKey returns the key of a workspace's state, which is what [Backend.Locker] takes.
func (b *Backend) StateKey(workspace string) (string, error) {
	if b.inner().Layout().Key == "" {
		return "", errNoKey
	}
	key, err := b.inner().Layout().StateKey(workspace)
	if err == nil {
		err = protocol.CheckNewKey(key, b.inner().States().Bucket, b.inner().Mode() != protocol.ModeS3)
	}
	if err != nil {
		return "", err
	}
	return key, nil
}

// Locker returns the bucket's Locker, to inspect, list and break locks. By the configured mode
// it is a [*s3lock.Locker], a [*ddblock.Locker] or a [*migrate.Locker].
func (b *Backend) Locker() lock.Locker {
	switch lockfiles, items := b.inner().Halves(); b.inner().Mode() {
	case protocol.ModeDual:
		return handle.Wrap[migrate.Locker](cutover.For(b.inner()))
	case protocol.ModeDynamoDB:
		return handle.Wrap[ddblock.Locker](items)
	default:
		return handle.Wrap[s3lock.Locker](lockfiles)
	}
}

// Read returns a workspace's state without locking it, or nil if it has none.
func (b *Backend) Read(ctx context.Context, workspace string) ([]byte, error) {
	key, err := b.StateKey(workspace)
	if err != nil {
		return nil, err
	}
	return nilIfEmpty(b.inner().States().Read(ctx, key))
}

// Lock takes the lock on a workspace's state. It waits and fails as [lock.Locker.Lock] does.
// A workspace comes to exist with [State.Write], and ends with [State.Delete].
//
// If Lock takes over from an apply that died under lockctl, it raises the state's serial as
// lockctl would, so that the plans from before that apply are stale. It finishes that even if ctx
// ends. If it cannot, as for an encrypted state, it logs a warning and still returns the State.
func (b *Backend) Lock(ctx context.Context, workspace string, req lock.Request) (*State, error) {
	return b.hold(ctx, workspace, func(key string) (*protocol.Hold, error) { return b.inner().Locker().LockToWrite(ctx, key, req) })
}

// Resume continues the lock that has req.ID, as after a restart, with no moment at which the
// state is free. It does so whoever took the lock, Terraform included, and even if its lease
// has expired. The earlier holder is deposed, and finds out at its next renewal, Check or Write.
//
// req.Lease replaces the lock's lease, and zero makes it a lock that never expires. The rest
// of req is not used: the lock keeps its [lock.Info], and Resume never waits.
//
// It fails with [lock.ErrLost] if that lock is not there, in both stores where there are two,
// or if another Resume got in first. After any other error the lock is still in place, and
// Resume may be called again. A lease on a lock of "lockctl lock --for" gives [lock.ErrInvalid].
//
// As after Lock, call Read before Write.
func (b *Backend) Resume(ctx context.Context, workspace string, req lock.Request) (*State, error) {
	return b.hold(ctx, workspace, func(key string) (*protocol.Hold, error) { return b.inner().Locker().Resume(ctx, key, req) })
}

func (b *Backend) hold(ctx context.Context, workspace string, take func(key string) (*protocol.Hold, error)) (*State, error) {
	key, err := b.StateKey(workspace)
	if err != nil {
		return nil, err
	}
	hold, err := take(key)
	if err != nil {
		return nil, err
	}
	held := &engine.State{Backend: b.inner(), Key: key, Hold: hold, Session: b.inner().States().Session(key, hold)}
	// The dead lock was the only sign of that apply, and the next lockctl will not see it.
	if dead, replaced := hold.Replaced(); replaced && record.ParseOperation(dead.Operation).Command != "" {
		if held.SerialRaised, err = unfinished.AfterTakeOver(b.inner(), key, hold); err != nil {
			b.inner().States().Logger.WarnContext(ctx, "could not make the plans from before an unfinished apply stale", "key", key, "error", err)
		}
	}
	return handle.Wrap[State](held), nil
}

// Workspaces returns "default", and then the other workspaces that have a state, sorted.
func (b *Backend) Workspaces(ctx context.Context) ([]string, error) {
	layout := b.inner().Layout()
	if layout.Key == "" {
		return nil, errNoKey
	}
	names := []string{DefaultWorkspace}
	for page, err := range b.inner().Objects().Pages(ctx, layout.WorkspacesPrefix()) {
		if err != nil {
			return nil, err
		}
		for _, object := range page {
			if name, ok := layout.Workspace(object.Key); ok && name != DefaultWorkspace {
				names = append(names, name)
			}
		}
	}
	slices.Sort(names[1:])
	return names, nil
}

// A Waiter is a call that waits for a lock with [lock.Request.Queue] set.
type Waiter struct {
	// ID, Who and Operation are those that its lock will have, cut to 200 bytes each.
	ID, Who, Operation string
	// Since is when it joined the queue, by its own clock.
	Since time.Time
}

// Waiters returns the queue for a workspace's lock, first in line first, without the holder.
// It never writes. A waiter that was killed stays in it until those behind remove it.
func (b *Backend) Waiters(ctx context.Context, workspace string) ([]Waiter, error) {
	key, err := b.StateKey(workspace)
	if err != nil {
		return nil, err
	}
	queue, err := b.inner().Locker().Waiters(ctx, key)
	var waiters []Waiter
	for _, w := range queue {
		waiters = append(waiters, Waiter{ID: w.ID, Who: w.Who, Operation: w.Operation, Since: w.Since})
	}
	return waiters, err
}
