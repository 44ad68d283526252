package protocol

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/statelock/statelock/internal/record"
	"github.com/statelock/statelock/internal/retry"
	"github.com/statelock/statelock/internal/text"
)

const (
	// headPatience is how long the head may leave a free lock untaken before the second evicts it.
	headPatience = 2 * time.Second
	// linePatience is how long one further back waits before it evicts all who are ahead.
	// The second in the queue, if it is alive, acts sooner.
	linePatience = 2 * headPatience
	// passesPerPlace is how many other holders may get in before one head, for each place ahead
	// of a waiter, until that waiter evicts all who are ahead. Clients that do not queue can
	// keep the lock so busy that a dead head never leaves it free for long.
	passesPerPlace = 2
	// returnTime is enough for a live waiter to find that it was evicted, and to come back.
	returnTime = longestQueuePause + 300*time.Millisecond
	// maxOvertime is how far past its wait a call may go while the lock is free and others
	// are ahead. It is enough to see one of them take the lock, or to evict them all.
	maxOvertime = 10 * time.Second
	// maxNamed is how many of those ahead a message names.
	maxNamed = 3
)

// A waiter is a Lock call that waits in the queue. It decides only when to make an attempt.
// The attempt is the same as without a queue, so nothing here can break a promise.
type waiter struct {
	*acquisition
	queue *queueView
	pace  pace

	// ahead are those before us at the latest read of the queue, which was sent at queueRead.
	ahead     []record.Waiter
	queueRead retry.Instant
	// queueFresh is set if the latest round read the queue, and free if it found the lock free.
	queueFresh, free bool
	// idleHead is the nonce of a head that has left the lock free in every round since idleSince.
	idleHead  string
	idleSince retry.Instant
	passes    passes
	// evictedAt is when waiters ahead of us, who may be alive, were last evicted. It is nil if none were.
	evictedAt *retry.Instant
	// failedWrites counts the writes to the queue that have failed in a row.
	failedWrites int
	// loggedPlace is the place that was last logged, counted from 1.
	loggedPlace int
}

// passes counts how often the lock has changed hands under one head.
type passes struct {
	// head is that waiter's nonce, and holder the latest lock that was seen meanwhile.
	head   string
	holder attemptID
	count  int
}

// acquireInQueue takes the lock for a call that queues. It leaves the queue while it holds
// the lock, so that a slow queue delays neither the holder's work nor its renewals.
func (a *acquisition) acquireInQueue(ctx context.Context) (*Hold, error) {
	queue := &queueView{locker: a.Locker, key: a.key, me: a.claims[0].draft.Waiter(a.started.Wall), wasAhead: map[string]bool{}}
	w := &waiter{acquisition: a, queue: queue}
	if err := w.waitInQueue(ctx); err != nil {
		queue.leave(ctx)
		return nil, err
	}
	hold := a.newHold(ctx)
	hold.leavingQueue.Go(func() { queue.leave(ctx) })
	return hold, nil
}

// waitInQueue goes round by round: try the lock if it is our turn, keep our place, pause, and read.
func (w *waiter) waitInQueue(ctx context.Context) error {
	w.queue.arrive(ctx)
	w.ahead, w.queueRead, w.queueFresh = w.queue.waiters, w.clock.Now(), true
	w.pace.movedAt = w.queueRead
	// With no one waiting, try at once. So a lock that no one else wants costs no write to the queue.
	w.free = len(w.ahead) == 0

	var failure, latest error
	for slowdown := 1; w.queue.unusable == nil || ctx.Err() != nil; failure = w.readRound(ctx) {
		if w.free && w.mayTry() {
			if failure = w.attempt(ctx); failure == nil {
				return nil
			}
			if err := w.rollBack(ctx); err != nil {
				return join(retry.WithCause(ctx, failure), err)
			}
		}
		if failure != nil {
			if latest = failure; !w.keepWaiting(ctx, failure) {
				return join(retry.WithCause(ctx, failure), w.giveUp(ctx))
			}
		}
		slowdown = nextSlowdown(slowdown, failure)
		w.keepPlace(ctx)
		if err := w.clock.Sleep(ctx, w.nextPause(slowdown)); err != nil {
			return join(err, latest, w.giveUp(ctx))
		}
	}
	w.log.WarnContext(ctx, "cannot use the queue, so this waits out of turn", "state", w.url(w.key), "reason", w.queue.unusable)
	return w.run(ctx)
}

