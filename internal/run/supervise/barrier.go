package supervise

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/statelock/statelock/internal/run/fence"
	"github.com/statelock/statelock/lock"
)

const (
	leaseChangeTimeout = 30 * time.Second
	// checkInterval is how often we read a lock that no renewal of ours would find lost.
	checkInterval = time.Second
	// intruderInterval is how often we look for a new holder while an unfenced client saves.
	intruderInterval = 100 * time.Millisecond
	// bypassTime is how long a client may take to reach its bucket before we say that it avoids the fence.
	bypassTime = 20 * time.Second
)

// A barrier keeps one client from writing its state over a successor's. It is a fence where
// one can stand. Elsewhere it is a lock with no lease, which cannot pass to a successor by time.
// A client that writes no state needs neither.
type barrier struct {
	*guard
	client *Client
	// fence is nil if none stands, and obstacle then says why one is missing, if it is needed.
	fence    *fence.Fence
	obstacle error
	// blind is set if the client's state is in doubt. We then cannot see a successor come, and may store nothing of the client's.
	blind bool
	// used is set once a connection to the bucket has come to the fence.
	used atomic.Bool

	// mu guards suspended and closed, and is held while the lease changes.
	mu                sync.Mutex
	suspended, closed bool
}

func (j *job) raiseBarrier(ctx context.Context, g *guard) *barrier {
	b := &barrier{guard: g, client: j.client}
	switch {
	case !j.client.WritesState():
	case j.NoFence:
		b.obstacle = errors.New("--no-fence is set")
	default:
		b.fence, b.obstacle = fence.Guard(ctx, j.state.Backend, fence.Options{Lock: g.lock, Say: j.Say, Reached: b.noteUse})
	}
	return b
}

// environment returns the variables that lead the client to the fence, if there is one.
func (b *barrier) environment() []string {
	if b.fence == nil {
		return nil
	}
	return b.fence.Environment()
}

// requireUse takes the fence down if the client has been to its bucket without it.
func (b *barrier) requireUse() {
	if b.fence != nil && !b.used.Load() {
		b.fence.Close()
		b.fence, b.obstacle = nil, errors.New(b.client.program.Path+" does not pass the proxy variables on")
	}
}

// prepare takes the lease off a lock that guards an unfenced client.
func (b *barrier) prepare(ctx context.Context) error {
	if b.obstacle == nil {
		return nil
	}
	if err := b.suspend(ctx); errors.Is(err, lock.ErrLost) || ctx.Err() != nil {
		return cmp.Or(context.Cause(ctx), err)
	} else if err != nil {
		return doubt{fmt.Errorf("no fence can stand, since %w, and the lock's lease cannot be taken off: %w", b.obstacle, err)}
	}
	if !b.NoFence {
		b.warnUnfenced(b.obstacle.Error())
	}
	return nil
}

func (b *barrier) warnUnfenced(obstacle string) {
	if outerScratch().isNews(obstacle) {
		b.Warn("no fence can stand, since " + obstacle + "; so the lock has no lease while " + b.client.Client +
			" runs. If it is killed, the next run on this machine takes the lock over, and elsewhere you must run lockctl unlock")
	}
}

func (b *barrier) suspend(ctx context.Context) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.closed || b.fence != nil && b.used.Load() {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, leaseChangeTimeout)
	defer cancel()
	b.suspended = true
	return b.lease.SuspendLease(ctx)
}

