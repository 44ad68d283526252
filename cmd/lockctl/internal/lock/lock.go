// Package lock is the command that takes locks which outlive it: on one state, or as a freeze on many.
package lock

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/statelock/statelock/cmd/lockctl/internal/cli"
	"github.com/statelock/statelock/cmd/lockctl/internal/console"
	"github.com/statelock/statelock/cmd/lockctl/internal/target"
	"github.com/statelock/statelock/cmd/lockctl/internal/view"
	"github.com/statelock/statelock/internal/engine"
	"github.com/statelock/statelock/internal/ops/freeze"
	"github.com/statelock/statelock/internal/protocol"
	"github.com/statelock/statelock/internal/record"
	"github.com/statelock/statelock/internal/run/unfinished"
	"github.com/statelock/statelock/lock"
)

type options struct {
	*cli.Env
	args    []string
	tree    target.TreeFlags
	request lock.Request
}

// NewCommand returns lockctl lock.
func NewCommand(env *cli.Env) *cobra.Command { return newCommand(env, run) }

func newCommand(env *cli.Env, run func(context.Context, *options) error) *cobra.Command {
	o := &options{Env: env}
	cmd := cli.WithTarget(&cobra.Command{
		Use:   "lock [TARGET | PREFIX | -r DIR]",
		Short: "Lock a state, or freeze many, and print the lock's ID",
		Long: `Lock a state, and print the lock's ID. It stays until it is unlocked, or until --for
has run out. To hold a lock only while a command runs, use lockctl run.

With -r or a prefix, freeze every state that is declared or stored there: lock them
all under one ID, or none. A stack or workspace that is added later is not covered.`,
		Example: `  id=$(lockctl lock --info "database maintenance")
  lockctl unlock --id "$id"

  id=$(lockctl lock -r prod --for 2d --wait 15m --info "release freeze")
  lockctl unlock -r prod --id "$id"`,
		RunE: func(cmd *cobra.Command, args []string) error {
			if length := o.request.Lease; cmd.Flags().Changed("for") && (length < lock.MinLease || length > record.MaxLease) {
				return target.Usage("--for must be between 2s and 365d")
			}
			o.args = args
			return run(cmd.Context(), o)
		},
	})
	cli.AddRequestFlags(cmd, &o.request)
	cmd.Flags().Var((*cli.Duration)(&o.request.Lease), "for", "let the lock expire after this long, such as 2h or 3d")
	cli.AddRecursiveFlag(cmd, &o.tree)
	cli.AddScanFlags(cmd, &o.tree)
	return cmd
}

func run(ctx context.Context, o *options) error {
	if o.tree.Given() {
		return freezeTree(ctx, o)
	}
	t, err := o.Resolve(ctx, o.args)
	if err != nil {
		return err
	}
	if t.Key == "" {
		return freezeTargets(ctx, o, []*target.Target{t})
	}
	s, err := o.OpenState(ctx, t)
	if err != nil {
		return err
	}
	defer s.Close()
	o.WarnIfMistyped(ctx, t, s)
	o.request.Operation = operation(o.request, time.Now())
	l, err := o.take(ctx, t, s, o.request)
	if err != nil {
		return err
	}
	return handOver(ctx, []taken{l}, t, printLock(o.Env, l.entry()))
}

// operation says when the lock ends, since Terraform shows a blocked user this field and
// knows nothing of leases. A wait for the lock puts the end off.
func operation(req lock.Request, now time.Time) string {
	if req.Lease == 0 {
		return record.ManualOperation
	}
	until := record.TimedOperation + view.Time(now.Add(req.Lease))
	if req.Wait > 0 {
		return until + " or later"
	}
	return until
}

// A taken is a lock that this command has taken on one state.
type taken struct {
	*protocol.Hold
	state *target.Target
	lease time.Duration
}

func (o *options) take(ctx context.Context, t *target.Target, s *engine.Backend, req lock.Request) (taken, error) {
	hold, err := o.Acquire(ctx, t, s, req, protocol.Terms{})
	if err != nil {
		return taken{}, err
	}
	if _, err := unfinished.AfterTakeOver(s, t.Key, hold); err != nil {
		return taken{}, cli.AdvisedError{
			Err:    errors.Join(fmt.Errorf("an apply on %s did not finish, and earlier plans could not be made stale: %w", t.URL(), err), unfinished.PassOn(ctx, s, t.Key, hold)),
			Advice: "Discard those plans, and then run: " + t.Command("unlock"),
		}
	}
	return taken{hold, t, req.Lease}, nil
}

// entry returns what show would find just after the lock was taken.
func (l taken) entry() lock.Entry {
	entry := lock.Entry{Bucket: l.state.Config.Bucket, Key: l.state.Key}
	for _, store := range []lock.Store{lock.StoreS3, lock.StoreDynamoDB} {
		if target.Uses(l.state.Mode, store) {
			entry.Records = append(entry.Records, lock.Record{Store: store, Status: lock.StatusHeld, Info: l.Info(), Lease: l.lease, Written: l.Info().Created})
		}
	}
	return entry
}

// handOver leaves the locks to the user. If their ID could not be printed it releases
// them instead, since nobody would unlock them.
func handOver(ctx context.Context, locks []taken, t *target.Target, printErr error) error {
	if printErr != nil {
		return cli.WithOwnFlags(freeze.RollBack(ctx, locks, printErr), t)
	}
	for _, l := range locks {
		if err := l.Detach(); err != nil {
			return cli.AdvisedError{Err: err, Advice: "To remove what is left: " + t.Command("unlock", "--id", l.Info().ID)}
		}
	}
	return nil
}

// printLock prints the lock's ID alone, so that a script can capture it.
func printLock(env *cli.Env, entry lock.Entry) error {
	if env.JSON {
		return console.JSON(env.Console, view.JSON(entry, time.Now()))
	}
	return env.Console.Print(view.Principal(entry).Info.ID + "\n")
}

// printFreeze is printLock for many locks that have one ID.
func printFreeze(env *cli.Env, locks []view.Item) error {
	if env.JSON {
		return console.JSON(env.Console, view.List{Items: locks, Now: time.Now()}.JSON())
	}
	return printLock(env, locks[0].Entry)
}
