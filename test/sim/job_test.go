package sim

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/statelock/statelock/internal/protocol"
	"github.com/statelock/statelock/internal/retry"
	"github.com/statelock/statelock/internal/state"
	"github.com/statelock/statelock/lock"
)

// A job is one Lock call and what is done under it, or one command of an operator.
// Its methods call the real code, and report each result to the judge. Requests
// carry their job in the context.
type job struct {
	*process
	ctx    context.Context
	id     string
	mode   mode
	locker *protocol.Locker
	states *state.Store
	// stock marks Terraform's jobs, and repairing those that write a digest but no state.
	stock, repairing bool

	// supervised marks lockctl's jobs, and vetoes those of them that take nothing over.
	supervised, vetoes bool
	// marks is set for those whose take-overs change the operation, and knowsTheDead for those
	// that can tell a crashed holder without waiting for its lease.
	marks, knowsTheDead bool
	// outlasts is set for those that wait out a silent holder, however short their wait.
	outlasts bool
	// queues marks the jobs that ask to queue.
	queues bool
	// host is set for a guest, and is the job whose lock it works under.
	host  *job
	guest *protocol.Guest

	// resumes is the ID of the lock that the job continues, if it called Resume and not Lock.
	resumes string

	hold     *protocol.Hold
	lease    time.Duration
	session  *state.Session
	writes   int
	compared *string
	// staleDigest is the digest that refused the latest write's own.
	staleDigest *version
	lastRead    atomic.Pointer[version]

	// The rest is what the judge knows.

	// holding lasts from the grant until the job is seen to stop relying on the lock.
	holding bool
	granted time.Duration
	tenures []*tenure
	// resumeBegan is when it called Resume, firstSent when it sent its first record, and
	// detached when its Detach returned. resumed is set once another job has resumed a record of it.
	resumeBegan, firstSent, detached time.Duration
	resumed                          bool
	// unfenced lasts from a SuspendLease that succeeded until RestoreLease is called.
	unfenced bool
	// approved are the IDs of the leases that the job agreed to take over.
	approved []string
	// longestTrips are the two longest waits of the job for an answer, the longer one first.
	longestTrips [2]time.Duration
	// evicted marks the halves that are missing through an allowed exception.
	evicted     [2]bool
	everEvicted bool
	// deadAttempts are the Created times of the job's lockfiles that ran out.
	deadAttempts []time.Time
	// troubled is set once a request of the job has met a fault, a time-out or a 403.
	troubled atomic.Bool
	// clean is set once the job was told that nothing of it remains.
	clean bool
	// warned is set once it was told that a record may remain, and mayReappear once
	// it was told that one may yet arrive.
	warned, mayReappear bool
	// target is what an operator's job saw and means to remove.
	target    lock.Entry
	inspected time.Duration
	unsealing bool
	// sealFailed is set once the job was told that its seal is not, and will not be, there.
	sealFailed bool
	// known are the states that the job may replace.
	known []string
	// disowned are the states that it was told are not stored, and never will be.
	disowned []string
	cleared  time.Duration
}

type jobKey struct{}

func jobOf(ctx context.Context) *job { return ctx.Value(jobKey{}).(*job) }

func (p *process) newJob(m mode) *job {
	w := p.world
	j := &job{process: p, mode: m, locker: p.lockerFor(m), known: []string{""}}
	d := p.roll(int64(atQueue))
	j.queues = d.chance(w.queueShare)
	j.ctx = context.WithValue(p.ctx, jobKey{}, j)
	j.states = &state.Store{
		Objects: states{w}, Bucket: bucket, TableOnly: !m.has(atLockfile),
		Retry: retry.Policy{Clock: p}.WithDefaults(), Logger: slog.New(slog.DiscardHandler),
	}
	if m.has(atItem) {
		j.states.Digests, j.states.Table = digests{}, table
	}
	w.locked(func() {
		w.jobs = append(w.jobs, j)
		w.jobsBy[p.name]++
		j.id = fmt.Sprint(p.name, w.jobsBy[p.name])
	})
	return j
}

// lockerFor keeps the process's Lockers, and so what they have proved about the store.
func (p *process) lockerFor(m mode) *protocol.Locker {
	if len(m) == 2 {
		both, _ := protocol.Dual(p.lockerFor(lockfileOnly), p.lockerFor(tableOnly)) // They have one bucket.
		return both
	}
	if p.lockers[m[0]] == nil {
		p.lockers[m[0]] = protocol.New(locks{p.world, m[0]}, protocol.Options{
			Retry: retry.Policy{Clock: p}, Queues: queues{}, Logger: slog.New(queueLog{p}),
		})
	}
	return p.lockers[m[0]]
}

// report has a result judged, unless the process did not live to see it.
func (j *job) report(call string, err error, judge func()) {
	if j.dead() {
		return
	}
	j.world.log("%s: %s returns %v", j.id, call, outcome{err})
	j.world.locked(judge)
}

// An outcome prints an error without the parts that differ from run to run.
type outcome struct{ err error }

func (o outcome) String() string {
	var kinds []error
	for _, kind := range []error{lock.ErrHeld, lock.ErrLost, lock.ErrUnknownOutcome, state.ErrConflict, state.ErrDigestMismatch} {
		if errors.Is(o.err, kind) {
			kinds = append(kinds, kind)
		}
	}
	if kinds == nil {
		return fmt.Sprint(o.err)
	}
	return fmt.Sprint(kinds)
}

