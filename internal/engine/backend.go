package engine

import (
	"context"
	"time"

	"github.com/statelock/statelock/internal/protocol"
	"github.com/statelock/statelock/internal/retry"
	"github.com/statelock/statelock/internal/state"
	"github.com/statelock/statelock/internal/store/ddbstore"
	"github.com/statelock/statelock/internal/store/s3store"
)

// BackendParts are what a Backend is made of.
type BackendParts struct {
	Mode   protocol.Mode
	Layout state.Layout
	// Lockfiles is set in every mode, since its bucket has the states. Items is set in a
	// mode with a table, and Dual in ModeDual.
	Lockfiles, Items, Dual *Locker
	// Close frees the connections, and may be nil.
	Close func()
}

// A Backend is an opened bucket and table, a lock mode, and the keys of one state's workspaces.
type Backend struct {
	parts  BackendParts
	table  *ddbstore.Table
	states *state.Store
	// borrowed is set on a Backend from WithKey, which has nothing of its own to close.
	borrowed bool
}

// NewBackend sends no request.
func NewBackend(parts BackendParts) *Backend {
	b := &Backend{parts: parts, states: States(parts.Lockfiles, parts.Items)}
	b.states.TableOnly = parts.Mode == protocol.ModeDynamoDB
	if parts.Items != nil {
		b.table = parts.Items.parts.Table
	}
	return b
}

// NewBareTable returns a Backend with no bucket, of which only Table and Close may be called.
func NewBareTable(table *ddbstore.Table, closeIdle func()) *Backend {
	return &Backend{parts: BackendParts{Close: closeIdle}, table: table}
}

// WithKey returns a Backend that differs only in the key of its state.
func (b *Backend) WithKey(key string) *Backend {
	other := *b
	other.parts.Layout.Key, other.borrowed = key, true
	return &other
}

type withoutStateKey struct{}

// WithoutState returns a context under which backend.Open takes a Config with no Key,
// for lockctl's commands on a prefix. With no Bucket either, it opens a bare table.
func WithoutState(ctx context.Context) context.Context {
	return context.WithValue(ctx, withoutStateKey{}, true)
}

// NeedsState reports whether ctx did not come from WithoutState.
func NeedsState(ctx context.Context) bool { return ctx.Value(withoutStateKey{}) == nil }

// Mode returns the configured mode.
func (b *Backend) Mode() protocol.Mode { return b.parts.Mode }

// Layout returns where the workspaces' states are.
func (b *Backend) Layout() state.Layout { return b.parts.Layout }

// Retry returns the policy for repeating requests.
func (b *Backend) Retry() retry.Policy { return b.states.Retry }

// Locker returns the Locker of the configured mode.
func (b *Backend) Locker() *protocol.Locker {
	switch b.parts.Mode {
	case protocol.ModeDual:
		return b.parts.Dual.protocol
	case protocol.ModeDynamoDB:
		return b.parts.Items.protocol
	default:
		return b.parts.Lockfiles.protocol
	}
}

// Dual returns the migrate.Locker, which is nil unless the mode is ModeDual.
func (b *Backend) Dual() *Locker { return b.parts.Dual }

// States returns the states and their digests.
func (b *Backend) States() *state.Store { return b.states }

// Objects returns the states as the bucket keeps them, with no digest and no retries.
func (b *Backend) Objects() Objects { return b.parts.Lockfiles.parts.Objects }

// Lockfiles returns the bucket as a store of locks, for single requests.
func (b *Backend) Lockfiles() protocol.Store { return b.parts.Lockfiles.parts.Locks }

// Items returns the table as a store of locks, for single requests. It needs a table.
func (b *Backend) Items() protocol.Store { return b.parts.Items.parts.Locks }

// Bucket returns the bucket.
func (b *Backend) Bucket() *s3store.Bucket { return b.parts.Lockfiles.parts.Bucket }

// LockTags returns the tags of the lockfiles, and of what is kept beside them.
func (b *Backend) LockTags() map[string]string { return b.Bucket().LockTags() }

// Table returns the table, or nil if there is none.
func (b *Backend) Table() *ddbstore.Table { return b.table }

// flushTime is how long Close waits for an observer.
const flushTime = 5 * time.Second

// Close lets the observer catch up, and frees idle connections.
func (b *Backend) Close() {
	if b.borrowed {
		return
	}
	if b.parts.Lockfiles != nil {
		b.Locker().FlushEvents(flushTime)
	}
	if b.parts.Close != nil {
		b.parts.Close()
	}
}
