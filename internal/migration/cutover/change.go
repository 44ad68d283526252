package cutover

import (
	"context"
	"errors"
	"time"

	"github.com/statelock/statelock/internal/protocol"
	"github.com/statelock/statelock/lock"
)

const (
	// lease is how long a killed run's locks outlive it.
	lease = 10 * time.Second
	// deadRunWait is long enough for the two halves of a killed run's lock to expire in turn.
	deadRunWait = 3 * lease
	// maxTries bounds the attempts on a state that other runs keep locking, sealing or unsealing.
	maxTries = 3
)

var (
	errSealChanged = errors.New("another run keeps sealing or unsealing it")
	errRivalDigest = errors.New("a client that takes no lock wrote the state or its digest meanwhile")
)

// A lockedState is a state that no client can write: we have its lockfile, and the table
// has either our lock or a seal.
type lockedState struct {
	*Migrator
	key  string
	hold *protocol.Hold
	// seal has no records if the state is not sealed.
	seal lock.Entry
}

// Change locks the state that a backend with this key has, changes it if it still needs that,
// and unlocks it.
func (m *Migrator) Change(ctx context.Context, c Change, key string) (changed bool, err error) {
	s, err := m.checkAndLocate(ctx, key)
	if err == nil {
		m, err = m.underAlias(&s)
	}
	if err != nil {
		return false, err
	}
	h, err := m.take(ctx, c.Verb, s.Key)
	if err != nil {
		return false, err
	}
	switch c.Verb {
	case Repair:
		changed, err = h.repair(ctx, c.Orphans)
	case Unseal:
		changed, err = h.unseal(ctx)
	case Seal:
		if changed, err = h.dropDigest(ctx, false); err == nil && !h.seal.Sealed() {
			// Seal ends the hold. With the digest gone, an interrupt must not stop it.
			return true, exceptInFlight(h.hold.Seal(context.WithoutCancel(ctx)))
		}
	}
	return changed, h.release(ctx, err)
}

// take waits for the lock of another migrate run, dead or alive, and for no other.
func (m *Migrator) take(ctx context.Context, verb Verb, key string) (h *lockedState, err error) {
	for range maxTries {
		var seen lock.Entry
		if seen, err = m.dual.Inspect(ctx, key); err != nil {
			return nil, err
		}
		if HeldByOthers(seen) {
			seen.Records = seen.Holders()
			return nil, &lock.HeldError{Entry: seen}
		}
		req := lock.Request{Operation: verb.Operation(), Lease: lease}
		if len(seen.Holders()) > 0 {
			req.Wait = deadRunWait
		}
		h, err = m.lock(ctx, key, req, seen.Sealed())
		raced := errors.Is(err, lock.ErrHeld) || errors.Is(err, errSealChanged)
		if !raced || errors.Is(err, lock.ErrUnknownOutcome) {
			break
		}
	}
	return h, err
}

func (m *Migrator) lock(ctx context.Context, key string, req lock.Request, sealed bool) (_ *lockedState, err error) {
	h := &lockedState{Migrator: m, key: key}
	if !sealed {
		h.hold, err = m.dual.LockToWrite(ctx, key, req)
		return h, err
	}
	if h.hold, err = m.lockfiles.LockToWrite(ctx, key, req); err != nil {
		return nil, err
	}
	// A seal changes only under the lockfile, so what is read now stays true until we unlock.
	if h.seal, err = m.items.Inspect(ctx, key); err == nil && !h.seal.Sealed() {
		err = errSealChanged
	}
	if err != nil {
		return nil, h.release(ctx, err)
	}
	return h, nil
}

// release unlocks, and returns failure. An error of the unlock's comes first, unless it is a loss
// that failure reports already.
func (h *lockedState) release(ctx context.Context, failure error) error {
	if err := exceptInFlight(h.hold.Unlock(ctx)); err != nil && !errors.Is(failure, err) {
		return errors.Join(err, failure)
	}
	return failure
}

// exceptInFlight passes over an error that says no more than that an unanswered write
// could bring our lock back. The change is made, and the next run takes such a lock over.
func exceptInFlight(err error) error {
	if unknown, alone := err.(*lock.UnknownOutcomeError); alone && unknown.InFlight { //nolint:errorlint // Joined to another, it is a failure.
		return nil
	}
	return err
}

// dropDigest removes the digest. That of a missing state goes only if orphans is set.
func (h *lockedState) dropDigest(ctx context.Context, orphans bool) (changed bool, err error) {
	recorded, err := h.states.StoredDigest(ctx, h.key)
	if err != nil {
		return false, err
	}
	if recorded != "" && !orphans {
		if etag, sum, err := h.checksum(ctx, h.key); err != nil {
			return false, err
		} else if known := etag == "" || sum != ""; known && Compare(recorded, sum) == DigestOrphan {
			return false, ErrOrphan
		}
	}
	return recorded != "", h.setDigest(ctx, "")
}

func (h *lockedState) repair(ctx context.Context, orphans bool) (changed bool, err error) {
	if h.seal.Sealed() {
		// The clients of a sealed state keep no digest, so a new one would go stale again.
		return h.dropDigest(ctx, orphans)
	}
	sum, err := h.states.Hash(ctx, h.key)
	if err != nil {
		return false, err
	}
	recorded, err := h.states.StoredDigest(ctx, h.key)
	if err != nil {
		return false, err
	}
	switch digest := Compare(recorded, sum); {
	case digest == DigestMatches, digest == DigestNone && NoState(sum):
		return false, nil
	case digest == DigestOrphan && !orphans:
		return false, ErrOrphan
	}
	return true, h.setDigest(ctx, sum)
}

// unseal writes the digest while the seal still keeps table clients from reading it.
func (h *lockedState) unseal(ctx context.Context) (changed bool, err error) {
	if !h.seal.Sealed() {
		return false, nil
	}
	sum, err := h.states.Hash(ctx, h.key)
	if err == nil {
		err = h.setDigest(ctx, sum)
	}
	if err != nil {
		return false, err
	}
	return true, h.items.RemoveSeal(h.hold.Context(), h.seal)
}

// setDigest replaces the digest, or removes it if there is no state or an empty one.
// Once it has begun, only the loss of the lock stops it.
func (h *lockedState) setDigest(ctx context.Context, sum string) error {
	if err := h.hold.Check(ctx); err != nil {
		return err
	}
	ctx, states := h.hold.Context(), h.states
	if err := states.DeleteDigest(ctx, h.key); err != nil || NoState(sum) {
		return err
	}
	added, err := states.AddDigest(ctx, h.key, sum)
	if err == nil && !added {
		return errRivalDigest
	}
	return err
}
