// Package locker builds the Locker on one store: a bucket's lockfiles, or a table's items.
// It is apart from package engine so that s3lock does not link DynamoDB's SDK.
package locker

import (
	"context"
	"iter"
	"log/slog"

	"github.com/statelock/statelock/internal/protocol"
	"github.com/statelock/statelock/internal/retry"
	"github.com/statelock/statelock/internal/state"
	"github.com/statelock/statelock/internal/store/s3store"
	"github.com/statelock/statelock/internal/text"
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

// Options are the parts of a Locker. Only Locks is required.
type Options struct {
	Locks  protocol.Store
	Queues protocol.QueueStore
	// Objects has the states, if Locks is a bucket. Digests has their digests, if it is a table.
	Objects Objects
	Digests state.Digests

	Retry    retry.Policy
	Logger   *slog.Logger
	Observer lock.Observer
}

// A Locker is the protocol on one store, and the parts that it was built from.
type Locker struct {
	Options
	Protocol *protocol.Locker
}

// New sends no request.
func New(opts Options) *Locker {
	opts.Retry = opts.Retry.WithDefaults()
	if opts.Logger == nil {
		opts.Logger = slog.New(slog.DiscardHandler)
	}
	return &Locker{Options: opts, Protocol: protocol.New(opts.Locks, protocol.Options{
		Retry: opts.Retry, Logger: opts.Logger, Observer: opts.Observer, Queues: opts.Queues, UnlockCommand: UnlockCommand,
	})}
}

// States returns the states in the bucket of lockfiles, with their digests in the table of
// items unless that is nil.
func States(lockfiles, items *Locker) *state.Store {
	states := &state.Store{Objects: lockfiles.Objects, Bucket: lockfiles.Locks.Traits().Bucket, Retry: lockfiles.Retry, Logger: lockfiles.Logger}
	if items != nil {
		states.Digests, states.Table = items.Digests, items.Locks.Traits().Table
	}
	return states
}

// UnlockCommand returns the lockctl command that removes a lock.
func UnlockCommand(l protocol.LeftLock) string {
	words := []string{"lockctl", "unlock", "s3://" + l.Bucket + "/" + l.Key, "--id", l.ID}
	if l.Table != "" {
		words = append(words, "--table", l.Table)
	}
	if l.TableOnly {
		words = append(words, "--mode", "dynamodb")
	}
	return text.Command(words...)
}
