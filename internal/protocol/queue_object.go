package protocol

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/statelock/statelock/internal/record"
	"github.com/statelock/statelock/internal/retry"
)

const (
	queueTimeout = 3 * time.Second
	// queueOutage is how long a queue's requests may keep failing before the call does without it.
	queueOutage = 4 * time.Second
	// leaveTimeout bounds the leaving of a queue. If our entry stays, another waiter evicts it.
	leaveTimeout = 3 * time.Second
)

var (
	errNoQueue   = errors.New("the queue is kept in the bucket, and this Locker has only a table")
	errQueueFull = fmt.Errorf("the queue is full, with %d waiters", record.MaxWaiters)
)

// A QueueStore keeps the queue of each key. Its methods are like those of a [Store], but
// no promise depends on them: a queue may lose writes, or vanish.
type QueueStore interface {
	// ReadQueue returns an empty revision, with no error, when there is no queue.
	ReadQueue(ctx context.Context, key string) (body []byte, revision string, err error)
	PutQueue(ctx context.Context, key string, body []byte, ifRevision string) (string, error)
	DeleteQueue(ctx context.Context, key, revision string) error
	// QueueURL names the queue in messages.
	QueueURL(key string) string
}

// Waiters returns the queue for a lock, in order, without a holder that has not left it yet.
// Waiters that were killed may be in it. It reads the lock only if there is a queue.
func (l *Locker) Waiters(ctx context.Context, key string) ([]record.Waiter, error) {
	if err := l.checkKey(key); err != nil {
		return nil, err
	}
	waiters, _, err := l.readQueue(ctx, key)
	if err != nil || len(waiters) == 0 {
		return nil, err
	}
	found, err := l.readAll(ctx, key)
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(waiters, func(w record.Waiter) bool {
		return slices.ContainsFunc(found, func(o Object) bool { return o.Nonce == w.Nonce })
	}), nil
}

func (l *Locker) readQueue(ctx context.Context, key string) (waiters []record.Waiter, revision string, err error) {
	if l.queues == nil {
		return nil, "", errNoQueue
	}
	ctx, cancel := context.WithTimeout(ctx, queueTimeout)
	defer cancel()
	body, revision, err := l.queues.ReadQueue(ctx, key)
	if err != nil || revision == "" {
		return nil, "", err
	}
	if waiters, err = record.DecodeQueue(body); err != nil {
		return nil, "", l.safeToDelete(key, err)
	}
	return waiters, revision, nil
}

func (l *Locker) safeToDelete(key string, cause error) error {
	return fmt.Errorf("%w; if that lasts, delete %s, which no lock depends on", cause, l.queues.QueueURL(key))
}

// A queueView is what one Lock call knows of a queue, and its requests to it. One goroutine
// uses it at a time.
type queueView struct {
	locker *Locker
	key    string
	me     record.Waiter

	// waiters and revision are from the latest read or write that succeeded.
	waiters  []record.Waiter
	revision string
	serial   int64
	// served is the nonce of the latest other call that was seen to have the lock. It is no
	// longer a waiter, even if it has not left the queue yet.
	served string
	// mayBeListed is set by our first write, and wasListed once we have been seen in the queue.
	mayBeListed, wasListed bool
	// wasAhead has the nonces of all who have been seen before our place.
	wasAhead map[string]bool

	// failures counts the failed requests since firstFailure, when the first of them was sent.
	failures     int
	firstFailure retry.Instant
	// writeFailed is set from a failed write until the next read.
	writeFailed bool
	// unusable is why the call must do without the queue, if it must.
	unusable error
}

// split returns the waiters before and after our place, and whether we are in it.
func (q *queueView) split() (ahead, behind []record.Waiter, listed bool) {
	waiting := slices.DeleteFunc(slices.Clone(q.waiters), func(w record.Waiter) bool { return w.Nonce == q.served })
	if i := slices.IndexFunc(waiting, q.isMe); i >= 0 {
		return waiting[:i], waiting[i+1:], true
	}
	i := len(waiting)
	for i > 0 && !q.follows(waiting[i-1]) {
		i--
	}
	return waiting[:i], waiting[i:], false
}

// follows reports whether our place is after w. A waiter that comes back after an eviction
// cannot use the numbers, since they start again whenever the queue empties.
func (q *queueView) follows(w record.Waiter) bool {
	if q.wasListed {
		return q.wasAhead[w.Nonce]
	}
	return w.Number <= q.me.Number
}

