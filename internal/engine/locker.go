// Package engine holds what the public types are made of. The Locker of s3lock, ddblock
// and migrate is defined as [Locker], and backend.Backend as [Backend]. So code in this
// module can convert a pointer to one of those and reach its parts, which users cannot.
//
// This is the only such way in, and it leads to no SDK client. The two types have only
// unexported fields, because the public types share them.
package engine

import (
	"context"
	"iter"
	"log/slog"

	"github.com/statelock/statelock/internal/migration/cutover"
	"github.com/statelock/statelock/internal/protocol"
	"github.com/statelock/statelock/internal/remedy"
	"github.com/statelock/statelock/internal/retry"
	"github.com/statelock/statelock/internal/state"
	"github.com/statelock/statelock/internal/store/ddbstore"
	"github.com/statelock/statelock/internal/store/s3store"
	"github.com/statelock/statelock/lock"
)

// Objects is a bucket as a store of states, with what workspaces and a migration need besides.
type Objects interface {
	state.Objects
	// Checksum is ETag, and also returns the state's MD5 if that is known without a download.
	Checksum(ctx context.Context, key string) (etag, md5 string, err error)
	// Pages yields the objects under prefix, in no order, and stops after an error.
	Pages(ctx context.Context, prefix string) iter.Seq2[[]s3store.Summary, error]
}

// Parts are what s3lock or ddblock makes a Locker of. Only the interfaces are needed
// to lock and to keep state; Bucket and Table serve lockctl's other jobs.
type Parts struct {
	Locks protocol.Store
	// Queues comes with lockfiles. A table has none, unless it is given the bucket's.
	Queues protocol.QueueStore
	// Objects and Bucket come with lockfiles.
	Objects Objects
	Bucket  *s3store.Bucket
	// Digests and Table come with a table.
	Digests state.Digests
	Table   *ddbstore.Table

	Retry retry.Policy
	// Logger and Observer may be nil.
	Logger   *slog.Logger
	Observer lock.Observer
}

// A Locker is the protocol on one store, or on both.
type Locker struct {
	protocol *protocol.Locker
	// parts is zero on both stores, and migrator is nil on one. It is a pointer so that the
	// public Lockers stay comparable.
	parts    *Parts
	migrator cutover.Migrator
}

// NewLocker returns the Locker on one store.
func NewLocker(parts Parts) *Locker {
	parts.Retry = parts.Retry.WithDefaults()
	if parts.Logger == nil {
		parts.Logger = slog.New(slog.DiscardHandler)
	}
	opts := protocol.Options{Retry: parts.Retry, Logger: parts.Logger, Observer: parts.Observer, Queues: parts.Queues, UnlockCommand: remedy.Unlock}
	return &Locker{protocol: protocol.New(parts.Locks, opts), parts: &parts}
}

// NewDualLocker returns the Locker on both stores.
func NewDualLocker(dual *protocol.Locker, migrator cutover.Migrator) *Locker {
	return &Locker{protocol: dual, parts: &Parts{}, migrator: migrator}
}

// SetRetry sets the pace of repeats, which the Config of s3lock and ddblock has no field
// for. Call it on a new Locker of one store, before any other use.
func (l *Locker) SetRetry(policy retry.Policy) {
	l.parts.Retry = policy
	*l = *NewLocker(*l.parts)
	if l.parts.Bucket != nil {
		l.parts.Bucket.SetRetry(policy)
	}
	if l.parts.Table != nil {
		l.parts.Table.SetRetry(policy)
	}
}

// ShareQueues lets a Locker on a table keep its queues where lockfiles does. Call it on a
// new Locker, before any other use.
func (l *Locker) ShareQueues(lockfiles *Locker) {
	l.parts.Queues = lockfiles.parts.Queues
	*l = *NewLocker(*l.parts)
}

// Protocol returns what takes and releases the locks.
func (l *Locker) Protocol() *protocol.Locker { return l.protocol }

// Migrator returns what reads a state's status, for a Locker on both stores.
func (l *Locker) Migrator() cutover.Migrator { return l.migrator }

// Parts returns what a Locker on one store was made of.
func (l *Locker) Parts() Parts { return *l.parts }

// States returns the states of the lockfiles' bucket, with their digests in the table
// unless that is nil.
func States(lockfiles, table *Locker) *state.Store {
	p := lockfiles.parts
	states := &state.Store{Objects: p.Objects, Bucket: p.Locks.Traits().Bucket, Retry: p.Retry, Logger: p.Logger, RepairCommand: remedy.Repair}
	if table != nil {
		states.Digests, states.Table = table.parts.Digests, table.parts.Locks.Traits().Table
	}
	return states
}
