package protocol

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"sync"
	"time"

	"github.com/statelock/statelock/internal/retry"
)

// freshFor is how long after a request was sent its answer confirms a hold.
const freshFor = time.Second

// TimeLeft is how long the holder may still rely on its lease, and zero or less
// while it has lapsed. Without a lease it is the longest Duration. It sends no request.
func (h *Hold) TimeLeft() time.Duration {
	status := h.status.get()
	if h.taken.Lease == 0 || status.suspended() {
		return math.MaxInt64
	}
	return holderShare(h.taken.Lease) - h.locker.clock.Now().AtMostSince(status.renewed)
}

// Confirm returns nil only while the lease has time left, and every store has shown
// or accepted our record in a request that was sent within the last second. Where
// round trips keep taking over half a second, two of them stand for that second.
//
// While that is so, it sends nothing. Otherwise it asks the stores, once for all
// callers, and waits through passing failures until the hold is confirmed or lost, or ctx ends.
// A refusal that will not pass is returned at once: that of a read, or that of a renewal
// once the lease has lapsed. It is no loss, and a later Confirm may succeed.
func (h *Hold) Confirm(ctx context.Context) error {
	var trouble error
	for {
		// Taken first, so that a renewal just after the test is not missed.
		status := h.status.get()
		confirmed := h.confirmed()
		if err := h.Err(); err != nil || confirmed {
			return err
		}
		turn := h.asking
		if h.TimeLeft() <= 0 {
			if status.refused {
				return h.locker.refused(h.key, status.trouble)
			}
			turn = nil // No read can help: the lease has to be renewed.
		}
		if ctx.Err() != nil {
			return gaveUp(ctx, h.locker.unconfirmed(h.key), cmp.Or(trouble, status.trouble))
		}
		select {
		case turn <- struct{}{}:
			passing, refusal := h.askStores(ctx)
			<-turn
			if refusal != nil {
				return cmp.Or(h.Err(), h.locker.refused(h.key, refusal))
			}
			trouble = cmp.Or(passing, trouble)
		case <-status.outdated.Done():
		case <-ctx.Done():
		}
	}
}

func (h *Hold) confirmed() bool {
	var window time.Duration
	for _, c := range h.claims {
		window = max(window, c.answers.window())
	}
	for _, c := range h.claims {
		if h.locker.clock.Now().AtMostSince(c.answers.lastShown()) > window {
			return false
		}
	}
	return h.TimeLeft() > 0
}

// askStores reads every record once, unless the caller before has done so. It pauses after a failure.
func (h *Hold) askStores(ctx context.Context) (passing, refusal error) {
	if h.confirmed() {
		return nil, nil
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(h.ctx, cancel)()

	passing, refusal = h.locker.askEach(ctx, func(i int) error { return h.checkRecord(ctx, h.claims[i]) })
	if clock := h.locker.clock; passing != nil && refusal == nil {
		_ = clock.Sleep(ctx, clock.Between(minPoll, maxPoll)) // The caller sees the end of ctx.
	}
	return passing, refusal
}

// askEach calls read for all stores at once, and sorts the failures into those that may pass
// and those that will not. Credentials that have expired get one fresh try.
func (l *Locker) askEach(ctx context.Context, read func(store int) error) (passing, refusal error) {
	refusals := make([]error, len(l.stores))
	failures := inParallel(len(l.stores), func(i int) error {
		var first error
		err := read(i)
		if retry.FaultOf(err).Expired {
			first, err = err, read(i)
		}
		if retry.Lasting(first, err) {
			refusals[i] = err
		}
		return err
	})
	if ctx.Err() != nil {
		return nil, nil
	}
	return join(failures...), join(refusals...)
}

// checkRecord reads one record once, and ends the hold unless it is ours. It may run
// beside a renewal.
func (h *Hold) checkRecord(ctx context.Context, c *claim) error {
	asked, stored := c.clock.Now(), c.stored.Load()
	found, err := c.store.read(ctx, h.key)
	switch {
	case err != nil:
		return err
	case c.owns(found) && h.supervised && stored.outdates(found):
		c.missed.Store(true)
		h.end(c.lostToLateWrite())
	case c.owns(found):
		c.answers.note(asked, c.clock.Now())
	default:
		c.missed.Store(true)
		h.end(c.lost(found))
	}
	return nil
}

func (l *Locker) unconfirmed(key string) string {
	return "the lock on " + l.url(key) + " could not be confirmed"
}

func (l *Locker) refused(key string, refusal error) error {
	return fmt.Errorf("%s: %w", l.unconfirmed(key), refusal)
}

// gaveUp is the error of a wait that ctx has ended. trouble is the last failure, if any.
func gaveUp(ctx context.Context, what string, trouble error) error {
	err := fmt.Errorf("%s: %w", what, context.Cause(ctx))
	if trouble != nil {
		// Only as text: the caller must not take a passing failure for the result.
		err = fmt.Errorf("%w; the last failure was: %s", err, trouble.Error())
	}
	return err
}

// answers tracks the requests in which one store showed or accepted our record. It
// is safe for concurrent use.
type answers struct {
	mu sync.Mutex
	// shown is when the latest of them was sent.
	shown retry.Instant
	// trips are the last two round trips that did not overlap, and tripEnded is when
	// the later one ended. One freeze of this process can stretch only one of them.
	trips     [2]time.Duration
	tripEnded time.Duration
}

func (a *answers) note(sent, answered retry.Instant) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if sent.Mono >= a.shown.Mono {
		a.shown = sent
	}
	if sent.Mono >= a.tripEnded {
		a.trips, a.tripEnded = [2]time.Duration{a.trips[1], answered.AtLeastSince(sent)}, answered.Mono
	}
}

func (a *answers) lastShown() retry.Instant {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.shown
}

// window is how long an answer counts as fresh, from when its request was sent. It
// grows for a slow store, whose answers would otherwise all arrive too old.
func (a *answers) window() time.Duration {
	a.mu.Lock()
	defer a.mu.Unlock()
	return max(freshFor, 2*min(a.trips[0], a.trips[1], readTimeout))
}
