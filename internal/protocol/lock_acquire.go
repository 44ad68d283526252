package protocol

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/statelock/statelock/internal/record"
	"github.com/statelock/statelock/internal/retry"
	"github.com/statelock/statelock/lock"
)

// maxVanished is how often a store may refuse our write and then show no holder, as it
// does when the holder has just released. After that we report the store as faulty.
const maxVanished = 20

// errInterrupted ends an attempt whose record was removed before the lock was complete.
var errInterrupted = errors.New("the lock was removed while it was being taken")

// An acquisition is one Lock call.
type acquisition struct {
	*Locker
	key string
	// claims has one claim for each store, the lockfile's first.
	claims  []*claim
	started retry.Instant
	wait    wait
	// needSwap is set when the holder will rely on conditional overwrites.
	needSwap bool
	// supervisor is zero for a call of the library's.
	supervisor supervisor
}

func (l *Locker) newAcquisition(key string, draft record.Record, needSwap bool) *acquisition {
	a := &acquisition{Locker: l, key: key, started: l.clock.Now(), needSwap: needSwap}
	for _, s := range l.stores {
		a.claims = append(a.claims, &claim{Locker: l, store: s, key: key, draft: draft, sent: sentWrites{failed: map[int64]write{}}})
	}
	return a
}

// Lock implements lock.Locker.
func (l *Locker) Lock(ctx context.Context, key string, req lock.Request) (lock.Hold, error) {
	return asInterface(l.LockOn(ctx, key, req, Terms{}))
}

// LockOn is Lock on a supervisor's terms. A plain lock has none.
func (l *Locker) LockOn(ctx context.Context, key string, req lock.Request, terms Terms) (*Hold, error) {
	return l.acquire(ctx, key, req, terms, req.Lease > 0)
}

// asInterface keeps a nil *Hold from becoming a lock.Hold that is not nil.
func asInterface(hold *Hold, err error) (lock.Hold, error) {
	if err != nil {
		return nil, err
	}
	return hold, nil
}

// LockToWrite is Lock for a caller that will overwrite state on a condition, so a
// store that is not trusted must prove that it enforces that too.
func (l *Locker) LockToWrite(ctx context.Context, key string, req lock.Request) (*Hold, error) {
	return l.acquire(ctx, key, req, Terms{}, true)
}

func (l *Locker) acquire(ctx context.Context, key string, req lock.Request, terms Terms, needSwap bool) (_ *Hold, err error) {
	draft, err := l.draft(key, req)
	if err != nil {
		return nil, err
	}
	a := l.newAcquisition(key, draft, needSwap)
	a.wait.limit, a.supervisor.Terms = req.Wait, terms
	defer func() {
		if err != nil {
			a.notifyGaveUp(ctx, err)
		}
	}()
	if req.Queue && req.Wait > 0 {
		return a.acquireInQueue(ctx)
	}
	if err := a.run(ctx); err != nil {
		return nil, err
	}
	return a.newHold(ctx), nil
}

// run alternates between attempts and waiting. Between them it holds nothing.
func (a *acquisition) run(ctx context.Context) error {
	for {
		failure := a.attempt(ctx)
		if failure == nil {
			return nil
		}
		if err := a.rollBack(ctx); err != nil {
			return join(retry.WithCause(ctx, failure), err)
		}
		if err := a.await(ctx, failure); err != nil {
			return join(err, a.giveUp(ctx))
		}
	}
}

// attempt takes the records one after the other. It may fail with some of them taken.
func (a *acquisition) attempt(ctx context.Context) error {
	for _, c := range a.claims {
		if err := a.take(ctx, c); err != nil {
			return err
		}
		if err := a.prove(ctx, c); err != nil {
			return err
		}
	}
	// Only a lease can have gone stale while the records were taken.
	if err := a.renewIfStale(ctx); err != nil {
		return err
	}
	return context.Cause(ctx)
}

