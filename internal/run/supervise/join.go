package supervise

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/statelock/statelock/internal/protocol"
	"github.com/statelock/statelock/internal/record"
	"github.com/statelock/statelock/lock"
)

const (
	// lastCheckTimeout bounds the question, after the client has ended, whether the lock lasted.
	lastCheckTimeout = 10 * time.Second
	// longestTurn is how long a guest waits for one on another machine, unless --wait says otherwise.
	longestTurn = 24 * time.Hour
)

// findHold proves that one of the holds is the very lock that the client would take, by
// finding it where the client would look. Its error is protocol.ErrNotThatLock if none is.
func (j *job) findHold(ctx context.Context, holds ...outerHold) (*protocol.Guest, error) {
	guest, err := j.state.Locker().Join(ctx, j.state.Key, func(info lock.Info) bool {
		_, found := outerHolds(holds).find(info)
		return found
	})
	if errors.Is(err, protocol.ErrHalfThatLock) {
		return nil, fmt.Errorf("%s locks this state in both stores, and lockctl holds only one of its locks (%w); "+
			"use the directory as the target, without --mode or --table", j.client.Client, err)
	}
	return guest, err
}

// join runs the client under an outer hold, and leaves that in place. If its state has
// none of them, it fails with protocol.ErrNotThatLock and has run nothing.
func (j *job) join(ctx context.Context, outer outerHolds, wantsLock bool) Result {
	guest, err := j.findHold(ctx, outer...)
	if err != nil && !wantsLock {
		return failed(protocol.ErrNotThatLock)
	} else if err != nil {
		return failed(err)
	}
	hold, _ := outer.find(guest.Info())
	if hold.Busy {
		return failed(doubt{errors.New("it was started by the client that is at work on " + j.state.URL)})
	}
	// Without the holder's directory, we cannot see its other clients. A writer then takes a second lock, its turn.
	needsTurn := hold.Dir == "" && j.client.WritesState()
	if hold.Dir == "" && guest.TimeLeft() <= 0 {
		return failed(protocol.ErrNotThatLock) // We know only its ID, so its holder may be dead.
	}
	// The clients of such a holder take no turn.
	if op := record.ParseOperation(guest.Info().Operation); needsTurn && (op.RunsProgram() || op.ClientType != "") {
		return failed(refusal{
			reason: fmt.Sprintf("the lock %s on %s is that of a running job (%s), whose clients could write at the same time", hold.ID, j.state.URL, guest.Info().Operation),
			advice: "To share a lock by its ID alone, take it with lockctl lock. Under lockctl run, pass " + holdsVariable + " on too.",
		})
	}
	waiting := func() { j.Say("waiting for the other client that works under lock " + hold.ID) }
	done, err := hold.excludeClients(ctx, waiting)
	if err != nil {
		return failed(err)
	}
	defer done()
	if needsTurn {
		return j.runInTurn(ctx, hold)
	}
	// The holder may have released the lock during the wait.
	if guest, err = j.findHold(ctx, hold); err != nil {
		return failed(err)
	}
	return j.runAsGuest(ctx, &guard{Supervisor: j.Supervisor, state: j.state, lock: guest, lease: leaseOfHolder(hold), shared: hold, joined: true})
}

// runAsGuest asks at the end whether the lock has lasted, as a holder's release would.
func (j *job) runAsGuest(ctx context.Context, g *guard) Result {
	result := j.runUnder(ctx, g)
	last, cancel := context.WithTimeout(ctx, lastCheckTimeout)
	defer cancel()
	if err := g.lock.Confirm(last); errors.Is(err, lock.ErrLost) {
		return lost(result, err)
	}
	return result
}

// runInTurn is runAsGuest under a second lock, which keeps guests on other machines out. It
// waits for as long as one of them is at work.
func (j *job) runInTurn(ctx context.Context, hold outerHold) Result {
	req, op := j.Request, operation("wrap", j.client.args[0], j.client)
	if req.Operation, req.Queue = op.String(), false; !j.WaitGiven {
		req.Wait = longestTurn
	}
	var dead lock.Record
	turn, err := j.state.Locker().LockOn(ctx, j.state.Key+record.JoinedSuffix, req, j.terms(ctx, op, &dead, j.state, j.client))
	if err != nil {
		return failed(fmt.Errorf("clients that join one lock take turns by a second one, on %s%s: %w", j.state.URL, record.JoinedSuffix, err))
	}
	// The holder may have released the lock during the wait.
	guest, err := j.findHold(ctx, hold)
	if err != nil {
		if record.ParseOperation(turn.Info().Operation).AfterUnfinished {
			_ = turn.Detach() // It is the only trace of the apply that it replaced, so it is left to expire.
		} else {
			_ = turn.Unlock(ctx) // After a failure it expires.
		}
		return failed(err)
	}
	both := newGuestInTurn(guest, turn)
	h := j.newHolding(j.state, turn, scratch{})
	h.lock, h.lease, h.joined, h.shared.ID, h.shared.Created = both, both, true, hold.ID, hold.Created
	h.cleanUpAfter(ctx, dead, j.client)
	return h.release(ctx, j.runAsGuest(ctx, h.guard))
}

// A guestInTurn is a lock that we have joined, and our turn under it. It lasts while both do.
type guestInTurn struct {
	*protocol.Guest
	turn *protocol.Hold
	ctx  context.Context
}

func newGuestInTurn(guest *protocol.Guest, turn *protocol.Hold) guestInTurn {
	ctx, end := context.WithCancelCause(guest.Context())
	context.AfterFunc(turn.Context(), func() { end(context.Cause(turn.Context())) })
	return guestInTurn{guest, turn, ctx}
}

func (g guestInTurn) Context() context.Context { return g.ctx }

func (g guestInTurn) Err() error { return cmp.Or(g.Guest.Err(), g.turn.Err()) }

func (g guestInTurn) TimeLeft() time.Duration { return min(g.Guest.TimeLeft(), g.turn.TimeLeft()) }

func (g guestInTurn) Check(ctx context.Context) error {
	return cmp.Or(g.Guest.Check(ctx), g.turn.Check(ctx))
}

// Confirm asks again until neither answer has aged while the other was awaited.
func (g guestInTurn) Confirm(ctx context.Context) error {
	for {
		if err := g.Guest.Confirm(ctx); err != nil {
			return err
		}
		asked := time.Now()
		if err := g.turn.Confirm(ctx); err != nil || time.Since(asked) < time.Second {
			return err
		}
	}
}

func (g guestInTurn) SuspendLease(ctx context.Context) error {
	if g.HasLease() {
		return errors.New("only its holder could do that")
	}
	return g.turn.SuspendLease(ctx)
}

func (g guestInTurn) RestoreLease(ctx context.Context) error { return g.turn.RestoreLease(ctx) }
