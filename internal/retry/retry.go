package retry

import (
	"cmp"
	"context"
	"time"
)

const (
	defaultRetries = 6
	firstPause     = 50 * time.Millisecond
	longestPause   = time.Second
	// expiredRetries is low, since credentials that stay expired are not going to work.
	expiredRetries = 2
	// timePerRetry, times the number of retries allowed, bounds their total time. It ends
	// them early when each try runs into a time-out.
	timePerRetry = 1500 * time.Millisecond
)

// A Policy bounds the repeats of one request. The zero value is the default.
type Policy struct {
	Clock Clock
	// MaxRetries, if zero, is 6, or as many as [Persist] allows.
	MaxRetries int
}

// WithDefaults fills in the clock, if it is unset.
func (p Policy) WithDefaults() Policy {
	if p.Clock == nil {
		p.Clock = SystemClock()
	}
	return p
}

// A Budget counts the retries of one request.
type Budget struct {
	Policy
	used, expired int
	firstFailure  Instant
}

// Start returns the Budget for a new request.
func (p Policy) Start() *Budget { return &Budget{Policy: p.WithDefaults()} }

// Again reports whether to retry a request that failed with err, and if so pauses first.
func (b *Budget) Again(ctx context.Context, err error) bool {
	fault := FaultOf(err)
	if fault.Effect == 0 {
		return false
	}
	if p, ok := ctx.Value(persistenceKey{}).(*persistence); ok && b.MaxRetries == 0 && !fault.Contended && !fault.Expired {
		return p.again(ctx, b.Clock, err)
	}
	limit, now := cmp.Or(b.MaxRetries, defaultRetries), b.Clock.Now()
	if b.used == 0 {
		b.firstFailure = now
	}
	if fault.Expired {
		b.expired++
	}
	if b.used >= limit || b.expired > expiredRetries || now.AtLeastSince(b.firstFailure)/time.Duration(limit) > timePerRetry {
		return false
	}
	b.used++
	return pause(ctx, b.Clock, b.used-1)
}

// pause sleeps before a retry, twice as long for each earlier one, up to longestPause.
// It returns false if ctx ends.
func pause(ctx context.Context, clock Clock, repeats int) bool {
	longest := min(firstPause<<min(repeats, 10), longestPause)
	return clock.Sleep(ctx, clock.Between(longest/2, longest)) == nil
}

// Do repeats a request that is safe to repeat, until it gives anything but a
// transient error or the policy is spent.
func Do[T any](ctx context.Context, p Policy, request func() (T, error)) (T, error) {
	budget := p.Start()
	for {
		result, err := request()
		if !budget.Again(ctx, err) {
			return result, WithCause(ctx, err)
		}
	}
}

// Run is Do for a request with no result.
func Run(ctx context.Context, p Policy, request func() error) error {
	_, err := Do(ctx, p, func() (struct{}, error) { return struct{}{}, request() })
	return err
}

// WithCause replaces a transient error by the reason that ctx ended, if it has.
func WithCause(ctx context.Context, err error) error {
	if ctx.Err() != nil && Transient(err) {
		return context.Cause(ctx)
	}
	return err
}
