package sim

import (
	"fmt"
	"time"
)

// A promise is one thing that the judge checks.
type promise string

const (
	exclusion       promise = "exclusion"
	noAccident      promise = "no-lock-by-accident"
	noRemoval       promise = "no-other-lock-removed"
	onlyLeases      promise = "only-a-lease-expires"
	noLostUpdate    promise = "no-lost-update"
	noGuess         promise = "no-guess"
	fenced          promise = "deposed-run-does-not-write"
	approval        promise = "take-over-approved"
	noLeaseUnfenced promise = "no-lease-without-a-fence"
	markKept        promise = "take-over-keeps-its-mark"
	continuity      promise = "resumed-without-a-gap"
	readable        promise = "state-readable"
	liveness        promise = "liveness"
	inTurn          promise = "served-in-turn"
	noLeak          promise = "no-goroutine-left"
	lockHistory     promise = "linearizable-lock"
	stateHistory    promise = "linearizable-state"
)

// The exceptions. Each excuses one record's absence, or one digest's mismatch with
// one state, and nothing else.
const (
	exceptForced       event = "exception: force-unlock under a holder"
	exceptWindow       event = "exception: MinIO's delete window"
	exceptStockDelete  event = "exception: Terraform's unconditional delete"
	exceptRecreated    event = "exception: MinIO's swap recreates a lock"
	exceptAnnounced    event = "exception: announced write lands afterwards"
	exceptForeignWrite event = "exception: digest outdated by another client"
	exceptNoConditions event = "exception: table-only write on a store without conditions"
	exceptLateState    event = "exception: state put that overlaps a repair"

	exceptLastSecond      event = "exception: confirmed in the second after a removal"
	exceptRevivedOverGap  event = "exception: confirmed after MinIO's swap recreated the lock"
	exceptGuestMisled     event = "exception: guest confirmed by a record that came back"
	exceptDoubtfulRenewal event = "exception: lost to a late renewal on MinIO"

	exceptResumedOverGap event = "exception: MinIO's swap recreates a lock that is being resumed or was"

	needsRepair event = "repair needed at the end after "
)

// What the runs got done, which shows that they are not all stuck or idle.
const (
	seenGrant        event = "lock granted"
	seenStockGrant   event = "lock granted to Terraform"
	seenHeld         event = "lock refused as held"
	seenUnsafe       event = "store refused as unsafe"
	seenTakeOver     event = "lease taken over"
	seenCleared      event = "expired lease cleared"
	seenLeftLease    event = "lease left for the last client"
	seenLoss         event = "loss reported"
	seenUnknown      event = "unknown outcome reported"
	seenWrite        event = "state written"
	seenConflict     event = "write refused as a conflict"
	seenSeal         event = "sealed"
	seenUnseal       event = "unsealed"
	seenFencedDigest event = "late digest refused for its ticket"
	seenVeto         event = "take-over vetoed"
	seenMark         event = "take-over marked"
	seenAbandoned    event = "abandoned lock taken over"
	seenSuspension   event = "lease suspended"
	seenDeposed      event = "supervised holder deposed"
	seenGuestPassage event = "guest confirmed"
	seenGuestFollows event = "guest confirmed after a Resume"
	seenRefusal      event = "confirmation refused"
	seenGuestLoss    event = "guest shut out"
	seenQueued       event = "waiter queued"
	seenIdleRemoved  event = "idle waiters removed"
	seenNoQueue      event = "waiter did without the queue"
	seenSpoiled      event = "queue deleted, damaged or put back"
	seenDetach       event = "lock detached"
	seenRival        event = "Resume lost to another"
	seenHalfResumed  event = "crash between the halves of a Resume"
	seenLateEffect   event = "late request took effect"
)

func grantIn(m mode, s server) event { return event(fmt.Sprintf("%s: %v on %s", seenGrant, m, s)) }

func revivalIn(m mode, s server) event {
	return event(fmt.Sprintf("lapsed lease renewed: %v on %s", m, s))
}

// noticeTime is how long after a freeze a hold's context may still be open.
const noticeTime = 1200 * time.Millisecond

// relies reports whether the job would act on its lock now. That is what its
// context says, except around a freeze, where Err must say so at once. A supervised
// job also waits while its lease has lapsed.
func (j *job) relies() bool {
	switch {
	case !j.holding:
	case j.dead():
		j.stopHolding()
	case j.stock:
	case j.hold.Context().Err() != nil:
		j.stopHolding()
	case j.supervised:
		return j.hold.TimeLeft() > 0
	case j.lastFrozen().to > 0 && j.world.now() < j.lastFrozen().to+noticeTime && j.hold.Err() != nil:
		j.stopHolding()
	}
	return j.holding
}

func (j *job) stopHolding() {
	j.holding = false
	for _, t := range j.tenures {
		t.ended = min(t.ended, j.world.now())
	}
}

// has reports whether this half of the lock is the job's.
func (j *job) has(at place) bool {
	v := j.world.current(at)
	return v.writer == j && !v.record.Seal
}

func (j *job) hasLock() bool { return j.has(j.mode[0]) && j.has(j.mode[len(j.mode)-1]) }

// evict excuses the absence of one record, until the job has it again.
func (j *job) evict(at place) {
	j.evicted[at], j.everEvicted = true, true
	for _, t := range j.tenures {
		if t.at == at {
			t.ended = min(t.ended, j.world.now())
		}
	}
}
