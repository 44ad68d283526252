// Package show is the command that shows who holds a lock.
package show

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/statelock/statelock/cmd/lockctl/internal/cli"
	"github.com/statelock/statelock/cmd/lockctl/internal/console"
	"github.com/statelock/statelock/cmd/lockctl/internal/target"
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
	reading.Go(func() { waiters, queueErr = s.Locker().Waiters(ctx, t.Key) })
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

// A report is what show has found out about a state.
type report struct {
	entry lock.Entry
	// state matters only if the lock is free.
	state target.Presence
	// waiting is nil if the queue could not be read.
	waiting []view.Waiter
	copies  []view.Copy
}

// print prints the lock and what to do about it.
func (r report) print(env *cli.Env, t *target.Target) error {
	entry, state := r.entry, r.state
	if env.JSON {
		env.WarnIfMissing(t, state)
		out := view.JSON(entry, time.Now())
		out.StateExists, out.Waiting, out.Unrecovered = state.Exists, r.waiting, r.copies
		return console.JSON(env.Console, out)
	}
	rows := append(cli.Details(t, entry), view.WaitingRows(r.waiting)...)
	switch entry.Status() {
	case lock.StatusFree:
		if state.Missing() {
			rows[view.StatusRow][1] = console.Cell{Text: "free, but " + cli.NoState(state), Tone: console.Caution}
		}
		rows = append(rows, console.Cells("Looked in:", cli.LookedIn(t)))
		rows = append(rows, cli.Suggestions(t, state)...)
	case lock.StatusSealed:
		rows = append(rows, nil, console.Cells("To unseal:", t.StateCommand("migrate unseal")))
	default:
		rows = append(rows, nil)
		if sign := view.SignOfLife(view.Principal(entry), time.Now()); sign != "" {
			rows = append(rows, []console.Cell{{Text: "Take care:"}, {Text: sign + " Stop it before you unlock.", Tone: console.Caution}})
		}
		rows = append(rows, console.Cells("To unlock:", cli.UnlockLine(t, entry)))
	}
	if len(r.copies) > 0 {
		rows = append(rows, nil,
			[]console.Cell{{Text: "Unrecovered:"}, {Text: "the state lacks " + view.DescribeCopies(r.copies), Tone: console.Bad}},
			console.Cells("To recover:", t.Command("recover")))
	}
	return env.Console.Print(env.Console.Table(rows))
}
