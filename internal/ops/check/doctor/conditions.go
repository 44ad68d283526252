package doctor

import (
	"context"
	"errors"
	"fmt"

	"github.com/statelock/statelock/internal/ops/check/probe"
	"github.com/statelock/statelock/internal/protocol"
	"github.com/statelock/statelock/internal/retry"
	"github.com/statelock/statelock/lock"
)

const (
	useAnotherStore      = "Upgrade the server, or use another store."
	useTable             = "Upgrade the server, or lock with a DynamoDB table alone (dynamodb_table without use_lockfile)."
	stayOnTable          = "Keep locking with the table: do not move to use_lockfile until the server enforces conditional writes."
	unguardedStateWrites = "a state write can only read, compare and overwrite, so it can miss a writer that holds no lock"
)

// conditionChecks are what a store must pass to be trusted.
var conditionChecks = []string{"create", "race", "swap", "swap_absent", "conditional_delete"}

func (p *placeChecker) checkConditions(ctx context.Context) {
	for i, try := range []func(context.Context) (Check, error){p.create, p.race, p.swap, p.swapAbsent, p.conditionalDelete} {
		p.check(ctx, p.prefix+conditionChecks[i], p.skipReason, func(ctx context.Context) (Check, error) {
			found, err := try(ctx)
			if rejected(err) {
				return skipped("the store rejected a write that this check needs first"), nil
			}
			return found, err
		})
	}
}

// rejected reports whether a write failed on its condition, or for having one.
func rejected(err error) bool {
	return errors.Is(err, protocol.ErrRefused) || errors.Is(err, lock.ErrUnsafeStore)
}

// write puts a fresh record. It waits out a limit on the writes to one key, which
// starting the check again would only meet again.
func (p *placeChecker) write(ctx context.Context, key, ifRevision string) (string, error) {
	for budget := p.backend.Retry().Start(); ; {
		revision, err := p.store.Put(ctx, key, probe.Record(), ifRevision)
		if fault := retry.FaultOf(err); !fault.Throttled || fault.Effect != retry.NotApplied || !budget.Again(ctx, err) {
			return revision, err
		}
	}
}

// existingRecord returns a key that has a record, its revision, and a revision that it does not have.
func (p *placeChecker) existingRecord(ctx context.Context) (key, right, wrong string, err error) {
	if wrong, err = p.write(ctx, p.scratch.Key(), ""); err == nil {
		key = p.scratch.Key()
		right, err = p.write(ctx, key, "")
	}
	return key, right, wrong, err
}

func (p *placeChecker) cannotCreate(detail string) Check {
	switch p.place {
	case probe.State:
		return warning(detail, stayOnTable).limits(noLostUpdate, unguardedStateWrites)
	case probe.Item:
		return failure(detail, useAnotherStore).breaks(exclusion, "two clients can hold one lock")
	default:
		return failure(detail, useTable).breaks(exclusion, "lockfiles do not keep a second client out").
			breaks(noLostUpdate, "a write of a new state can replace another")
	}
}

func (p *placeChecker) create(ctx context.Context) (Check, error) {
	key := p.scratch.Key()
	_, err := p.write(ctx, key, "")
	if rejected(err) {
		return p.cannotCreate("the store rejects a conditional create of a new key: " + err.Error()), nil
	} else if err != nil {
		return Check{}, err
	}
	switch _, err = p.write(ctx, key, ""); {
	case err == nil:
		return p.cannotCreate("a second create-if-absent overwrote the first"), nil
	case errors.Is(err, protocol.ErrRefused):
		return passed("a second create-if-absent is refused"), nil
	}
	return Check{}, err
}

func (p *placeChecker) cannotSwap(detail string) Check {
	switch p.place {
	case probe.State:
		return warning(detail, stayOnTable).limits(noLostUpdate, unguardedStateWrites)
	case probe.Item:
		return warning(detail, "On this table, do not use leases, which lockctl wrap and run take.").
			breaks(onlyLeasesExpire, "leases cannot be renewed or taken over safely")
	default:
		return warning(detail, "Upgrade the server to use leases (lockctl wrap and run) or the library's state writes.").
			limits(onlyLeasesExpire, "leases do not work here").limits(noLostUpdate, "the library cannot write states here")
	}
}

