package sim

import (
	"context"
	"testing"
	"time"

	"github.com/statelock/statelock/lock"
)

// leaveDead has A take a lock with this lease, and crash.
func (w *world) leaveDead(t *testing.T, m mode, lease time.Duration) {
	t.Helper()
	a := w.client("A", m)
	expect(t, "A's Lock", a.supervise(lease, 0), nil)
	a.crash(errCrashed)
	_ = a.unlock() // It only ends the goroutines.
}

func TestAShortWaitOutlastsADeadHolderButNotALiveOne(t *testing.T) {
	inEverySetting(t, func(t *testing.T, s scenario) {
		for _, queues := range []bool{false, true} {
			for _, wait := range []time.Duration{0, time.Second} {
				outlast := func(t *testing.T, w *world, want error, within time.Duration) *job {
					b, began := w.client("B", s.mode), w.now()
					b.outlasts, b.queues = true, queues
					if expect(t, "B's Lock", b.supervise(longestLease, wait), want); w.now()-began > within {
						t.Errorf("B's Lock took %v, want %v at most", w.now()-began, within)
					}
					return b
				}
				playScript(t, s, nil, func(w *world) {
					w.leaveDead(t, s.mode, longestLease)
					if b := outlast(t, w, nil, longestLease+time.Second); b.hold != nil {
						outlast(t, w, lock.ErrHeld, longestLease/3+time.Second)
						expect(t, "SuspendLease", b.suspendLease(b.ctx), nil)
						outlast(t, w, lock.ErrHeld, wait+time.Second)
						expect(t, "B's Unlock", b.unlock(), nil)
					}
				})
			}
		}
	})
}

func TestAnAbandonedLockIsTakenOverAtOnceWithOrWithoutALease(t *testing.T) {
	inEverySetting(t, func(t *testing.T, s scenario) {
		for _, lease := range []time.Duration{0, time.Hour} {
			playScript(t, s, nil, func(w *world) {
				w.leaveDead(t, s.mode, lease)
				b := w.client("B", s.mode)
				b.knowsTheDead = true
				if !expect(t, "B's Lock", b.supervise(longestLease, 0), nil) {
					return
				}
				if dead, ok := b.hold.ReplacedRecord(); !ok || dead.Info.ID != "A1" || dead.Lease != lease {
					t.Errorf("B replaced %+v", dead)
				}
				expect(t, "B's Unlock", b.unlock(), nil)
			})
		}
	})
}

// B has written its lockfile, with no mark, by the time that it meets the dead item.
func TestBothHalvesCarryTheMarkWhenOnlyTheItemWasDead(t *testing.T) {
	onBothServers(t, func(t *testing.T, s server) {
		playScript(t, scenario{server: s, mode: dual}, nil, func(w *world) {
			w.leaveDead(t, tableOnly, time.Hour)
			b := w.client("B", dual)
			b.marks, b.knowsTheDead = true, true
			if !expect(t, "B's Lock", b.supervise(longestLease, 0), nil) {
				return
			}
			if operation := b.hold.Info().Operation; operation != mark {
				t.Errorf("the operation is %q", operation)
			}
			expect(t, "B's Unlock", b.unlock(), nil)
		})
	})
}

func TestAnInterruptedTakeOverLeavesItsMarkForTheNextRun(t *testing.T) {
	inEverySetting(t, func(t *testing.T, s scenario) {
		playScript(t, s, nil, func(w *world) {
			w.leaveDead(t, s.mode, lock.MinLease)
			b := w.client("B", s.mode)
			ctx, interrupt := context.WithCancel(b.ctx)
			defer interrupt()
			b.supervised, b.marks = true, true
			w.script = func(r *request) fate {
				if r.job == b && r.verb == put && len(b.approved) > 0 {
					interrupt()
				}
				return fate{}
			}
			expect(t, "B's Lock", b.lock(ctx, lock.MinLease, time.Minute), lock.ErrUnknownOutcome)
			c := w.client("C", s.mode)
			if !expect(t, "C's Lock", c.supervise(lock.MinLease, time.Minute), nil) {
				return
			}
			if dead, _ := c.hold.Replaced(); dead.Operation != mark {
				t.Errorf("C replaced %+v", dead)
			}
			expect(t, "C's Unlock", c.unlock(), nil)
		})
	})
}
