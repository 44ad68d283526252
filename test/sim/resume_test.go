package sim

import (
	"context"
	"errors"
	"sync"
	"testing"
	"time"

	"github.com/statelock/statelock/lock"
)

// arrivesAfter is the fate of a request that is slow on its way to the store.
func arrivesAfter(delay time.Duration) fate { return fate{faultSlow, delay, delay + 10*ms} }

func inEveryModeOnBothServers(t *testing.T, test func(*testing.T, scenario)) {
	onBothServers(t, func(t *testing.T, s server) {
		for _, m := range []mode{lockfileOnly, tableOnly, dual} {
			test(t, scenario{server: s, mode: m})
		}
	})
}

// detachedLock has A take a lock with the ID A1, and leave it in place.
func detachedLock(t *testing.T, w *world, lease time.Duration) bool {
	a := w.client("A", w.mode)
	return expect(t, "Lock", a.lock(a.ctx, lease, 0), nil) && expect(t, "Detach", a.detach(), nil)
}

// W waits from the start, and gets the lock only when B, three leases later, releases it.
func TestAWaiterNeverGetsInAcrossARestart(t *testing.T) {
	inEveryModeOnBothServers(t, func(t *testing.T, s scenario) {
		playScript(t, s, nil, func(w *world) {
			if !detachedLock(t, w, longestLease) {
				return
			}
			b, waiter := w.client("B", w.mode), w.client("W", w.mode)
			w.inFlight.Go(func() {
				if expect(t, "the waiter's Lock", waiter.lock(waiter.ctx, 0, time.Minute), nil) {
					expect(t, "the waiter's Unlock", waiter.unlock(), nil)
				}
			})
			w.sleepUntil(longestLease / 2)
			if expect(t, "Resume", b.resume(b.ctx, "A1", longestLease), nil) {
				w.sleepUntil(3 * longestLease)
				expect(t, "Unlock", b.unlock(), nil)
			}
			w.inFlight.Wait()
			if waiter.granted < 3*longestLease {
				t.Errorf("the waiter got in at %v", waiter.granted)
			}
		})
	})
}

func TestALockWhoseResumerCrashedBetweenTheHalvesBlocksAndCanBeResumed(t *testing.T) {
	onBothServers(t, func(t *testing.T, s server) {
		rules := []rule{{job: "B1", verb: put, place: atItem, nth: 1, fate: fate{faultDropped, 5 * ms, 5 * time.Second}}}
		w := playScript(t, scenario{server: s, mode: dual}, rules, func(w *world) {
			if !detachedLock(t, w, 0) {
				return
			}
			b, c := w.client("B", dual), w.client("C", dual)
			time.AfterFunc(time.Second, func() { b.crash(errCrashed) })
			expect(t, "B's Resume", b.resume(b.ctx, "A1", 0), errCrashed)
			for _, m := range []mode{lockfileOnly, tableOnly} {
				other := w.client("other", m)
				expect(t, "another's Lock", other.lock(other.ctx, 0, 0), lock.ErrHeld)
			}
			if expect(t, "C's Resume", c.resume(c.ctx, "A1", 0), nil) {
				expect(t, "Unlock", c.unlock(), nil)
			}
		})
		expectCounted(t, w, seenHalfResumed)
	})
}

// resumeTogether has B resume at once and C after delay, and expects only the winner to succeed.
func resumeTogether(t *testing.T, w *world, delay time.Duration, winner string) {
	if !detachedLock(t, w, 0) {
		return
	}
	var both sync.WaitGroup
	for name, delay := range map[string]time.Duration{"B": 0, "C": delay} {
		j := w.client(name, w.mode)
		both.Go(func() {
			time.Sleep(delay)
			err := j.resume(j.ctx, "A1", 0)
			if name != winner {
				expect(t, name+"'s Resume", err, lock.ErrLost)
			} else if expect(t, name+"'s Resume", err, nil) {
				w.sleepUntil(10 * time.Second)
				expect(t, name+"'s Unlock", j.unlock(), nil)
			}
		})
	}
	both.Wait()
}

// Both read A's record, and C's swap arrives first.
func TestOfTwoThatResumeTheSameRecordOnlyTheFirstSucceeds(t *testing.T) {
	inEveryModeOnBothServers(t, func(t *testing.T, s scenario) {
		rules := []rule{{job: "B1", verb: put, place: s.mode[0], nth: 1, fate: arrivesAfter(2 * time.Second)}}
		playScript(t, s, rules, func(w *world) { resumeTogether(t, w, 100*ms, "C") })
	})
}

