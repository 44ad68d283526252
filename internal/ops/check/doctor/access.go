package doctor

import (
	"context"
	"errors"
	"fmt"

	"github.com/statelock/statelock/internal/ops/check/probe"
	"github.com/statelock/statelock/internal/protocol"
	"github.com/statelock/statelock/lock"
)

const noScratchKeys = "the policy does not allow scratch keys"

// A placeChecker checks one kind of record: lockfiles, states or the table's items.
type placeChecker struct {
	*checker
	place probe.Place
	store probe.Store
	// prefix starts the IDs of its checks, and noun is what it keeps.
	prefix, noun string
	// put, get and delete are the IAM actions.
	put, get, delete string
	// skipReason, once set, says why the remaining checks cannot be made.
	skipReason string
	// written and nonce are the key and the record of the write that was allowed.
	written, nonce string
}

func (c *checker) placeChecker(place probe.Place, prefix, skipReason string) *placeChecker {
	p := &placeChecker{
		checker: c, place: place, store: c.scratch.Store(place), prefix: prefix, skipReason: skipReason,
		noun: "lockfiles", put: "s3:PutObject", get: "s3:GetObject", delete: "s3:DeleteObject",
	}
	switch place {
	case probe.State:
		p.noun = "states"
	case probe.Item:
		p.noun, p.put, p.get, p.delete = "lock items", "dynamodb:PutItem", "dynamodb:GetItem", "dynamodb:DeleteItem"
	default:
	}
	return p
}

// checkAccess checks the three permissions. Nothing is written where it could not be removed.
func (p *placeChecker) checkAccess(ctx context.Context) {
	status := p.check(ctx, p.prefix+"delete", p.skipReason, p.mayDelete)
	skipRead := p.skipReason // A read needs no write before it, so it is tried even if deletes or writes are denied.
	if status != OK && p.skipReason == "" {
		p.skipReason = "without " + p.delete + ", a scratch key could not be removed"
	}
	if p.check(ctx, p.prefix+"put", p.skipReason, p.mayPut) != OK && p.skipReason == "" {
		p.skipReason = "it needs " + p.put
	}
	if p.check(ctx, p.prefix+"get", skipRead, p.mayGet) != OK && p.skipReason == "" {
		p.skipReason = "it needs " + p.get
	}
}

// permission judges the outcome of a request that needed action. Locks need no
// permission on states.
func (p *placeChecker) permission(action string, err error) (Check, error) {
	switch {
	case err == nil:
		return passed(action + " is allowed on " + p.noun), nil
	case errors.Is(err, lock.ErrNoBucket) || errors.Is(err, lock.ErrNoTable):
		return failure(err.Error(), p.setupAdvice()), nil
	case !probe.Denied(err):
		return Check{}, err
	}
	found := failure(err.Error(), fmt.Sprintf("Allow %s, %s and %s on %s, and on the scratch keys %s.",
		p.get, p.put, p.delete, p.noun, p.scratch.Pattern()))
	if p.place == probe.State {
		found.Status, found.Advice = Warning, "To read and write states, allow "+p.get+" and "+p.put+" on them."
	}
	return found, nil
}

func (p *placeChecker) mayDelete(ctx context.Context) (Check, error) {
	err := p.scratch.TryDelete(ctx, p.place)
	if p.place == probe.State && probe.Denied(err) {
		return Check{}, err // Only deleting a workspace needs it, and many policies leave it out.
	}
	if probe.Denied(err) {
		if exact, err := p.policyMayNameExactKeys(ctx); err != nil {
			return Check{}, err
		} else if exact {
			p.scratchDenied, p.skipReason = true, noScratchKeys
			return Check{Status: NotChecked, Detail: p.delete + " is denied on scratch keys, but the real lock can be read",
				Advice: fmt.Sprintf("Allow %s, %s and %s on the scratch keys %s, or run doctor with a role that has them.",
					p.get, p.put, p.delete, p.scratch.Pattern())}, nil
		}
	}
	found, err := p.permission(p.delete, err)
	if found.Status == Failed {
		found = found.breaks(noAccident, "a lock could not be removed again")
	}
	return found, err
}

// policyMayNameExactKeys reports whether the policy may allow the target's own lock although
// it denies the scratch keys. The sign is that the lock can be read, and they cannot.
func (p *placeChecker) policyMayNameExactKeys(ctx context.Context) (bool, error) {
	if p.Key == "" {
		return false, nil // A policy for a prefix must allow every key under it.
	}
	if _, err := p.store.Read(ctx, p.Key); probe.Denied(err) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	if p.place == probe.Lockfile && p.backend.Bucket().OnAWS() {
		return true, nil // AWS answers 404 for any missing key if s3:ListBucket is allowed, so a read proves nothing.
	}
	if _, err := p.store.Read(ctx, p.scratch.Key()); !probe.Denied(err) {
		return false, err
	}
	return true, nil
}

func (p *placeChecker) mayPut(ctx context.Context) (Check, error) {
	var err error
	key, r := p.scratch.Key(), probe.Record()
	if p.place == probe.State {
		err = p.scratch.Overwrite(ctx, key, r) // As Terraform writes them.
	} else {
		_, err = p.store.Put(ctx, key, r, "")
	}
	switch {
	case errors.Is(err, lock.ErrUnsafeStore) || errors.Is(err, protocol.ErrRefused):
		return p.cannotCreate("the store rejects a conditional create of a new key: " + err.Error()), nil
	case err == nil:
		p.written, p.nonce = key, r.Nonce
	}
	return p.permission(p.put, err)
}

func (p *placeChecker) mayGet(ctx context.Context) (Check, error) {
	if p.written == "" {
		_, err := p.store.Read(ctx, p.scratch.Key())
		if p.place != probe.Item && probe.Denied(err) {
			return skipped("reading a missing key was denied, which a lack of s3:ListBucket causes too"), nil
		}
		return p.permission(p.get, err)
	}
	found, err := p.store.Read(ctx, p.written)
	if err == nil && found.Nonce != p.nonce {
		const why = "a read does not return what was just written"
		advice := useAnotherStore
		if p.place != probe.Item && !found.Exists() {
			advice = "If the bucket is new, wait: " + probe.NewlyVersioned + ". Otherwise use another store."
		}
		if p.place == probe.State {
			return warning(why, advice).breaks(noLostUpdate, why), nil
		}
		return failure(why, advice).breaks(noAccident, why).breaks(noGuess, why), nil
	}
	check, err := p.permission(p.get, err)
	if check.Status == Failed {
		check = check.breaks(noAccident, "a write whose reply is lost could not be read back")
	}
	return check, err
}

func (c *checker) setupAdvice() string {
	return "Check the name, the region and the account, or create it: " + c.SetupCommand
}
