package protocol

import (
	"cmp"
	"time"

	"github.com/statelock/statelock/internal/retry"
)

const (
	shortestQueuePause = 10 * time.Millisecond
	// longestQueuePause is under headPatience, so that a waiter whose turn comes while it
	// sleeps is not taken for dead.
	longestQueuePause = 1400 * time.Millisecond
	// headPause is the head's longest pause. With its reads of the queue, that makes about four a second.
	headPause = 325 * time.Millisecond
	// firstBackOff is the longest pause after one failed request. It doubles with each further one.
	firstBackOff = 50 * time.Millisecond
	// stalledAfter is how long the queue must stand still before those behind the head read the lock too.
	stalledAfter = 500 * time.Millisecond

	// guessedHold is how long each waiter is assumed to hold the lock, until that has been
	// measured. slowHold caps the estimate.
	guessedHold = 100 * time.Millisecond
	slowHold    = headReadsPerHold * headPause
	// headReadsPerHold is how often the head reads the lock during one hold of the usual length.
	headReadsPerHold = 8
	// sleptShare is the part of its expected wait for which any other waiter sleeps. More saves
	// few reads, and has waiters sleep through the start of their turn.
	sleptShare = 0.6
)

// A pace measures how fast a queue moves, so that a waiter reads often only when its turn is near.
type pace struct {
	// hold is how long the queue has lately taken to move by one place, or zero if it has not moved.
	hold    time.Duration
	movedAt retry.Instant
}

// note updates the estimate from a read that found the waiter so many places further on.
func (p *pace) note(places int, now retry.Instant) {
	if places <= 0 {
		return
	}
	hold := min(now.AtLeastSince(p.movedAt)/time.Duration(places), slowHold)
	if p.hold > 0 {
		// Lower the estimate at once, and raise it slowly. Waiters who expect a slow queue
		// oversleep, and so make it slow.
		hold = min(hold, (p.hold+hold)/2)
	}
	p.hold, p.movedAt = hold, now
}

// pause returns how long a waiter with so many ahead of it may sleep. alone says that no
// one else is known to wait.
func (p *pace) pause(ahead int, alone bool, clock retry.Clock) time.Duration {
	hold := cmp.Or(p.hold, guessedHold)
	if p.hold == 0 && alone {
		hold = slowHold
	}
	hold = min(max(hold, clock.Now().AtLeastSince(p.movedAt)), slowHold)

	pause := min(hold/headReadsPerHold, headPause)
	if ahead > 0 {
		// The present hold is half over, on average.
		pause = min(time.Duration(float64(hold)*(float64(ahead)-0.5)*sleptShare), longestQueuePause)
	}
	pause = max(pause, shortestQueuePause)
	return clock.Between(pause*7/8, pause)
}