// C takes the lockfile from B, whose swap of the item then arrives before C's, or after it.
func TestTheItemGoesToTheResumerThatHasTheLockfile(t *testing.T) {
	onBothServers(t, func(t *testing.T, s server) {
		for _, delay := range []time.Duration{10 * ms, 3 * time.Second} {
			rules := []rule{
				{job: "B1", verb: put, place: atItem, nth: 1, fate: arrivesAfter(3 * time.Second)},
				{job: "C1", verb: put, place: atItem, nth: 1, fate: arrivesAfter(delay)},
			}
			playScript(t, scenario{server: s, mode: dual}, rules, func(w *world) { resumeTogether(t, w, time.Second, "C") })
		}
	})
}

// A deletes its item after B has swapped the lockfile, which A then cannot delete.
func TestAResumeThatMeetsTheReleaseLeavesNoHalfBehind(t *testing.T) {
	onBothServers(t, func(t *testing.T, s server) {
		rules := []rule{{job: "B1", verb: put, place: atItem, nth: 1, fate: arrivesAfter(2 * time.Second)}}
		playScript(t, scenario{server: s, mode: dual}, rules, func(w *world) {
			a, b := w.client("A", dual), w.client("B", dual)
			if expect(t, "Lock", a.lock(a.ctx, 0, 0), nil) {
				w.inFlight.Go(func() {
					time.Sleep(time.Second)
					expect(t, "Unlock", a.unlock(), lock.ErrLost)
				})
				expect(t, "Resume", b.resume(b.ctx, "A1", 0), lock.ErrLost)
			}
		})
	})
}

// A renews between B's read and B's swap. It is supervised, and has a guest.
func TestAResumeDeposesAHolderThatIsRenewingButNotItsGuest(t *testing.T) {
	inEveryModeOnBothServers(t, func(t *testing.T, s scenario) {
		rules := []rule{{job: "B1", verb: put, place: s.mode[0], nth: 1, fate: arrivesAfter(time.Second)}}
		playScript(t, s, rules, func(w *world) {
			a, b := w.client("A", w.mode), w.client("B", w.mode)
			guest := a.newGuest(1)
			if !expect(t, "Lock", a.supervise(lock.MinLease, 0), nil) || !expect(t, "Join", guest.join(), nil) {
				return
			}
			err := b.resume(b.ctx, "A1", longestLease)
			time.Sleep(2 * time.Second)
			expect(t, "A's context", context.Cause(a.hold.Context()), lock.ErrLost)
			expect(t, "the guest's Confirm", guest.confirm(), nil)
			expect(t, "A's Detach", a.detach(), lock.ErrLost)
			expect(t, "A's Unlock", a.unlock(), lock.ErrLost)
			if expect(t, "Resume", err, nil) {
				expect(t, "B's Unlock", b.unlock(), nil)
			}
		})
	})
}

func TestAResumeThatTheTableFailsLeavesTheLockInPlace(t *testing.T) {
	rules := []rule{{job: "B1", verb: put, place: atItem, nth: 1, onward: true, fate: failsWith(faultTurnedAway)}}
	playScript(t, scenario{server: aws, mode: dual}, rules, func(w *world) {
		if !detachedLock(t, w, 0) {
			return
		}
		b, c := w.client("B", dual), w.client("C", dual)
		if err := b.resume(b.ctx, "A1", 0); !errors.Is(err, lock.ErrUnknownOutcome) || errors.Is(err, lock.ErrLost) {
			t.Errorf("B's Resume returned %v", err)
		}
		if expect(t, "C's Resume", c.resume(c.ctx, "A1", 0), nil) {
			expect(t, "Unlock", c.unlock(), nil)
		}
	})
}

func TestAResumeThatIsCancelledBetweenTriesSaysSo(t *testing.T) {
	rules := []rule{{job: "B1", verb: put, place: atLockfile, nth: 1, fate: fate{faultTurnedAway, 5 * ms, 1500 * ms}}}
	playScript(t, scenario{server: aws, mode: lockfileOnly}, rules, func(w *world) {
		if detachedLock(t, w, longestLease) {
			b := w.client("B", lockfileOnly)
			ctx, cancel := context.WithTimeout(b.ctx, time.Second)
			defer cancel()
			expect(t, "Resume", b.resume(ctx, "A1", 0), context.DeadlineExceeded)
		}
	})
}

func TestNoLockIsResumedOnAStoreThatMishandlesSwaps(t *testing.T) {
	for _, s := range []server{noSwap, refusesSwaps} {
		playScript(t, scenario{server: s, mode: lockfileOnly}, nil, func(w *world) {
			a, b := w.client("A", lockfileOnly), w.client("B", lockfileOnly)
			if _, err := a.locker.Lock(a.ctx, key, lock.Request{ID: "A1"}); expect(t, "Lock", err, nil) {
				expect(t, "Resume", b.resume(b.ctx, "A1", 0), lock.ErrUnsafeStore)
			}
			if id := w.current(atLockfile).record.Info.ID; id != "A1" {
				t.Errorf("the lockfile has the ID %q", id)
			}
		})
	}
}