func (p *placeChecker) swap(ctx context.Context) (Check, error) {
	key, right, wrong, err := p.existingRecord(ctx)
	if errors.Is(err, lock.ErrUnsafeStore) {
		return p.cannotSwap("the store does not implement conditional writes"), nil
	} else if err != nil {
		return Check{}, err
	}
	if _, err = p.write(ctx, key, wrong); err == nil {
		return p.cannotSwap("a conditional overwrite succeeded on the wrong version"), nil
	} else if !rejected(err) {
		return Check{}, err
	}
	if _, err = p.write(ctx, key, right); rejected(err) {
		return p.cannotSwap("a conditional overwrite of the right version was rejected: " + err.Error()), nil
	}
	return passed("a conditional overwrite succeeds only on the right version"), err
}

func (p *placeChecker) swapAbsent(ctx context.Context) (Check, error) {
	elsewhere, err := p.write(ctx, p.scratch.Key(), "")
	if err != nil {
		return Check{}, err
	}
	if _, err = p.write(ctx, p.scratch.Key(), elsewhere); errors.Is(err, protocol.ErrRefused) {
		return passed("a conditional overwrite of a missing key is refused"), nil
	}
	found := warning("a conditional overwrite of a missing key creates it", "")
	if p.place != probe.State {
		found.Advice = "After force-unlocking a lease whose holder is alive, check with lockctl show that the lock is gone."
		found = found.limits(noAccident, "a renewal brings back a lock that is force-unlocked between its read and its write")
	}
	return found, err
}

func (p *placeChecker) conditionalDelete(ctx context.Context) (Check, error) {
	key, right, wrong, err := p.existingRecord(ctx)
	if err != nil {
		return Check{}, err
	}
	switch err = p.store.Delete(ctx, key, wrong); {
	case err == nil || errors.Is(err, lock.ErrUnsafeStore):
		return p.ignoresDeleteConditions(), nil
	case !errors.Is(err, protocol.ErrRefused):
		return Check{}, err
	}
	err = p.store.Delete(ctx, key, right)
	if p.place != probe.Item && !p.backend.Bucket().ConditionalDeletes() {
		return p.ignoresDeleteConditions(), nil
	}
	if errors.Is(err, protocol.ErrRefused) {
		found := failure("a delete of the right version was refused", useAnotherStore)
		if p.place == probe.State {
			return warning(found.Detail, stayOnTable), nil
		}
		return found.breaks(noAccident, "a lock could not be removed again"), nil
	}
	return passed("a conditional delete succeeds only on the right version"), err
}

func (p *placeChecker) ignoresDeleteConditions() Check {
	const detail = "the store does not enforce conditional deletes"
	switch p.place {
	case probe.State:
		return warning(detail, "")
	case probe.Item:
		return failure(detail, useAnotherStore).breaks(noForeignRemoval, "a release removes whichever lock is there")
	default:
		return warning(detail, "Force-unlock only holders that are dead. To close the window, use a store that enforces If-Match on deletes.").
			limits(noForeignRemoval, "a delete that arrives after the lock has changed hands removes the new holder's lock")
	}
}

func (p *placeChecker) race(ctx context.Context) (Check, error) {
	switch race, err := p.store.Race(ctx); {
	case race.Winners > 1:
		return p.severalWinners(race), nil
	case race.Winners == 1 && retry.FaultOf(err).Throttled:
		return skipped("the store throttled the simultaneous clients"), nil
	case err != nil:
		return Check{}, err
	case race.Winners == 0:
		return p.cannotCreate(fmt.Sprintf("all %d simultaneous clients were refused a key that did not exist", race.Racers)), nil
	}
	return passed(fmt.Sprintf("exactly one of %d simultaneous clients created a key", probe.Racers)), nil
}

func (p *placeChecker) severalWinners(race probe.Race) Check {
	found := p.cannotCreate(fmt.Sprintf("%d of %d simultaneous clients created the same key", race.Winners, race.Racers))
	if p.report.status(p.prefix+"create") != OK {
		return found
	}
	if p.place != probe.Item {
		found.Detail += "; " + probe.SeveralPools
	}
	if p.place == probe.Lockfile {
		found.Advice = "Lock with a DynamoDB table alone (dynamodb_table without use_lockfile), or keep states on a server with one pool."
	}
	if p.place != probe.State {
		found = found.breaks(noGuess, "the store passes the check that a client makes before it locks")
	}
	return found
}
