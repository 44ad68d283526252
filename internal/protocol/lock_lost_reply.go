package protocol

import (
	"context"
	"errors"
	"time"

	"github.com/statelock/statelock/internal/retry"
	"github.com/statelock/statelock/lock"
)

// When a write gets no reply, the store may have applied it, may never do so, or may do so
// later. Repeating a create that had landed would have it refused by our own record, and leave
// a lock that nobody holds. So put remembers every write that failed, and readOnce recognises
// one that has landed by its nonce and serial. A lost reply to a delete is handled in
// lock_release.go.

// sentWrites is what a claim remembers of the writes that it has sent.
type sentWrites struct {
	// serial is that of the latest write.
	serial int64
	// failed are the writes that returned an error, by serial. If a read finds that one has
	// landed all the same, its lease counts from when that write was sent.
	failed map[int64]write
	// unsure is set when a failed write may have been applied, and no read has followed.
	unsure bool
}

// put sends one write, and keeps track of what may have become of it.
func (c *claim) put(ctx context.Context, w write, timeout time.Duration) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	ctx, cancel := withWriteGrace(ctx, timeout)
	defer cancel()

	c.sent.serial++
	w.Serial, w.sent, w.inFlight = c.sent.serial, c.clock.Now(), false
	w.Written = w.sent.Wall
	revision, err := c.store.Put(ctx, c.key, w.Record, w.ifRevision)
	if err != nil {
		w.inFlight = retry.FaultOf(err).Effect == retry.Unanswered
		c.sent.failed[w.Serial] = w
		c.sent.unsure = c.sent.unsure || retry.Uncertain(err)
		return err
	}
	c.current, c.revision, c.sent.unsure, c.seen = w, revision, false, sighting{}
	c.supervision.noteStored(c)
	c.answers.note(w.sent, c.clock.Now())
	c.ruleOutLateWrites(revision)
	return nil
}

// readOnce reads the record and notes what it finds.
func (c *claim) readOnce(ctx context.Context) error {
	asked := c.clock.Now()
	found, err := c.store.read(ctx, c.key)
	if err != nil {
		return err
	}
	c.seen = c.seen.next(found, asked, c.clock.Now())
	previous := c.revision
	c.revision, c.sent.unsure = "", false
	if c.owns(found) {
		// A plain lock needs only current and revision from here. The rest is for a supervisor.
		conditionHeld := true
		if landed, ok := c.sent.failed[found.Serial]; ok {
			c.current, conditionHeld = landed, landed.ifRevision == previous
			delete(c.sent.failed, found.Serial)
		}
		if c.supervision.accepts(c, found, conditionHeld) {
			c.answers.note(asked, c.clock.Now())
		}
		c.revision = found.Revision
	}
	c.ruleOutLateWrites(found.Revision)
	return nil
}

// readBack is readOnce, repeated through passing failures.
func (c *claim) readBack(ctx context.Context) error {
	return retry.Run(ctx, c.retry, func() error { return c.readOnce(ctx) })
}

// stillHeld is readBack, and returns errInterrupted unless the record is ours.
func (c *claim) stillHeld(ctx context.Context) error {
	if err := c.readBack(ctx); err != nil || c.held() {
		return err
	}
	return errInterrupted
}

// ruleOutLateWrites marks as harmless the writes in flight that the store, now known to
// have this revision, would refuse. Those are swaps on another revision, in a trusted store.
// A create can land whenever the key is free, and on MinIO so can a swap.
func (c *claim) ruleOutLateWrites(revision string) {
	for serial, w := range c.sent.failed {
		if w.inFlight && c.store.Trusted && w.ifRevision != "" && w.ifRevision != revision {
			w.inFlight = false
			c.sent.failed[serial] = w
		}
	}
}

// hasWriteInFlight reports whether a write of ours could still land.
func (c *claim) hasWriteInFlight() bool {
	now := c.clock.Now()
	for _, w := range c.sent.failed {
		if w.inFlight && now.AtLeastSince(w.sent) < retry.MaxInFlight {
			return true
		}
	}
	return false
}

var errInFlight = errors.New("a write of it got no answer and could arrive late")

// unknownOutcome tells the caller that a lock with this ID may be left on key.
func (l *Locker) unknownOutcome(key, id string, inFlight bool, cause error) error {
	err := &lock.UnknownOutcomeError{ID: id, InFlight: inFlight, Err: cause}
	if l.unlockCommand != nil {
		table := l.table()
		err.Command = l.unlockCommand(LeftLock{Bucket: l.bucket(), Key: key, ID: id, Table: table, TableOnly: table != "" && len(l.stores) == 1})
	}
	return err
}

// withWriteGrace returns the context for a write. It ends after timeout, or writeGrace
// after ctx does.
func withWriteGrace(ctx context.Context, timeout time.Duration) (context.Context, context.CancelFunc) {
	detached, cancel := context.WithTimeout(context.WithoutCancel(ctx), timeout)
	stop := context.AfterFunc(ctx, func() { time.AfterFunc(writeGrace, cancel) })
	return detached, func() { stop(); cancel() }
}
