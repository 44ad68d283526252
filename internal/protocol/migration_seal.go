package protocol

import (
	"context"
	"errors"
	"fmt"

	"github.com/google/uuid"

	"github.com/statelock/statelock/internal/record"
	"github.com/statelock/statelock/lock"
)

const (
	// SealOperation is the Operation of a seal.
	SealOperation = "statelock-seal"
	// sealAdvice is what an old checkout shows its user.
	sealAdvice = "This state has moved to S3 lockfiles. Remove dynamodb_table from the backend " +
		"configuration and set use_lockfile = true. Do not force-unlock this lock."
)

// Seal ends a dual hold as Unlock does, except that its record in the table turns
// into a seal. The caller deletes the digest first.
func (h *Hold) Seal(ctx context.Context) error {
	if len(h.claims) != 2 {
		return fmt.Errorf("%w: sealing needs both the lockfile and the table", lock.ErrInvalid)
	}
	checked := h.Check(ctx)
	h.finishing.lock()
	defer h.finishing.unlock()
	if h.finished {
		return h.Err()
	}
	lost := h.stop(nil)
	if lost != nil {
		return h.release(ctx, lost)
	}
	if checked != nil {
		return join(checked, h.release(ctx, nil))
	}
	item := h.claims[1]
	err := item.seal(ctx)
	if err == nil {
		// The table has the seal now. Forget its revision, so that the release does not delete it.
		item.revision, item.removal.done = "", true
	}
	// A seal that seemed to fail may have landed, and the release then finds it.
	switch released := h.release(ctx, nil); {
	case err == nil || item.sawOwnSeal():
		return released
	case errors.Is(released, lock.ErrUnknownOutcome):
		return join(err, released)
	}
	return err
}

func (c *claim) sawOwnSeal() bool { return c.seen.Seal && c.seen.Nonce == c.removal.sealNonce }

// seal swaps our record for a seal, which has its own nonce so that no delete
// meant for the hold can remove it.
func (c *claim) seal(ctx context.Context) error {
	c.removal.sealNonce = uuid.NewString()
	seal := record.Record{Info: c.current.Info, Nonce: c.removal.sealNonce, Seal: true}
	seal.Info.ID, seal.Info.Operation, seal.Info.Info = uuid.NewString(), SealOperation, sealAdvice
	unknown := func(cause error) error {
		return fmt.Errorf("%w: %s may or may not be sealed: %w", lock.ErrUnknownOutcome, c.url(c.key), cause)
	}
	budget := c.retry.Start()
	for {
		err := c.put(ctx, write{Record: seal, ifRevision: c.revision}, writeTimeout)
		if err == nil {
			return nil
		}
		if readErr := c.readBack(ctx); readErr != nil {
			return unknown(join(err, readErr))
		}
		switch {
		case c.sawOwnSeal():
			return nil
		case !c.held():
			return c.lost(c.seen.Object)
		case errors.Is(err, ErrRefused):
			err = errLateRenewal
		}
		if !budget.Again(ctx, err) {
			if c.hasWriteInFlight() {
				return unknown(err)
			}
			return err
		}
	}
}

// RemoveSeal removes the seal in an entry, if it is still there. The caller holds
// the lockfile and has written a right digest.
func (l *Locker) RemoveSeal(ctx context.Context, seen lock.Entry) error {
	if err := l.checkEntry(seen); err != nil {
		return err
	}
	for _, r := range seen.Records {
		if r.Status != lock.StatusSealed {
			continue
		}
		survivor, err := l.breakRecord(ctx, seen.Key, r)
		if err != nil && !errors.Is(err, errNotThere) {
			return err
		}
		if survivor != nil && survivor.Status == lock.StatusSealed {
			return &lock.HeldError{Entry: l.entry(seen.Key, *survivor)}
		}
	}
	return nil
}
