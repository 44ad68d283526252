package backend

import (
	"context"
	"time"
)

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
	queue, err := b.inner().Waiters(ctx, key)
	var waiters []Waiter
	for _, w := range queue {
		waiters = append(waiters, Waiter{ID: w.ID, Who: w.Who, Operation: w.Operation, Since: w.Since})
	}
	return waiters, err
}
