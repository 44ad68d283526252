package protocol

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/statelock/statelock/internal/record"
	"github.com/statelock/statelock/internal/retry"
	"github.com/statelock/statelock/internal/text"
	"github.com/statelock/statelock/lock"
)

// Resume continues a lock by swapping each record for one with a fresh nonce. The first
// record decides between two that resume at once: in dual mode that is the lockfile, and
// the table's item goes to whoever has it.
//
//	What a read finds                      Next step
//	─────────────────────────────────────  ─────────────────────────────────────────────
//	our nonce                              done with this record
//	the nonce that was there at the start  swap: its holder has only renewed it
//	that lock under a third nonce
//	  in the first record                  ErrLost. The rival keeps what we have swapped
//	  in the second                        swap, if a later read shows the first as ours
//	another lock, a seal, or no record     ErrLost. What we have swapped is released, since
//	                                       the earlier holder can no longer do that
//
// Any other failure removes nothing. The lock keeps its ID, so it can be resumed again.

// A resumption is one Resume call.
type resumption struct {
	*acquisition
	// earlier are the records as they were first read, one for each claim.
	earlier []record.Record
}

// Resume continues the lock on key that has req's ID, under req's lease.
func (l *Locker) Resume(ctx context.Context, key string, req lock.Request) (*Hold, error) {
	if req.ID == "" {
		return nil, fmt.Errorf("%w: the request has no ID, which says what lock to resume", lock.ErrInvalid)
	}
	draft, err := l.draft(key, lock.Request{ID: req.ID, Wait: req.Wait, Lease: req.Lease})
	if err != nil {
		return nil, err
	}
	r := resumption{l.newAcquisition(key, draft, true), make([]record.Record, len(l.stores))}
	if err := r.find(ctx); err != nil {
		return nil, err
	}
	if err := r.swapAll(ctx); err != nil {
		return nil, r.fail(ctx, retry.WithCause(ctx, err))
	}
	return r.newHold(ctx), nil
}

// ResumeHold is Resume for the public Lockers, which return the interface.
func (l *Locker) ResumeHold(ctx context.Context, key string, req lock.Request) (lock.Hold, error) {
	return asInterface(l.Resume(ctx, key, req))
}

// find reads the records, which must all be the lock that was asked for. The lockfile is
// read last, so that its swap follows at once: on MinIO that would recreate one that has gone.
func (r resumption) find(ctx context.Context) error {
	for i, c := range slices.Backward(r.claims) {
		if err := c.readBack(ctx); err != nil {
			return err
		}
		r.earlier[i] = c.seen.Record
	}
	for _, c := range r.claims {
		if !r.isThatLock(c.seen.Object) {
			return join(r.notThere(c), r.halfLeft(c))
		}
		if c.draft.Lease > 0 && record.IsTimed(c.seen.Info) {
			return fmt.Errorf("%w: the lock on %s is from lockctl lock --for, and its end cannot be put off by a lease", lock.ErrInvalid, r.url(r.key))
		}
		c.draft.Info = c.seen.Info
		if err := checkSize(c.draft); err != nil {
			return err
		}
	}
	return nil
}

// isThatLock compares the time of creation too, since a caller may use one ID again and again.
func (r resumption) isThatLock(o Object) bool {
	return o.Exists() && !o.Seal && o.Info.ID == r.id() && o.Info.Created.Equal(r.earlier[0].Info.Created)
}

func (r resumption) swapAll(ctx context.Context) error {
	for _, c := range r.claims {
		if err := r.swap(ctx, c); err != nil {
			return err
		}
		if err := r.prove(ctx, c); err != nil {
			return err
		}
	}
	if len(r.claims) > 1 {
		if err := r.claims[0].stillHeld(ctx); err != nil {
			return err
		}
	}
	return r.renewIfStale(ctx)
}