// take gets our record into one store, or finds who is in the way.
func (a *acquisition) take(ctx context.Context, c *claim) error {
	// An unproved store may ignore the create's condition and overwrite someone's lock,
	// so we read first.
	mustRead := !c.store.Trusted && !c.store.createProved.Load()
	budget := a.retry.Start()
	for vanished := 0; ; {
		var readErr error
		if mustRead {
			// Without s3:ListBucket, S3 answers 403 for a missing key. So after a denied read
			// we try the create, and its answer tells whether the lock is free.
			if readErr = c.readBack(ctx); denied(readErr) {
				c.seen = sighting{}
			} else if readErr != nil {
				return readErr
			}
		}
		// The read may show that an earlier write of ours has landed. In the table that counts
		// only if it belongs with the lockfile that we have now, and not with an earlier attempt's.
		if c.held() && sameAttempt(c.current.Record, a.claims[0].current.Record) {
			return nil
		}
		if a.blocked() {
			return a.heldError(ctx)
		}
		if vanished >= maxVanished {
			return a.noHolderError(c, readErr)
		}
		// Only a supervisor is asked, and only if the write replaces an expired record.
		if err := a.askToTakeOver(ctx, c); err != nil {
			return err
		}

		err := c.put(ctx, a.nextWrite(c), writeTimeout)
		switch {
		case err == nil:
			return nil
		case errors.Is(err, ErrRefused):
			if vanished++; vanished > 2 {
				_ = a.clock.Sleep(ctx, a.clock.Between(0, minPoll)) // The next request reports a cancellation.
			}
		case !budget.Again(ctx, err):
			return err
		}
		mustRead = true
	}
}

// nextWrite returns a create if the last read found nothing, and otherwise a swap that
// replaces what it found: an expired record, or an outdated one of ours.
func (a *acquisition) nextWrite(c *claim) write {
	w := write{Record: c.draft, ifRevision: c.seen.Revision, replaced: c.seen.Object}
	if c.held() {
		w = c.rewrite(c.revision)
	}
	if first := a.claims[0]; first.held() {
		w.Info = first.current.Info
	} else {
		w.Info.Created = a.clock.Now().Wall.UTC()
	}
	return w
}

// noHolderError explains a store that keeps refusing our write while no read shows a holder.
func (a *acquisition) noHolderError(c *claim, readErr error) error {
	if readErr != nil {
		return fmt.Errorf("%s seems to be locked, but the lock cannot be read: %w", a.url(a.key), readErr)
	}
	return fmt.Errorf("%w: %s is faulty: it refused the lock on %s %d times, and each time showed no holder",
		lock.ErrUnsafeStore, c.store.Kind, a.url(a.key), maxVanished)
}

// rollBack removes the records of a failed attempt. If it returns an error, the Lock call
// must end. That includes a delete with no answer from a store that is not trusted, since
// it could arrive late and remove the record of the next attempt.
func (a *acquisition) rollBack(ctx context.Context) error {
	// A plain lock always rolls back. A supervisor keeps a record that says that the last run did not finish.
	if a.mustLeaveMark() {
		return &lock.UnknownOutcomeError{ID: a.id(), Err: errMarkLeft}
	}
	var errs []error
	deleteInFlight, warn := false, a.retryWarning(ctx, a.key)
	for _, c := range slices.Backward(a.claims) {
		if c.held() || c.sent.unsure {
			if err := c.release(ctx, warn); !errors.Is(err, lock.ErrLost) {
				errs = append(errs, err)
			}
			deleteInFlight = deleteInFlight || c.removal.unanswered && !c.store.Trusted
			c.removal = removal{}
		}
	}
	if err := join(errs...); err != nil {
		return a.unknownOutcome(a.key, a.id(), false, err)
	}
	if deleteInFlight {
		return a.unknownOutcome(a.key, a.id(), true, errors.New("its roll-back got no answer"))
	}
	return nil
}

// giveUp ends a Lock call that has failed. It removes any write of ours that landed during
// the wait, and returns an unknown outcome if one is still in flight.
func (a *acquisition) giveUp(ctx context.Context) error {
	for _, c := range a.claims {
		c.sent.unsure = c.sent.unsure || c.hasWriteInFlight()
	}
	if err := a.rollBack(ctx); err != nil {
		return err
	}
	if slices.ContainsFunc(a.claims, (*claim).hasWriteInFlight) {
		return a.unknownOutcome(a.key, a.id(), true, errInFlight)
	}
	return nil
}

func (a *acquisition) id() string { return a.claims[0].draft.Info.ID }
