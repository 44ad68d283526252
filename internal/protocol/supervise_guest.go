package protocol

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"
	"sync/atomic"
	"time"

	"github.com/statelock/statelock/internal/record"
	"github.com/statelock/statelock/internal/retry"
	"github.com/statelock/statelock/lock"
)

// The reasons why Join finds nothing to join.
var (
	ErrNotThatLock  = errors.New("that lock is not there")
	ErrHalfThatLock = errors.New("that lock is in only one of the two stores")
)

// A Guest works under a lock that another process holds. It only reads: renewing
// and releasing stay with the holder.
type Guest struct {
	locker *Locker
	key    string
	info   lock.Info

	ctx context.Context
	end context.CancelCauseFunc

	// reading is held by the one Confirm or Check that reads the stores. It guards records.
	reading mutex
	records []followedRecord
	answers answers
	// leaseEnd is when the holder stops relying on the lease that was last read. It is
	// nil for a lock that has none.
	leaseEnd atomic.Pointer[time.Time]
}

// Join returns a Guest of the lock on key, if every store has a record that matches.
// The lease may have lapsed: see TimeLeft.
func (l *Locker) Join(ctx context.Context, key string, matches func(lock.Info) bool) (*Guest, error) {
	asked := l.clock.Now()
	found, err := l.readAll(ctx, key)
	if err != nil {
		return nil, err
	}
	isThatLock := func(o Object) bool { return o.Exists() && !o.Seal && matches(o.Info) }
	first := slices.IndexFunc(found, isThatLock)
	if first < 0 {
		return nil, ErrNotThatLock
	}
	if slices.ContainsFunc(found, func(o Object) bool { return !isSameLock(found[first], o) }) {
		return nil, ErrHalfThatLock
	}
	g := &Guest{locker: l, key: key, info: found[first].Info, records: make([]followedRecord, len(found)), reading: newMutex()}
	g.ctx, g.end = context.WithCancelCause(context.WithoutCancel(ctx))
	g.follow(found, asked)
	return g, nil
}

// A followedRecord is what a guest's reads have shown of the holder's record in one store.
type followedRecord struct {
	// latest is the last read, and previous the last one that had another revision.
	latest, previous Object
	// latestAsked and previousAsked are when those two reads were sent.
	latestAsked, previousAsked time.Time
	// leaseEnd is that of the latest record that is known to have landed in time.
	leaseEnd time.Time
	// leased is set unless that record, and any that was seen after it, has no lease.
	leased bool
	// formerNonces are those of the holders from whom the lock was resumed.
	formerNonces []string
}

// continuedBy reports whether found is the same lock, and no earlier write of it. A Resume
// changes the nonce, and goes on counting the writes.
func (r followedRecord) continuedBy(found Object) bool {
	if found.Nonce != r.latest.Nonce && (found.Serial == r.latest.Serial || slices.Contains(r.formerNonces, found.Nonce)) {
		return false
	}
	return isSameLock(r.latest, found) && found.Serial >= r.latest.Serial
}

// isSameLock compares the time of creation too, since a caller may use one ID again and again.
func isSameLock(a, b Object) bool {
	return b.Exists() && !b.Seal && a.Info.ID == b.Info.ID && a.Info.Created.Equal(b.Info.Created)
}

// leaseStart is when the latest record was written, by the holder's clock, which is ours on the
// same machine. A process that resumes the lock may be on another machine, so its records count
// from our last read that did not show them yet.
func (r followedRecord) leaseStart() time.Time {
	if len(r.formerNonces) > 0 {
		return r.previousAsked
	}
	return r.latest.Written
}

// follow notes a read of every store.
func (g *Guest) follow(found []Object, asked retry.Instant) {
	now := g.locker.clock.Now()
	var end *time.Time
	for i, o := range found {
		r := &g.records[i]
		if o.Revision != r.latest.Revision {
			r.previous, r.previousAsked = r.latest, r.latestAsked
		}
		if r.latest.Exists() && o.Nonce != r.latest.Nonce {
			r.formerNonces = append(r.formerNonces, r.latest.Nonce)
		}
		r.latest, r.latestAsked, r.leased = o, asked.Wall, r.leased || o.Lease > 0
		switch {
		case expiredByStoreClock(o):
			r.leaseEnd = time.Time{}
		case g.locker.stores[i].Trusted || !g.mayBeRecreated(*r, now):
			r.leaseEnd, r.leased = r.leaseStart().Add(holderShare(o.Lease)), o.Lease > 0
		case !r.leased: // We doubt a write that removed a lease which we never saw.
			r.leaseEnd, r.leased = time.Time{}, true
		}
		if r.leased && (end == nil || r.leaseEnd.Before(*end)) {
			end = new(r.leaseEnd)
		}
	}
	g.leaseEnd.Store(end)
	g.answers.note(asked, now)
}

