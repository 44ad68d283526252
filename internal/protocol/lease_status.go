package protocol

import (
	"context"
	"sync"

	"github.com/statelock/statelock/internal/retry"
)

// A leaseStatus is what the renewer and the users of a hold tell each other.
type leaseStatus struct {
	// renewed is when the oldest of the records now in the stores was sent.
	renewed retry.Instant
	// suspend is set if the records are to have no lease. changing is set from a change of
	// suspend until every record has been rewritten accordingly.
	suspend, changing bool
	// trouble is why the latest renewal failed, if it did. refused is set if that will not pass.
	trouble error
	refused bool
	// outdated ends when there is a newer status, or the hold has ended.
	outdated context.Context
}

// suspended reports whether no record can expire.
func (s leaseStatus) suspended() bool { return s.suspend && !s.changing }

// A sharedStatus is the latest leaseStatus. It is safe for concurrent use.
type sharedStatus struct {
	mu      sync.Mutex
	latest  leaseStatus
	outdate context.CancelFunc
}

func (s *sharedStatus) get() leaseStatus {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.latest
}

// update changes the status, and wakes whoever waits for that. held is the hold's context.
func (s *sharedStatus) update(held context.Context, change func(*leaseStatus)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change(&s.latest)
	if s.outdate != nil {
		s.outdate()
	}
	s.latest.outdated, s.outdate = context.WithCancel(held)
}
