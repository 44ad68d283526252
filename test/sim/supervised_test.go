package sim

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/statelock/statelock/internal/protocol"
	"github.com/statelock/statelock/lock"
)

// playSupervised has A take a supervised lock and a guest join it, and then plays on
// from the first second. The script, unless nil, decides the fates of A's requests.
// A script in the scenario decides everyone's instead.
func playSupervised(t *testing.T, s scenario, lease time.Duration, script func(*request) fate, play func(w *world, a, guest *job)) {
	t.Helper()
	everyone := s.script
	s.script = func(r *request) fate {
		switch {
		case r.job.world.calm.Load():
		case everyone != nil:
			return everyone(r)
		case script != nil && r.job.id == "A1":
			return script(r)
		}
		return fate{}
	}
	playOutages(t, s, func(w *world) {
		a := w.client("A", s.mode)
		if !expect(t, "A's Lock", a.supervise(lease, 0), nil) {
			return
		}
		defer func() { _ = a.unlock() }() // The judge checks the result.
		if guest := a.newGuest(1); expect(t, "Join", guest.join(), nil) {
			w.sleepUntil(time.Second)
			play(w, a, guest)
		}
	})
}

func inEverySetting(t *testing.T, test func(*testing.T, scenario)) {
	onBothServers(t, func(t *testing.T, s server) {
		for _, m := range []mode{lockfileOnly, tableOnly, dual} {
			t.Run(fmt.Sprint(m), func(t *testing.T) { test(t, scenario{server: s, mode: m}) })
		}
	})
}

// succeed has B take the lock, and release it again.
func (w *world) succeed(t *testing.T) {
	t.Helper()
	b := w.client("B", w.mode)
	if expect(t, "B's Lock", b.lock(b.ctx, 0, time.Minute), nil) {
		expect(t, "B's Unlock", b.unlock(), nil)
	}
}

func (w *world) breakLock(t *testing.T) {
	t.Helper()
	operator := w.client("operator", w.mode)
	seen, err := operator.inspect()
	expect(t, "Inspect", err, nil)
	expect(t, "ForceUnlock", operator.forceUnlock(operator.ctx, seen), nil)
}

func TestALapsedLeaseThatNobodyTookCarriesOn(t *testing.T) {
	const until = time.Minute
	for name, stall := range map[string]func(*job){
		"pause":   func(a *job) { a.freeze(until, false) },
		"suspend": func(a *job) { a.freeze(until, true) },
		"outage":  func(*job) {},
	} {
		t.Run(name, func(t *testing.T) {
			inEverySetting(t, func(t *testing.T, s scenario) {
				playSupervised(t, s, longestLease, func(r *request) fate {
					if now := r.job.world.now(); name == "outage" && now > time.Second && now < until {
						return failsWith(faultUnreachable)
					}
					return fate{}
				}, func(w *world, a, guest *job) {
					stall(a)
					w.sleepUntil(2 * longestLease)
					expect(t, "the guest's Confirm during the lapse", guest.confirmWithin(time.Second), context.DeadlineExceeded)
					expect(t, "Confirm during the lapse", a.confirmWithin(time.Second), context.DeadlineExceeded)
					expect(t, "the guest's Confirm", guest.confirm(), nil)
					expect(t, "Confirm", a.confirm(), nil)
					expect(t, "Unlock", a.unlock(), nil)
				})
			})
		})
	}
}

func TestAHolderThatWakesAfterItsSuccessorHasGoneIsShutOut(t *testing.T) {
	inEverySetting(t, func(t *testing.T, s scenario) {
		playSupervised(t, s, longestLease, nil, func(w *world, a, guest *job) {
			a.freeze(time.Minute, true)
			w.succeed(t)
			expect(t, "Confirm", a.confirm(), lock.ErrLost)
			expect(t, "the guest's Confirm", guest.confirm(), lock.ErrLost)
			w.expectFree(t)
		})
	})
}

