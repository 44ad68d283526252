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

func (e *checker) placeChecker(place probe.Place, prefix, skipReason string) *placeChecker {
	s := &placeChecker{
		checker: e, place: place, store: e.scratch.Store(place), prefix: prefix, skipReason: skipReason,
		noun: "lockfiles", put: "s3:PutObject", get: "s3:GetObject", delete: "s3:DeleteObject",
	}
	switch place {
	case probe.State:
		s.noun = "states"
	case probe.Item:
		s.noun, s.put, s.get, s.delete = "lock items", "dynamodb:PutItem", "dynamodb:GetItem", "dynamodb:DeleteItem"
	default:
	}
	return s
}

// checkAccess checks the three permissions. Nothing is written where it could not be removed.
func (s *placeChecker) checkAccess(ctx context.Context) {
	status := s.check(ctx, s.prefix+"delete", s.skipReason, s.mayDelete)
	unreadable := s.skipReason
	if status != OK && s.skipReason == "" {
		s.skipReason = "without " + s.delete + ", a scratch key could not be removed"
	}
	if s.check(ctx, s.prefix+"put", s.skipReason, s.mayPut) != OK && s.skipReason == "" {
		s.skipReason = "it needs " + s.put
	}
	if s.check(ctx, s.prefix+"get", unreadable, s.mayGet) != OK && s.skipReason == "" {
		s.skipReason = "it needs " + s.get
	}
}

// permission judges the outcome of a request that needed action. Locks need no
// permission on states.
func (s *placeChecker) permission(action string, err error) (Check, error) {
	switch {
	case err == nil:
		return passed(action + " is allowed on " + s.noun), nil
	case errors.Is(err, lock.ErrNoBucket) || errors.Is(err, lock.ErrNoTable):
		return failure(err.Error(), s.setupAdvice()), nil
	case !probe.Denied(err):
		return Check{}, err
	}
	found := failure(err.Error(), fmt.Sprintf("Allow %s, %s and %s on %s, and on the scratch keys %s.",
		s.get, s.put, s.delete, s.noun, s.scratch.Pattern()))
	if s.place == probe.State {
		found.Status, found.Advice = Warning, "To read and write states, allow "+s.get+" and "+s.put+" on them."
	}
	return found, nil
}

func (s *placeChecker) mayDelete(ctx context.Context) (Check, error) {
	err := s.scratch.TryDelete(ctx, s.place)
	if s.place == probe.State && probe.Denied(err) {
		return Check{}, err // Only deleting a workspace needs it, and many policies leave it out.
	}
	if probe.Denied(err) {
		if exact, err := s.policyMayNameExactKeys(ctx); err != nil {
			return Check{}, err
		} else if exact {
			s.scratchDenied, s.skipReason = true, noScratchKeys
			return Check{Status: NotChecked, Detail: s.delete + " is denied on scratch keys, but the real lock can be read",
				Advice: fmt.Sprintf("Allow %s, %s and %s on the scratch keys %s, or run doctor with a role that has them.",
					s.get, s.put, s.delete, s.scratch.Pattern())}, nil
		}
	}
	found, err := s.permission(s.delete, err)
	if found.Status == Failed {
		found = found.breaks(noAccident, "a lock could not be removed again")
	}
	return found, err
}

// policyMayNameExactKeys reports whether the policy may allow the target's own lock although
// it denies the scratch keys. The sign is that the lock can be read, and they cannot.
func (s *placeChecker) policyMayNameExactKeys(ctx context.Context) (bool, error) {
	if s.Key == "" {
		return false, nil // A policy for a prefix must allow every key under it.
	}
	if _, err := s.store.Read(ctx, s.Key); probe.Denied(err) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	if s.place == probe.Lockfile && s.backend.Bucket().OnAWS() {
		return true, nil // AWS answers 404 for any missing key if s3:ListBucket is allowed, so a read proves nothing.
	}
	if _, err := s.store.Read(ctx, s.scratch.Key()); !probe.Denied(err) {
		return false, err
	}
	return true, nil
}

func (s *placeChecker) mayPut(ctx context.Context) (Check, error) {
	var err error
	key, r := s.scratch.Key(), probe.Record()
	if s.place == probe.State {
		err = s.scratch.Overwrite(ctx, key, r) // As Terraform writes them.
	} else {
		_, err = s.store.Put(ctx, key, r, "")
	}
	switch {
	case errors.Is(err, lock.ErrUnsafeStore) || errors.Is(err, protocol.ErrRefused):
		return s.cannotCreate("the store rejects a conditional create of a new key: " + err.Error()), nil
	case err == nil:
		s.written, s.nonce = key, r.Nonce
	}
	return s.permission(s.put, err)
}

func (s *placeChecker) mayGet(ctx context.Context) (Check, error) {
	if s.written == "" {
		_, err := s.store.Read(ctx, s.scratch.Key())
		if s.place != probe.Item && probe.Denied(err) {
			return skipped("reading a missing key was denied, which a lack of s3:ListBucket causes too"), nil
		}
		return s.permission(s.get, err)
	}
	found, err := s.store.Read(ctx, s.written)
	if err == nil && found.Nonce != s.nonce {
		const why = "a read does not return what was just written"
		advice := useAnotherStore
		if s.place != probe.Item && !found.Exists() {
			advice = "If the bucket is new, wait: " + probe.NewlyVersioned + ". Otherwise use another store."
		}
		if s.place == probe.State {
			return warning(why, advice).breaks(noLostUpdate, why), nil
		}
		return failure(why, advice).breaks(noAccident, why).breaks(noGuess, why), nil
	}
	check, err := s.permission(s.get, err)
	if check.Status == Failed {
		check = check.breaks(noAccident, "a write whose reply is lost could not be read back")
	}
	return check, err
}

func (e *checker) setupAdvice() string {
	return "Check the name, the region and the account, or create it: " + e.SetupCommand
}