func (j *job) lock(ctx context.Context, lease, wait time.Duration) error {
	w := j.world
	w.log("%s: Lock %v, lease %v, wait %v (clock rate %.3f)", j.id, j.mode, lease, wait, j.rate)
	began := w.now()
	j.lease = lease
	hold, err := j.acquire(ctx, lock.Request{ID: j.id, Who: j.name, Info: "simulated", Lease: lease, Wait: wait, Queue: j.queues})
	if err == nil {
		j.session = j.states.Session(key, hold)
		w.locked(func() { j.hold = hold })
	}
	j.report("Lock", err, func() {
		if err == nil {
			w.judgeGrant(j, began)
			return
		}
		w.judgeRefusal(j, began, err)
		w.judgeCleanUp(j, err)
	})
	time.Sleep(time.Nanosecond) // A renewal that is due at once would race the job's next call, and spoil the replay.
	return err
}

func (j *job) check() {
	began := j.world.now()
	err := j.hold.Check(j.ctx)
	j.report("Check", err, func() { j.world.judgeCheck(j, began, err) })
}

func (j *job) unlock() error { return j.finish("Unlock", j.hold.Unlock) }

func (j *job) seal() error {
	err := j.finish("Seal", j.hold.Seal)
	if !j.dead() {
		j.world.locked(func() { j.world.judgeSealing(j, err) })
	}
	return err
}

func (j *job) finish(call string, end func(context.Context) error) error {
	j.world.locked(j.stopHolding)
	j.world.log("%s: %s", j.id, call)
	j.lastRead.Store(nil) // An earlier read vouches for no delete.
	err := end(j.ctx)
	j.report(call, err, func() {
		j.world.judgeLoss(j, err)
		j.world.judgeCleanUp(j, err)
	})
	return err
}

func (j *job) read() error {
	began := j.world.now()
	data, err := j.session.Read(j.ctx)
	j.report("Read", err, func() {
		if err == nil {
			// A write of unknown outcome may land yet, and is the job's own to replace.
			j.known = append(slices.DeleteFunc(j.known, func(s string) bool { return !j.wrote(s) }), string(data))
			j.world.record(operation(stateRead{string(data)}, began, j.world.now()))
		}
	})
	return err
}

func (j *job) nextState() string {
	j.writes++
	return fmt.Sprintf("%s/state%d", j.id, j.writes)
}

func (j *job) wrote(data string) bool { return strings.HasPrefix(data, j.id+"/") }

func (j *job) write(ctx context.Context) error {
	w, data := j.world, j.nextState()
	began, op := w.now(), stateWrite{data: data}
	w.locked(func() {
		op.mayReplace = slices.Clone(j.known)
		j.known, j.cleared, j.compared, j.staleDigest = append(j.known, data), 0, nil, nil
	})
	err := j.session.Write(ctx, []byte(data))
	j.report("Write", err, func() { w.judgeWrite(j, op, began, err) })
	w.locked(func() {
		switch landed := w.had(atState, began, func(v *version) bool { return v.data == data }); {
		case err == nil && !landed:
			w.breach(noLostUpdate, "%s was told that %s was written, but it never was", j.id, data)
		case err == nil:
			j.known = []string{data}
			// An unchecked put is in the history already.
			op.maybe = w.had(atState, began, func(v *version) bool { return v.data == data && v.unchecked })
			w.record(operation(op, began, w.now()))
		case j.dead() || errors.Is(err, lock.ErrUnknownOutcome):
			op.maybe = true
			w.record(operation(op, began, forever))
		case landed && (errors.Is(err, state.ErrConflict) || errors.Is(err, state.ErrDigestMismatch)):
			// The put landed unseen and was then replaced, or only its digest failed.
			op.maybe = true
			w.record(operation(op, began, w.now()))
		case landed:
			w.breach(noGuess, "%s was told that writing %s had failed, but it was stored", j.id, data)
		default:
			j.disowned = append(j.disowned, data)
		}
	})
	return err
}

// repair makes the digest right, as lockctl migrate repair does.
func (j *job) repair() error {
	j.world.locked(func() { j.repairing = true })
	states := *j.states
	states.Digests = digests{}
	digest, err := states.Hash(j.ctx, key)
	if err == nil {
		err = j.hold.Check(j.ctx)
	}
	if err == nil {
		err = states.DeleteDigest(j.hold.Context(), key)
	}
	if err == nil && digest != "" {
		_, err = states.AddDigest(j.hold.Context(), key, digest)
	}
	return err
}

func (j *job) inspect() (lock.Entry, error) {
	began := j.world.now()
	j.inspected = began
	entry, err := j.locker.Inspect(j.ctx, key)
	j.report("Inspect", err, func() {
		if err == nil {
			j.world.judgeInspection(j, began, entry)
		}
	})
	return entry, err
}

func (j *job) forceUnlock(ctx context.Context, seen lock.Entry) error {
	j.world.locked(func() { j.target = seen })
	j.world.log("%s: ForceUnlock of a lock seen as %s", j.id, seen.Status())
	j.lastRead.Store(nil) // Inspect's read vouches for no delete.
	err := j.locker.ForceUnlock(ctx, seen)
	j.report("ForceUnlock", err, func() {
		if err == nil {
			j.world.judgeForceUnlock(j)
		}
	})
	return err
}

func (j *job) removeSeal(seen lock.Entry) error {
	j.world.locked(func() { j.target, j.unsealing = seen, true })
	return j.locker.RemoveSeal(j.ctx, seen)
}
