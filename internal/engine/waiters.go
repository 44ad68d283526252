package engine

import (
	"context"
	"slices"

	"github.com/statelock/statelock/internal/record"
	"github.com/statelock/statelock/lock"
)

// Waiters returns the queue for the lock on key, without a holder that has not left it yet.
// It reads the lock only if there is a queue.
func (b *Backend) Waiters(ctx context.Context, key string) ([]record.Waiter, error) {
	queue, err := b.locker.Waiters(ctx, key)
	if err != nil || len(queue) == 0 {
		return nil, err
	}
	entry, err := b.locker.Inspect(ctx, key)
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(queue, func(w record.Waiter) bool {
		return slices.ContainsFunc(entry.Records, func(r lock.Record) bool { return r.Nonce == w.Nonce })
	}), nil
}