// A's reads still find its record, up to the moment at which B takes over.
func TestReadsAloneDoNotConfirmALapsedLease(t *testing.T) {
	inEverySetting(t, func(t *testing.T, s scenario) {
		playSupervised(t, s, longestLease, func(r *request) fate {
			if r.verb == put && r.job.world.now() > time.Second {
				return failsWith(faultTurnedAway)
			}
			return fate{}
		}, func(w *world, a, _ *job) {
			w.inFlight.Go(func() { w.succeed(t) })
			for a.confirm() == nil {
				time.Sleep(10 * ms)
			}
			w.inFlight.Wait()
			expect(t, "Confirm", a.confirm(), lock.ErrLost)
		})
	})
}

func TestAForceUnlockShutsTheFenceWithinASecond(t *testing.T) {
	inEverySetting(t, func(t *testing.T, s scenario) {
		for _, lease := range []time.Duration{0, time.Hour} {
			playSupervised(t, s, lease, nil, func(w *world, a, guest *job) {
				expect(t, "Confirm", a.confirm(), nil)
				expect(t, "the guest's Confirm", guest.confirm(), nil)
				w.breakLock(t)
				time.Sleep(time.Second)
				expect(t, "Confirm", a.confirm(), lock.ErrLost)
				expect(t, "the guest's Confirm", guest.confirm(), lock.ErrLost)
			})
		}
	})
}

// A wakes at 40 s and reads its record. B takes over and releases, and only then does
// A's swap arrive and create the key. A cannot read again until 50 s.
func TestARenewalThatRecreatesALockLongAfterItsReadConfirmsNoOne(t *testing.T) {
	for _, m := range []mode{lockfileOnly, dual} {
		sent := false
		playSupervised(t, scenario{server: minio, mode: m}, 30*time.Second, func(r *request) fate {
			switch now := r.job.world.now(); {
			case now < 40*time.Second || now > 50*time.Second:
			case sent:
				return failsWith(faultUnreachable)
			case r.verb == put:
				sent = true
				return landsAfter(8 * time.Second)
			}
			return fate{}
		}, func(w *world, a, guest *job) {
			a.freeze(39*time.Second, false)
			w.sleepUntil(41 * time.Second)
			if b := w.client("B", lockfileOnly); expect(t, "B's Lock", b.lock(b.ctx, 0, 0), nil) {
				expect(t, "B's Unlock", b.unlock(), nil)
			}
			w.sleepUntil(49 * time.Second)
			expect(t, "the guest's Confirm", guest.confirmWithin(5*time.Second), context.DeadlineExceeded)
			expect(t, "Confirm", a.confirm(), lock.ErrLost)
		})
	}
}

// A write of A's gets no answer, and its repeat succeeds. The first arrives after a
// force-unlock and B's whole run, long before A's next renewal.
func TestAnOutdatedWriteThatBringsALockBackConfirmsNoOne(t *testing.T) {
	for _, c := range []struct {
		scenario
		// from is when the write is sent: it is the create, or the first renewal.
		from time.Duration
	}{
		{scenario{server: aws, mode: lockfileOnly}, 0},
		{scenario{server: aws, mode: tableOnly}, 0},
		{scenario{server: minio, mode: lockfileOnly}, 20 * time.Second},
	} {
		sent := false
		playSupervised(t, c.scenario, time.Minute, func(r *request) fate {
			if sent || r.verb != put || r.job.world.now() < c.from {
				return fate{}
			}
			sent = true
			return landsAfter(8 * time.Second)
		}, func(w *world, a, guest *job) {
			w.sleepUntil(c.from + 4*time.Second)
			expect(t, "the guest's Confirm", guest.confirm(), nil)
			w.breakLock(t)
			w.succeed(t)
			w.sleepUntil(c.from + 10*time.Second)
			expect(t, "the guest's Confirm", guest.confirm(), lock.ErrLost)
			expect(t, "Confirm", a.confirm(), lock.ErrLost)
		})
	}
}

