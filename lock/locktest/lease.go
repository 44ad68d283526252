package locktest

import (
	"context"
	"time"

	"github.com/statelock/statelock/lock"
)

// lease is short enough to outwait, and long enough to renew on a loaded machine.
const lease = 8 * time.Second

func (s suite) liveLease() {
	hold := s.lock(key, lock.Request{Lease: lease})
	s.waitInVain(lock.Request{Lease: lease, Wait: lease + 2*time.Second})
	s.want("Check", hold.Check(s.Context()), nil)
	s.wantHolder(key, hold)
	if got := s.inspect(key).Records[0].Lease; got != lease {
		s.Errorf("Lease = %v, want %v", got, lease)
	}
	s.want("Unlock", hold.Unlock(s.Context()), nil)
	s.wantFree(key)
}

func (s suite) noLease() {
	hold := s.lock(key, lock.Request{})
	s.waitInVain(lock.Request{Lease: lock.MinLease, Wait: 2 * lock.MinLease})
	s.wantHolder(key, hold)
}

func (s suite) leaseForced() {
	hold := s.lock(key, lock.Request{Lease: lease})
	seen := s.inspect(key)
	// Just after a renewal of every record is also as far as can be from the next.
	for deadline := time.Now().Add(patience); !renewedSince(seen, s.inspect(key)); time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			s.Fatal("the lease was never renewed")
		}
	}
	s.want("ForceUnlock", s.locker.ForceUnlock(s.Context(), seen), nil)
	select {
	case <-hold.Context().Done():
	case <-time.After(patience):
	}
	s.want("the hold's context", context.Cause(hold.Context()), lock.ErrLost)
	s.wantFree(key)
	s.want("Unlock", hold.Unlock(s.Context()), lock.ErrLost)
}

func renewedSince(before, now lock.Entry) bool {
	for i, r := range now.Records {
		if r.Revision == before.Records[i].Revision {
			return false
		}
	}
	return true
}
