package minio_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/statelock/statelock/internal/testbed"
	"github.com/statelock/statelock/internal/testbed/clients"
	"github.com/statelock/statelock/internal/testbed/faultproxy"
	"github.com/statelock/statelock/lock"
)

// shortLease is for holders that are about to die.
const shortLease = 4 * time.Second

// holderVariable makes this binary a holder, and gives it its place in JSON.
const holderVariable = "STATELOCK_TEST_HOLDER"

// holdUntilKilled is the whole life of the process that killHolder starts.
func holdUntilKilled(t *testing.T, encodedPlace string) {
	var p place
	testbed.Must(t, json.Unmarshal([]byte(encodedPlace), &p))
	l := p.locker(t, mode{lockfile: p.S3.Endpoint != "", table: p.DynamoDB.Endpoint != ""})
	testbed.Eventually(t, "the lease is granted", func() bool { return tryLock(t, l, lock.Request{ID: "dead", Lease: shortLease}) == nil })
	fmt.Println("holding")
	_, _ = io.Copy(io.Discard, os.Stdin)
}

// killHolder has another process take a lease with the ID "dead", and kills it.
func (r *rig) killHolder() {
	r.Helper()
	p := r.place
	if !r.mode.lockfile {
		p.S3 = &testbed.Server{}
	}
	if !r.mode.table {
		p.DynamoDB = &testbed.Server{}
	}
	encoded, err := json.Marshal(p)
	testbed.Must(r.T, err)
	cmd := exec.Command(os.Args[0], "-test.run=^TestExactlyOneOfManyWaitersTakesOverFromAKilledHolder$")
	cmd.Env = append(testbed.Env(), holderVariable+"="+string(encoded))
	holder := clients.Start(r.T, cmd)
	holder.WaitFor(r.T, "holding")
	holder.Kill()
	<-holder.Done()
}

func TestExactlyOneOfManyWaitersTakesOverFromAKilledHolder(t *testing.T) {
	if encoded := os.Getenv(holderVariable); encoded != "" {
		holdUntilKilled(t, encoded)
		return
	}
	inModes(t, allModes, func(r *rig) {
		lockers := make([]lock.Locker, 8)
		for i := range lockers {
			lockers[i] = r.locker(r.T, r.mode)
		}
		r.killHolder()
		var waiters sync.WaitGroup
		winners := make(chan lock.Hold, len(lockers))
		for _, l := range lockers {
			waiters.Go(func() {
				hold, err := l.Lock(r.Context(), key, lock.Request{Wait: shortLease + 2*time.Second})
				if err == nil {
					winners <- hold
				} else if !errors.Is(err, lock.ErrHeld) || errors.Is(err, lock.ErrUnknownOutcome) {
					r.Error(err)
				}
			})
		}
		waiters.Wait()
		if len(winners) != 1 {
			r.Fatalf("%d waiters got the lock", len(winners))
		}
		winner := <-winners
		replaced, _ := winner.Replaced()
		testbed.Equal(r.T, "the replaced holder", replaced.ID, "dead")
		r.wantHolder(winner)
		testbed.Must(r.T, winner.Unlock(r.Context()))
		r.wantFree()
	})
}

func (r *rig) awaitExpiry() (entry lock.Entry) {
	r.Helper()
	testbed.Eventually(r.T, "the lease shows as expired", func() bool {
		var err error
		entry, err = r.peer.Inspect(r.Context(), key)
		return err == nil && entry.Status() == lock.StatusExpired
	})
	return entry
}

func TestALongDeadLeaseIsTakenWithNoWaitWhereThereIsALockfile(t *testing.T) {
	inModes(t, allModes, func(r *rig) {
		r.killHolder()
		testbed.Equal(r.T, "Presumed", r.awaitExpiry().Records[0].Presumed, !r.mode.lockfile)
		if !r.mode.lockfile {
			wantOnly(r.T, tryLock(r.T, r.subject, lock.Request{}), lock.ErrHeld, "ID dead", "lease 4s")
			return
		}
		hold := take(r.T, r.subject, lock.Request{})
		replaced, _ := hold.Replaced()
		testbed.Equal(r.T, "the replaced holder", replaced.ID, "dead")
		r.wantHolder(hold)
		testbed.Equal(r.T, "deletes", len(r.s3.Log(r.s3.deletes))+len(r.dynamoDB.Log(r.dynamoDB.deletes)), 0)
	})
}

func TestADeadLeaseIsListedAsExpiredAndCanBeCleared(t *testing.T) {
	inModes(t, threeModes, func(r *rig) {
		r.killHolder()
		r.awaitExpiry()
		listed, err := list(r.T, r.subject, "")
		if err != nil || len(listed) != 1 || listed[0].Status() != lock.StatusExpired {
			r.Fatalf("List = %+v, %v", listed, err)
		}
		testbed.Must(r.T, r.subject.ForceUnlock(r.Context(), listed[0]))
		r.wantFree()
	})
}

