package sim

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/statelock/statelock/internal/protocol"
	"github.com/statelock/statelock/internal/record"
	"github.com/statelock/statelock/internal/retry"
	"github.com/statelock/statelock/lock"
)

// busyLocks is the simulated store for the one key that is judged. Any other key is
// granted at once, and its renewals last until renew returns.
type busyLocks struct {
	locks
	renew func()
}

func (b busyLocks) Put(ctx context.Context, k string, r record.Record, ifRevision string) (string, error) {
	if k == key {
		return b.locks.Put(ctx, k, r, ifRevision)
	}
	if ifRevision != "" {
		b.renew()
	}
	return fmt.Sprint(r.Serial), nil
}

func (b busyLocks) Delete(ctx context.Context, k, revision string) error {
	if k == key {
		return b.locks.Delete(ctx, k, revision)
	}
	return nil
}

// busyClient is a client whose Locker has 500 other leases of 30 s, until release is called.
func (w *world) busyClient(t *testing.T, name string, renew func()) (j *job, release func()) {
	p := w.spawn(name, random(name[0]))
	p.lockers[atLockfile] = protocol.New(busyLocks{locks{w, atLockfile}, renew}, protocol.Options{Retry: retry.Policy{Clock: p}})
	var holds []lock.Hold
	for i := range 500 {
		time.Sleep(time.Microsecond) // The process draws its random numbers from the time.
		hold, err := p.lockers[atLockfile].Lock(p.ctx, fmt.Sprint("other", i), lock.Request{Lease: 30 * time.Second, Who: name})
		if expect(t, "another Lock", err, nil) {
			holds = append(holds, hold)
		}
	}
	return p.newJob(lockfileOnly), func() {
		for _, hold := range holds {
			expect(t, "another Unlock", hold.Unlock(p.ctx), nil)
		}
	}
}

func TestAShortLeaseKeepsAWaiterOutWhileItsLockerIsBehindWithOthers(t *testing.T) {
	playScript(t, scenario{server: aws, mode: lockfileOnly}, nil, func(w *world) {
		a, release := w.busyClient(t, "A", func() { time.Sleep(2 * time.Second) })
		defer release()
		b := w.client("B", lockfileOnly)
		if expect(t, "A's Lock", a.lock(a.ctx, longestLease, 0), nil) {
			expect(t, "B's Lock", b.lock(b.ctx, 0, 40*time.Second), lock.ErrHeld)
			if w.now() < 40*time.Second {
				t.Errorf("B gave up at %v, before A's Locker had fallen behind", w.now())
			}
			expect(t, "A's Unlock", a.unlock(), nil)
		}
	})
}

func TestALeaseThatGetsNoSlotToRenewEndsBeforeItIsTakenOver(t *testing.T) {
	playScript(t, scenario{server: aws, mode: lockfileOnly}, nil, func(w *world) {
		a, release := w.busyClient(t, "A", func() { w.sleepUntil(15 * time.Second) })
		defer release()
		b := w.client("B", lockfileOnly)
		a.troubled.Store(true) // Tell the judge that the lease has cause to expire.
		w.sleepUntil(5 * time.Second)
		if expect(t, "A's Lock", a.lock(a.ctx, lock.MinLease, 0), nil) {
			if expect(t, "B's Lock", b.lock(b.ctx, 0, 5*time.Second), nil) {
				expect(t, "B's Unlock", b.unlock(), nil)
			}
			expect(t, "A's Unlock", a.unlock(), lock.ErrLost)
		}
	})
}
