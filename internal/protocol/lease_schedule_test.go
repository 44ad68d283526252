package protocol

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/statelock/statelock/internal/record"
	"github.com/statelock/statelock/internal/retry"
	"github.com/statelock/statelock/lock"
)

// A timedStore keeps records in memory, and notes when they are renewed.
type timedStore struct {
	Store
	kind lock.Store
	// renewalTakes says how long a renewal of a key takes, if it starts now.
	renewalTakes func(key string) time.Duration

	mu           sync.Mutex
	objects      map[string]Object
	renewals     []time.Time
	active, peak int
	lastRevision int
}

const hangs = time.Hour

func newTimedStore(renewalTakes func(key string) time.Duration) *timedStore {
	return &timedStore{kind: lock.StoreS3, renewalTakes: renewalTakes, objects: map[string]Object{}}
}

func always(d time.Duration) func(string) time.Duration {
	return func(string) time.Duration { return d }
}

func (s *timedStore) Traits() Traits { return Traits{Kind: s.kind, Trusted: true} }

func (s *timedStore) Read(_ context.Context, key string) (Object, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.objects[key], nil
}

func (s *timedStore) Put(ctx context.Context, key string, r record.Record, ifRevision string) (string, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if ifRevision != "" {
		s.active++
		s.peak, s.renewals = max(s.peak, s.active), append(s.renewals, time.Now())
		s.mu.Unlock()
		err := retry.SystemClock().Sleep(ctx, s.renewalTakes(key))
		s.mu.Lock()
		if s.active--; err != nil {
			return "", &retry.Fault{Effect: retry.NotApplied, Err: err}
		}
	}
	if s.objects[key].Revision != ifRevision {
		return "", ErrRefused
	}
	s.lastRevision++
	s.objects[key] = Object{Record: r, Revision: strconv.Itoa(s.lastRevision)}
	return s.objects[key].Revision, nil
}

func (s *timedStore) Delete(_ context.Context, key, _ string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.objects, key)
	return nil
}

// since returns the number of renewals from then on, and the most in any one second.
func (s *timedStore) since(then time.Time) (total, busiestSecond int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	bySecond := map[int64]int{}
	for _, at := range s.renewals {
		if !at.Before(then) {
			bySecond[at.Unix()]++
			total, busiestSecond = total+1, max(busiestSecond, bySecond[at.Unix()])
		}
	}
	return total, busiestSecond
}

// takeLeases takes n leases at one instant. They are released when the test ends, and
// its bubble then fails if any goroutine is left.
func takeLeases(t *testing.T, l *Locker, prefix string, n int, lease time.Duration) []*Hold {
	t.Helper()
	holds := make([]*Hold, n)
	for i := range holds {
		hold, err := l.LockOn(t.Context(), fmt.Sprint(prefix, i), lock.Request{Lease: lease, Who: "test"}, Terms{})
		if err != nil {
			t.Fatal(err)
		}
		holds[i] = hold
		t.Cleanup(func() {
			if err := hold.Unlock(t.Context()); err != nil && !errors.Is(err, lock.ErrLost) {
				t.Error(err)
			}
		})
	}
	return holds
}

func wantLost(t *testing.T, holds []*Hold, want int) {
	t.Helper()
	lost := slices.DeleteFunc(slices.Clone(holds), func(h *Hold) bool { return h.Context().Err() == nil })
	if len(lost) != want {
		t.Errorf("%d of %d leases were lost, want %d", len(lost), len(holds), want)
	}
}

func TestLeasesTakenTogetherAreRenewedEvenlyAndNoMoreOften(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store, start := newTimedStore(always(10*time.Millisecond)), time.Now()
		holds := takeLeases(t, New(store, Options{}), "state", 1000, time.Minute)
		time.Sleep(time.Minute)
		wantLost(t, holds, 0)
		// An even spread is 50 a second.
		if total, busiest := store.since(start); total < 2990 || total > 3010 || busiest > 110 {
			t.Errorf("got %d renewals, and %d in one second; want 3 for each lease, evenly spread", total, busiest)
		}
	})
}

func TestAStalledStoreGetsBoundedRenewalsAndNoWaveAfterwards(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		recovery := time.Now().Add(25 * time.Second)
		store := newTimedStore(func(string) time.Duration { return max(time.Until(recovery), 10*time.Millisecond) })
		holds := takeLeases(t, New(store, Options{}), "state", 1000, time.Minute)
		time.Sleep(70 * time.Second)
		wantLost(t, holds, 0)
		if _, busiest := store.since(recovery.Add(2 * time.Second)); busiest > 110 {
			t.Errorf("after the backlog, %d renewals fell in one second, where 50 is even", busiest)
		}
		store.mu.Lock()
		defer store.mu.Unlock()
		if store.peak != maxRenewals {
			t.Errorf("up to %d renewals were under way, want %d", store.peak, maxRenewals)
		}
	})
}

