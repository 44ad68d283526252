package sim

import (
	"errors"
	"math"
	"slices"
	"time"

	"github.com/statelock/statelock/lock"
)

// judgeLockChange sees every change to a half of the lock, as it happens.
func (w *world) judgeLockChange(r *request, condition string, old, next *version) {
	j, owner := r.job, old.writer
	if r.place == atLockfile && ranOut(old) {
		owner.deadAttempts = append(owner.deadAttempts, old.record.Info.Created)
	}
	if next.exists() {
		w.judgeArrival(r, condition, old, next)
	}
	if j.resumes != "" {
		w.judgeResumersChange(r, old, next)
	}
	switch {
	case !old.exists():
	case old.record.Seal:
		w.judgeUnsealing(r, old)
	case owner == j:
		if !j.has(r.place) && j.relies() {
			w.breach(exclusion, "%s removed its own %s while relying on it", j.id, r.place)
		}
		if !next.exists() && j.hold == nil && j.marks && j.lease > 0 && w.server.canLock() && old.tookOver() {
			w.breach(markKept, "%s rolled back the %s with which it had taken over", j.id, r.place)
		}
	case r.place == atLockfile && !w.server.canLock():
		// No lock is ever granted here, so these are only the checks of the store colliding.
	case r.verb == put && j.resumes != "":
		owner.resumed = true
		owner.evict(r.place)
	case r.verb == put:
		w.count(seenTakeOver)
		w.judgeApproval(j, old, next)
		w.judgeExpiry(r, old)
	default:
		w.judgeRemoval(r, condition, old)
	}
}

func (w *world) judgeArrival(r *request, condition string, old, next *version) {
	j := r.job
	if next.record.Seal {
		if w.count(seenSeal); j.sealFailed {
			w.breach(noAccident, "the seal of %s landed after it was told that sealing had failed", j.id)
		}
		return
	}
	j.evicted[r.place] = false
	w.judgeUnfenced(j, r.place, next)
	switch {
	case j.clean:
		w.breach(noAccident, "a write of %s landed after it was told that nothing remains", j.id)
	case j.warned:
		w.count(exceptAnnounced)
	}
	if !old.exists() && condition != "" && w.writerOf(r.place, condition) == j {
		w.count(exceptRecreated)
	}
}

// ranOut reports whether a record that was just replaced had stood for its lease,
// by the fastest clock there is.
func ranOut(v *version) bool {
	return v.record.Lease > 0 && float64(v.stored.to-v.stored.from)*(1+maxDrift) >= float64(v.record.Lease)
}

// judgeExpiry sees a record go because it was thought dead.
func (w *world) judgeExpiry(r *request, old *version) {
	owner := old.writer
	withLockfile := r.place == atItem && slices.ContainsFunc(owner.deadAttempts, old.record.Info.Created.Equal)
	switch {
	case r.job.knowsTheDead && owner.dead() && !owner.stock:
		w.count(seenAbandoned)
		owner.evict(r.place)
	case !ranOut(old) && !withLockfile:
		w.breach(onlyLeases, "%s took the %s %s, whose lease of %v had not run out", r.job.id, r.place, old, old.record.Lease)
	case withLockfile && owner.evicted[atLockfile]:
		owner.evict(atItem) // The lockfile's removal has ended this hold already.
	case owner.everEvicted && !old.replaced.exists() && owner.hold != nil && owner.hold.TimeLeft() == math.MaxInt64:
		// The lock was removed under its holder, and a renewal from before the suspension has recreated it.
	case owner.relies():
		w.breach(exclusion, "%s took the %s while %s relied on it", r.job.id, r.place, owner.id)
	}
	if owner.supervised {
		owner.evict(r.place) // Its lapse alone did not end its hold.
	}
}

// judgeRemoval sees one job delete another's record.
func (w *world) judgeRemoval(r *request, condition string, old *version) {
	j, owner := r.job, old.writer
	seen, aimed := recordAt(j.target, r.place)
	aimed = aimed && w.writerOf(r.place, seen.Revision) == owner
	switch {
	case aimed && seen.Status != lock.StatusExpired:
		if owner.relies() {
			w.count(exceptForced)
		}
	case aimed && seen.Revision == old.revision:
		w.count(seenCleared)
		w.judgeExpiry(r, old)
		return
	case j.stock:
		w.note(exceptStockDelete, "%s", exceptStockDelete)
	case r.vouched && condition != old.revision:
		w.note(exceptWindow, "%s", exceptWindow)
	default:
		w.breach(noRemoval, "%s deleted the %s %s", j.id, r.place, old)
		return
	}
	owner.evict(r.place)
}

func (w *world) judgeSealing(j *job, err error) {
	landed := w.had(atItem, 0, func(v *version) bool { return v.record.Seal && v.writer == j })
	j.sealFailed = err != nil && !errors.Is(err, lock.ErrUnknownOutcome) && !errors.Is(err, lock.ErrLost)
	if err == nil && !landed || j.sealFailed && landed {
		w.breach(noGuess, "Seal returned %v to %s, which is wrong", outcome{err}, j.id)
	}
}

func (w *world) judgeUnsealing(r *request, seal *version) {
	switch seen, _ := recordAt(r.job.target, atItem); {
	case r.job.unsealing && seen.Revision == seal.revision:
		w.count(seenUnseal)
	case r.job.stock:
		w.note(exceptStockDelete, "%s", exceptStockDelete)
	default:
		w.breach(noRemoval, "%s removed %s", r.job.id, seal)
	}
	seal.writer.everEvicted = true // If it never saw its seal, it finds its record gone.
}

