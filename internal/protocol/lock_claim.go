package protocol

import (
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
}

// A sighting is the latest read of a record, and what the reads so far prove about it.
type sighting struct {
	Object
	// valid is false before the first read.
	valid bool
	// since is when the first reply with this revision arrived.
	since retry.Instant
	// changed is set if an earlier read found something else.
	changed bool
	// expired is set once the record has surely gone unrenewed for its whole lease.
	expired bool
}

// next adds a read that was sent at asked and answered at answered.
func (s sighting) next(found Object, asked, answered retry.Instant) sighting {
	if !s.valid || s.Revision != found.Revision {
		s = sighting{valid: true, since: answered, changed: s.valid}
	}
	s.Object = found
	if found.Lease > 0 {
		s.expired = s.provesExpiry(asked)
	}
	return s
}

// A claim is what one Lock call has written to one store, and what it knows of the
// result. One goroutine uses it at a time.
type claim struct {
	*Locker
	store *checkedStore
	key   string
	// draft is the record to write, without its times and serial.
	draft record.Record

	// current is the write of ours that the store has, and revision is its revision.
	// revision is empty if the store has none of ours.
	current  write
	revision string
	// seen is the latest read, if there has been one since our last successful write.
	seen    sighting
	sent    sentWrites
	removal removal

	// The rest is also used by Hold.Check and Hold.Confirm, from other goroutines.

	// missed is set when they have not found our record.
	missed atomic.Bool
	// answers says when the store last showed our record, and how fast. A plain lock does not use that.
	answers answers
	// supervision is nil for a plain lock. Its methods then do nothing, and accept every read.
	supervision *supervision
}

func (c *claim) held() bool { return c.revision != "" }

// age is the longest that the current write can have been in the store.
func (c *claim) age() time.Duration { return c.clock.Now().AtMostSince(c.current.sent) }

// rewrite returns our current write again, on condition of ifRevision.
func (c *claim) rewrite(ifRevision string) write {
	w := c.current
	w.ifRevision, w.Info.Operation = ifRevision, c.draft.Info.Operation
	return w
}

func (c *claim) owns(o Object) bool { return o.Nonce == c.draft.Nonce }

// lost describes the loss of this claim to what a read found.
func (c *claim) lost(found Object) error {
	if !found.Exists() {
		return c.lostError(c.key, "its record in "+string(c.store.Kind)+" was removed")
	}
	return c.lostError(c.key, c.nameHolder(found))
}

// nameHolder returns only the text of a HeldError, since a loss must not match ErrHeld.
func (c *claim) nameHolder(found Object) string {
	held := &lock.HeldError{Entry: c.entry(c.key, describe(c.store, found))}
	return held.Error()
}

// An attemptID tells which try of which Lock call wrote a record. The nonce is not
// enough: a call whose lockfile expired during one try can win the lock with the next.
type attemptID struct {
	nonce   string
	created int64
}

func attemptOf(nonce string, info lock.Info) attemptID {
	return attemptID{nonce, info.Created.UnixNano()}
}

// sameAttempt reports whether two records are halves of one lock.
func sameAttempt(a, b record.Record) bool {
	return attemptOf(a.Nonce, a.Info) == attemptOf(b.Nonce, b.Info)
}