func TestOneBadRequestWhileALapsedLeaseIsRenewedIsNoLoss(t *testing.T) {
	for name, c := range map[string]struct {
		verb
		fate
	}{
		"slow read":          {get, answeredAfter(4 * time.Second)},
		"slow reply to swap": {put, answeredAfter(4 * time.Second)},
		"lost reply to swap": {put, fate{faultReplyLost, 10 * ms, requestTimeout}},
		"dropped swap":       {put, failsWith(faultDropped)},
	} {
		t.Run(name, func(t *testing.T) {
			inEverySetting(t, func(t *testing.T, s scenario) {
				sent := false
				playSupervised(t, s, longestLease, func(r *request) fate {
					if sent || r.verb != c.verb || r.job.world.now() < 20*time.Second {
						return fate{}
					}
					sent = true
					return c.fate
				}, func(w *world, a, guest *job) {
					a.freeze(20*time.Second, false)
					w.sleepUntil(20 * time.Second)
					expect(t, "Confirm", a.confirm(), nil)
					expect(t, "the guest's Confirm", guest.confirm(), nil)
				})
			})
		})
	}
}

func TestManyConnectionsShareOneReadASecond(t *testing.T) {
	var reads atomic.Int32
	playSupervised(t, scenario{server: aws, mode: lockfileOnly}, time.Hour, func(r *request) fate {
		if r.verb == get {
			reads.Add(1)
		}
		return fate{}
	}, func(w *world, a, _ *job) {
		var connections sync.WaitGroup
		for range 20 {
			connections.Go(func() {
				for ; w.now() < 11*time.Second; time.Sleep(10 * ms) {
					expect(t, "Confirm", a.hold.Confirm(a.ctx), nil)
				}
			})
		}
		connections.Wait()
	})
	if n := reads.Load(); n != 10 {
		t.Errorf("10 s of traffic cost %d reads, want 10", n)
	}
}

func TestAStoreThatTakesSecondsToAnswerStillConfirms(t *testing.T) {
	inEverySetting(t, func(t *testing.T, s scenario) {
		playSupervised(t, s, time.Minute, nil, func(w *world, a, guest *job) {
			ordinary := w.script
			w.script = func(*request) fate { return fate{faultSlow, time.Second, 2 * time.Second} }
			w.sleepUntil(3 * time.Second)
			expect(t, "Confirm", a.confirmWithin(5*time.Second), nil)
			expect(t, "the guest's Confirm", guest.confirmWithin(5*time.Second), nil)
			w.script = ordinary
		})
	})
}

func TestAVetoEndsTheWaitAndLeavesTheLeaseInPlace(t *testing.T) {
	inEverySetting(t, func(t *testing.T, s scenario) {
		playSupervised(t, s, longestLease, nil, func(w *world, a, _ *job) {
			a.freeze(time.Minute, false)
			b := w.client("B", s.mode)
			b.vetoes = true
			expect(t, "B's Lock", b.supervise(longestLease, time.Hour), errVeto)
			if w.now() > longestLease+2*time.Second {
				t.Errorf("the veto came at %v, long after the lease ran out", w.now())
			}
			expect(t, "Confirm", a.confirm(), nil)
		})
	})
}

func TestAGuestJoinsOnlyTheWholeOfItsOwnLock(t *testing.T) {
	playSupervised(t, scenario{server: aws, mode: dual}, 0, nil, func(w *world, a, guest *job) {
		_, err := guest.locker.Join(guest.ctx, key, func(info lock.Info) bool { return info.ID == "another" })
		expect(t, "Join with another ID", err, protocol.ErrNotThatLock)

		operator := w.client("operator", tableOnly)
		seen, _ := operator.inspect()
		expect(t, "ForceUnlock", operator.forceUnlock(operator.ctx, seen), nil)
		expect(t, "Join of half a lock", a.newGuest(2).join(), protocol.ErrHalfThatLock)
	})
}

