package protocol

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/statelock/statelock/internal/record"
	"github.com/statelock/statelock/internal/retry"
	"github.com/statelock/statelock/lock"
)

// smallTable has someone else's lock, and throttles reads that are under a second apart.
type smallTable struct {
	Store
	lastServed        time.Time
	served, throttled int
}

func (*smallTable) Traits() Traits { return Traits{Trusted: true} }

func (*smallTable) Put(context.Context, string, record.Record, string) (string, error) {
	return "", ErrRefused
}

func (s *smallTable) Read(context.Context, string) (Object, error) {
	if time.Since(s.lastServed) < time.Second {
		s.throttled++
		return Object{}, &retry.Fault{Effect: retry.NotApplied, Throttled: true, Err: errors.New("throttled")}
	}
	s.served++
	s.lastServed = time.Now()
	return Object{Record: record.Record{Info: lock.Info{ID: "other"}}, Revision: "1"}, nil
}

func TestAThrottledWaiterSettlesAtThePaceOfTheStore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var table smallTable
		start := time.Now()
		if _, err := New(&table, Options{}).Lock(t.Context(), "key", lock.Request{Wait: time.Hour}); err == nil {
			t.Fatal("a held lock was granted")
		}
		// A waiter that gave up, or hardly read, would not be throttled either.
		if waited := time.Since(start); waited < time.Hour || table.served < 1200 {
			t.Errorf("it waited %v and was served %d reads, want an hour with a read every 3 s or less", waited, table.served)
		}
		if table.throttled > table.served/2 {
			t.Errorf("%d reads were throttled, and %d served", table.throttled, table.served)
		}
	})
}
