package sim

import (
	"errors"
	"testing"
	"time"

	"github.com/statelock/statelock/lock"
)

// expectPrompt makes a call that must fail with want within a second, and not as a loss.
func (w *world) expectPrompt(t *testing.T, name string, call func() error, want error) {
	t.Helper()
	began := w.now()
	err := call()
	if took := w.now() - began; took > time.Second {
		w.breach(liveness, "%s waited %v through a refusal", name, took)
	}
	if expect(t, name, err, want); errors.Is(err, lock.ErrLost) {
		t.Errorf("%s took a refusal for a loss: %v", name, err)
	}
}

func TestConfirmReturnsALastingRefusalAtOnceAndCanSucceedLater(t *testing.T) {
	for fault, want := range map[event]error{faultDenied: lock.ErrAccessDenied, faultExpired: lock.ErrAccessDenied, faultNoTable: lock.ErrNoTable} {
		t.Run(string(fault), func(t *testing.T) {
			inEverySetting(t, func(t *testing.T, s scenario) {
				const mended = 3 * longestLease
				s.script = func(r *request) fate {
					if now := r.job.world.now(); r.place == s.mode[len(s.mode)-1] && now > time.Second && now < mended {
						return failsWith(fault)
					}
					return fate{}
				}
				playSupervised(t, s, longestLease, nil, func(w *world, a, guest *job) {
					w.sleepUntil(2 * time.Second)
					w.expectPrompt(t, "Confirm", a.confirm, want)
					w.expectPrompt(t, "the guest's Confirm", guest.confirm, want)
					w.sleepUntil(2 * longestLease)
					w.expectPrompt(t, "Confirm after the lapse", a.confirm, want)

					w.sleepUntil(mended)
					expectLease(t, a, guest, true)
				})
			})
		})
	}
}

func TestRenewalsThatAPolicyRefusesCountOnlyOnceTheLeaseHasLapsed(t *testing.T) {
	inEverySetting(t, func(t *testing.T, s scenario) {
		playSupervised(t, s, longestLease, func(r *request) fate {
			if r.verb == put && r.job.world.now() > time.Second {
				return failsWith(faultDenied)
			}
			return fate{}
		}, func(w *world, a, _ *job) {
			w.sleepUntil(longestLease * 3 / 4)
			expect(t, "Confirm", a.confirm(), nil)
			w.sleepUntil(longestLease)
			w.expectPrompt(t, "Confirm after the lapse", a.confirm, lock.ErrAccessDenied)
		})
	})
}

func TestConfirmGivesExpiredCredentialsAFreshTry(t *testing.T) {
	rules := []rule{{job: "A1", verb: get, place: atLockfile, nth: 1, fate: failsWith(faultExpired)}}
	playScript(t, scenario{server: aws, mode: lockfileOnly}, rules, func(w *world) {
		if a := w.client("A", lockfileOnly); expect(t, "Lock", a.supervise(time.Hour, 0), nil) {
			time.Sleep(2 * time.Second)
			expect(t, "Confirm", a.confirm(), nil)
			expect(t, "Unlock", a.unlock(), nil)
		}
	})
}

func TestUnlockEndsAtOnceWhenTheCredentialsStayExpired(t *testing.T) {
	inEverySetting(t, func(t *testing.T, s scenario) {
		playSupervised(t, s, longestLease, func(r *request) fate {
			if r.job.world.now() >= time.Second {
				return failsWith(faultExpired)
			}
			return fate{}
		}, func(w *world, a, _ *job) {
			w.expectPrompt(t, "Unlock", a.unlock, lock.ErrUnknownOutcome)
		})
	})
}

func TestUnlockTakesADeletedTableForARecordThatIsGone(t *testing.T) {
	onBothServers(t, func(t *testing.T, s server) {
		playSupervised(t, scenario{server: s, mode: dual}, longestLease, func(r *request) fate {
			if r.place == atItem && r.job.world.now() >= time.Second {
				return failsWith(faultNoTable)
			}
			return fate{}
		}, func(w *world, a, _ *job) {
			// The simulated table cannot be deleted, so an operator empties it.
			operator := w.client("operator", tableOnly)
			seen, _ := operator.inspect()
			expect(t, "ForceUnlock", operator.forceUnlock(operator.ctx, seen), nil)
			if err := a.unlock(); !errors.Is(err, lock.ErrLost) || errors.Is(err, lock.ErrUnknownOutcome) {
				t.Errorf("Unlock returned %v, want only a loss", err)
			}
			w.expectFree(t)
		})
	})
}