func recordAt(e lock.Entry, at place) (lock.Record, bool) {
	for _, r := range e.Records {
		if (r.Store == lock.StoreDynamoDB) == at.inTable() {
			return r, true
		}
	}
	return lock.Record{}, false
}

// judgeGrant sees a Lock succeed. Since a holder must have its records, and a
// store has one, no two holders can share a store.
func (w *world) judgeGrant(j *job, began time.Duration) {
	w.count(seenGrant)
	w.count(grantIn(j.mode, w.server))
	if w.server == oldMinio && j.mode.has(atLockfile) {
		w.breach(noGuess, "%s got a lockfile on a store that ignores conditions", j.id)
	}
	if len(j.mode) == 2 && !j.everEvicted && j.hasLock() && w.current(atLockfile).record.Info != w.current(atItem).record.Info {
		w.breach(markKept, "the two halves of the lock of %s differ", j.id)
	}
	for _, other := range w.jobs {
		other.relies() // Ends the tenures of those that have stopped.
	}
	if j.holding, j.granted = true, w.now(); !j.relies() && !j.supervised {
		return
	}
	for _, at := range j.mode {
		if j.evicted[at] || !j.holding {
			continue
		}
		j.tenures = append(j.tenures, &tenure{at: at, asked: began, granted: w.now(), ended: forever})
		if !j.has(at) {
			w.breach(exclusion, "%s was granted the lock, but the %s has %s", j.id, at, w.current(at))
		}
	}
}

// judgeRefusal sees a Lock fail.
func (w *world) judgeRefusal(j *job, began time.Duration, err error) {
	if errors.Is(err, lock.ErrUnsafeStore) {
		if w.count(seenUnsafe); w.server.canLock() && !j.everEvicted {
			w.breach(noGuess, "%s was told that %s cannot lock", j.id, w.server)
		}
	}
	held, ok := errors.AsType[*lock.HeldError](err)
	if !ok {
		return
	}
	w.count(seenHeld)
	if len(held.Entry.Records) == 0 {
		w.breach(noGuess, "%s was told that the lock is held, by no one", j.id)
	}
	for _, at := range j.mode {
		r, found := recordAt(held.Entry, at)
		switch {
		case !found:
		case r.Info.ID == j.id:
			w.breach(noAccident, "%s was blocked by its own %s", j.id, at)
		case !w.had(at, began, func(v *version) bool { return v.revision == r.Revision }):
			w.breach(noGuess, "%s was told of a holder that the %s did not have", j.id, at)
		}
	}
}

// had reports whether a store had a matching version at any time since then.
func (w *world) had(at place, since time.Duration, match func(*version) bool) bool {
	return slices.ContainsFunc(w.versions[at], func(v *version) bool { return v.stored.to >= since && match(v) })
}

// judgeCleanUp sees a Lock fail or a hold end: nothing may remain unannounced.
func (w *world) judgeCleanUp(j *job, err error) {
	if unknown, ok := errors.AsType[*lock.UnknownOutcomeError](err); ok {
		w.count(seenUnknown)
		j.warned, j.mayReappear = true, j.mayReappear || unknown.InFlight
		if leftMark := j.marks && len(j.approved) > 0 && j.hold == nil; !leftMark && !j.troubled.Load() {
			w.breach(noGuess, "%s was told of an unknown outcome, though all its requests were answered", j.id)
		}
		if unknown.ID != j.lockID() {
			w.breach(noAccident, "%s was told to clear the ID %q", j.id, unknown.ID)
		}
		return
	}
	if j.mayReappear {
		return // A repeated Unlock does nothing, and takes nothing back.
	}
	j.clean = true
	for _, at := range j.mode {
		if j.has(at) {
			w.breach(noAccident, "%s left its %s behind without saying so", j.id, at)
		}
	}
}

func (w *world) judgeCheck(j *job, began time.Duration, err error) {
	w.judgeLoss(j, err)
	for _, at := range j.mode {
		if err == nil && !w.had(at, began, func(v *version) bool { return v.writer == j }) {
			w.breach(noGuess, "Check told %s that it has the %s", j.id, at)
		}
	}
}

func (w *world) judgeLoss(j *job, err error) {
	if !errors.Is(err, lock.ErrLost) {
		return
	}
	if w.count(seenLoss); j.supervised {
		w.judgeSupervisedLoss(j)
		return
	}
	hindered := j.troubled.Load() || j.lastFrozen().to > 0
	if !j.everEvicted && (j.lease == 0 || !hindered) {
		w.breach(noGuess, "%s was told that it lost a lock that no one removed and that had no cause to expire", j.id)
	}
}

func (w *world) judgeInspection(j *job, began time.Duration, e lock.Entry) {
	for _, at := range j.mode {
		r, _ := recordAt(e, at)
		if !w.had(at, began, func(v *version) bool { return v.revision == r.Revision }) {
			w.breach(noGuess, "%s was shown what the %s did not have", j.id, at)
		}
		if r.Status == lock.StatusExpired && r.Lease == 0 {
			w.breach(onlyLeases, "%s was shown a lock with no lease as expired", j.id)
		}
	}
}

// judgeForceUnlock sees a ForceUnlock succeed: each hold that it aimed at, renewed or
// not, must have been gone at some time since it was inspected.
func (w *world) judgeForceUnlock(j *job) {
	for _, at := range j.mode {
		r, found := recordAt(j.target, at)
		if !found || r.Status == lock.StatusSealed {
			continue
		}
		owner := w.writerOf(at, r.Revision)
		if !w.had(at, j.inspected, func(v *version) bool { return v.stored.from > j.inspected && (v.writer != owner || v.record.Seal) }) {
			w.breach(noGuess, "ForceUnlock succeeded, but the %s still has %s", at, w.current(at))
		}
	}
}
