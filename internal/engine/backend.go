// Package engine joins the stores, the protocol and the states into a [Backend]. That is what
// backend.Backend is made of, and what lockctl's jobs work on.
package engine

import (
	"log/slog"
	"time"

	"github.com/statelock/statelock/internal/engine/locker"
	"github.com/statelock/statelock/internal/protocol"
	"github.com/statelock/statelock/internal/retry"
	"github.com/statelock/statelock/internal/state"
	"github.com/statelock/statelock/internal/store/ddbstore"
	"github.com/statelock/statelock/internal/store/s3store"
	"github.com/statelock/statelock/lock"
)

// Options are the parts of a Backend.
type Options struct {
	Mode protocol.Mode
	// Layout has no Key for a Backend on a whole bucket.
	Layout state.Layout

	// These are the bucket's. Every mode needs them.
	Lockfiles protocol.Store
	Queues    protocol.QueueStore
	Objects   locker.Objects
	Versions  s3store.VersionReader
	// These are the table's, and nil in ModeS3.
	Items   protocol.Store
	Digests state.Digests
	// Bucket and Table send the requests that are not about locks or states, as doctor's are.
	// Both are nil in memory.
	Bucket *s3store.Bucket
	Table  *ddbstore.Table
	// OwnProxies is set if the backend's arguments choose its proxies, and not the environment.
	OwnProxies bool

	Retry retry.Policy
	// Logger, Observer and Close may be nil. Close frees the connections.
	Logger   *slog.Logger
	Observer lock.Observer
	Close    func()
}

// A Backend is an opened bucket and table, a lock mode, and the keys of one state's workspaces.
type Backend struct {
	opts Options
	// lockfiles and items each lock one store, and locker those of the mode.
	lockfiles, items *locker.Locker
	locker           *protocol.Locker
	states           *state.Store
	// borrowed is set on a Backend from WithKey, which has nothing of its own to close.
	borrowed bool
}

// New sends no request.
func New(opts Options) (_ *Backend, err error) {
	b := &Backend{opts: opts, lockfiles: locker.New(locker.Options{
		Locks: opts.Lockfiles, Objects: opts.Objects, Queues: opts.Queues, Retry: opts.Retry, Logger: opts.Logger, Observer: opts.Observer,
	})}
	if opts.Mode != protocol.ModeS3 {
		b.items = locker.New(locker.Options{
			Locks: opts.Items, Digests: opts.Digests, Queues: opts.Queues, Retry: opts.Retry, Logger: opts.Logger, Observer: opts.Observer,
		})
	}
	b.states = locker.States(b.lockfiles, b.items)
	switch opts.Mode {
	case protocol.ModeS3:
		b.locker = b.lockfiles.Protocol
	case protocol.ModeDynamoDB:
		b.locker, b.states.TableOnly = b.items.Protocol, true
	case protocol.ModeDual:
		b.locker, err = protocol.Dual(b.lockfiles.Protocol, b.items.Protocol)
	}
	return b, err
}

// WithKey returns a Backend that differs only in the key of its state.
func (b *Backend) WithKey(key string) *Backend {
	other := *b
	other.opts.Layout.Key, other.borrowed = key, true
	return &other
}

// Mode returns the configured mode.
func (b *Backend) Mode() protocol.Mode { return b.opts.Mode }

// Layout returns where the workspaces' states are.
func (b *Backend) Layout() state.Layout { return b.opts.Layout }

// Retry returns the policy for repeating requests.
func (b *Backend) Retry() retry.Policy { return b.states.Retry }

// Locker returns the Locker of the configured mode.
func (b *Backend) Locker() *protocol.Locker { return b.locker }

// Halves returns the Locker on each store alone. items is nil without a table.
func (b *Backend) Halves() (lockfiles, items *locker.Locker) { return b.lockfiles, b.items }

// States returns the states and their digests.
func (b *Backend) States() *state.Store { return b.states }

// Objects returns the states as the bucket keeps them, with no digest and no retries.
func (b *Backend) Objects() locker.Objects { return b.opts.Objects }

// Versions returns the past of the states and their lockfiles.
func (b *Backend) Versions() s3store.VersionReader { return b.opts.Versions }

// Lockfiles returns the bucket as a store of locks, for single requests.
func (b *Backend) Lockfiles() protocol.Store { return b.opts.Lockfiles }

// Items returns the table as a store of locks, for single requests, or nil if there is none.
func (b *Backend) Items() protocol.Store { return b.opts.Items }

// Bucket returns the bucket.
func (b *Backend) Bucket() *s3store.Bucket { return b.opts.Bucket }

// Table returns the table, or nil if there is none.
func (b *Backend) Table() *ddbstore.Table { return b.opts.Table }

// HasOwnProxies reports whether a client with the same backend would ignore its proxy variables.
func (b *Backend) HasOwnProxies() bool { return b.opts.OwnProxies }

// flushTime is how long Close waits for an observer.
const flushTime = 5 * time.Second

// Close lets the observer catch up, and frees idle connections.
func (b *Backend) Close() {
	if b.borrowed {
		return
	}
	b.locker.FlushEvents(flushTime)
	if b.opts.Close != nil {
		b.opts.Close()
	}
}

// A State is one of a Backend's states while its lock is held. backend.State is made of it.
type State struct {
	Backend *Backend
	Key     string
	Hold    *protocol.Hold
	Session *state.Session
	// SerialRaised is set if Hold replaced a dead holder, and Backend.Lock has raised the serial after that one.
	SerialRaised bool
}
