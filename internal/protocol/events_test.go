package protocol_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/statelock/statelock/internal/protocol"
	"github.com/statelock/statelock/internal/record"
	"github.com/statelock/statelock/internal/store/memstore"
	"github.com/statelock/statelock/lock"
)

// A diary is an observer. Read it after synctest.Wait.
type diary []string

func (d *diary) Observe(_ context.Context, e lock.Event) {
	*d = append(*d, fmt.Sprintf("%s %s, other %q, error %v", e.ID, e.Kind, e.Other.ID, e.Err != nil))
}

func (d *diary) want(t *testing.T, events ...string) {
	t.Helper()
	synctest.Wait()
	if fmt.Sprintf("%q", *d) != fmt.Sprintf("%q", events) {
		t.Errorf("got the events %q, want %q", *d, events)
	}
	*d = nil
}

func newTable() *memstore.Locks {
	return memstore.NewLocks(protocol.Traits{Kind: lock.StoreDynamoDB, Table: "locks", Trusted: true})
}

func dualLocker(t *testing.T, options protocol.Options) *protocol.Locker {
	t.Helper()
	lockfiles := memstore.NewLocks(protocol.Traits{Kind: lock.StoreS3, Trusted: true})
	l, err := protocol.Dual(protocol.New(lockfiles, options), protocol.New(newTable(), options))
	if err != nil {
		t.Fatal(err)
	}
	return l
}

func leaveLock(t *testing.T, l *protocol.Locker, req lock.Request) {
	t.Helper()
	hold, err := l.LockOn(t.Context(), "key", req, protocol.Terms{})
	if err == nil {
		err = hold.Detach()
	}
	if err != nil {
		t.Fatal(err)
	}
}

func TestEveryWaitAndEveryHoldEndsWithOneEvent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var events diary
		l := dualLocker(t, protocol.Options{Observer: &events})
		leaveLock(t, l, lock.Request{ID: "A"})
		events.want(t, `A acquired, other "", error false`, `A detached, other "", error false`)

		_, _ = l.Lock(t.Context(), "key", lock.Request{ID: "B"})
		events.want(t)
		for _, queue := range []bool{false, true} {
			for _, patience := range []time.Duration{time.Second, time.Hour} {
				ctx, cancel := context.WithTimeout(t.Context(), patience)
				_, _ = l.Lock(ctx, "key", lock.Request{ID: "B", Wait: time.Minute, Queue: queue})
				cancel()
				events.want(t, `B waiting, other "A", error false`, `B gave up, other "A", error true`)
			}
		}
	})
}

func TestBreakTellsALockThatItRemovedFromOneThatHadGone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var events diary
		l := dualLocker(t, protocol.Options{Observer: &events})
		leaveLock(t, l, lock.Request{ID: "A"})
		events.want(t, `A acquired, other "", error false`, `A detached, other "", error false`)
		seen, _ := l.Inspect(t.Context(), "key")
		for _, want := range []bool{true, false} {
			if removed, err := l.Break(t.Context(), seen); removed != want || err != nil {
				t.Errorf("got %v and %v, want %v", removed, err, want)
			}
		}
		events.want(t, `A force-unlocked, other "A", error false`)
	})
}

func TestATimedLockInATableEndsOnTimeWithNoWatch(t *testing.T) {
	for operation, ends := range map[string]bool{record.TimedOperation + "noon": true, record.ManualOperation: false, "apply": false} {
		synctest.Test(t, func(t *testing.T) {
			l := protocol.New(newTable(), protocol.Options{})
			leaveLock(t, l, lock.Request{Operation: operation, Lease: time.Hour})
			time.Sleep(time.Hour - time.Second)
			if _, err := l.Lock(t.Context(), "key", lock.Request{}); !errors.Is(err, lock.ErrHeld) {
				t.Errorf("%s: before its end, got %v", operation, err)
			}
			time.Sleep(2 * time.Second)
			seen, _ := l.Inspect(t.Context(), "key")
			if r := seen.Records[0]; r.Status != lock.StatusExpired || r.Presumed == ends || protocol.Unverified(seen, r) == ends {
				t.Errorf("%s: after its end, it is %+v", operation, r)
			}
			if _, err := l.Lock(t.Context(), "key", lock.Request{}); (err == nil) != ends {
				t.Errorf("%s: after its end, got %v", operation, err)
			}
		})
	}
}