// mayTry reports whether to make an attempt on a lock that looks free.
func (w *waiter) mayTry() bool {
	if slices.ContainsFunc(w.claims, (*claim).held) || w.remaining() < -maxOvertime {
		return true // Either a late write of ours has landed, or the wait is long over.
	}
	return len(w.ahead) == 0 && (w.evictedAt == nil || w.queueRead.AtLeastSince(*w.evictedAt) >= returnTime)
}

// readRound reads the queue and the lock, as far as each is due, and returns what poll does.
func (w *waiter) readRound(ctx context.Context) (failure error) {
	if w.queue.unusable != nil {
		return w.poll(ctx) // The plain wait that follows needs a fresh read.
	}
	sent := w.clock.Now()
	if w.queueFresh = w.queueIsDue() && w.queue.read(ctx); w.queueFresh {
		w.queueRead = sent
		w.noteEviction()
		w.notePlace()
	}
	if w.free = false; w.lockIsDue() {
		failure = w.poll(ctx)
		w.free = failure == nil
		w.noteHolder()
		w.notePass()
	}
	w.noteIdleness()
	return failure
}

// queueIsDue reports whether to read the queue in this round. The head seldom does: it needs
// the queue only to see that it is still listed, and that no one has come back to a place before it.
func (w *waiter) queueIsDue() bool {
	return len(w.ahead) > 0 || w.queue.failures > 0 || w.since(w.queueRead) >= longestQueuePause-headPause ||
		w.evictedAt != nil && w.queueRead.AtLeastSince(*w.evictedAt) < returnTime
}

// lockIsDue reports whether to read the lock in this round. Waiters behind the head skip that
// while the queue moves, since the lock would tell them nothing new.
func (w *waiter) lockIsDue() bool {
	return len(w.ahead) == 0 || w.since(w.pace.movedAt) >= stalledAfter || w.remaining() <= 0 ||
		slices.ContainsFunc(w.claims, (*claim).hasWriteInFlight)
}

// noteEviction gives way if we were evicted, since the waiters ahead may have been too.
func (w *waiter) noteEviction() {
	if _, _, listed := w.queue.split(); !listed && w.queue.wasListed && len(w.ahead) > 0 {
		w.evictedAt = new(w.clock.Now())
		w.ahead = nil // Do not count them when estimating the queue's speed.
	}
}

// noteHolder stops counting the lock's holder as a waiter, even if it is still in the queue.
func (w *waiter) noteHolder() {
	nonce := w.claims[0].seen.Nonce
	if nonce != "" && nonce != w.queue.me.Nonce && nonce == w.claims[len(w.claims)-1].seen.Nonce {
		w.queue.served = nonce
		w.notePlace()
	}
}

func (w *waiter) notePlace() {
	ahead, _, _ := w.queue.split()
	w.pace.note(len(w.ahead)-len(ahead), w.clock.Now())
	w.ahead = ahead
}

func (w *waiter) noteIdleness() {
	switch {
	case !w.free || !w.queueFresh || len(w.ahead) == 0:
		w.idleHead = ""
	case w.idleHead != w.ahead[0].Nonce:
		w.idleHead, w.idleSince = w.ahead[0].Nonce, w.clock.Now()
	}
}

