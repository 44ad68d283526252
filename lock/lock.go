// Package lock is the contract of a Terraform state lock. The packages under
// backend implement it with the very records that Terraform and OpenTofu write,
// so each side blocks the other. To get a [Locker], use package backend, or
// locktest.NewMemory in a test.
//
// A lock cannot stop the cloud API calls of a holder that is paused or slow to
// stop. Only waiters that set [Request.Queue] are served in order, and nothing is
// excluded across replicated buckets or global tables. On a store that ignores
// conditional deletes, as MinIO does, a delete that arrives after the lock has
// changed hands removes the new holder's lock.
package lock

import (
	"context"
	"iter"
	"time"
)

// A Locker locks the states of one bucket. A key is the state's own, without the
// bucket or a suffix. Lockers and Holds are safe for concurrent use. You may
// implement or wrap either: neither interface will gain a method.
type Locker interface {
	// Lock takes the lock, waiting up to req.Wait for it, or fails with a
	// [*HeldError]. A call that fails removes what it wrote, as [Hold.Unlock] does;
	// where it cannot be sure of that, the error is also an [*UnknownOutcomeError].
	Lock(ctx context.Context, key string, req Request) (Hold, error)

	// Inspect reports who has the lock. It never writes, and a store that does not
	// answer is an error, never a free lock.
	Inspect(ctx context.Context, key string) (Entry, error)

	// List yields every lock and seal whose key starts with prefix, sorted by key.
	// An error is the last thing it yields.
	List(ctx context.Context, prefix string) iter.Seq2[Entry, error]

	// ForceUnlock removes the records of an entry that Inspect or List returned.
	// A record that is already gone is no error. One that has another holder by
	// now stays, with a [*HeldError], and so does one that was seen as expired and
	// has been renewed since. A seal is never removed.
	//
	// For a record whose expiry is only [Record.Presumed], ForceUnlock first
	// watches it for a whole lease.
	ForceUnlock(ctx context.Context, seen Entry) error
}

// A Resumer is a Locker that can carry a lock across a restart. Every Locker of this module is one.
type Resumer interface {
	Locker

	// Resume continues the lock on key that has req.ID, under req.Lease, and deposes its
	// earlier holder. It fails with [ErrLost] unless that lock is there, in every store.
	// The rest of its contract is that of [github.com/statelock/statelock/backend.Backend.Resume].
	Resume(ctx context.Context, key string, req Request) (Hold, error)

	// Detach ends a hold of this Locker and leaves its lock in place, for Resume to continue.
	// It fails with [ErrLost] if the lock is known to be lost or released.
	Detach(hold Hold) error
}

// A Hold is a lock that was taken. It must be unlocked or detached, even after it was lost.
// It has no fencing token, so it cannot stop a deposed holder's writes to other systems.
type Hold interface {
	// Info is what other clients see of this hold.
	Info() Info

	// Replaced returns the holder whose expired lease this hold took over, if any.
	// That holder's work may be half done.
	Replaced() (Info, bool)

	// Context carries the values of Lock's context and outlives it. It is cancelled
	// by Unlock or a Detach, and with a cause that wraps [ErrLost] when the lock is found lost
	// or its lease is about to run out. Without a lease, only Check finds a loss.
	//
	// Do not give it to exec.CommandContext for Terraform, which a loss would then kill
	// before it can save its state. Use package backend/fence, or "lockctl wrap".
	Context() context.Context

	// Check asks the store whether the lock is still ours. [ErrLost] is final; any
	// other error says nothing either way.
	Check(ctx context.Context) error

	// Unlock releases the lock, even if ctx is already cancelled. Unless the backend sets
	// MaxRetries, it keeps trying through 30 s of throttling or outage in each
	// store. It returns [ErrLost] if the lock was lost first. After an
	// [*UnknownOutcomeError] it may be called again to retry; any other repeat does
	// nothing.
	Unlock(ctx context.Context) error
}

// MinLease is the shortest lease that a [Request] may ask for.
const MinLease = 2 * time.Second

// A Request says who wants a lock and how. The zero value tries once for a lock
// that never expires.
type Request struct {
	// ID is what force-unlock asks for. The default is a random UUID.
	ID string
	// Operation says what the holder is doing.
	Operation string
	// Info is free text. In a CI job the default is the job's URL.
	Info string
	// Who defaults to user@host.
	Who string
	// Version is the holder's version. The default is "statelock".
	Version string

	// Wait is how long to wait for a lock that someone else has.
	Wait time.Duration
	// Lease, unless zero, has the lock renewed in the background and lets other
	// statelock clients take it over once it has gone this long without renewal.
	Lease time.Duration
	// Queue has the call take its turn, in order of arrival, among those that set it.
	// A client that does not may still get in first. Queue has no effect without Wait,
	// which it may overrun by up to 10 s if the lock is free and others are ahead. Where
	// the queue cannot be used, the call logs one warning and waits as it does without.
	Queue bool
}

// Info is Terraform's description of a holder. Its JSON encoding is the stored form.
type Info struct {
	ID        string
	Operation string
	Info      string
	Who       string
	Version   string
	// Created is read from the holder's clock.
	Created time.Time
	// Path is BUCKET/KEY.
	Path string
}
