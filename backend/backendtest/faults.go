package backendtest

import (
	"context"
	"errors"
	"sync"

	"github.com/statelock/statelock/backend"
	"github.com/statelock/statelock/internal/engine/handle"
	"github.com/statelock/statelock/internal/engine/locker"
	"github.com/statelock/statelock/internal/protocol"
	"github.com/statelock/statelock/internal/record"
	"github.com/statelock/statelock/internal/retry"
	"github.com/statelock/statelock/lock"
)

// A Call is a kind of call that [FailNext] can fail.
type Call string

const (
	// Lock is a Lock or a Resume that finds no one in its way.
	Lock Call = "Lock"
	// Unlock is an Unlock or a ForceUnlock.
	Unlock Call = "Unlock"
	// Read is any call that downloads a state, as Read and Update do.
	Read Call = "Read"
	// Write is any call that stores or deletes a state.
	Write Call = "Write"
)

// A Fault is a way for a call to fail.
type Fault string

const (
	// Denied changes nothing, and gives a [*lock.AccessDeniedError].
	Denied Fault = "denied"
	// Outage changes nothing, and gives the error of a store that stayed down through every retry.
	Outage Fault = "outage"
	// LostReply makes the change, loses the reply, and fails the read that would have settled
	// the doubt. That gives [lock.ErrUnknownOutcome]. For a Read it is the same as Outage.
	LostReply Fault = "lost reply"
)

// FailNext makes the next call of one kind fail, on b or on any Backend that shares its
// stores. The call fails at once, with no retries, and later calls work again. A failed Unlock
// gives a [*lock.UnknownOutcomeError] whatever the fault, since its lock may remain.
//
// It panics unless b came from [New].
func FailNext(b *backend.Backend, call Call, fault Fault) {
	faults := handle.Unwrap(b).Objects().(*bucket).faults
	faults.mu.Lock()
	defer faults.mu.Unlock()
	faults.next[call] = fault
}

// errOutage is no retry.Fault, so nothing waits for it to pass.
var errOutage = errors.New("the store does not answer")

// faults are the failures that are due in one bucket and table.
type faults struct {
	bucket, table string
	tableOnly     bool

	mu   sync.Mutex
	next map[Call]Fault
}

// send runs request, unless the call is due to fail. If the reply is lost, lose gives the error.
func (f *faults) send(call Call, action, key string, request, lose func() error) error {
	f.mu.Lock()
	fault := f.next[call]
	delete(f.next, call)
	f.mu.Unlock()
	switch fault {
	case Denied:
		return &lock.AccessDeniedError{Action: action, Resource: "s3://" + f.bucket + "/" + key, Err: errors.New("AccessDenied")}
	case Outage:
		return errOutage
	case LostReply:
		_ = request() // Its answer is what is lost.
		return lose()
	}
	return request()
}

// unreadable has the keys whose next read fails.
type unreadable struct{ keys sync.Map }

// loseReply fails the read by which the protocol would learn what became of its request.
func (u *unreadable) loseReply(key string) func() error {
	return func() error {
		u.keys.Store(key, true)
		return &retry.Fault{Effect: retry.Unanswered, Err: errOutage}
	}
}

func (u *unreadable) fails(key string) bool {
	_, fails := u.keys.LoadAndDelete(key)
	return fails
}

// faultyLocks is a store of locks that FailNext can fail.
type faultyLocks struct {
	protocol.Store
	*faults
	*unreadable
	putAction, deleteAction string
}

func (s faultyLocks) Read(ctx context.Context, key string) (protocol.Object, error) {
	if s.fails(key) {
		return protocol.Object{}, errOutage
	}
	return s.Store.Read(ctx, key)
}

func (s faultyLocks) Put(ctx context.Context, key string, r record.Record, ifRevision string) (revision string, err error) {
	put := func() error {
		revision, err = s.Store.Put(ctx, key, r, ifRevision)
		return err
	}
	if found, _ := s.Store.Read(ctx, key); found.Revision != ifRevision || found.Nonce == r.Nonce {
		err = put() // A refusal or a renewal.
		return revision, err
	}
	err = s.send(Lock, s.putAction, key, put, func() error {
		// A failed Lock reads several times to clean up. This is its error when no read gets through.
		left := protocol.LeftLock{Bucket: s.bucket, Key: key, ID: r.Info.ID, Table: s.table, TableOnly: s.tableOnly}
		return &lock.UnknownOutcomeError{ID: r.Info.ID, Command: locker.UnlockCommand(left), Err: errOutage}
	})
	return revision, err
}

func (s faultyLocks) Delete(ctx context.Context, key, revision string) error {
	return s.send(Unlock, s.deleteAction, key, func() error { return s.Store.Delete(ctx, key, revision) }, s.loseReply(key))
}