func (w *waiter) notePass() {
	seen := w.claims[0].seen
	if len(w.ahead) == 0 || !seen.Exists() {
		return
	}
	// The ID stands in for the nonce, which Terraform's locks lack and Resume changes.
	holder := attemptOf(seen.Info.ID, seen.Info)
	if head := w.ahead[0].Nonce; head != w.passes.head {
		w.passes = passes{head: head, holder: holder}
	} else if holder != w.passes.holder {
		w.passes.holder = holder
		w.passes.count++
	}
}

// passedOver reports whether the head has missed so many turns that those ahead may be dead.
func (w *waiter) passedOver() bool {
	return len(w.ahead) > 0 && w.ahead[0].Nonce == w.passes.head && w.passes.count >= passesPerPlace*len(w.ahead)
}

// patience is how long those ahead may be idle before we evict them.
func (w *waiter) patience() time.Duration {
	if len(w.ahead) == 1 {
		return headPatience
	}
	return linePatience
}

// keepPlace joins the queue if we are not in it, and evicts those ahead if they are idle or passed over.
func (w *waiter) keepPlace(ctx context.Context) {
	if !w.queueFresh || ctx.Err() != nil {
		return
	}
	ahead, behind, listed := w.queue.split()
	idle := w.idleHead != "" && w.queueRead.AtLeastSince(w.idleSince) >= w.patience()
	evicting := idle || w.passedOver()
	if evicting {
		ahead = nil
	}
	if (evicting || !listed) && !w.queue.write(ctx, w.queue.between(ahead, behind)) {
		w.failedWrites++
		return
	}
	if evicting {
		w.afterEvicting(ctx, idle)
	}
	w.ahead, w.failedWrites = ahead, 0
	w.logPlace(ctx)
}

// afterEvicting follows our eviction of all who were ahead. Some may be alive, so we give them
// time to come back, unless the only one was seen to be idle.
func (w *waiter) afterEvicting(ctx context.Context, headIdle bool) {
	message := "removed idle waiters from the queue"
	if !headIdle {
		message = "removed waiters that keep missing their turn; any that are alive will come back"
	}
	w.log.InfoContext(ctx, message, "removed", nameWaiters(w.ahead))
	if !headIdle || len(w.ahead) > 1 {
		w.evictedAt = new(w.clock.Now())
	}
	w.idleHead, w.passes = "", passes{}
}

func (w *waiter) logPlace(ctx context.Context) {
	if place := len(w.ahead) + 1; place != w.loggedPlace {
		w.loggedPlace = place
		w.notifyWaiting(ctx, nil)
		w.log.InfoContext(ctx, "waiting in the queue", "place", place, "ahead", nameWaiters(w.ahead))
	}
}

func nameWaiters(waiters []record.Waiter) string {
	if len(waiters) == 0 {
		return "no one"
	}
	var names []string
	for _, w := range waiters[:min(len(waiters), maxNamed)] {
		name := w.Who
		if w.Operation != "" {
			name += " (" + w.Operation + ")"
		}
		names = append(names, text.Escape(name))
	}
	if len(waiters) > maxNamed {
		names = append(names, fmt.Sprintf("and %d more", len(waiters)-maxNamed))
	}
	return strings.Join(names, ", ")
}

// nextPause returns the time until the next round.
func (w *waiter) nextPause(slowdown int) time.Duration {
	alone := len(w.ahead) == 0 && len(w.queue.waiters) <= 1 && !w.queue.writeFailed
	pause := w.pace.pause(len(w.ahead), alone, w.clock)
	switch {
	case w.queue.unusable != nil:
		return 0
	case w.queue.writeFailed:
		pause = min(pause, w.queue.backOff(w.failedWrites))
	case w.idleHead != "":
		pause = min(pause, max(w.patience()-w.since(w.idleSince), shortestQueuePause))
	}
	pause *= time.Duration(slowdown)
	if remaining := w.remaining(); remaining > 0 {
		return min(pause, remaining) // The last pause ends at the deadline, for one more try.
	}
	return min(pause, headPause)
}

func (w *waiter) since(then retry.Instant) time.Duration { return w.clock.Now().AtLeastSince(then) }
