// Package list is the command that lists locks.
package list

import (
	"cmp"
	"context"
	"slices"

	"github.com/spf13/cobra"

	"github.com/statelock/statelock/cmd/lockctl/internal/cli"
	"github.com/statelock/statelock/cmd/lockctl/internal/console"
	"github.com/statelock/statelock/cmd/lockctl/internal/selection"
	"github.com/statelock/statelock/cmd/lockctl/internal/view"
	"github.com/statelock/statelock/internal/ops/sweep"
	"github.com/statelock/statelock/internal/record"
	"github.com/statelock/statelock/lock"
)

type options struct {
	*cli.Env
	args     []string
	which    selection.Options
	exitCode bool
}

// NewCommand returns lockctl list.
func NewCommand(env *cli.Env) *cobra.Command { return newCommand(env, run) }

func newCommand(env *cli.Env, run func(context.Context, *options) error) *cobra.Command {
	o := &options{Env: env}
	cmd := cli.WithTarget(&cobra.Command{
		Use:   "list [PREFIX | DIRECTORY | -r DIR]",
		Short: "List the locks under a prefix, of a directory, or of a whole repository",
		Long: `List the locks under a prefix, of a directory's workspaces, or with -r of every
state that a repository declares. With --table and no target, list the table's
locks of every bucket. It never writes. It also lists each state for which the work
of a failed run waits for lockctl recover.

With filters, list the locks that match them all. That includes live leases, such as
that of a job which hangs, although unlock would spare those.`,
		Example: `  lockctl list s3://tfstate
  lockctl list s3://tfstate/team-a/ --table locks
  lockctl list --table locks --json
  lockctl list -r . --older-than 6h --exit-code`,
		RunE: func(cmd *cobra.Command, args []string) error {
			o.args = args
			return run(cmd.Context(), o)
		},
	})
	o.which.AddFlags(cmd)
	cmd.Flags().BoolVar(&o.exitCode, "exit-code", false, "exit 3 if a lock or an unrecovered run is listed; seals, and freezes within their --for, do not count")
	return cmd
}

func run(ctx context.Context, o *options) error {
	found, err := selection.Find(ctx, o.Env, o.args, &o.which)
	if err != nil {
		return err
	}
	defer found.Close()
	return report(ctx, o, found)
}

// report prints what was found, and returns the command's error.
func report(ctx context.Context, o *options, found *selection.Selection) error {
	printErr := printList(o.Env, found.List(found.Locks))
	sayUnrecovered(o.Console, found.Unrecovered)
	if err := cmp.Or(printErr, found.Incomplete(ctx)); err != nil {
		return err
	}
	if found.CopiesErr != nil && o.exitCode {
		return found.CopiesErr
	} else if found.CopiesErr != nil {
		o.Console.Warn(found.CopiesErr.Error())
	}
	if o.exitCode && (len(found.Unrecovered) > 0 || slices.ContainsFunc(found.Locks, needsAttention)) {
		return cli.ExitError{Code: cli.ExitHazard}
	}
	return nil
}

func needsAttention(l sweep.Lock) bool {
	return slices.ContainsFunc(l.Holders(), func(r lock.Record) bool {
		_, frozen := record.FrozenUntil(r)
		return !frozen
	})
}

func printList(env *cli.Env, locks view.List) error {
	switch {
	case env.JSON:
		return console.JSON(env.Console, locks.JSON())
	case len(locks.Items) == 0:
		return nil
	}
	return env.Console.Print(locks.Text(env.Console, env.Console.OutColumns))
}

// sayUnrecovered gives the next step for each state, once however many backends reach it.
func sayUnrecovered(c *console.Console, states []selection.Unrecovered) {
	said := map[string]bool{}
	for _, state := range states {
		if url := view.URL(state.Entry); !said[url] {
			said[url] = true
			c.Warn(url + " lacks " + view.DescribeCopies(state.Copies) + "; to merge that in: " + state.Command)
		}
	}
}