// swap replaces the record that c last read by ours.
func (r resumption) swap(ctx context.Context, c *claim) error {
	first, budget := r.claims[0], r.retry.Start()
	for refusals := 0; !c.held(); {
		if !r.isThatLock(c.seen.Object) || c == first && r.hasRival(0) {
			return errInterrupted
		}
		if refusals == maxVanished {
			return fmt.Errorf("%w: %s refused %d times to replace the lock on %s, each time just after it had shown it",
				lock.ErrUnsafeStore, c.store.Kind, refusals, r.url(r.key))
		}
		c.sent.serial = max(c.sent.serial, c.seen.Serial) // A guest takes a lower serial for a late write.
		switch err := c.put(ctx, write{Record: c.draft, ifRevision: c.seen.Revision}, writeTimeout); {
		case err == nil:
			return nil
		case errors.Is(err, ErrRefused):
			refusals++
		case !budget.Again(ctx, err):
			return err
		}
		if err := c.readBack(ctx); err != nil {
			return err
		}
		if c != first && !c.held() {
			if err := first.stillHeld(ctx); err != nil {
				return err
			}
		}
	}
	return nil
}

// hasRival reports whether the latest read of a record shows that another process has resumed it.
func (r resumption) hasRival(i int) bool {
	c := r.claims[i]
	return r.isThatLock(c.seen.Object) && !c.owns(c.seen.Object) && c.seen.Nonce != r.earlier[i].Nonce
}

// fail ends a call whose swaps did not all succeed, as the table at the top of this file says.
func (r resumption) fail(ctx context.Context, cause error) error {
	for _, c := range r.claims {
		if c.seen.valid && !r.isThatLock(c.seen.Object) {
			return join(r.notThere(c), r.giveUp(ctx))
		}
	}
	for i := range r.claims {
		if r.hasRival(i) && errors.Is(cause, errInterrupted) {
			lost := r.lostError(r.key, "another process resumed it at the same time")
			if slices.ContainsFunc(r.claims, (*claim).mayRecreate) {
				return join(lost, r.unknownOutcome(r.key, r.id(), true, errInFlight))
			}
			return lost
		}
	}
	if slices.ContainsFunc(r.claims, func(c *claim) bool { return c.current.Nonce != "" || c.sent.unsure || c.hasWriteInFlight() }) {
		return r.unknownOutcome(r.key, r.id(), false, fmt.Errorf("it was not resumed, and can be tried again: %w", cause))
	}
	return cause
}

// mayRecreate reports whether a swap of ours could still land after the lock's release.
func (c *claim) mayRecreate() bool { return !c.store.Trusted && c.hasWriteInFlight() }

// notThere says what c found in the place of the lock.
func (r resumption) notThere(c *claim) error {
	found := "has no lock"
	if c.seen.Exists() {
		found = "shows that " + c.nameHolder(c.seen.Object)
	}
	return r.lostError(r.key, fmt.Sprintf("the lock with ID %s cannot be resumed, since %s %s", text.Escape(r.id()), c.store.Kind, found))
}

// halfLeft points out a half with the lock's ID beside the one that is missing, since it blocks others.
func (r resumption) halfLeft(missing *claim) error {
	for _, c := range r.claims {
		if c != missing && !c.seen.Seal && c.seen.Info.ID == r.id() {
			return fmt.Errorf("its half in %s stays until it expires or is force-unlocked", c.store.Kind)
		}
	}
	return nil
}

// Detach ends the hold and leaves its records in place, for a later Resume. If the hold
// is over already it returns lock.ErrLost, and Unlock is still due.
func (h *Hold) Detach() error {
	defer h.leavingQueue.Wait()
	h.finishing.lock()
	defer h.finishing.unlock()
	if h.stop(errDetached) != nil || !errors.Is(context.Cause(h.ctx), errDetached) {
		return h.Err()
	}
	if !h.finished && slices.ContainsFunc(h.claims, (*claim).mayRecreate) {
		h.locker.log.WarnContext(h.ctx, "a renewal got no answer; if it arrives after the lock's release, it brings the lock back",
			"state", h.locker.url(h.key), "id", h.info.ID)
	}
	h.finished = true
	h.notifyEnd(h.ctx, errDetached)
	return nil
}

var errDetached = fmt.Errorf("the hold was detached: %w", context.Canceled)

// Detach is Hold.Detach for the public Lockers, which are given the interface.
func (l *Locker) Detach(hold lock.Hold) error {
	h, ok := hold.(*Hold)
	if !ok || h.locker != l {
		return fmt.Errorf("%w: the hold did not come from this Locker's Lock or Resume", lock.ErrInvalid)
	}
	return h.Detach()
}
