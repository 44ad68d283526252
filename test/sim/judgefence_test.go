package sim

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/statelock/statelock/internal/retry"
	"github.com/statelock/statelock/lock"
)

// A gap is a time for which one half of a job's lock was not in its store.
type gap struct {
	at place
	// left is the job's record that went, and back the one that returned, if any has.
	left, back *version
}

// gaps returns the job's gaps since the records with which it was granted the lock.
// For a guest, the lock lives on in the records of those who resume it.
func (j *job) gaps() (gaps []gap) {
	holder := cmp.Or(j.host, j)
	for _, at := range j.mode {
		var own []*version
		for _, v := range j.world.versions[at] {
			if v.writer == holder && v.stored.from <= holder.granted {
				own = own[:0]
			}
			if v.writer == holder || j.host != nil && v.exists() && v.writer.resumes == holder.id {
				own = append(own, v)
			}
		}
		for i, v := range own {
			g := gap{at: at, left: v}
			if i+1 < len(own) {
				g.back = own[i+1]
			}
			if v.stored.to != forever && (g.back == nil || g.back.replaced != v) {
				gaps = append(gaps, g)
			}
		}
	}
	return gaps
}

// confirmWindow is how long one answer may confirm the job's hold, in true time: a
// second, or two round trips of a slow store.
func (j *job) confirmWindow() time.Duration {
	trip := j.longestTrips[1] // One slow request does not make a store slow,
	if j.host != nil {
		trip = j.longestTrips[0] // but a guest's Join, with its retries, may have been another.
	}
	return max(time.Second, 2*min(trip, 5*time.Second)) * 11 / 10 // For a clock that is slow.
}

func (j *job) noteTrip(trip time.Duration) {
	longest := j.longestTrips[0]
	j.longestTrips = [2]time.Duration{max(longest, trip), max(j.longestTrips[1], min(longest, trip))}
}

func (w *world) judgeConfirmation(j *job, lapsed bool, err error) {
	switch {
	case err == nil:
		w.judgePassage(j, lapsed)
	case errors.Is(err, lock.ErrAccessDenied) || errors.Is(err, lock.ErrNoTable):
		w.count(seenRefusal)
	case retry.Transient(err):
		w.breach(noGuess, "%s was refused for a failure that may pass", j.id)
	case j.host == nil:
		w.judgeLoss(j, err)
	case errors.Is(err, lock.ErrLost):
		w.judgeGuestsLoss(j)
	}
}

// judgePassage sees the fence of a holder or a guest let bytes through. The lock must
// have been the holder's without a gap.
func (w *world) judgePassage(j *job, lapsed bool) {
	holder := cmp.Or(j.host, j)
	switch {
	case j.host != nil:
		if w.count(seenGuestPassage); j.host.resumed {
			w.count(seenGuestFollows)
		}
	case lapsed:
		w.count(revivalIn(j.mode, w.server))
	}
	for _, g := range j.gaps() {
		if excuse := w.gapExcuse(j, holder, g); excuse != "" {
			w.note(excuse, "%s", excuse)
		} else {
			w.breach(fenced, "%s was confirmed, though the %s %s had gone at %v", j.id, g.at, g.left, g.left.stored.to)
		}
	}
}

// gapExcuse returns the exception, if any, under which j may pass after this gap.
func (w *world) gapExcuse(j, holder *job, g gap) event {
	window, gone := j.confirmWindow(), g.left.stored.to
	forced := !ranOut(g.left)
	if forced && w.now()-gone <= window {
		return exceptLastSecond
	}
	if g.back == nil {
		return ""
	}
	if j.host != nil && w.had(g.at, g.back.stored.from, func(v *version) bool { return v.exists() && v.writer.resumes == holder.id }) {
		return exceptResumedOverGap // A Resume cannot tell a record that came back, and the guest follows it.
	}
	lease := g.left.record.Lease
	withinLease := g.back.stored.from-g.left.stored.from <= lease
	if j.host != nil && forced && (withinLease || lease == 0) {
		return exceptGuestMisled
	}
	// A holder that was told of the record that left knows every earlier write to be outdated.
	outdated := g.back.condition != g.left.revision && g.left.acknowledged > 0 && w.now()-g.left.acknowledged > window
	if g.at != atLockfile || w.server != minio || g.back.condition == "" || outdated {
		return ""
	}
	limit := 2 * holder.confirmWindow()
	if j.host != nil {
		limit = max(limit, holder.confirmWindow()+window+2*time.Second) // It has only the store's whole seconds.
	}
	if withinLease || g.back.stored.from-gone <= limit {
		return exceptRevivedOverGap
	}
	return ""
}