func TestAFewLeasesAreRenewedEveryThirdOfTheLease(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := newTimedStore(always(0))
		l := New(store, Options{})
		for _, gone := range takeLeases(t, l, "gone", 2*maxRenewals, time.Minute) {
			_ = gone.Unlock(t.Context()) // The count below shows a failure.
		}
		start := time.Now()
		takeLeases(t, l, "state", 10, time.Minute)
		time.Sleep(61 * time.Second)
		if total, busiest := store.since(start); total != 30 || busiest != 10 {
			t.Errorf("got %d renewals, at most %d in a second; want all 10 leases renewed together 3 times", total, busiest)
		}
	})
}

// The long leases need about 12 s for each round, so there is always a line. One that
// is served in order of arrival loses the short leases.
func TestTheNearestDeadlineIsRenewedFirst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := New(newTimedStore(always(time.Second)), Options{})
		long, short := takeLeases(t, l, "long", 12*maxRenewals, 24*time.Second), takeLeases(t, l, "short", 4, 6*time.Second)
		time.Sleep(time.Minute)
		wantLost(t, short, 0)
		wantLost(t, long, 0)
	})
}

func TestAHungStoreLosesItsLeasesOnTimeAndHoldsUpNoOtherLocker(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		hung := newTimedStore(always(hangs))
		hung.kind = lock.StoreDynamoDB
		lockfiles := New(newTimedStore(always(10*time.Millisecond)), Options{})
		both, err := Dual(lockfiles, New(hung, Options{}))
		if err != nil {
			t.Fatal(err)
		}
		doomed := takeLeases(t, both, "dual", 4*maxRenewals, time.Minute)
		healthy := takeLeases(t, lockfiles, "lockfile", 4, lock.MinLease)
		time.Sleep(holderShare(time.Minute) + time.Millisecond)
		wantLost(t, doomed, len(doomed))
		wantLost(t, healthy, 0)
	})
}

func TestKeysThatHangDoNotStarveTheLockersOtherLeases(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := New(newTimedStore(func(key string) time.Duration {
			if strings.HasPrefix(key, "hung") {
				return hangs
			}
			return 10 * time.Millisecond
		}), Options{})
		takeLeases(t, l, "hung", 2*maxRenewals, time.Minute)
		healthy := takeLeases(t, l, "healthy", 200, time.Minute)
		time.Sleep(90 * time.Second)
		wantLost(t, healthy, 0)
	})
}

func TestUnlockDoesNotWaitForASlotToRenew(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := New(newTimedStore(always(hangs)), Options{})
		takeLeases(t, l, "busy", maxRenewals, time.Minute)
		time.Sleep(20*time.Second + time.Millisecond)
		// With more leases than slots, its renewal is due within a third of its lease.
		waiting := takeLeases(t, l, "waiting", 1, 6*time.Second)[0]
		time.Sleep(3 * time.Second)
		start := time.Now()
		if err := waiting.Unlock(t.Context()); err != nil || time.Since(start) > 0 {
			t.Errorf("Unlock returned %v after %v", err, time.Since(start))
		}
	})
}

func TestASupervisedLeaseThatLapsedInTheLineIsRevived(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := New(newTimedStore(func(key string) time.Duration {
			if key == "supervised" {
				return 0
			}
			return 8 * time.Second
		}), Options{})
		takeLeases(t, l, "busy", maxRenewals, time.Minute)
		time.Sleep(20*time.Second + time.Millisecond)
		hold, err := l.LockOn(t.Context(), "supervised", lock.Request{Lease: lock.MinLease}, Terms{Supervised: true})
		if err != nil {
			t.Fatal(err)
		}
		time.Sleep(3 * time.Second)
		if left := hold.TimeLeft(); left > 0 {
			t.Errorf("the lease has %v left, so it did not wait in the line", left)
		}
		if err := errors.Join(hold.Confirm(t.Context()), hold.Unlock(t.Context())); err != nil {
			t.Error(err)
		}
	})
}

// 48 renewals in 3 s can keep 800 leases alive. Serving the nearest deadline at any
// price would spend every slot on a lease that is lost before its renewal is answered.
func TestAnOverloadedLockerLosesOnlyTheLeasesThatItCannotKeep(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		holds := takeLeases(t, New(newTimedStore(always(3*time.Second)), Options{}), "state", 1000, time.Minute)
		time.Sleep(3 * time.Minute)
		if kept := len(slices.DeleteFunc(holds, func(h *Hold) bool { return h.Err() != nil })); kept < 650 {
			t.Errorf("%d leases were kept, want at least 650", kept)
		}
	})
}
