package protocol

import (
	"context"
	"math"
	"sync"
	"time"

	"github.com/statelock/statelock/internal/retry"
)

// A lease keeps the records of a hold from expiring, by renewing them in the background.
type lease struct {
	hold   *Hold
	length time.Duration
	// offset shifts this lease's renewals against those of the Locker's other leases.
	offset     time.Duration
	goroutines sync.WaitGroup
	// round is used only by the goroutine that renews.
	round round

	mu      sync.Mutex
	latest  leaseStatus
	outdate context.CancelFunc
}

// startLease has the records renewed until the hold ends.
func (h *Hold) startLease(length time.Duration) {
	l := &lease{hold: h, length: length, offset: h.locker.clock.Between(0, length/3)}
	h.lease = l
	l.update(l.countFromOldest)
	h.locker.slots.leases.Add(1)
	l.goroutines.Go(func() {
		defer h.locker.slots.leases.Add(-1)
		l.keepRenewing()
	})
}

// awaitEnd waits for the goroutines of a hold that has ended. l may be nil.
func (l *lease) awaitEnd() {
	if l != nil {
		l.goroutines.Wait()
	}
}

// holderShare is the part of a lease for which its holder relies on it. The last
// sixth is the margin for clocks that run at different rates, and for stopping.
func holderShare(lease time.Duration) time.Duration { return lease - lease/6 }

// TimeLeft is how long the holder may still rely on its lease, and zero or less
// while it has lapsed. Without a lease it is the longest Duration. It sends no request.
func (h *Hold) TimeLeft() time.Duration {
	status := h.leaseStatus()
	if h.lease == nil || status.suspended() {
		return math.MaxInt64
	}
	return holderShare(h.lease.length) - h.locker.clock.Now().AtMostSince(status.renewed)
}

// checkDeadline ends a hold whose lease has lapsed, unless it is supervised. l may be nil.
func (l *lease) checkDeadline() {
	if l == nil || l.hold.supervised() || l.hold.TimeLeft() > 0 {
		return
	}
	reason := "its lease of " + l.length.String() + " was not renewed in time"
	if failure := l.status().failure; failure != nil {
		reason += ": " + failure.Error()
	}
	l.hold.end(l.hold.locker.lostError(l.hold.key, reason))
}

func (h *Hold) leaseStatus() leaseStatus {
	if h.lease == nil {
		return leaseStatus{outdated: h.ctx}
	}
	return h.lease.status()
}

// A leaseStatus is what the renewer and the users of a hold tell each other.
type leaseStatus struct {
	// renewed is when the oldest of the records now in the stores was sent.
	renewed retry.Instant
	// suspend is set if the records are to have no lease. changing is set from a change of
	// suspend until every record has been rewritten accordingly.
	suspend, changing bool
	// failure is why the latest renewal failed, if it did. refused is set if that will not pass.
	failure error
	refused bool
	// outdated ends when there is a newer status, or the hold has ended.
	outdated context.Context
}

// suspended reports whether no record can expire.
func (s leaseStatus) suspended() bool { return s.suspend && !s.changing }

func (l *lease) status() leaseStatus {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.latest
}

// update changes the status, and wakes whoever waits for that.
func (l *lease) update(change func(*leaseStatus)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	change(&l.latest)
	if l.outdate != nil {
		l.outdate()
	}
	l.latest.outdated, l.outdate = context.WithCancel(l.hold.ctx)
}