// judgeSupervisedLoss sees a supervised holder told of a loss. A lapse is no cause for that.
func (w *world) judgeSupervisedLoss(j *job) {
	slowSwap := func(v *version) bool {
		return v.writer == j && v.stored.from-v.sent+j.longestTrips[0] > 900*time.Millisecond
	}
	switch {
	case j.everEvicted:
		w.count(seenDeposed)
	case w.server == minio && j.lease > 0 && slices.ContainsFunc(w.versions[atLockfile], slowSwap):
		w.note(exceptDoubtfulRenewal, "%s", exceptDoubtfulRenewal)
	default:
		w.breach(noGuess, "%s was told that it lost a lock that no one took", j.id)
	}
}

func (w *world) judgeGuestsLoss(j *job) {
	if w.count(seenGuestLoss); (!j.host.everEvicted || j.host.resumed) && len(j.gaps()) == 0 {
		w.breach(noGuess, "%s was told that a lock is gone which was there all along", j.id)
	}
}

func (w *world) judgeGuestsCheck(j *job, began time.Duration, err error) {
	if errors.Is(err, lock.ErrLost) {
		w.judgeGuestsLoss(j)
	}
	for _, at := range j.mode {
		if err == nil && !w.had(at, began, func(v *version) bool { return v.record.Info.ID == j.host.id }) {
			w.breach(noGuess, "Check told %s that its host has the %s", j.id, at)
		}
	}
}

// judgeApproval sees a supervised job take over a record.
func (w *world) judgeApproval(j *job, old, next *version) {
	if j.marks {
		if w.count(seenMark); next.record.Info.Operation != mark {
			w.breach(markKept, "%s took over %s with a record that has no mark", j.id, old)
		}
	}
	if j.supervised && !slices.Contains(j.approved, old.record.Info.ID) {
		w.breach(approval, "%s took over %s without approval", j.id, old)
	}
}

// judgeSuspension sees SuspendLease return. If it succeeds, a client starts with no fence.
func (w *world) judgeSuspension(j *job, err error) {
	if w.judgeLoss(j, err); err != nil || j.lease == 0 {
		return
	}
	w.count(seenSuspension)
	j.unfenced = true
	for _, at := range j.mode {
		if j.has(at) {
			w.judgeUnfenced(j, at, w.current(at))
		}
	}
	for _, g := range j.gaps() {
		if ranOut(g.left) && w.gapExcuse(j, j, g) == "" {
			w.breach(fenced, "%s suspended its lease, though the %s %s had been taken over", j.id, g.at, g.left)
		}
	}
}

// judgeUnfenced sees a record of a job's in its store. One that comes back after a removal may be any.
func (w *world) judgeUnfenced(j *job, at place, v *version) {
	if j.unfenced && j.holding && !j.everEvicted && v.record.Lease > 0 {
		w.breach(noLeaseUnfenced, "%s has no fence, and its %s %s can expire", j.id, at, v)
	}
}

// judgeRestoration sees RestoreLease return.
func (w *world) judgeRestoration(j *job, began time.Duration, err error) {
	w.judgeLoss(j, err)
	for _, at := range j.mode {
		if err == nil && !j.everEvicted && !w.had(at, began, func(v *version) bool { return v.writer == j && v.record.Lease == j.lease }) {
			w.breach(noGuess, "%s was told that its %s has a lease again", j.id, at)
		}
	}
}
