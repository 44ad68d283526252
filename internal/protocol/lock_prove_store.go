package protocol

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/statelock/statelock/internal/retry"
	"github.com/statelock/statelock/lock"
)

// WrongRevision is a well-formed ETag that no record has.
const WrongRevision = `"00000000000000000000000000000000"`

// prove checks that a store that is not trusted refuses false conditions and accepts true
// ones. It rewrites the record just taken, so it needs no further permission. A Locker
// remembers a proof that passed, and repeats one that failed.
func (a *acquisition) prove(ctx context.Context, c *claim) error {
	if c.store.Warning != "" && !c.store.createProved.Load() {
		c.log.WarnContext(ctx, c.store.Warning, "state", c.url(c.key))
	}
	if c.store.Trusted {
		c.store.createProved.Store(true)
		return nil
	}
	if !c.store.createProved.Load() {
		if err := c.expectRefusal(ctx, "", "If-None-Match"); err != nil {
			return err
		}
		c.store.createProved.Store(true)
	}
	tookOver := c.current.replaced.Nonce != ""
	if (a.needSwap || tookOver) && !c.store.swapProved.Load() {
		// The true condition goes first, because it finds out whether the store wants ETags
		// quoted. A store that refuses our form of ETag would seem to pass the false one.
		if err := c.expectAcceptance(ctx); err != nil {
			return err
		}
		if err := c.expectRefusal(ctx, WrongRevision, "If-Match"); err != nil {
			return err
		}
		c.store.swapProved.Store(true)
	}
	return nil
}

// expectAcceptance rewrites our record on a condition that is true, as a renewal will.
// A refusal counts against the store only if the record turns out to be unchanged.
func (c *claim) expectAcceptance(ctx context.Context) error {
	budget := c.retry.Start()
	for refusals := 0; refusals < 2; {
		ifRevision := c.revision
		err := c.put(ctx, c.rewrite(ifRevision), writeTimeout)
		refused := errors.Is(err, ErrRefused)
		switch {
		case err == nil:
			return nil
		case errors.Is(err, lock.ErrUnsafeStore):
			return cmp.Or(retry.FaultOf(err).Err, err) // The store is unsafe, whether or not the write was applied.
		case !refused && !budget.Again(ctx, err):
			return retry.WithCause(ctx, err)
		}
		if err := c.stillHeld(ctx); err != nil {
			return err
		}
		if refused && c.revision == ifRevision {
			refusals++
		}
	}
	return fmt.Errorf("%w: it refuses If-Match on %s even when it is true, so no lease could be renewed and no state written; "+
		"upgrade the server, or lock with a DynamoDB table", lock.ErrUnsafeStore, c.url(c.key))
}

// expectRefusal rewrites our record on a condition that is false. One acceptance proves
// nothing, since a force-unlock just before makes a create's condition true. Two do.
func (c *claim) expectRefusal(ctx context.Context, ifRevision, header string) error {
	budget := c.retry.Start()
	for accepted := 0; accepted < 2; {
		before := c.current.Serial
		err := c.put(ctx, c.rewrite(ifRevision), writeTimeout)
		if errors.Is(err, ErrRefused) {
			return nil
		}
		if err != nil {
			// The failure proves nothing, but a read shows whether the write was accepted.
			if !budget.Again(ctx, err) {
				return retry.WithCause(ctx, err)
			}
			if err := c.stillHeld(ctx); err != nil {
				return err
			}
		}
		if c.current.Serial != before {
			accepted++
		}
	}
	return fmt.Errorf("%w: it ignores %s on %s, so two clients could hold the lock at once; upgrade the server, or lock with a DynamoDB table",
		lock.ErrUnsafeStore, header, c.url(c.key))
}
