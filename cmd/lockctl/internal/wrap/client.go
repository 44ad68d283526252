package wrap

import (
	"context"
	"errors"

	"github.com/statelock/statelock/cmd/lockctl/internal/cli"
	"github.com/statelock/statelock/cmd/lockctl/internal/supervise"
	"github.com/statelock/statelock/cmd/lockctl/internal/target"
	"github.com/statelock/statelock/internal/protocol"
	"github.com/statelock/statelock/internal/run/child"
	"github.com/statelock/statelock/internal/tf/tfdir"
	"github.com/statelock/statelock/lock"
)

// A call is one run of a client.
type call struct {
	*options
	client *supervise.Client
	// outer are the locks that it may join.
	outer supervise.OuterHolds
	// wantsLease is unset for a client that at most joins a lock that is in its way.
	wantsLease bool
	// shims are the variables that lead what the client starts to the shims.
	shims []string
}

// wrapClient gets out of the way of a client that has no use for a lock of ours.
func (o *options) wrapClient(ctx context.Context, client *supervise.Client) error {
	// Init locks only to copy states between backends.
	c := &call{options: o, client: client, outer: supervise.InheritedHolds(), wantsLease: !client.LockOff && client.Subcommand != "init"}
	if client.Program.Returning || !client.TakesLockFlag() || !c.wantsLease && len(c.outer) == 0 {
		o.PrepareToRead(ctx, client, c.outer...)
		return c.stepAside(ctx, nil)
	}
	used, err := client.Backend(ctx)
	c.wantsLease = c.wantsLease && (err != nil || target.ModeOf(used.Config) != "")
	switch {
	case errors.Is(err, tfdir.ErrNotS3), !c.wantsLease && len(c.outer) == 0:
		return c.stepAside(ctx, nil)
	case err != nil:
		return c.stepAside(ctx, err)
	}
	used.Config.TrustStore = o.trustStore
	return o.AsHolder(ctx, func(ctx context.Context) error { return c.lockAndRun(ctx, used) })
}

// stepAside runs the client as it was given. Doubt, if any, is why it gets no lease.
func (c *call) stepAside(ctx context.Context, doubt error) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if doubt != nil && c.wantsLease {
		c.Console.Warn(c.client.Client + " keeps its own locking, with no lease: " + doubt.Error())
	}
	if child.IsHolder() {
		// The front would pass each Ctrl-C on to a client that has had it already.
		return supervise.Exit(c.RunCommand(ctx, context.WithoutCancel(ctx), c.client.Unchanged(c.shims...)))
	}
	result, err := child.Become(ctx, c.client.Unchanged())
	return supervise.Exit(result.Status, supervise.StartFailure(err))
}

func (c *call) lockAndRun(ctx context.Context, used tfdir.ClientBackend) (result error) {
	scratch, _, shims, err := c.intercept(c.client.Args)
	defer scratch.Remove()
	if c.shims = shims; err != nil {
		c.Console.Warn(err.Error())
	}
	state, err := c.Connect(ctx, c.client, used)
	if err != nil {
		return c.stepAside(ctx, err)
	}
	defer state.Backend.Close()
	defer func() { supervise.OuterScratch().Note(state.Target.URL(), result) }()

	if len(c.outer) > 0 {
		if err := c.join(ctx, state); !errors.Is(err, protocol.ErrNotThatLock) {
			return err
		}
	}
	if !c.wantsLease {
		return c.stepAside(ctx, nil)
	}
	hold, err := c.Take(ctx, supervise.Lease{Target: state.Target, Backend: state.Backend, Verb: "wrap", Command: c.client.Args, OutlastDead: true})
	if held, ok := errors.AsType[*lock.HeldError](err); ok && held.Entry.Sealed() {
		return cli.AdvisedError{Err: held, Advice: "This state has moved to lockfiles: in its backend, set use_lockfile = true and remove dynamodb_table."}
	}
	switch {
	case errors.Is(err, lock.ErrUnsafeStore):
		return c.stepAside(ctx, err)
	case err != nil:
		return err
	}
	return c.Release(ctx, state.Target, hold, c.RunUnder(ctx, hold, c.Share(hold, scratch), c.client, state, c.shims))
}
