// Package locktest has an in-memory [lock.Locker] for the tests of programs that
// embed statelock, and the suite that every Locker must pass.
package locktest

import (
	"errors"
	"testing"
	"time"

	"github.com/statelock/statelock/lock"
)

// patience bounds what must happen soon. It is generous, for loaded machines.
const patience = time.Minute

// Run checks the contract of [lock.Locker] in subtests, some of them parallel. Each calls open
// once, for a Locker on a store that has no locks and that no other subtest uses.
func Run(t *testing.T, open func(t *testing.T) lock.Locker) {
	t.Helper()
	for _, c := range checks {
		t.Run(c.name, func(t *testing.T) { c.run(suite{T: t, locker: open(t)}) })
	}
	// Parallel subtests start when the others have ended, so the requests of those cannot keep
	// a slow store from renewing a lease.
	for _, c := range leaseChecks {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			c.run(suite{T: t, locker: open(t)})
		})
	}
}

type check struct {
	name string
	run  func(suite)
}

var checks = []check{
	{"AHeldLockRefusesOthersAndNamesItsHolder", suite.refusesOthers},
	{"TheSameIDDoesNotShareALock", suite.sameID},
	{"KeysAreIndependentAndTakenLiterally", suite.keys},
	{"OneOfManyRacersWins", suite.racers},
	{"WaitersHoldOneAtATime", suite.waiters},
	{"AWaitEndsAtItsDeadline", suite.waitDeadline},
	{"AWaitEndsWithItsContext", suite.waitCancelled},
	{"AHoldOutlivesTheContextOfLock", suite.outlivesContext},
	{"UnlockTwiceSparesTheNextHolder", suite.unlockTwice},
	{"ADeposedHolderLearnsItAndSparesItsSuccessor", suite.deposed},
	{"ForceUnlockRemovesNothingNewer", suite.nothingNewer},
	{"ListIsSortedAndKeepsToItsPrefix", suite.list},
	{"BadRequestsAreRefusedAndLeaveNothing", suite.badRequests},
}

// leaseChecks wait for a lease to pass, so they run side by side.
var leaseChecks = []check{
	{"ALiveLeaseIsRenewedAndNeverTaken", suite.liveLease},
	{"ALeaseWaiterNeverTakesALockWithoutALease", suite.noLease},
	{"ForceUnlockEndsALeaseThatWasRenewedSince", suite.leaseForced},
}

// A suite is one subtest and its Locker.
type suite struct {
	*testing.T
	locker lock.Locker
}

func (s suite) lock(key string, req lock.Request) lock.Hold {
	s.Helper()
	hold, err := s.locker.Lock(s.Context(), key, req)
	if err != nil {
		s.Fatalf("Lock(%q): %v", key, err)
	}
	s.Cleanup(func() { _ = hold.Unlock(s.Context()) })
	return hold
}

func (s suite) inspect(key string) lock.Entry {
	s.Helper()
	entry, err := s.locker.Inspect(s.Context(), key)
	if err != nil {
		s.Fatalf("Inspect(%q): %v", key, err)
	}
	return entry
}

// want fails unless err matches target, which may be nil.
func (s suite) want(call string, err, target error) {
	s.Helper()
	if !errors.Is(err, target) {
		s.Fatalf("%s = %v, want %v", call, err, target)
	}
}

func (s suite) wantFree(key string) {
	s.Helper()
	if entry := s.inspect(key); entry.Status() != lock.StatusFree {
		s.Fatalf("%q is not free: %+v", key, entry)
	}
}

func (s suite) wantHolder(key string, hold lock.Hold) {
	s.Helper()
	entry := s.inspect(key)
	if entry.Status() != lock.StatusHeld || !sameInfo(entry.Records[0].Info, hold.Info()) {
		s.Fatalf("Inspect(%q) = %+v, want it held as %+v", key, entry, hold.Info())
	}
}

func sameInfo(a, b lock.Info) bool {
	sameTime := a.Created.Equal(b.Created)
	a.Created = b.Created
	return sameTime && a == b
}
