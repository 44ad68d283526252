package fence

import (
	"context"
	"errors"
	"sync"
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
	mu sync.Mutex
	// since is when the stores were first asked in vain, and zero after a confirmation.
	since   time.Time
	hurried bool
}

func (p *patience) begin() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.since.IsZero() {
		p.since = time.Now()
	}
}

func (p *patience) spent() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.hurried || !p.since.IsZero() && time.Since(p.since) >= longestWait
}

func (p *patience) restore() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.since = time.Time{}
}

// Hurry ends the waiting for good. Call it once the client has been told to stop, since
// whoever told it will not wait long. Requests still pass whenever the lock is confirmed.
func (f *Fence) Hurry() {
	f.patience.mu.Lock()
	defer f.patience.mu.Unlock()
	f.patience.hurried = true
}

// confirm returns nil if bytes may go to a store now.
func (f *Fence) confirm(ctx context.Context) error {
	f.patience.begin()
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
	f.patience.restore()
	return f.open.Err()
}
