// Package freeze locks many states at once, all or none.
package freeze

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/statelock/statelock/internal/parallel"
	"github.com/statelock/statelock/lock"
)

// atOnce is how many states are being locked or released at a time.
const atOnce = 64

// A Hold is a lock that was taken.
type Hold interface {
	// Err is not nil once the lock is known to be lost.
	Err() error
	Unlock(ctx context.Context) error
}

// A Taker locks the state with this index, and waits at most so long for it. A state may need
// several locks. The Taker returns those that it took, even with an error.
type Taker[H Hold] func(ctx context.Context, index int, wait time.Duration) ([]H, error)

// Take locks count states, or after an error or an interruption releases what it took. It
// waits for held states for at most wait in all. Every freeze must number its states in
// the order of their buckets and keys.
//
// Two freezes cannot deadlock, because a freeze that waits for a state holds only earlier
// ones. It tries many states at once, without waiting. When one of them fails, it releases
// those after it, and tries that one again alone.
func Take[H Hold](ctx context.Context, count int, wait time.Duration, take Taker[H]) ([]H, error) {
	held := make([][]H, count)
	err := takeInOrder(ctx, held, time.Now().Add(wait), take)
	holds := slices.Concat(held...)
	for i := 0; err == nil && i < len(holds); i++ {
		err = holds[i].Err()
	}
	if err == nil {
		err = context.Cause(ctx)
	}
	if err != nil {
		return nil, RollBack(ctx, holds, err)
	}
	return holds, nil
}

func takeInOrder[H Hold](ctx context.Context, held [][]H, deadline time.Time, take Taker[H]) (err error) {
	// The very first state is taken alone too. Two freezes of the same states then have one
	// winner, where otherwise each could take some states and both give up.
	for next := 0; next < len(held); {
		if held[next], err = take(ctx, next, max(0, time.Until(deadline))); err != nil {
			return err
		}
		if next, err = takeFree(ctx, held, next+1, take); err != nil {
			return err
		}
		later := slices.Concat(held[next:]...)
		clear(held[next:])
		if err := release(ctx, later); err != nil {
			return err
		}
	}
	return nil
}

// takeFree tries the states from start on, and returns the index of the first that it did
// not get. It returns an error only if a try may have left a lock behind.
func takeFree[H Hold](ctx context.Context, held [][]H, start int, take Taker[H]) (missed int, err error) {
	var (
		group  errgroup.Group
		failed atomic.Bool
		errs   = make([]error, len(held))
	)
	group.SetLimit(atOnce)
	for i := start; i < len(held) && !failed.Load(); i++ {
		group.Go(func() error {
			if held[i], errs[i] = take(ctx, i, 0); errs[i] != nil {
				failed.Store(true)
			}
			if errors.Is(errs[i], lock.ErrUnknownOutcome) {
				return errs[i]
			}
			return nil
		})
	}
	if err := group.Wait(); err != nil || !failed.Load() {
		return len(held), err
	}
	return slices.IndexFunc(errs, func(err error) bool { return err != nil }), nil
}

// RollBack releases the holds because of cause. It returns cause, and any doubt about the release.
func RollBack[H Hold](ctx context.Context, holds []H, cause error) error {
	if err := release(ctx, holds); err != nil {
		return fmt.Errorf("%w; %w", cause, err)
	}
	return cause
}

// release unlocks every hold, even if ctx has ended. If locks may remain, it returns the
// error of one of them.
func release[H Hold](ctx context.Context, holds []H) error {
	errs := parallel.Each(atOnce, holds, func(_ int, hold H) error {
		if err := hold.Unlock(ctx); errors.Is(err, lock.ErrUnknownOutcome) {
			return err
		}
		return nil // A lock that was lost needs no release.
	})
	return cmp.Or(errs...)
}
