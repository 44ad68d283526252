package protocol

import (
	"context"
	"math"
	"time"
)

// watchInterval is the longest that a holder sleeps without looking at its clocks.
// Timers stand still during a suspend, so this is how soon it notices one.
const watchInterval = time.Second

// keepRenewing renews the lease whenever that is due, until the hold ends.
func (l *lease) keepRenewing() {
	for l.hold.Err() == nil {
		if status := l.status(); status.suspended() {
			<-status.outdated.Done()
		} else if early := l.untilRenewal(); early > 0 {
			_ = l.hold.locker.clock.Sleep(status.outdated, min(early, watchInterval)) // The loop's condition sees the end.
		} else {
			l.renewUnderWatch()
		}
	}
}

// untilRenewal is the time left until the next renewal is due. That is a third of a
// lease after the last one was sent, unless the Locker has more leases than slots.
//
// Leases that were taken together, or delayed by one outage, would then renew in
// waves. So each renews every third of a lease from a random offset of its
// own. That only ever brings a renewal forward.
func (l *lease) untilRenewal() time.Duration {
	h := l.hold
	status := l.status()
	switch {
	case status.changing:
		return 0
	case status.suspended():
		return math.MaxInt64
	}
	sent, interval := status.renewed, l.length/3
	if h.locker.slots.leases.Load() > maxRenewals {
		interval -= (sent.Mono + l.offset) % interval
	}
	return interval - h.locker.clock.Now().AtMostSince(sent)
}

// renewUnderWatch returns when the lease is renewed or the hold has ended. The requests
// get a goroutine of their own, for two reasons: this one can end the hold on time while
// they hang, and the large stack that they need is freed between renewals.
func (l *lease) renewUnderWatch() {
	h := l.hold
	renewing, done := context.WithCancel(h.ctx)
	l.goroutines.Go(func() {
		defer done()
		l.renewUntilDone()
	})
	if h.supervised() {
		<-renewing.Done() // It has no deadline to watch.
	}
	for renewing.Err() == nil && h.Err() == nil {
		_ = h.locker.clock.Sleep(renewing, min(h.TimeLeft(), watchInterval)) // The loop's condition sees the end.
	}
}

// renewUntilDone repeats a renewal while it is due. It holds no slot while it pauses.
func (l *lease) renewUntilDone() {
	h := l.hold
	clock, pause := h.locker.clock, min(l.length/20, time.Second)
	for h.Err() == nil && l.untilRenewal() <= 0 {
		isRetry := l.status().failure != nil
		if !h.locker.slots.run(h.ctx, min(h.TimeLeft(), l.length), isRetry, l.renew) {
			_ = clock.Sleep(h.ctx, clock.Between(pause/2, pause)) // The loop's condition sees the end.
		}
	}
}
