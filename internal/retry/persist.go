package retry

import (
	"context"
	"time"
)

// PersistFor is how much throttling or outage the requests under [Persist] outlast.
const PersistFor = 30 * time.Second

type persistenceKey struct{}

// A persistence counts the retries of all the requests that share a context.
type persistence struct {
	began   func(error)
	repeats int
	// firstFailure is when the trouble began, and lastTry when the latest repeat did.
	firstFailure, lastTry Instant
}

// Persist returns a context in which retries are bounded by time and not by number. They
// go on until a request fails that was sent PersistFor after the first failure. That first
// failure is passed to began. A Policy with MaxRetries set keeps its own bound, and so do
// credentials that stay expired.
//
// The requests share the time, and must be sent one at a time.
func Persist(ctx context.Context, began func(error)) context.Context {
	return context.WithValue(ctx, persistenceKey{}, &persistence{began: began})
}

func (p *persistence) again(ctx context.Context, clock Clock, err error) bool {
	if ctx.Err() != nil {
		return false
	}
	if p.repeats == 0 {
		p.firstFailure = clock.Now()
		p.began(err)
	} else if p.lastTry.AtLeastSince(p.firstFailure) >= PersistFor {
		return false
	}
	slept := pause(ctx, clock, p.repeats)
	p.repeats, p.lastTry = p.repeats+1, clock.Now()
	return slept
}