// noteUse gives the lease back if the client was only slow to come to the fence.
func (b *barrier) noteUse() {
	if b.used.Swap(true) {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.restore()
}

// restore needs mu. If it fails the lock stays without a lease, which is safe.
func (b *barrier) restore() {
	if b.suspended {
		ctx, cancel := context.WithTimeout(context.Background(), leaseChangeTimeout)
		defer cancel()
		b.suspended = false
		_ = b.lease.RestoreLease(ctx)
	}
}

// close may be called again. A holder is about to release its lock, so only a guest restores the lease.
func (b *barrier) close() {
	if b.fence != nil {
		b.fence.Close()
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.closed = true; b.joined {
		b.restore()
	}
}

func (b *barrier) unfenced() bool {
	return b.client.WritesState() && (b.fence == nil || !b.used.Load())
}

// watch follows the lock while the client runs. The client is to be told to stop when stop
// ends, and to be killed when kill closes. ctx ends when someone else has told it to stop.
func (b *barrier) watch(ctx context.Context) (stop context.Context, kill <-chan struct{}, done func()) {
	running, ended := context.WithCancel(context.WithoutCancel(ctx))
	stop, tellToStop := context.WithCancel(context.WithoutCancel(ctx))
	killNow := make(chan struct{})
	var watchers sync.WaitGroup
	if b.fence != nil {
		context.AfterFunc(ctx, b.fence.Hurry)
		watchers.Go(func() { b.expectUse(running) })
	}
	watchers.Go(func() {
		etag, lost := b.awaitLoss(running)
		switch {
		case !lost:
		case !b.client.WritesState():
			b.Say("the lock was lost; telling " + b.client.Client + " to stop")
			tellToStop()
		case !b.unfenced():
			b.Say("the lock was lost; " + b.client.Client + " is shut out of its state, and told to stop")
			tellToStop()
		case b.blind || b.awaitIntruder(running, etag, tellToStop):
			b.Say("the lock was lost, and another run may have the state; killing " + b.client.Client + " before it can write")
			close(killNow)
		}
	})
	return stop, killNow, func() { ended(); watchers.Wait(); tellToStop() }
}

// expectUse takes the lease off if the client has not come to the fence by the first renewal.
func (b *barrier) expectUse(running context.Context) {
	if !sleep(running, b.Request.Lease/3) || b.used.Load() {
		return
	}
	if err := b.suspend(running); err != nil && running.Err() == nil && !b.used.Load() {
		b.Warn(b.client.Client + " has not used the fence, and the lock's lease could not be taken off: " + err.Error())
	} else if sleep(running, bypassTime-b.Request.Lease/3) && !b.used.Load() {
		b.warnUnfenced(b.client.Client + " has not used it to reach the bucket")
	}
}

// awaitLoss reports whether the lock was lost before running ended. For an unfenced
// client, etag is the state's at the last time when the lock was still ours.
func (b *barrier) awaitLoss(running context.Context) (etag string, lost bool) {
	for tick := time.Tick(checkInterval); ; {
		if b.obstacle != nil {
			if latest, err := b.state.Objects().ETag(running, b.state.Key); b.lock.Check(running) == nil && err == nil {
				etag = latest
			}
		}
		select {
		case <-running.Done():
			return etag, false
		case <-b.lock.Context().Done():
			return etag, true
		case <-tick:
		}
		if b.obstacle == nil && (b.joined || b.unfenced()) {
			_ = b.lock.Check(running) // A loss ends the lock's context.
		}
	}
}

// awaitIntruder is for an unfenced client whose lock was removed. While nobody else has come,
// saving is the best that it can do, so it is told to stop. The result is true once somebody has who may write.
func (b *barrier) awaitIntruder(running context.Context, etag string, tellToStop func()) bool {
	foreign := func(r lock.Record) bool { return r.Info.ID != b.lock.Info().ID && !isPlan(r) }
	for told := false; ; {
		entry, err := b.state.Locker().Inspect(running, b.state.Key)
		if slices.ContainsFunc(entry.Holders(), foreign) {
			return true
		}
		if !told && (err == nil || errors.Is(err, lock.ErrNoTable)) {
			if latest, err := b.state.Objects().ETag(running, b.state.Key); err == nil && latest != etag {
				return true
			}
			told = true
			b.Say("the lock was lost; telling " + b.client.Client + " to stop and save while nobody else has the state")
			tellToStop()
		}
		if !sleep(running, intruderInterval) {
			return false
		}
	}
}
