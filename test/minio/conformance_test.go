package minio_test

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"

	"go.uber.org/goleak"

	"github.com/statelock/statelock/internal/testbed"
	"github.com/statelock/statelock/lock"
	"github.com/statelock/statelock/lock/locktest"
)

func TestEveryLockerConforms(t *testing.T) {
	t.Parallel()
	for _, m := range threeModes {
		t.Run(m.name, func(t *testing.T) {
			t.Parallel()
			locktest.Run(t, func(t *testing.T) lock.Locker { return newPlace(t).locker(t, m) })
		})
	}
}

// The next three use no proxy, which would hide that MinIO drops its connection after
// a 412 or a 403.

func TestManyFreshLockersEachLockAndUnlock(t *testing.T) {
	t.Parallel()
	p := newPlace(t)
	s3Client, tableClient := p.S3.S3Client(t), p.DynamoDB.DynamoDBClient(t)
	lockers := 40
	if testbed.Long {
		lockers = 200
	}
	for i := range lockers {
		hold, err := p.lockerWith(t, lockfileMode, s3Client, tableClient).Lock(t.Context(), key, lock.Request{})
		if err == nil {
			err = hold.Unlock(t.Context())
		}
		if err != nil {
			t.Fatalf("Locker %d: %v", i, err)
		}
	}
}

func TestADeniedReadDoesNotSpoilTheNextWrite(t *testing.T) {
	t.Parallel()
	p := newPlace(t)
	l := p.as(t, "s3:PutObject", "s3:DeleteObject").locker(t, trustedLockfile)
	for i := range 30 {
		wantDenied(t, tryInspect(t, l), "s3:GetObject")
		_, err := l.Lock(t.Context(), fmt.Sprint(key, i), lock.Request{})
		testbed.Must(t, err)
	}
}

func TestContendersOnOneClientGetTheLockOrErrHeldAndNoDoubt(t *testing.T) {
	for _, m := range testbed.Sample(t, threeModes...) {
		t.Run(m.name, func(t *testing.T) {
			l := newPlace(t).locker(t, m)
			var (
				contenders    sync.WaitGroup
				inside, turns atomic.Int32
			)
			contend := func() error {
				hold, err := l.Lock(t.Context(), key, lock.Request{})
				if errors.Is(err, lock.ErrHeld) && !errors.Is(err, lock.ErrUnknownOutcome) {
					return nil
				} else if err != nil {
					return err
				}
				turns.Add(1)
				holders := inside.Add(1)
				err = hold.Check(t.Context())
				inside.Add(-1)
				if holders != 1 {
					err = fmt.Errorf("%d holders at once", holders)
				}
				return errors.Join(err, hold.Unlock(t.Context()))
			}
			for range 16 {
				contenders.Go(func() {
					for range 15 {
						if err := contend(); err != nil {
							t.Error(err)
						}
					}
				})
			}
			contenders.Wait()
			if turns.Load() == 0 {
				t.Error("no one got the lock")
			}
			wantStatus(t, l, lock.StatusFree)
		})
	}
}

// This test is not parallel, so that every new goroutine is its own.
func TestNoCallLeavesAGoroutineBehind(t *testing.T) {
	testbed.Shared(t)
	before := goleak.IgnoreCurrent()
	for _, m := range threeModes {
		t.Run(m.name, func(t *testing.T) {
			l := newPlace(t).locker(t, m)
			released, err := l.Lock(t.Context(), key, lock.Request{Lease: patience})
			testbed.Must(t, err)
			wantOnly(t, tryLock(t, l, lock.Request{Lease: patience, Wait: lock.MinLease / 4}), lock.ErrHeld)
			for range l.List(t.Context(), "") {
				break
			}
			testbed.Must(t, released.Unlock(t.Context()))

			// A hold that is lost stops its goroutines even if it is never unlocked.
			lost, err := l.Lock(t.Context(), key, lock.Request{Lease: patience})
			testbed.Must(t, err)
			testbed.Must(t, l.ForceUnlock(t.Context(), wantStatus(t, l, lock.StatusHeld)))
			wantOnly(t, lost.Check(t.Context()), lock.ErrLost)
		})
	}
	goleak.VerifyNone(t, before)
}