func TestAnOldLockWithoutALeaseIsNeverExpired(t *testing.T) {
	inModes(t, threeModes, func(r *rig) {
		r.putLockfile(r.T, key, foreignLock("years old"))
		r.putItem(r.T, key, item{"Info": text(foreignLock("years old"))})
		wantOnly(r.T, tryLock(r.T, r.subject, lock.Request{Lease: lock.MinLease, Wait: lock.MinLease + time.Second}), lock.ErrHeld, "years old")
		wantStatus(r.T, r.subject, lock.StatusHeld)
	})
}

// awaitLoss returns the cause with which the hold's context ends.
func awaitLoss(t *testing.T, hold lock.Hold) error {
	t.Helper()
	testbed.Eventually(t, "the hold ends", func() bool { return hold.Context().Err() != nil })
	return context.Cause(hold.Context())
}

// breakLock force-unlocks the state. It does not stop the test, so a proxy's goroutine may call it.
func (r *rig) breakLock(operator lock.Locker) {
	seen, err := operator.Inspect(r.Context(), key)
	if err = errors.Join(err, operator.ForceUnlock(r.Context(), seen)); err != nil {
		r.Error(err)
	}
}

func TestAfterAForceUnlockTheNextRenewalReportsTheLossAndBringsNothingBack(t *testing.T) {
	inEachStore(t, threeModes, func(r *rig, h half) {
		hold := take(r.T, r.subject, lock.Request{Lease: liveLease})
		operator := r.locker(r.T, h.alone)
		// This is just before the renewal's first request, however loaded the machine is.
		h.Add(faultproxy.Rule{Before: func(faultproxy.Request) { r.breakLock(operator) }})
		wantOnly(r.T, awaitLoss(r.T, hold), lock.ErrLost, "removed")
		wantStatus(r.T, operator, lock.StatusFree)
		wantOnly(r.T, hold.Unlock(r.Context()), lock.ErrLost)
		r.wantFree()
	})
}

// This is an exception in the guarantees. A server that refuses a swap on an absent key reports the loss instead.
func TestAForceUnlockBetweenARenewalsReadAndItsSwapLeavesTheHolderOrNobody(t *testing.T) {
	inEachStore(t, []mode{lockfileMode, tableMode}, func(r *rig, h half) {
		hold := take(r.T, r.subject, lock.Request{Lease: liveLease})
		var broken atomic.Bool
		h.Add(faultproxy.Rule{Match: h.writes, Before: func(faultproxy.Request) {
			r.breakLock(r.peer)
			broken.Store(true)
		}})
		testbed.Eventually(r.T, "the lock is broken", broken.Load)
		var recreated bool
		testbed.Eventually(r.T, "the swap has had its effect", func() bool {
			now, err := r.peer.Inspect(r.Context(), key)
			testbed.Must(r.T, err)
			recreated = now.Status() != lock.StatusFree
			return recreated || hold.Context().Err() != nil
		})
		if !recreated {
			wantOnly(r.T, context.Cause(hold.Context()), lock.ErrLost, "removed")
			return
		}
		r.Log("the swap recreated the lock")
		r.wantHolder(hold)
		wantOnly(r.T, tryLock(r.T, r.peer, lock.Request{}), lock.ErrHeld)
		testbed.Must(r.T, hold.Unlock(r.Context()))
	})
}

func TestALeaseSurvivesRenewalsWhoseRepliesAreLost(t *testing.T) {
	inEachStore(t, allModes, func(r *rig, h half) {
		// This renewal takes three tries, so it gets three times as long.
		hold := take(r.T, r.subject, lock.Request{Lease: 3 * liveLease})
		h.Add(faultproxy.Rule{Match: h.writes, Do: faultproxy.Answer(internalError)})
		h.Add(faultproxy.Rule{Match: h.writes, Do: faultproxy.ForwardThenCut()})
		h.Add(faultproxy.Rule{Match: h.writes}).Wait(r.T)
		testbed.Must(r.T, hold.Check(r.Context()))
		testbed.Must(r.T, hold.Unlock(r.Context()))
		r.wantFree()
	})
}

func TestAHolderWhoseRenewalsFailKnowsItBeforeAnyoneTakesOver(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		do    faultproxy.Action
		cause string
	}{
		"errors":  {faultproxy.Answer(internalError), "500 InternalError"},
		"silence": {faultproxy.Hang(), "not renewed in time"},
	} {
		t.Run(name, func(t *testing.T) {
			inEachStore(t, threeModes, func(r *rig, h half) {
				hold := take(r.T, r.subject, lock.Request{Lease: 6 * time.Second})
				outage := h.Add(faultproxy.Rule{Times: faultproxy.Always, Do: c.do})
				successor := take(r.T, r.peer, lock.Request{Wait: patience})
				wantOnly(r.T, context.Cause(hold.Context()), lock.ErrLost, c.cause)

				outage.Remove()
				wantOnly(r.T, hold.Check(r.Context()), lock.ErrLost)
				testbed.Equal(r.T, "Unlock reports the loss", errors.Is(hold.Unlock(r.Context()), lock.ErrLost), true)
				r.wantHolder(successor)
			})
		})
	}
}
