package lock

import (
	"context"
	"time"
)

// An Observer is told what happens to the locks that a Locker or a Backend takes, for
// metrics and traces. It is given to them in their Config.
type Observer interface {
	// Observe gets the events of one Locker or Backend in order and one at a time, on a
	// goroutine of its own, so it delays no lock and no renewal. ctx has the values of
	// the context that the call behind the event was given, and is never cancelled.
	//
	// If 5,000 events are waiting for Observe, further renewals go unreported. From
	// 10,000 all events do. A warning in the log says so.
	Observe(ctx context.Context, event Event)
}

// An EventKind says what happened. Later releases may add kinds.
type EventKind string

// EventWaiting is followed by exactly one of EventAcquired and EventGaveUp. A hold begins with
// EventAcquired, and ends with exactly one of EventLost, EventReleased and EventDetached.
const (
	// EventWaiting comes once for a Lock that waits for another holder or in the queue. Its
	// Duration is the time since Lock was called.
	EventWaiting EventKind = "waiting"
	// EventGaveUp ends a Lock that waited and then failed, for any reason. Its Duration is that call's.
	EventGaveUp EventKind = "gave up"
	// EventAcquired follows a Lock or a Resume that succeeded. Its Duration is that call's.
	EventAcquired EventKind = "acquired"
	// EventTakenOver follows EventAcquired, with the same Duration, if the Lock replaced
	// another holder's expired lease.
	EventTakenOver EventKind = "taken over"
	// EventRenewed follows each renewal of a lease. Its Duration is that of the requests.
	EventRenewed EventKind = "renewed"
	// EventStateWritten follows a write that is known to have stored the state. Its Duration is the write's.
	EventStateWritten EventKind = "state written"
	// EventLost comes when a hold is found lost. Its Duration is the time since EventAcquired.
	EventLost EventKind = "lost"
	// EventReleased follows the first Unlock of a hold that was not lost. Its Duration is
	// the time since EventAcquired.
	EventReleased EventKind = "released"
	// EventDetached follows a Detach, which leaves the lock in place. Its Duration is the time
	// since EventAcquired.
	EventDetached EventKind = "detached"
	// EventForceUnlocked comes once for each lock of which a ForceUnlock removed a record. Its ID
	// is that lock's, and its Duration is the call's.
	EventForceUnlocked EventKind = "force-unlocked"
)

// An Event is one thing that happened to a lock of ours, or that we did to another's.
type Event struct {
	Kind EventKind
	// Bucket and Key name the state, and ID our lock on it.
	Bucket string
	Key    string
	ID     string
	// Time is when it happened, which may be well before Observe is called.
	Time     time.Time
	Duration time.Duration
	// Other is the holder in the way for EventWaiting and EventGaveUp, the one replaced for
	// EventTakenOver, and the one removed for EventForceUnlocked. It is empty if no holder is
	// known, as for a Lock that goes straight into the queue.
	Other Info
	// Err is Lock's error for EventGaveUp, and the cause for EventLost. For EventReleased it is
	// Unlock's error, if a lock may remain.
	Err error
}
