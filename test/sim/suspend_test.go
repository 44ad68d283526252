package sim

import (
	"context"
	"math"
	"sync/atomic"
	"testing"
	"time"

	"github.com/statelock/statelock/lock"
)

// expectLease lets the guest's last read grow old, and checks what the holder and its guest know.
func expectLease(t *testing.T, a, guest *job, want bool) {
	t.Helper()
	time.Sleep(2 * time.Second)
	expect(t, "Confirm", a.confirm(), nil)
	expect(t, "the guest's Confirm", guest.confirm(), nil)
	holders, guests := a.hold.TimeLeft(), guest.guest.TimeLeft()
	if guest.guest.HasLease() != want || (holders != math.MaxInt64) != want || (guests != math.MaxInt64) != want {
		t.Errorf("the holder has %v left and the guest %v; want a lease: %v", holders, guests, want)
	}
}

func TestASuspendedLeaseOutlastsAFreezeAndARestoredOneDoesNot(t *testing.T) {
	inEverySetting(t, func(t *testing.T, s scenario) {
		var puts atomic.Int32
		playSupervised(t, s, longestLease, func(r *request) fate {
			if r.verb == put {
				puts.Add(1)
			}
			return fate{}
		}, func(w *world, a, guest *job) {
			expect(t, "SuspendLease", a.suspendLease(a.ctx), nil)
			puts.Store(0)
			expect(t, "a second SuspendLease", a.suspendLease(a.ctx), nil)
			a.freeze(3*longestLease, false)
			b := w.client("B", s.mode)
			expect(t, "B's Lock", b.lock(b.ctx, 0, 4*longestLease), lock.ErrHeld)
			if expectLease(t, a, guest, false); puts.Load() > 0 {
				t.Errorf("a suspended lease was written %d times", puts.Load())
			}

			expect(t, "RestoreLease", a.restoreLease(a.ctx), nil)
			expect(t, "a second RestoreLease", a.restoreLease(a.ctx), nil)
			time.Sleep(2 * longestLease)
			expectLease(t, a, guest, true)
			a.freeze(time.Minute, false)
			w.succeed(t)
			expect(t, "SuspendLease after a take-over", a.suspendLease(a.ctx), lock.ErrLost)
		})
	})
}

func TestASuspensionGetsPastOneBadWrite(t *testing.T) {
	for name, f := range map[string]fate{
		"lost reply": {faultReplyLost, 10 * ms, requestTimeout},
		"late":       landsAfter(20 * time.Second),
		"dropped":    failsWith(faultDropped),
	} {
		// The bad write is the renewal that is due at a third of the lease, or else the suspension.
		for _, at := range []time.Duration{time.Second, longestLease/3 + 500*ms} {
			t.Run(name+" at "+at.String(), func(t *testing.T) {
				inEverySetting(t, func(t *testing.T, s scenario) {
					sent := false
					playSupervised(t, s, longestLease, func(r *request) fate {
						if sent || r.verb != put || r.place != s.mode[len(s.mode)-1] || r.job.world.now() < time.Second {
							return fate{}
						}
						sent = true
						return f
					}, func(w *world, a, guest *job) {
						w.sleepUntil(at)
						expect(t, "SuspendLease", a.suspendLease(a.ctx), nil)
						w.sleepUntil(time.Minute)
						expectLease(t, a, guest, false)
					})
				})
			})
		}
	}
}

func TestASuspensionThatFailsLeavesALeaseAndIsCompletedLater(t *testing.T) {
	for fault, want := range map[event]error{faultDenied: lock.ErrAccessDenied, faultUnreachable: context.DeadlineExceeded} {
		inEverySetting(t, func(t *testing.T, s scenario) {
			playSupervised(t, s, 3*time.Minute, func(r *request) fate {
				if now := r.job.world.now(); r.verb == put && r.place == s.mode[len(s.mode)-1] && now > 900*ms && now < 80*time.Second {
					return failsWith(fault)
				}
				return fate{}
			}, func(w *world, a, guest *job) {
				expect(t, "SuspendLease", a.suspendLease(a.ctx), want)
				expectLease(t, a, guest, true)
				w.sleepUntil(85 * time.Second)
				expectLease(t, a, guest, false)
				expect(t, "Unlock", a.unlock(), nil)
			})
		})
	}
}