func TestAGuestDoesNotFollowItsIDToALaterLock(t *testing.T) {
	inEverySetting(t, func(t *testing.T, s scenario) {
		playSupervised(t, s, 0, nil, func(w *world, a, guest *job) {
			expect(t, "Unlock", a.unlock(), nil)
			b := w.client("B", s.mode)
			b.id = a.id
			if expect(t, "B's Lock", b.lock(b.ctx, lock.MinLease, 0), nil) {
				time.Sleep(10 * time.Second) // B's renewals take its serial past A's.
				expect(t, "the guest's Confirm", guest.confirm(), lock.ErrLost)
				expect(t, "B's Unlock", b.unlock(), nil)
			}
		})
	})
}

// B has the lockfile and A still has the item, from 1 s until 6 s.
func TestAGuestFollowsAResumeThatIsHalfDone(t *testing.T) {
	onBothServers(t, func(t *testing.T, s server) {
		rules := []rule{{job: "B1", verb: put, place: atItem, nth: 1, fate: arrivesAfter(5 * time.Second)}}
		playScript(t, scenario{server: s, mode: dual}, rules, func(w *world) {
			a, b := w.client("A", dual), w.client("B", dual)
			early, late := a.newGuest(1), a.newGuest(2)
			if !expect(t, "Lock", a.supervise(time.Minute, 0), nil) || !expect(t, "Join", early.join(), nil) {
				return
			}
			expect(t, "Detach", a.detach(), nil)
			w.sleepUntil(time.Second)
			w.inFlight.Go(func() {
				w.sleepUntil(3 * time.Second)
				expect(t, "Confirm half way", early.confirm(), nil)
				expect(t, "Join half way", late.join(), nil)
			})
			if expect(t, "Resume", b.resume(b.ctx, "A1", longestLease), nil) {
				w.sleepUntil(2 * time.Minute)
				expect(t, "Confirm", early.confirm(), nil)
				expect(t, "the later guest's Confirm", late.confirm(), nil)
				expect(t, "Unlock", b.unlock(), nil)
			}
		})
	})
}

func TestAGuestWritesTheStateOnlyWhileItsHostHasTheLock(t *testing.T) {
	inEverySetting(t, func(t *testing.T, s scenario) {
		playSupervised(t, s, longestLease, nil, func(w *world, a, guest *job) {
			guest.session = guest.states.Session(key, guest.guest)
			expect(t, "Write", guest.write(guest.ctx), nil)
			written := w.stored(atState)
			expect(t, "Unlock", a.unlock(), nil)
			expect(t, "Write after the release", guest.session.Write(guest.ctx, []byte("late")), lock.ErrLost)
			if stored := w.stored(atState); stored != written {
				t.Errorf("the state is %s, want %s", stored, written)
			}
		})
	})
}

// B resumes the lock on a machine whose clock is an hour off, and later dies.
func TestAGuestCountsAResumedLeaseByItsOwnClock(t *testing.T) {
	inEverySetting(t, func(t *testing.T, s scenario) {
		for _, skew := range []time.Duration{time.Hour, -time.Hour} {
			playSupervised(t, s, longestLease, nil, func(w *world, a, guest *job) {
				b := w.client("B", s.mode)
				b.skew = skew
				if !expect(t, "Resume", b.resume(b.ctx, a.id, longestLease), nil) {
					return
				}
				time.Sleep(3 * longestLease)
				expect(t, "the guest's Confirm", guest.confirm(), nil)
				b.crash(errCrashed)
				_ = b.unlock() // It only ends the goroutines.
				w.inFlight.Go(func() { w.succeed(t) })
				for guest.confirm() == nil {
					time.Sleep(10 * ms)
				}
			})
		}
	})
}
