package supervise

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/net/http/httpproxy"

	"github.com/statelock/statelock/internal/run/child"
	"github.com/statelock/statelock/internal/run/fence"
)

// A Lock is what a client runs under: a hold of ours, or one that we are a guest of.
type Lock interface {
	fence.Lock
	child.Lock
}

// RunUnder runs the client with its own locking off. It keeps the client from its state
// whenever the lock is not known to be ours: by a fence if one can stand, and otherwise
// by pausing or killing it. Shared describes the lock, and env has further variables.
func (s *Supervisor) RunUnder(ctx context.Context, l Lock, shared OuterHold, c *Client, state *ClientState, env []string) Outcome {
	if err := state.checkUnchanged(ctx, c); err != nil {
		return Outcome{Failure: err}
	}
	if err := state.CreateWorkspace(ctx); err != nil {
		return Outcome{Failure: err}
	}
	stores, obstacle := state.stores(ctx)
	if obstacle != "" {
		return s.RunUnfenced(ctx, l, shared, c, env, obstacle)
	}
	barrier, err := fence.Start(fence.Options{Lock: l, Stores: stores, Proxies: *httpproxy.FromEnvironment()})
	if err != nil {
		return s.RunUnfenced(ctx, l, shared, c, env, err.Error())
	}
	defer barrier.Close()
	command := c.under(shared, slices.Concat(env, barrier.Environment()))
	defer context.AfterFunc(l.Context(), func() {
		s.Console.Say("the lock was lost; " + c.Client + " is shut out of its state, and told to stop")
	})()

	errored := filepath.Join(state.Target.Dir, "errored.tfstate")
	before := writtenAt(errored)
	var o Outcome
	o.Status, o.Failure = s.RunCommand(ctx, l.Context(), command)
	if !writtenAt(errored).Equal(before) {
		o.ifLost = "What this run did is recorded only in " + errored + ". Do not push that file, whatever " + c.Client +
			" has advised: it would overwrite the state of whoever took the lock. Run plan, and import what the file has and the state lacks."
	}
	return o
}

// under is the client with its own locking off, at work under a hold.
func (c *Client) under(shared OuterHold, env []string) child.Command {
	shared.Busy = true
	return c.command(c.WithoutLocking(), append(shared.Environment(), env...))
}

// RunUnfenced is RunUnder where the obstacle leaves no place for a fence. It never lets
// a loss become a SIGTERM, on which the client would save its state.
func (s *Supervisor) RunUnfenced(ctx context.Context, l Lock, shared OuterHold, c *Client, env []string, obstacle string) Outcome {
	if OuterScratch().isNews(obstacle) {
		s.Console.Warn("no fence can stand, since " + obstacle + "; " + c.Client +
			" will be paused while its lock is in doubt, and killed if that is lost")
	}
	defer context.AfterFunc(l.Context(), func() { s.Console.Say("the lock was lost; killing " + c.Client + " before it can write") })()
	command := c.under(shared, env)
	command.Unfenced = l
	var o Outcome
	o.Status, o.Failure = s.RunCommand(ctx, context.WithoutCancel(ctx), command)
	if o.Status != 0 {
		o.ifLost = "What this run created since it last saved is in no state. Run plan, and import what exists already."
	}
	return o
}

// stores returns the addresses that a fence must guard, or else why none can.
func (cs *ClientState) stores(ctx context.Context) (stores fence.Stores, obstacle string) {
	if c := cs.Target.Config; c.HTTPProxy+c.HTTPSProxy+c.NoProxy != "" || c.DisableHTTPProxy || c.DisableHTTPSProxy {
		return nil, "the backend has proxy arguments of its own"
	}
	stores, err := cs.Backend.Bucket().Addresses(ctx)
	if table := cs.Backend.Table(); err == nil && table != nil {
		var more fence.Stores
		more, err = table.Addresses(ctx)
		stores = append(stores, more...)
	}
	if err != nil {
		return nil, err.Error()
	}
	if host, found := stores.Unproxied(); found {
		return nil, "clients use no proxy for " + host
	}
	return stores, ""
}

// writtenAt is zero for a file that is not there.
func writtenAt(path string) time.Time {
	info, err := os.Stat(path)
	if err != nil {
		return time.Time{}
	}
	return info.ModTime()
}