// The write that restores the lease lands, and A is cut off before the reply.
func TestALeaseCountsFromARestorationThatSeemedToFail(t *testing.T) {
	sent := false
	playSupervised(t, scenario{server: aws, mode: lockfileOnly}, longestLease, func(r *request) fate {
		switch now := r.job.world.now(); {
		case now < 5*time.Second || now > 30*time.Second:
			return fate{}
		case sent:
			return failsWith(faultUnreachable)
		}
		sent = true
		return failsWith(faultReplyLost)
	}, func(w *world, a, _ *job) {
		expect(t, "SuspendLease", a.suspendLease(a.ctx), nil)
		w.sleepUntil(5 * time.Second)
		w.inFlight.Go(func() { w.succeed(t) })
		expect(t, "RestoreLease", a.restoreLease(a.ctx), lock.ErrLost)
	})
}

// A's lease has lapsed in an outage. Its read finds its record, B takes over and releases, and
// only then does the write that removes the lease arrive, and create the key.
func TestASuspensionThatRecreatesALockIsALoss(t *testing.T) {
	for _, delayed := range []fate{{faultSlow, 4500 * ms, 4600 * ms}, landsAfter(8 * time.Second)} {
		sent := false
		playSupervised(t, scenario{server: minio, mode: lockfileOnly}, longestLease, func(r *request) fate {
			switch now := r.job.world.now(); {
			case now > time.Second && now < 20*time.Second, sent && delayed.fault == faultLate && now < 30*time.Second:
				return failsWith(faultUnreachable)
			case now >= 20*time.Second && r.verb == put && !sent:
				sent = true
				return delayed
			}
			return fate{}
		}, func(w *world, a, guest *job) {
			w.inFlight.Go(func() {
				w.sleepUntil(20600 * ms)
				w.succeed(t)
			})
			expect(t, "SuspendLease", a.suspendLease(a.ctx), lock.ErrLost)
			expect(t, "the guest's Confirm", guest.confirmWithin(5*time.Second), context.DeadlineExceeded)
		})
	}
}

// The write is in time by the holder's count. The guest has missed the renewals before it, and cannot tell.
func TestASlowSuspensionLeavesNoGuestInDoubt(t *testing.T) {
	sent := false
	playSupervised(t, scenario{server: minio, mode: lockfileOnly}, 30*time.Second, func(r *request) fate {
		if sent || r.verb != put || r.job.world.now() < 45*time.Second {
			return fate{}
		}
		sent = true
		return fate{faultSlow, 5 * time.Second, 5100 * ms}
	}, func(w *world, a, guest *job) {
		w.sleepUntil(45 * time.Second)
		expect(t, "SuspendLease", a.suspendLease(a.ctx), nil)
		expectLease(t, a, guest, false)
	})
}

func TestASupervisedHoldCanBeDetachedWithOrWithoutItsLease(t *testing.T) {
	inEverySetting(t, func(t *testing.T, s scenario) {
		for suspend, want := range map[bool]error{false: nil, true: lock.ErrHeld} {
			playScript(t, s, nil, func(w *world) {
				a, b := w.client("A", s.mode), w.client("B", s.mode)
				if expect(t, "Lock", a.supervise(lock.MinLease, 0), nil); suspend {
					expect(t, "SuspendLease", a.suspendLease(a.ctx), nil)
				}
				expect(t, "Detach", a.detach(), nil)
				expect(t, "Unlock", a.hold.Unlock(a.ctx), nil)
				if err := b.lock(b.ctx, 0, 5*time.Second); expect(t, "B's Lock", err, want) && err == nil {
					if _, tookOver := b.hold.Replaced(); !tookOver {
						t.Error("B found the lock free")
					}
					expect(t, "B's Unlock", b.unlock(), nil)
				}
			})
		}
	})
}
