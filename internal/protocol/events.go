package protocol

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/statelock/statelock/lock"
)

// maxBacklog is how many events may wait for the observer. Renewals, which are the most
// frequent and the least important, may fill only half of it.
const maxBacklog = 10_000

// A notifier carries events to an observer, and never has their sender wait for it. It has
// a goroutine only while there are events to deliver.
type notifier struct {
	observer lock.Observer
	log      *slog.Logger

	mu      sync.Mutex
	backlog []pendingEvent
	// idle is closed when the goroutine ends, and is nil while there is none.
	idle chan struct{}
	// dropping is set from the first event that was dropped until the backlog is empty.
	dropping bool
}

type pendingEvent struct {
	ctx   context.Context
	event lock.Event
}

// notify completes an event with the bucket and the time, and sends it to any observer.
func (l *Locker) notify(ctx context.Context, event lock.Event) {
	n := l.events
	if n.observer == nil {
		return
	}
	event.Bucket, event.Time = l.bucket(), l.clock.Now().Wall
	if firstDrop := n.add(pendingEvent{context.WithoutCancel(ctx), event}); firstDrop {
		n.log.WarnContext(ctx, "the observer is too slow; events are being dropped")
	}
}

func (n *notifier) add(p pendingEvent) (firstDrop bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if waiting := len(n.backlog); waiting >= maxBacklog || waiting >= maxBacklog/2 && p.event.Kind == lock.EventRenewed {
		firstDrop, n.dropping = !n.dropping, true
		return firstDrop
	}
	n.backlog = append(n.backlog, p)
	if n.idle == nil {
		n.idle = make(chan struct{})
		go n.deliver()
	}
	return false
}

func (n *notifier) deliver() {
	for p, ok := n.next(); ok; p, ok = n.next() {
		n.observer.Observe(p.ctx, p.event)
	}
}

// next takes the oldest event. If there is none, the goroutine that asked must end.
func (n *notifier) next() (p pendingEvent, ok bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if len(n.backlog) == 0 {
		close(n.idle)
		n.backlog, n.idle, n.dropping = nil, nil, false
		return p, false
	}
	p, n.backlog = n.backlog[0], n.backlog[1:]
	return p, true
}

// FlushEvents waits until the observer has had every event, or the time is up.
func (l *Locker) FlushEvents(patience time.Duration) {
	l.events.mu.Lock()
	idle := l.events.idle
	l.events.mu.Unlock()
	if idle != nil {
		select {
		case <-idle:
		case <-time.After(patience):
		}
	}
}

// notifyWaiting tells the observer that a Lock has begun to wait, unless it has been
// told. failure is the reason, or nil for a call that has found others in the queue.
func (a *acquisition) notifyWaiting(ctx context.Context, failure error) {
	if a.wait.notified {
		return
	}
	a.wait.notified = true
	a.notify(ctx, a.event(lock.EventWaiting, failure))
}

// notifyGaveUp ends the wait for an observer that was told of it.
func (a *acquisition) notifyGaveUp(ctx context.Context, failure error) {
	if a.wait.notified {
		event := a.event(lock.EventGaveUp, failure)
		event.Err = failure
		a.notify(ctx, event)
	}
}

func (a *acquisition) event(kind lock.EventKind, failure error) lock.Event {
	event := lock.Event{Kind: kind, Key: a.key, ID: a.id(), Duration: a.clock.Now().AtLeastSince(a.started)}
	if held, ok := errors.AsType[*lock.HeldError](failure); ok && len(held.Entry.Records) > 0 {
		event.Other = held.Entry.Records[0].Info
	}
	return event
}

// Notify tells the observer of something that was done under this hold.
func (h *Hold) Notify(ctx context.Context, event lock.Event) {
	event.Key, event.ID = h.key, h.info.ID
	h.locker.notify(ctx, event)
}

// notifyEnd reports the end of the hold, unless that has been done.
func (h *Hold) notifyEnd(ctx context.Context, err error) {
	h.endReported.Do(func() {
		event := lock.Event{Kind: lock.EventReleased, Duration: h.locker.clock.Now().AtMostSince(h.began), Err: err}
		switch {
		case errors.Is(err, lock.ErrLost):
			event.Kind = lock.EventLost
		case errors.Is(err, errDetached):
			event.Kind, event.Err = lock.EventDetached, nil
		}
		h.Notify(ctx, event)
	})
}
