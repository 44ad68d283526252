package sim

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/statelock/statelock/lock"
)

// restartOnce is a server that comes up and resumes a lock, whether or not its holder is
// still at work. Half of the time a second server does so at the same moment.
func restartOnce(p *process, d *random) {
	w := p.world
	id := w.latestLockID()
	if id == "" {
		return
	}
	var twin sync.WaitGroup
	defer twin.Wait()
	if d.chance(0.5) {
		own := random(d.next())
		twin.Go(func() {
			time.Sleep(own.spread(time.Millisecond, 100*time.Millisecond))
			serve(w.spawnFlawed("twin", &own), &own, id)
		})
	}
	// Each restart that leaves the lock behind is followed by another.
	for restarts := 0; serve(p, d, id) && restarts < 3; restarts++ {
		time.Sleep(d.spread(10*time.Millisecond, 4*time.Second))
		p = w.spawnFlawed(p.name, d)
	}
}

// latestLockID returns the ID of the lock that was granted last, if any was.
func (w *world) latestLockID() (id string) {
	w.locked(func() {
		var latest time.Duration
		for _, j := range w.jobs {
			if j.granted > latest {
				id, latest = j.lockID(), j.granted
			}
		}
	})
	return id
}

// serve resumes a lock and works under it. It reports whether it may have left the lock in place.
func serve(p *process, d *random, id string) bool {
	j := p.newJob(pick(d, p.world.mode, p.world.mode, p.world.mode, p.world.partner))
	lease := p.world.drawLease(d)
	if err := j.impatiently(d, func(ctx context.Context) error { return j.resume(ctx, id, lease) }); err != nil {
		return !errors.Is(err, lock.ErrLost)
	}
	_ = j.read()
	for range d.below(3) {
		p.idle(d.spread(10*time.Millisecond, 4*time.Second))
		if d.chance(0.4) {
			j.check()
		} else {
			_ = j.write(j.ctx)
		}
	}
	detached := d.chance(0.5) && j.detach() == nil
	if detached {
		_ = j.hold.Unlock(j.ctx) // As a caller's deferred one would.
	} else {
		j.unlockAndRetry(d)
	}
	return detached || p.dead()
}

// lockID is the ID that the job's records have.
func (j *job) lockID() string {
	if j.resumes != "" {
		return j.resumes
	}
	return j.id
}

func (j *job) resume(ctx context.Context, id string, lease time.Duration) error {
	w := j.world
	w.log("%s: Resume %s %v, lease %v (clock rate %.3f)", j.id, id, j.mode, lease, j.rate)
	began := w.now()
	w.locked(func() { j.resumes, j.lease, j.resumeBegan = id, lease, began })
	hold, err := j.locker.Resume(ctx, key, lock.Request{ID: id, Lease: lease})
	if err == nil {
		j.session = j.states.Session(key, hold)
		w.locked(func() { j.hold = hold })
	}
	if j.dead() && len(j.mode) == 2 {
		w.locked(func() {
			if j.has(atLockfile) && !j.has(atItem) {
				w.count(seenHalfResumed)
			}
		})
	}
	j.report("Resume", err, func() { w.judgeResume(j, err) })
	time.Sleep(time.Nanosecond) // As after Lock.
	return err
}

func (j *job) detach() error {
	w := j.world
	w.locked(j.stopHolding)
	err := j.hold.Detach()
	j.report("Detach", err, func() {
		if w.judgeLoss(j, err); err == nil {
			w.count(seenDetach)
			j.detached = w.now()
		}
	})
	return err
}

func resumptionIn(m mode, s server) event { return event(fmt.Sprintf("lock resumed: %v on %s", m, s)) }

// judgeResume sees a Resume return.
func (w *world) judgeResume(j *job, err error) {
	switch {
	case err == nil:
		w.count(resumptionIn(j.mode, w.server))
		w.judgeGrant(j, j.resumeBegan)
		if first := j.mode[0]; len(j.mode) == 2 && !w.had(first, w.firstWrite(j, atItem), func(v *version) bool { return v.writer == j }) {
			w.breach(continuity, "%s resumed the lock, though it never had both halves at once", j.id)
		}
	case errors.Is(err, lock.ErrUnsafeStore) && w.server.canLock() && !j.everEvicted:
		w.breach(noGuess, "%s was told that %s cannot lock", j.id, w.server)
	case errors.Is(err, lock.ErrLost) && w.hadRival(j):
		w.count(seenRival) // What it has swapped is the rival's to release.
	case errors.Is(err, lock.ErrLost) && !w.lockWasGone(j):
		w.breach(noGuess, "%s was told that it cannot resume a lock that was there all along", j.id)
	case errors.Is(err, lock.ErrUnknownOutcome):
		j.warned = true
	default:
		w.judgeCleanUp(j, err)
	}
}

// firstWrite returns when the job's first record arrived at a place.
func (w *world) firstWrite(j *job, at place) time.Duration {
	if i := slices.IndexFunc(w.versions[at], func(v *version) bool { return v.writer == j }); i >= 0 {
		return w.versions[at][i].stored.from
	}
	return forever
}

// hadRival reports whether another job has resumed a half since j began to.
func (w *world) hadRival(j *job) bool {
	return slices.ContainsFunc(j.mode, func(at place) bool {
		return w.had(at, j.resumeBegan, func(v *version) bool {
			return v.exists() && v.writer != j && v.writer.resumes == j.resumes && w.firstWrite(v.writer, at) > j.resumeBegan
		})
	})
}

// lockWasGone reports whether, since j began to resume it, the halves have ever been anything but that one lock.
func (w *world) lockWasGone(j *job) bool {
	var whole *lock.Info
	return slices.ContainsFunc(j.mode, func(at place) bool {
		return w.had(at, j.resumeBegan, func(v *version) bool {
			if whole == nil {
				whole = &v.record.Info
			}
			return v.record.Info.ID != j.resumes || v.record.Info != *whole
		})
	})
}

// judgeResumersChange sees every change that a job makes after it has called Resume.
func (w *world) judgeResumersChange(r *request, old, next *version) {
	j, first := r.job, r.job.mode[0]
	switch {
	case r.place == atLockfile && !w.server.canLock():
	case j.detached > 0 && (r.verb == del || next.sent > j.detached):
		w.breach(continuity, "%s changed the %s after Detach", j.id, r.place)
	case r.verb == del:
		if j.hold == nil && !w.lockWasGone(j) {
			w.breach(continuity, "a failed Resume of %s freed the %s", j.id, r.place)
		}
	case !old.exists() && w.server == minio && r.place == atLockfile:
		w.count(exceptResumedOverGap)
	case next.record.Info != old.record.Info:
		w.breach(continuity, "%s put its %s in the place of %s, which is not that lock", j.id, r.place, old)
	case old.writer == j:
	case r.place == first && w.firstWrite(old.writer, first) > j.firstSent:
		w.breach(continuity, "%s deposed %s, which had resumed the lock at the same time", j.id, old.writer.id)
	case r.place != first && !w.had(first, old.stored.from, func(v *version) bool { return v.writer == j }):
		w.breach(continuity, "%s took the item of %s after it had lost the lockfile", j.id, old.writer.id)
	}
}
