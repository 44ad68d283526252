package protocol

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/statelock/statelock/internal/record"
	"github.com/statelock/statelock/internal/retry"
	"github.com/statelock/statelock/lock"
)

// A write is one attempt to store our record.
type write struct {
	record.Record
	// sent is when the write left. A lease counts from here, however late it landed.
	sent retry.Instant
	// ifRevision is the revision that it replaces, or empty for a create.
	ifRevision string
	// replaced is the expired record that it takes over, if any.
	replaced Object
	// inFlight is set while the write has had no answer and could still land.
	inFlight bool
	// premise is set on a supervised renewal until it is known to have landed in time.
	premise *premise
}

// A claim is what one Lock call has written to one store, and what it knows of the
// result. One goroutine uses it at a time.
type claim struct {
	*Locker
	store *checkedStore
	key   string
	draft record.Record

	// current is the write of ours that the store has, and revision is its revision.
	// revision is empty if the store has none of ours.
	current  write
	revision string
	// failed are the writes that returned an error, by serial. A later read may find that
	// one has landed all the same, and the lease then counts from when that one was sent.
	failed map[int64]write
	// unsure is set when a failed write may have been applied, and no read has followed.
	unsure bool
	serial int64

	seen    sighting
	removal removal
	// sealNonce is that of the seal that was sent to replace our record, if any.
	sealNonce string
	// missed is set, from any goroutine, when Check has not found our record.
	missed  atomic.Bool
	answers answers

	// supervised is set once the claim is part of a supervised hold.
	supervised bool
	// recreated is set when a late write of ours may have found no record in its place.
	recreated bool
	// stored is for Confirm, which runs beside the renewer. It is nil unless supervised is set.
	stored atomic.Pointer[storedWrite]
}

func (c *claim) held() bool { return c.revision != "" }

// age is the longest that the current write can have been in the store.
func (c *claim) age() time.Duration { return c.clock.Now().AtMostSince(c.current.sent) }

// put sends one write, and keeps track of what may have become of it.
func (c *claim) put(ctx context.Context, w write, timeout time.Duration) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	ctx, cancel := withWriteGrace(ctx, timeout)
	defer cancel()

	c.serial++
	w.Serial, w.sent, w.inFlight = c.serial, c.clock.Now(), false
	w.Written = w.sent.Wall
	revision, err := c.store.Put(ctx, c.key, w.Record, w.ifRevision)
	if err != nil {
		w.inFlight = retry.FaultOf(err).Effect == retry.Unanswered
		c.failed[w.Serial] = w
		c.unsure = c.unsure || retry.Uncertain(err)
		return err
	}
	c.current, c.revision, c.unsure, c.seen = w, revision, false, sighting{}
	c.noteStored()
	c.answers.note(w.sent, c.clock.Now())
	c.ruleOutLateWrites(revision)
	return nil
}

// rewrite returns our current write again, on condition of ifRevision.
func (c *claim) rewrite(ifRevision string) write {
	w := c.current
	w.ifRevision, w.Info.Operation = ifRevision, c.draft.Info.Operation
	return w
}

// look reads the record once and notes what it finds.
func (c *claim) look(ctx context.Context) error {
	asked := c.clock.Now()
	found, err := c.store.read(ctx, c.key)
	if err != nil {
		return err
	}
	c.seen = c.seen.next(found, asked, c.clock.Now())
	previous := c.revision
	c.revision, c.unsure = "", false
	if c.owns(found) {
		if landed, ok := c.failed[found.Serial]; ok {
			c.current = landed
			delete(c.failed, found.Serial)
			c.recreated = c.recreated || landed.ifRevision != previous
		}
		c.judgeLanding(found)
		if !c.recreated {
			c.noteStored()
			c.answers.note(asked, c.clock.Now())
		}
		c.revision = found.Revision
	}
	c.ruleOutLateWrites(found.Revision)
	return nil
}

// readBack is look, repeated through passing failures.
func (c *claim) readBack(ctx context.Context) error {
	return retry.Run(ctx, c.retry, func() error { return c.look(ctx) })
}

func (c *claim) owns(o Object) bool { return o.Nonce == c.draft.Nonce }

// ruleOutLateWrites marks as harmless the writes in flight that the store, now known to
// have this revision, would refuse. Those are swaps on another revision, in a trusted store.
// A create can land whenever the key is free, and on MinIO so can a swap.
func (c *claim) ruleOutLateWrites(revision string) {
	for serial, w := range c.failed {
		if w.inFlight && c.store.Trusted && w.ifRevision != "" && w.ifRevision != revision {
			w.inFlight = false
			c.failed[serial] = w
		}
	}
}

// hasWriteInFlight reports whether a write of ours could still land.
func (c *claim) hasWriteInFlight() bool {
	now := c.clock.Now()
	for _, w := range c.failed {
		if w.inFlight && now.AtLeastSince(w.sent) < retry.MaxInFlight {
			return true
		}
	}
	return false
}

var errInFlight = errors.New("a write of it got no answer and could arrive late")

// lost describes the loss of this claim to what a read found.
func (c *claim) lost(found Object) error {
	if !found.Exists() {
		return lostError(c.url(c.key), "its record in "+string(c.store.Kind)+" was removed")
	}
	// The holder is only text here: the error must not match ErrHeld.
	held := &lock.HeldError{Entry: c.entry(c.key, describe(c.store, found))}
	return lostError(c.url(c.key), held.Error())
}

// withWriteGrace returns the context for a write. It ends after timeout, or writeGrace
// after ctx does.
func withWriteGrace(ctx context.Context, timeout time.Duration) (context.Context, context.CancelFunc) {
	detached, cancel := context.WithTimeout(context.WithoutCancel(ctx), timeout)
	stop := context.AfterFunc(ctx, func() {
		grace := time.NewTimer(writeGrace)
		defer grace.Stop()
		select {
		case <-grace.C:
			cancel()
		case <-detached.Done():
		}
	})
	return detached, func() { stop(); cancel() }
}
