package sim

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/statelock/statelock/internal/protocol"
	"github.com/statelock/statelock/internal/retry"
	"github.com/statelock/statelock/lock"
)

// A place is one stored thing. The first two are the halves of the lock.
type place int

const (
	atLockfile place = iota
	atItem
	atState
	atDigest
	atQueue
)

func (p place) String() string { return [...]string{"lockfile", "item", "state", "digest", "queue"}[p] }

func (p place) inTable() bool { return p == atItem || p == atDigest }

type verb int

const (
	get verb = iota
	put
	del
)

func (v verb) String() string { return [...]string{"get", "put", "delete"}[v] }

// An event is something that the report counts.
type event string

const (
	faultTurnedAway  event = "request throttled"
	faultUnreachable event = "connection refused"
	faultDenied      event = "request denied"
	faultExpired     event = "credentials expired"
	faultNoTable     event = "table deleted"
	faultFailed      event = "500, not applied"
	faultApplied     event = "500, applied"
	faultDropped     event = "request dropped"
	faultReplyLost   event = "applied, reply lost"
	faultLate        event = "applied late"
	faultSlow        event = "slow request or reply"
	faultRead        event = "failed read"
	faultOutage      event = "request in an outage"
	faultPartition   event = "request in a partition"
	faultCrash       event = "crash"
	faultPause       event = "pause"
	faultSuspend     event = "suspend"
	faultClock       event = "skewed and drifting clock"
	faultInterrupt   event = "call cancelled"
)

var networkFaults = []event{
	faultTurnedAway, faultUnreachable, faultFailed, faultApplied, faultDropped, faultReplyLost, faultLate, faultSlow,
}

// requestTimeout is the stores' own, for callers that set none.
const requestTimeout = 10 * time.Second

type request struct {
	job   *job
	place place
	verb  verb
	// abandoned is set if the sender stopped waiting before the request arrived.
	abandoned bool
	// vouched is set on a delete that followed its own read of the lock it is meant for.
	vouched bool
}

// A fate is what the network does to one request.
type fate struct {
	fault event
	// The request arrives after out, and the sender hears of it, or gives up, after done.
	out, done time.Duration
}

// An outage gives one fault to all requests to a service, from one client or from all.
type outage struct {
	interval
	table  bool
	client string
	fault  event
}

func (w *world) fateOf(r *request, d *random) fate {
	f := fate{out: d.between(time.Millisecond, 25*time.Millisecond)}
	f.done = f.out + d.between(time.Millisecond, 25*time.Millisecond)
	if w.script != nil {
		return cmp.Or(w.script(r), f)
	}
	if w.calm.Load() {
		return f
	}
	rate := w.writeFaultRate
	if r.verb == get {
		rate = w.readFaultRate
	}
	if d.chance(rate) {
		f.fault = pick(d, w.faults...)
	}
	for _, o := range w.outages {
		now := w.now()
		if now >= o.from && now < o.to && o.table == r.place.inTable() && (o.client == "" || o.client == r.job.name) {
			w.count(faultOutage)
			f.fault = o.fault
		}
	}
	if r.job.isCutOff() {
		w.count(faultPartition)
		f.fault = faultDropped
	}
	switch f.fault {
	case faultSlow:
		delay := d.spread(100*time.Millisecond, 8*time.Second)
		f.out += pick(d, 0, delay)
		f.done += delay
	case faultLate:
		f.out = f.done + d.spread(10*time.Millisecond, 30*time.Second)
	case faultDropped, faultReplyLost:
		f.done += pick(d, 0, 0, requestTimeout)
	default:
	}
	return f
}

// failure is what the sender is told, or nil if it gets the store's answer.
func (f fate) failure() error {
	cause := errors.New(string(f.fault))
	switch f.fault {
	case faultTurnedAway:
		return &retry.Fault{Effect: retry.NotApplied, Throttled: true, Err: cause}
	case faultUnreachable:
		return errUnreachable
	case faultDenied:
		return errDenied
	case faultExpired:
		return &retry.Fault{Effect: retry.NotApplied, Expired: true, Err: errDenied}
	case faultNoTable:
		return lock.ErrNoTable
	case faultFailed, faultApplied:
		return &retry.Fault{Effect: retry.MaybeApplied, Err: cause}
	case faultDropped, faultReplyLost, faultLate:
		return errNoAnswer
	default:
		return nil
	}
}

func (f fate) arrives() bool {
	return !slices.Contains([]event{faultTurnedAway, faultUnreachable, faultDenied, faultExpired, faultNoTable, faultFailed, faultDropped}, f.fault)
}

var (
	errDenied      = &lock.AccessDeniedError{Action: "any", Resource: key, Err: errors.New("403")}
	errUnreachable = &retry.Fault{Effect: retry.NotApplied, Unreachable: true, Err: errors.New(string(faultUnreachable))}
	errNoAnswer    = &retry.Fault{Effect: retry.Unanswered, Unreachable: true, Err: errors.New("no answer")}
)

// send carries one request of the job in ctx to a store, where apply runs with the
// world locked. A write's apply may run after send has returned.
func send(ctx context.Context, at place, v verb, apply func(*request) error) error {
	r := &request{job: jobOf(ctx), place: at, verb: v}
	p, w := r.job.process, r.job.world
	d, began := p.roll(int64(at), int64(v)), w.now()
	if ctx.Err() != nil {
		return &retry.Fault{Effect: retry.NotApplied, Err: context.Cause(ctx)}
	}
	if p.hazard(&d); p.dead() {
		return errCrashed
	}
	f := w.fateOf(r, &d)
	// Trouble with the queue excuses nothing.
	if f.fault != "" && at != atQueue {
		r.job.troubled.Store(true)
	}
	arrival := w.now() + f.out
	deliver := func() error {
		w.mu.Lock()
		defer w.mu.Unlock()
		return apply(r)
	}

	var answer error
	inTime := f.out < f.done && wait(ctx, f.out)
	switch {
	case !f.arrives():
	case inTime:
		answer = deliver()
	case v != get:
		r.abandoned = true
		w.inFlight.Go(func() {
			time.Sleep(arrival - w.now())
			_ = deliver()
		})
	}
	if !wait(ctx, arrival-f.out+f.done-w.now()) {
		time.Sleep(jitter(&d))
		w.log("%s: %s %s: stops waiting", r.job.id, v, at)
		answer = errNoAnswer
	} else if f.fault != "" {
		answer = cmp.Or(f.failure(), answer)
	}
	if answer != nil && !errors.Is(answer, protocol.ErrRefused) && at != atQueue {
		r.job.troubled.Store(true)
	}
	if f.fault != "" {
		kind := f.fault
		if v == get && kind != faultSlow {
			kind = faultRead
		}
		w.note(kind, "%s: %s %s: FAULT %s", r.job.id, v, at, f.fault)
	}
	p.thaw(&d)
	if p.hazard(&d); p.dead() {
		return errCrashed
	}
	if answer == nil && at != atQueue {
		w.locked(func() { r.job.noteTrip(w.now() - began) })
	}
	return answer
}
