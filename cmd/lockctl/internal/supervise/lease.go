package supervise

import (
	"cmp"
	"context"
	"errors"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/statelock/statelock/cmd/lockctl/internal/cli"
	"github.com/statelock/statelock/cmd/lockctl/internal/target"
	"github.com/statelock/statelock/cmd/lockctl/internal/view"
	"github.com/statelock/statelock/internal/engine"
	"github.com/statelock/statelock/internal/protocol"
	"github.com/statelock/statelock/internal/tf/tfargs"
	"github.com/statelock/statelock/lock"
)

const (
	// longestWatch is the longest lease that is waited out when no wait was asked for.
	longestWatch = 10 * time.Minute
	// watchMargin covers the store's whole seconds, and the pause between two reads.
	watchMargin   = 3 * time.Second
	watchInterval = 500 * time.Millisecond
)

// A Lease is one to take.
type Lease struct {
	Target  *target.Target
	Backend *engine.Backend
	// Verb is "run" or "wrap", and Command what it is to run.
	Verb    string
	Command []string
	// OutlastDead waits, when no wait was asked for, until a leased holder has either
	// renewed or expired. So a job that starts just after another was killed goes ahead.
	OutlastDead bool
}

// Take takes a lease that is supervised: a lapse is no loss until the store says so.
func (s *Supervisor) Take(ctx context.Context, l Lease) (*protocol.Hold, error) {
	client, _ := tfargs.Parse(l.Command)
	req, wait := s.Request, s.Request.Wait
	// The lock is public, and the rest of a command line may hold secrets.
	req.Operation = strings.TrimSpace("lockctl " + l.Verb + " " + filepath.Base(l.Command[0]) + " " + client.Subcommand)
	if !s.flags.Changed("wait") {
		wait = max(client.LockTimeout, 0)
	}
	terms := protocol.Terms{Supervised: true, TakeOver: func(dead lock.Record) (string, error) {
		return "", s.OnExpired.mayTakeOver(l.Target, dead.Info, client.PlanFile != "")
	}}
	acquire := func(ctx context.Context, wait time.Duration) (*protocol.Hold, error) {
		req.Wait = wait
		return s.Acquire(ctx, l.Target, l.Backend, req, terms)
	}

	if outer := InheritedHolds(); l.Verb == "run" && len(outer) > 0 {
		// A failure of this read will show again in the attempt.
		if entry, _ := l.Backend.Locker().Inspect(ctx, l.Target.Key); slices.ContainsFunc(entry.Holders(), outer.include) {
			return nil, cli.AdvisedError{
				Err:    &lock.HeldError{Entry: entry},
				Advice: "This command already runs under that lock. Run it without lockctl run, or with lockctl wrap, which joins the lock.",
			}
		}
	}
	hold, err := acquire(ctx, wait)
	held, isHeld := errors.AsType[*lock.HeldError](err)
	if !isHeld || !l.OutlastDead || wait > 0 || s.flags.Changed("wait") || held.Entry.Sealed() || len(held.Entry.Records) == 0 {
		return hold, err
	}
	holder := view.Principal(held.Entry)
	if holder.Lease == 0 || holder.Lease > longestWatch {
		return nil, err
	}
	watching, stop := context.WithCancel(ctx)
	defer stop()
	go func() {
		defer stop()
		awaitRenewal(watching, l, holder)
	}()
	hold, later := acquire(watching, holder.Lease+watchMargin)
	if ctx.Err() == nil && errors.Is(later, context.Canceled) && !cli.LeftLock(later) {
		return nil, err
	}
	return hold, later
}

// awaitRenewal returns when the holder has shown that it lives, or ctx has ended.
func awaitRenewal(ctx context.Context, l Lease, holder lock.Record) {
	renewed := func(r lock.Record) bool {
		return r.Store == holder.Store && r.Nonce == holder.Nonce && r.Revision != holder.Revision
	}
	for tick := time.Tick(watchInterval); ; {
		select {
		case <-ctx.Done():
			return
		case <-tick:
		}
		if entry, err := l.Backend.Locker().Inspect(ctx, l.Target.Key); err == nil && slices.ContainsFunc(entry.Records, renewed) {
			return
		}
	}
}

// An Outcome is how a command ended under a lock.
type Outcome struct {
	Status int
	// Failure is lockctl's own, if any.
	Failure error
	// ifLost says what to do, should the lock turn out to have been lost.
	ifLost string
}

// Lost returns the error for a lock that was lost under the command.
func (o Outcome) Lost(err error) error {
	return cli.AdvisedError{Err: err, Advice: cmp.Or(o.ifLost, "Another client may have run at the same time: check the state against what exists.")}
}

// Release unlocks, and weighs the result of that against the command's.
func (s *Supervisor) Release(ctx context.Context, t *target.Target, hold lock.Hold, o Outcome) error {
	switch err := cli.WithOwnFlags(hold.Unlock(ctx), t); {
	case errors.Is(err, lock.ErrLost):
		return o.Lost(err)
	case cli.LeftLock(err):
		s.Console.Say("the release failed: " + err.Error())
		o.Status = cmp.Or(o.Status, cli.ExitRunFailed)
	case err != nil:
		s.Console.Warn(err.Error())
	}
	return Exit(o.Status, o.Failure)
}
