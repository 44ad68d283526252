package fence

import (
	"context"
	"errors"
	"sync/atomic"
	"time"
)

const (
	// longestWait is how long a client's requests wait through a failure that may pass.
	// After that they are refused, so that the client writes errored.tfstate.
	longestWait = 2 * time.Minute
	// shortestWait is the time for one more look at the stores, once waiting is over.
	shortestWait = 2 * time.Second
)

var errImpatient = errors.New("the stores did not answer in time")

// patience bounds the waits for the lock's confirmation. They share one allowance, or each
// of the client's retries would wait in full. It is safe for concurrent use.
type patience struct {
	// since is when the stores were first asked in vain, and nil after a confirmation.
	since   atomic.Pointer[time.Time]
	hurried atomic.Bool
}

func (p *patience) spent() bool {
	since := p.since.Load()
	return p.hurried.Load() || since != nil && time.Since(*since) >= longestWait
}

// Hurry ends the waiting for good. Call it once the client has been told to stop, since
// whoever told it will not wait long. Requests still pass whenever the lock is confirmed.
func (f *Fence) Hurry() { f.patience.hurried.Store(true) }

// confirm returns nil if bytes may go to a store now.
func (f *Fence) confirm(ctx context.Context) error {
	f.patience.since.CompareAndSwap(nil, new(time.Now()))
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	// The timer costs nothing in the usual case, when Confirm returns at once.
	timer := time.AfterFunc(shortestWait, func() {
		for !f.patience.spent() && ctx.Err() == nil {
			time.Sleep(lapseCheck)
		}
		cancel(errImpatient)
	})
	defer timer.Stop()
	if err := f.Lock.Confirm(ctx); err != nil {
		return err
	}
	f.patience.since.Store(nil)
	return f.open.Err()
}