// mayBeRecreated applies the rule of supervise_late_renewal.go to the holder's latest write,
// since the holder may not have heard of it yet. A guest that doubts a write waits
// for the next one, which the holder sends only if it has accepted this one.
func (g *Guest) mayBeRecreated(r followedRecord, now retry.Instant) bool {
	o := r.latest
	if o.Lease == 0 && (!r.previous.Exists() || len(r.formerNonces) > 0) {
		return false // We did not see a lease suspended, and no further write would end the doubt.
	}
	if record.IsTimed(o.Info) || !hasStoreClock(o) || landedWithinLease(o, r.previous.Modified, cmp.Or(r.previous.Lease, o.Lease)) {
		return false
	}
	sinceSent, sinceLanded := now.Wall.Sub(o.Written), o.ReadAt.Sub(o.Modified)
	return sinceSent-sinceLanded > g.answers.window()+storeClockMargin
}

// Info is the holder's.
func (g *Guest) Info() lock.Info { return g.info }

// Context ends, with a cause that wraps lock.ErrLost, when a read finds the lock gone.
func (g *Guest) Context() context.Context { return g.ctx }

// TimeLeft is Hold.TimeLeft, as of the latest read.
func (g *Guest) TimeLeft() time.Duration {
	end := g.leaseEnd.Load()
	if end == nil {
		return math.MaxInt64
	}
	return end.Sub(g.locker.clock.Now().Wall)
}

// HasLease reports whether any store's record had a lease at the latest read.
func (g *Guest) HasLease() bool { return g.leaseEnd.Load() != nil }

// Err returns lock.ErrLost if a read has found the lock gone. It sends no request.
func (g *Guest) Err() error { return context.Cause(g.ctx) }

// Notify tells the observer of something that was done under the holder's lock.
func (g *Guest) Notify(ctx context.Context, event lock.Event) {
	event.Key, event.ID = g.key, g.info.ID
	g.locker.notify(ctx, event)
}

// Check is Hold.Check: it reads every store, however recent the last read.
func (g *Guest) Check(ctx context.Context) error {
	if err := g.Err(); err != nil {
		return err
	}
	select {
	case g.reading <- struct{}{}:
		defer g.reading.unlock()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	return retry.Run(ctx, g.locker.retry, func() error {
		passing, refusal := g.readStores(ctx)
		return cmp.Or(g.Err(), refusal, passing, context.Cause(ctx))
	})
}

// Confirm is Hold.Confirm, except that it waits for the holder to renew a lapsed lease.
func (g *Guest) Confirm(ctx context.Context) error {
	var failure error
	for !g.confirmed() && g.Err() == nil {
		if ctx.Err() != nil {
			return gaveUp(ctx, g.locker.unconfirmed(g.key), failure)
		}
		select {
		case g.reading <- struct{}{}:
			passing, refusal := g.askStores(ctx)
			g.reading.unlock()
			if refusal != nil {
				return cmp.Or(g.Err(), g.locker.refused(g.key, refusal))
			}
			failure = cmp.Or(passing, failure)
		case <-ctx.Done():
		}
	}
	return g.Err()
}

func (g *Guest) confirmed() bool {
	return g.locker.clock.Now().AtMostSince(g.answers.lastShown()) <= g.answers.window() && g.TimeLeft() > 0
}

// askStores reads every record once, unless another caller has just done so. It pauses
// if that did not settle the matter.
func (g *Guest) askStores(ctx context.Context) (passing, refusal error) {
	if g.confirmed() {
		return nil, nil
	}
	passing, refusal = g.readStores(ctx)
	if clock := g.locker.clock; refusal == nil && g.Err() == nil && !g.confirmed() {
		_ = clock.Sleep(ctx, clock.Between(minPoll, maxPoll)) // The caller sees the end of ctx.
	}
	return passing, refusal
}

// readStores reads every record once, and ends the guest unless each continues the last.
func (g *Guest) readStores(ctx context.Context) (passing, refusal error) {
	l := g.locker
	asked, found := l.clock.Now(), make([]Object, len(l.stores))
	passing, refusal = l.askEach(ctx, func(i int) (err error) {
		if found[i], err = l.stores[i].read(ctx, g.key); err == nil && !g.records[i].continuedBy(found[i]) {
			g.end(l.lostError(g.key, "its record in "+string(l.stores[i].Kind)+" was removed or replaced"))
		}
		return err
	})
	if passing == nil && ctx.Err() == nil && g.Err() == nil {
		g.follow(found, asked)
	}
	return passing, refusal
}
