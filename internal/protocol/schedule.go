package protocol

import (
	"context"
	"math"
	"sync/atomic"
	"time"

	"github.com/statelock/statelock/internal/retry"
)

// watchInterval is the longest that a holder sleeps without looking at its clocks.
// Timers stand still during a suspend, so this is how soon it notices one.
const watchInterval = time.Second

// A renewalSchedule is what the leases of one Locker share. It has no goroutine of
// its own, so nothing of it outlives the last hold.
type renewalSchedule struct {
	leases atomic.Int64
	turns  renewalTurns
}

func newRenewalSchedule(clock retry.Clock) *renewalSchedule {
	return &renewalSchedule{turns: renewalTurns{clock: clock}}
}

// startRenewing has the lease renewed in the background until the hold ends.
func (h *Hold) startRenewing() {
	h.status.update(h.ctx, h.countLease)
	h.phase = h.locker.clock.Between(0, h.taken.Lease/3)
	h.locker.schedule.leases.Add(1)
	h.background.Go(func() {
		defer h.locker.schedule.leases.Add(-1)
		for h.Err() == nil {
			if status := h.status.get(); status.suspended() {
				<-status.outdated.Done()
			} else if early := h.untilRenewal(); early > 0 {
				_ = h.locker.clock.Sleep(status.outdated, min(early, watchInterval)) // The loop's condition sees the end.
			} else {
				h.renewUnderWatch()
			}
		}
	})
}

// untilRenewal is the time left until the next renewal is due. That is a third of a
// lease after the last one was sent, unless the Locker has more leases than turns.
//
// Leases that were taken together, or delayed by one outage, would then renew in
// waves. So each keeps to a timetable of its own, with a renewal every third of a
// lease and a random start. That only ever brings a renewal forward.
func (h *Hold) untilRenewal() time.Duration {
	status := h.status.get()
	switch {
	case status.changing:
		return 0
	case status.suspended():
		return math.MaxInt64
	}
	sent, interval := status.renewed, h.taken.Lease/3
	if h.locker.schedule.leases.Load() > maxRenewals {
		interval -= (sent.Mono + h.phase) % interval
	}
	return interval - h.locker.clock.Now().AtMostSince(sent)
}

// renewUnderWatch returns when the lease is renewed or the hold has ended. The requests
// get a goroutine of their own, for two reasons: this one can end the hold on time while
// they hang, and the large stack that they need is freed between renewals.
func (h *Hold) renewUnderWatch() {
	renewing, done := context.WithCancel(h.ctx)
	h.background.Go(func() {
		defer done()
		h.renewUntilDone()
	})
	if h.supervised {
		<-renewing.Done() // It has no deadline to watch.
	}
	for renewing.Err() == nil && h.Err() == nil {
		_ = h.locker.clock.Sleep(renewing, min(h.TimeLeft(), watchInterval)) // The loop's condition sees the end.
	}
}

// renewUntilDone repeats a renewal while it is due. It holds no turn while it pauses.
func (h *Hold) renewUntilDone() {
	clock, pause := h.locker.clock, min(h.taken.Lease/20, time.Second)
	for h.Err() == nil && h.untilRenewal() <= 0 {
		isRetry := h.status.get().trouble != nil
		if !h.locker.schedule.turns.run(h.ctx, min(h.TimeLeft(), h.taken.Lease), isRetry, h.renew) {
			_ = clock.Sleep(h.ctx, clock.Between(pause/2, pause)) // The loop's condition sees the end.
		}
	}
}

// checkDeadline ends a hold whose lease has lapsed, unless it is supervised.
func (h *Hold) checkDeadline() {
	if h.supervised || h.TimeLeft() > 0 {
		return
	}
	reason := "its lease of " + h.taken.Lease.String() + " was not renewed in time"
	if trouble := h.status.get().trouble; trouble != nil {
		reason += ": " + trouble.Error()
	}
	h.end(lostError(h.locker.url(h.key), reason))
}
