// Package show is the command that shows who holds a lock.
package show

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/statelock/statelock/cmd/lockctl/internal/cli"
	"github.com/statelock/statelock/cmd/lockctl/internal/view"
	"github.com/statelock/statelock/internal/ops/recovery"
	"github.com/statelock/statelock/internal/record"
	"github.com/statelock/statelock/lock"
)

type options struct {
	*cli.Env
	args []string
}

// NewCommand returns lockctl show.
func NewCommand(env *cli.Env) *cobra.Command { return newCommand(env, run) }

func newCommand(env *cli.Env, run func(context.Context, *options) error) *cobra.Command {
	o := &options{Env: env}
	return cli.WithTarget(&cobra.Command{
		Use:   "show [TARGET]",
		Short: "Show who holds a state's lock",
		Long:  "Show who holds a state's lock, who is in its queue, and the command that would unlock it.\nIt never writes, and exits with 0 whether or not the state is locked.",
		Example: `  lockctl show
  lockctl show stacks/network --workspace prod
  lockctl show s3://tfstate/app/terraform.tfstate --table locks --json`,
		RunE: func(cmd *cobra.Command, args []string) error {
			o.args = args
			return run(cmd.Context(), o)
		},
	})
}

func run(ctx context.Context, o *options) error {
	t, err := o.Resolve(ctx, o.args)
	if err != nil {
		return err
	}
	s, err := o.OpenState(ctx, t)
	if err != nil {
		return err
	}
	defer s.Close()
	var (
		waiters             []record.Waiter
		copies              []recovery.Copy
		queueErr, copiesErr error
		reading             sync.WaitGroup
	)
	reading.Go(func() { waiters, queueErr = s.Waiters(ctx, t.Key) })
	reading.Go(func() { copies, copiesErr = recovery.Waiting(ctx, s, t.Key) })
	entry, err := s.Locker().Inspect(ctx, t.Key)
	reading.Wait()
	if err != nil {
		return err
	}
	found := report{entry: entry, copies: view.Copies(copies)}
	if entry.Status() == lock.StatusFree {
		found.state = t.FindState(ctx, s)
	}
	switch {
	case queueErr == nil:
		found.waiting = view.Waiting(waiters, time.Now())
	case !errors.Is(queueErr, lock.ErrAccessDenied): // A role that never queues need not have the right.
		o.Console.Warn("cannot tell who is waiting: " + queueErr.Error())
	}
	if err := cli.CopiesUnknown(copiesErr); err != nil {
		o.Console.Warn(err.Error())
	}
	return found.print(o.Env, t)
}