// between returns the queue with us between these waiters, and its numbers still in order.
func (q *queueView) between(ahead, behind []record.Waiter) []record.Waiter {
	me := q.me
	if len(behind) > 0 {
		me.Number = min(me.Number, behind[0].Number)
	}
	return slices.Concat(ahead, []record.Waiter{me}, behind)
}

func (q *queueView) isMe(w record.Waiter) bool { return w.Nonce == q.me.Nonce }

// arrive reads the queue for the first time, which settles our number.
func (q *queueView) arrive(ctx context.Context) {
	for tries := 0; !q.read(ctx); tries++ {
		if q.unusable != nil || q.locker.clock.Sleep(ctx, q.backOff(tries)) != nil {
			return
		}
	}
	q.me.Number = 1
	for _, w := range q.waiters {
		q.me.Number = max(q.me.Number, w.Number+1)
		q.wasAhead[w.Nonce] = true
	}
}

// read sends one request, and reports whether it succeeded.
func (q *queueView) read(ctx context.Context) bool {
	sent := q.locker.clock.Now()
	waiters, revision, err := q.locker.readQueue(ctx, q.key)
	if err != nil {
		q.noteFailure(sent, err)
		return false
	}
	// A write that failed because another one came first is no sign of trouble.
	if !q.writeFailed || revision != q.revision {
		q.failures = 0
	}
	q.writeFailed = false
	q.noteStored(waiters, revision)
	return true
}

// write replaces the queue that was last read, or deletes it if no one waits. It reports
// whether that is known to have succeeded.
func (q *queueView) write(ctx context.Context, waiters []record.Waiter) bool {
	sent := q.locker.clock.Now()
	revision, err := q.send(ctx, waiters)
	if q.writeFailed = err != nil; q.writeFailed {
		q.noteFailure(sent, err)
		return false
	}
	q.failures = 0
	q.noteStored(waiters, revision)
	return true
}

func (q *queueView) send(ctx context.Context, waiters []record.Waiter) (revision string, err error) {
	ctx, cancel := withWriteGrace(ctx, queueTimeout)
	defer cancel()
	switch {
	case len(waiters) == 0:
		// A store that ignores the condition may drop someone who has just joined. That
		// waiter's next read shows it, and it joins again at its old place.
		if err := q.locker.queues.DeleteQueue(ctx, q.key, q.revision); !denied(err) {
			return "", err
		}
		// Write it empty instead. Our entry would delay the next caller, as a dead waiter's does.
		waiters = []record.Waiter{}
	case len(waiters) > record.MaxWaiters:
		return "", q.locker.safeToDelete(q.key, errQueueFull)
	}
	q.serial++
	body, err := record.EncodeQueue(waiters, q.me.Nonce, q.serial)
	if err != nil {
		return "", err
	}
	revision, err = q.locker.queues.PutQueue(ctx, q.key, body, q.revision)
	q.mayBeListed = q.mayBeListed || err == nil || retry.Uncertain(err)
	return revision, err
}

func (q *queueView) noteStored(waiters []record.Waiter, revision string) {
	q.waiters, q.revision = waiters, revision
	if i := slices.IndexFunc(waiters, q.isMe); i >= 0 {
		q.wasListed = true
		for _, w := range waiters[:i] {
			q.wasAhead[w.Nonce] = true
		}
	}
}

func (q *queueView) noteFailure(sent retry.Instant, err error) {
	if q.failures++; q.failures == 1 {
		q.firstFailure = sent
	}
	lasting := q.failures > 1 && q.locker.clock.Now().AtLeastSince(q.firstFailure) >= queueOutage
	if lasting || !retry.Transient(err) && !errors.Is(err, ErrRefused) {
		q.unusable = err
	}
}

// backOff returns the pause after so many earlier failures. It spreads out those who race to write.
func (q *queueView) backOff(failures int) time.Duration {
	return q.locker.clock.Between(0, min(firstBackOff<<min(failures, 10), longestQueuePause))
}

// leave takes our entry out of the queue, even if ctx is cancelled.
func (q *queueView) leave(ctx context.Context) {
	if !q.mayBeListed {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), leaveTimeout)
	defer cancel()
	q.unusable = nil
	for tries := 0; q.unusable == nil; tries++ {
		if q.read(ctx) {
			if ahead, behind, listed := q.split(); !listed || q.write(ctx, slices.Concat(ahead, behind)) {
				return
			}
		}
		// Other waiters are held up until this write lands, so its pauses stay short.
		if q.locker.clock.Sleep(ctx, q.backOff(min(tries, 1))) != nil {
			return
		}
	}
}
