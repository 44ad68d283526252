// Package ddblock locks a state with an item in a DynamoDB table, as Terraform and
// OpenTofu do with dynamodb_table.
//
// The table has no clock, so a waiter takes over a dead holder's lease only after
// it has watched the item for a whole lease. Queues are kept in the bucket, which this
// Locker cannot reach, so [lock.Request.Queue] only logs a warning. To queue for a table's
// lock, use package backend.
package ddblock

import (
	"context"
	"iter"
	"log/slog"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb"

	"github.com/statelock/statelock/internal/engine/handle"
	"github.com/statelock/statelock/internal/engine/locker"
	"github.com/statelock/statelock/internal/protocol"
	"github.com/statelock/statelock/internal/retry"
	"github.com/statelock/statelock/internal/store/ddbstore"
	"github.com/statelock/statelock/internal/store/s3store"
	"github.com/statelock/statelock/lock"
)

// Config says where the locks go.
type Config struct {
	// Table is a name or an ARN. Its only key is the string LockID.
	Table string
	// Bucket holds the states. Its name is part of each item's key.
	Bucket string
	// Logger and Observer may be nil.
	Logger   *slog.Logger
	Observer lock.Observer
}

// Locker is a [lock.Locker] and a [lock.Resumer] on a table. Use [New].
type Locker struct{ core }

type core = handle.Of[*locker.Locker]

var _ lock.Resumer = (*Locker)(nil)

// New returns a Locker that sends its requests through client, without the
// client's retries. New itself sends none.
func New(client *dynamodb.Client, cfg Config) (*Locker, error) {
	if err := s3store.CheckBucketName(cfg.Bucket); err != nil {
		return nil, err
	}
	table, err := ddbstore.New(client, cfg.Table, retry.Policy{})
	if err != nil {
		return nil, err
	}
	return handle.Wrap[Locker](locker.New(locker.Options{
		Locks: table.Locks(cfg.Bucket), Digests: table.Digests(cfg.Bucket), Logger: cfg.Logger, Observer: cfg.Observer,
	})), nil
}

func (l *Locker) protocol() *protocol.Locker { return handle.Unwrap(&l.core).Protocol }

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
