package protocol

import (
	"context"
	"slices"
	"sort"
	"sync"
	"sync/atomic"
	"time"

	"github.com/statelock/statelock/internal/retry"
)

// maxRenewals is how many renewals one Locker has under way at once. A renewal sends
// one request at a time, so this also bounds its connections to each store.
const maxRenewals = 48

// renewalSlots bounds the renewals under way, and serves first the lease that runs out first.
// Each Locker has its own, so a store that hangs holds up no other Locker. It has no goroutine,
// so nothing of it outlives the last hold.
type renewalSlots struct {
	clock retry.Clock
	// leases counts those that share the slots.
	leases atomic.Int64

	mu sync.Mutex
	// running counts the slots in use, and retrying those of them that are retries.
	running, retrying int
	// waiting is sorted by deadline. It is empty unless all slots are in use.
	waiting []*renewalSlot
	// usual is a moving average of how long the successful renewals took.
	usual time.Duration
}

// A renewalSlot is the permission for one try at renewing one lease.
type renewalSlot struct {
	// deadline is when the holder stops relying on the lease, on the Mono clock.
	deadline time.Duration
	// isRetry is set if the previous try for this lease failed.
	isRetry bool
	granted chan struct{}
}

// run calls renew once it has a slot, and returns its result, or false if ctx ends first.
func (q *renewalSlots) run(ctx context.Context, timeLeft time.Duration, isRetry bool, renew func() bool) bool {
	slot := &renewalSlot{deadline: q.clock.Now().Mono + timeLeft, isRetry: isRetry, granted: make(chan struct{})}
	q.join(slot)
	defer q.leave(slot)
	select {
	case <-slot.granted:
	case <-ctx.Done():
		return false
	}
	began := q.clock.Now()
	renewed := renew()
	if renewed {
		q.noteDuration(q.clock.Now().AtLeastSince(began))
	}
	return renewed
}

func (q *renewalSlots) noteDuration(took time.Duration) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.usual += (took - q.usual) / 8
}

func (q *renewalSlots) join(slot *renewalSlot) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.waiting = slices.Insert(q.waiting, q.firstAfter(slot.deadline), slot)
	q.grantNext()
}

// leave gives up a slot, or the place in the line if it was never granted.
func (q *renewalSlots) leave(slot *renewalSlot) {
	q.mu.Lock()
	defer q.mu.Unlock()
	select {
	case <-slot.granted:
		q.count(slot, -1)
		q.grantNext()
	default:
		q.waiting = slices.DeleteFunc(q.waiting, func(t *renewalSlot) bool { return t == slot })
	}
}

func (q *renewalSlots) grantNext() {
	if q.running == maxRenewals || len(q.waiting) == 0 {
		return
	}
	next := q.choose()
	slot := q.waiting[next]
	q.waiting = slices.Delete(q.waiting, next, next+1)
	q.count(slot, 1)
	close(slot.granted)
}

// choose returns the place of the nearest deadline, except that two kinds of lease go
// behind the others. Either kind would use up all the slots and save nothing:
//
//   - A lease that will probably run out before its renewal is answered. When the store
//     cannot keep up, the front of the line has only those.
//   - A retry, once retries have half of the slots. Keys whose requests keep timing out
//     soon have all the nearest deadlines.
func (q *renewalSlots) choose() int {
	first := q.firstAfter(q.clock.Now().Mono + q.usual*3/2)
	if first == len(q.waiting) {
		first = 0
	}
	if q.retrying < maxRenewals/2 {
		return first
	}
	return first + max(0, slices.IndexFunc(q.waiting[first:], func(t *renewalSlot) bool { return !t.isRetry }))
}

// firstAfter returns the place of the first waiter with a later deadline than this.
func (q *renewalSlots) firstAfter(deadline time.Duration) int {
	return sort.Search(len(q.waiting), func(i int) bool { return q.waiting[i].deadline > deadline })
}

func (q *renewalSlots) count(slot *renewalSlot, change int) {
	q.running += change
	if slot.isRetry {
		q.retrying += change
	}
}
