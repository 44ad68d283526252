package freeze_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/statelock/statelock/internal/ops/freeze"
	"github.com/statelock/statelock/lock"
	"github.com/statelock/statelock/lock/locktest"
)

type hold struct{ lock.Hold }

func (h hold) Err() error { return context.Cause(h.Context()) }

func keys(n int) (all []string) {
	for i := range n {
		all = append(all, fmt.Sprintf("%04d", i))
	}
	return all
}

// taker locks keys after a delay that differs for each key and seed, as round trips do.
func taker(locker lock.Locker, keys []string, seed uint64) freeze.Taker[hold] {
	return func(ctx context.Context, i int, wait time.Duration) ([]hold, error) {
		time.Sleep(time.Duration(1+rand.New(rand.NewPCG(seed, uint64(i))).IntN(40)) * time.Millisecond)
		h, err := locker.Lock(ctx, keys[i], lock.Request{Wait: wait})
		if err != nil {
			return nil, err
		}
		return []hold{{h}}, nil
	}
}

func wantLocks(t *testing.T, locker lock.Locker, want int) {
	t.Helper()
	got := 0
	for _, err := range locker.List(t.Context(), "") {
		if got++; err != nil {
			t.Fatal(err)
		}
	}
	if got != want {
		t.Fatalf("%d states are locked, want %d", got, want)
	}
}

func TestOverlappingFreezesThatWaitAllGetTheirTurn(t *testing.T) {
	for seed := range uint64(20) {
		synctest.Test(t, func(t *testing.T) {
			locker, random := locktest.NewMemory(), rand.New(rand.NewPCG(seed, 0))
			var freezes sync.WaitGroup
			for range 4 {
				own := slices.DeleteFunc(keys(40), func(string) bool { return random.IntN(3) == 0 })
				take := taker(locker, own, random.Uint64())
				freezes.Go(func() {
					holds, err := freeze.Take(t.Context(), len(own), time.Minute, take)
					if err != nil || len(holds) != len(own) {
						t.Errorf("seed %d: %d of %d locks: %v", seed, len(holds), len(own), err)
					}
					time.Sleep(time.Second)
					_ = freeze.RollBack(t.Context(), holds, nil) // The count below shows a failure.
				})
			}
			freezes.Wait()
			wantLocks(t, locker, 0)
		})
	}
}

func TestOfTwoEqualFreezesThatDoNotWaitOneWins(t *testing.T) {
	for seed := range uint64(10) {
		synctest.Test(t, func(t *testing.T) {
			locker := locktest.NewMemory()
			var freezes sync.WaitGroup
			for side := range uint64(2) {
				freezes.Go(func() { _, _ = freeze.Take(t.Context(), 20, 0, taker(locker, keys(20), 2*seed+side)) })
			}
			freezes.Wait()
			wantLocks(t, locker, 20)
		})
	}
}

func TestAHeldStateLeavesNothingLockedAndTheWaitIsForTheWholeFreeze(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		locker, all := locktest.NewMemory(), keys(200)
		early, _ := locker.Lock(t.Context(), all[10], lock.Request{})
		_, _ = locker.Lock(t.Context(), all[150], lock.Request{})
		time.AfterFunc(50*time.Second, func() { _ = early.Unlock(t.Context()) })
		start := time.Now()
		_, err := freeze.Take(t.Context(), len(all), time.Minute, taker(locker, all, 1))
		if held, ok := errors.AsType[*lock.HeldError](err); !ok || held.Entry.Key != all[150] || time.Since(start).Truncate(5*time.Second) != time.Minute {
			t.Errorf("after %v: %v", time.Since(start), err)
		}
		wantLocks(t, locker, 1)
	})
}

func TestAnInterruptionAtAnyStateLeavesNothingLocked(t *testing.T) {
	const count = 100
	for _, last := range []int64{1, 2, 50, count} {
		synctest.Test(t, func(t *testing.T) {
			locker, taken := locktest.NewMemory(), new(atomic.Int64)
			ctx, interrupt := context.WithCancel(t.Context())
			defer interrupt()
			take := taker(locker, keys(count), 1)
			_, err := freeze.Take(ctx, count, time.Hour, func(ctx context.Context, i int, wait time.Duration) ([]hold, error) {
				holds, err := take(ctx, i, wait)
				if taken.Add(1) == last {
					interrupt()
				}
				return holds, err
			})
			if !errors.Is(err, context.Canceled) {
				t.Errorf("after %d: %v", last, err)
			}
			wantLocks(t, locker, 0)
		})
	}
}

func TestATryThatMayHaveLeftALockEndsTheFreezeAndIsReported(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		locker, tries := locktest.NewMemory(), 0
		take := taker(locker, keys(10), 1)
		_, err := freeze.Take(t.Context(), 10, 0, func(ctx context.Context, i int, wait time.Duration) ([]hold, error) {
			if i == 5 {
				if tries++; tries == 1 {
					return nil, &lock.UnknownOutcomeError{Err: errors.New("no answer")}
				}
			}
			return take(ctx, i, wait)
		})
		if !errors.Is(err, lock.ErrUnknownOutcome) {
			t.Errorf("got %v", err)
		}
		wantLocks(t, locker, 0)
	})
}
