package sim

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/statelock/statelock/internal/protocol"
	"github.com/statelock/statelock/lock"
)

// confirmPatience is long enough for a hold to be confirmed under the worst of the faults.
const confirmPatience = 10 * time.Minute

// mark is the operation by which a take-over tells of an apply that did not finish.
const mark = "after an unfinished apply"

var (
	errVeto = errors.New("this job takes nothing over")
	// errOtherMachine stands for the rule that a guest joins a lease only on its holder's machine.
	errOtherMachine = errors.New("the lock was resumed under another clock")
)

// superviseOnce is lockctl with a client behind a fence. The client writes no state here:
// the judge looks at each moment in which the fence would let its bytes pass.
func superviseOnce(p *process, d *random, m mode) {
	j := p.newJob(m)
	j.vetoes, j.marks, j.knowsTheDead, j.outlasts = d.chance(0.15), d.chance(0.5), d.chance(0.5), d.chance(0.5)
	if j.supervise(p.world.drawLease(d), pick(d, 0, 8*time.Second, 20*time.Second)) != nil {
		return
	}
	defer j.unlockAndRetry(d)
	var guests sync.WaitGroup
	defer guests.Wait()
	if d.chance(0.4) {
		own := random(d.next())
		guests.Go(func() { visitOnce(j, &own) })
	}
	for range 1 + d.below(6) {
		p.idle(d.spread(50*time.Millisecond, 8*time.Second))
		if errors.Is(j.confirm(), lock.ErrLost) || d.chance(0.2) && j.workUnfenced(d) != nil {
			return
		}
	}
}

// workUnfenced is a client that no fence can stop, so its lock must not expire meanwhile.
func (j *job) workUnfenced(d *random) error {
	err := j.impatiently(d, j.suspendLease)
	if err == nil {
		j.idle(d.spread(50*time.Millisecond, 2*longestLease))
	}
	if errors.Is(err, lock.ErrLost) || d.chance(0.3) {
		return err
	}
	return j.impatiently(d, j.restoreLease)
}

func (j *job) suspendLease(ctx context.Context) error {
	err := j.changeLease(ctx, j.hold.SuspendLease)
	j.report("SuspendLease", err, func() { j.world.judgeSuspension(j, err) })
	return err
}

func (j *job) restoreLease(ctx context.Context) error {
	j.world.locked(func() { j.unfenced = false })
	began := j.world.now()
	err := j.changeLease(ctx, j.hold.RestoreLease)
	j.report("RestoreLease", err, func() { j.world.judgeRestoration(j, began, err) })
	return err
}

func (j *job) changeLease(ctx context.Context, change func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	return settle(change(ctx))
}

// settle makes the result of a wait for the renewer the same in every replay.
func settle(err error) error {
	time.Sleep(time.Nanosecond) // The renewal that ended the wait has more to do in the same instant.
	if errors.Is(err, context.DeadlineExceeded) {
		return context.DeadlineExceeded // Its text differs from run to run.
	}
	return err
}

// visitOnce is a wrapped client under the lock of host. It goes on after host has lost that.
func visitOnce(host *job, d *random) {
	g := host.newGuest(random(d.next()))
	g.idle(d.spread(10*time.Millisecond, 3*time.Second))
	if g.join() != nil {
		return
	}
	for range 1 + d.below(6) {
		g.idle(d.spread(50*time.Millisecond, 8*time.Second))
		if d.chance(0.2) {
			g.checkAsGuest()
		} else if g.confirmWithin(10*time.Second) != nil {
			return
		}
	}
}

func (j *job) checkAsGuest() {
	began := j.world.now()
	err := j.guest.Check(j.ctx)
	j.report("Check", err, func() { j.world.judgeGuestsCheck(j, began, err) })
}

func (j *job) supervise(lease, wait time.Duration) error {
	j.world.locked(func() { j.supervised = true })
	return j.lock(j.ctx, lease, wait)
}

// acquire takes the lock as the library does, or as lockctl does for a supervised job.
func (j *job) acquire(ctx context.Context, req lock.Request) (*protocol.Hold, error) {
	if !j.supervised {
		return j.locker.LockToWrite(ctx, key, req)
	}
	return j.locker.LockOn(ctx, key, req, protocol.Terms{
		Supervised: true, TakeOver: j.takeOver, Abandoned: j.isAbandoned,
		OutlastDead: func(lock.Record) bool { return j.outlasts },
	})
}

func (j *job) takeOver(dead lock.Record) (operation string, err error) {
	if j.vetoes {
		j.world.count(seenVeto)
		return "", errVeto
	}
	j.world.locked(func() { j.approved = append(j.approved, dead.Info.ID) })
	if j.marks {
		return mark, nil
	}
	return "", nil
}

// isAbandoned stands for the file by which lockctl knows that a holder on its own machine has died.
func (j *job) isAbandoned(r lock.Record) (dead bool) {
	at := atLockfile
	if r.Store == lock.StoreDynamoDB {
		at = atItem
	}
	j.world.locked(func() { dead = j.knowsTheDead && j.world.writerOf(at, r.Revision).dead() })
	return dead
}

// newGuest starts a process on the job's machine. It shares the clock, and freezes or crashes by itself.
func (j *job) newGuest(d random) *job {
	p := j.world.spawn("guest of "+j.id+" #", d)
	p.rate, p.skew, p.cannotList = j.rate, j.skew, j.cannotList
	g := p.newJob(j.mode)
	g.host = j
	return g
}

func (j *job) join() (err error) {
	j.guest, err = j.locker.Join(j.ctx, key, func(info lock.Info) bool { return info.ID == j.host.id })
	j.report("Join", err, func() {
		if errors.Is(err, protocol.ErrNotThatLock) || errors.Is(err, protocol.ErrHalfThatLock) {
			j.world.judgeGuestsLoss(j)
		}
		if err == nil && j.host.resumed && j.world.badClocks {
			err = errOtherMachine
		}
	})
	return err
}

// confirm waits as the fence does.
func (j *job) confirm() error {
	err := j.confirmWithin(confirmPatience)
	if errors.Is(err, context.DeadlineExceeded) && !j.dead() {
		j.world.breach(liveness, "%s was neither confirmed nor lost: %v", j.id, err)
	}
	return err
}

func (j *job) confirmWithin(patience time.Duration) error {
	ctx, cancel := context.WithTimeout(j.ctx, patience)
	defer cancel()
	var held interface {
		Confirm(context.Context) error
		TimeLeft() time.Duration
	} = j.hold
	if j.host != nil {
		held = j.guest
	}
	lapsed := held.TimeLeft() <= 0
	err := settle(held.Confirm(ctx))
	j.report("Confirm", err, func() { j.world.judgeConfirmation(j, lapsed, err) })
	return err
}
