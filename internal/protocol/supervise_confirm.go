package protocol

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/statelock/statelock/internal/retry"
)

// freshFor is how long a confirmation is valid, from when its request was sent.
const freshFor = time.Second

// Confirm returns nil only while the lease has time left, and every store has shown
// or accepted our record in a request that was sent within the last second. On a
// slow store a confirmation is valid for two round trips instead, up to 10 seconds.
//
// While that is so, it sends nothing. Otherwise it asks the stores, once for all
// callers, and waits through passing failures until the hold is confirmed or lost, or ctx ends.
// A refusal that will not pass is returned at once: that of a read, or that of a renewal
// once the lease has lapsed. It is no loss, and a later Confirm may succeed.
func (h *Hold) Confirm(ctx context.Context) error {
	var failure error
	for {
		// Taken first, so that a renewal just after the test is not missed.
		status := h.leaseStatus()
		confirmed := h.confirmed()
		if err := h.Err(); err != nil || confirmed {
			return err
		}
		confirming := h.confirming
		if h.TimeLeft() <= 0 {
			if status.refused {
				return h.locker.refused(h.key, status.failure)
			}
			confirming = nil // No read can help: the lease has to be renewed.
		}
		if ctx.Err() != nil {
			return gaveUp(ctx, h.locker.unconfirmed(h.key), cmp.Or(failure, status.failure))
		}
		select {
		case confirming <- struct{}{}:
			passing, refusal := h.askStores(ctx)
			confirming.unlock()
			if refusal != nil {
				return cmp.Or(h.Err(), h.locker.refused(h.key, refusal))
			}
			failure = cmp.Or(passing, failure)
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

// askStores reads every record once, unless another caller has just done so. It pauses after a failure.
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

func (l *Locker) unconfirmed(key string) string {
	return "the lock on " + l.url(key) + " could not be confirmed"
}

func (l *Locker) refused(key string, refusal error) error {
	return fmt.Errorf("%s: %w", l.unconfirmed(key), refusal)
}

// gaveUp is the error of a wait that ctx has ended. failure is the last failure, if any.
func gaveUp(ctx context.Context, what string, failure error) error {
	err := fmt.Errorf("%s: %w", what, context.Cause(ctx))
	if failure != nil {
		// It is only quoted, not wrapped: the caller must not take a passing failure for the result.
		err = fmt.Errorf("%w; the last failure was: %s", err, failure.Error())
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
