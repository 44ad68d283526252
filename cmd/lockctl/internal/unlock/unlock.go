// Package unlock is the commands that break locks: unlock and force-unlock.
package unlock

import (
	"cmp"
	"context"
	"errors"
	"strings"

	"github.com/spf13/cobra"

	"github.com/statelock/statelock/cmd/lockctl/internal/cli"
	"github.com/statelock/statelock/cmd/lockctl/internal/console"
	"github.com/statelock/statelock/cmd/lockctl/internal/selection"
	"github.com/statelock/statelock/cmd/lockctl/internal/target"
	"github.com/statelock/statelock/cmd/lockctl/internal/view"
	"github.com/statelock/statelock/internal/text"
)

type options struct {
	*cli.Env
	// args has the target, if one was given.
	args []string
	id   string
	// reason is empty unless a note is to be left.
	reason string
	// idMayBeTarget is set if id came from an argument that could be a mistyped directory.
	idMayBeTarget bool
	yes, dryRun   bool
	which         selection.Options
}

// A result is unlock's JSON: a lock as it was, and whether it was removed.
type result struct {
	view.Entry
	Removed bool `json:"removed"`
	// Reason says why a lock in a bulk unlock was not removed.
	Reason string `json:"reason,omitempty"`
}

// NewCommand returns lockctl unlock.
func NewCommand(env *cli.Env) *cobra.Command { return newCommand(env, run) }

func run(ctx context.Context, o *options) error {
	if o.which.Filtered() {
		return runBulk(ctx, o)
	}
	return runOne(ctx, o)
}

func newCommand(env *cli.Env, run func(context.Context, *options) error) *cobra.Command {
	o := &options{Env: env, which: selection.Options{ToRemove: true}}
	cmd := cli.WithTarget(&cobra.Command{
		Use:   "unlock [TARGET | PREFIX] [ID]",
		Short: "Break a lock, break the stuck ones among many, or end a freeze",
		Long: `Break a lock. Make sure first that its holder has stopped: Terraform carries on
without its lock, and overwrites the state of whoever comes next.

With an ID or --id, remove the records that have it, without asking. With neither,
show the holder, ask, and remove exactly what was shown. With filters, do the same
for every lock that matches them all, except seals and live leases. An ID with a
prefix or -r ends a freeze.`,
		Example: `  lockctl unlock
  lockctl unlock 3566ff89-705a-aced-2c93-7cc4ed610b78
  lockctl unlock s3://tfstate/app/terraform.tfstate --id 3566ff89-705a-aced-2c93-7cc4ed610b78
  lockctl unlock s3://tfstate --older-than 1d --who 'runner@*' --dry-run
  lockctl unlock s3://tfstate --table locks --expired --yes
  lockctl unlock -r . --expired
  lockctl unlock -r prod --id "$freeze"`,
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			o.args = args
			if o.id == "" && !o.which.Filtered() {
				if o.which.Tree.Given() {
					return target.Usage("unlock -r needs a filter, or a freeze's ID: --older-than, --who, --expired or --id")
				}
				if o.args, o.id, err = splitID(args); err != nil {
					return err
				}
				o.idMayBeTarget = o.id != "" && !isUUID(o.id)
			}
			if o.which.Tree.Given() || target.IsPrefix(cmp.Or(o.args...)) {
				o.which.ID = o.id
			}
			o.yes = o.yes || o.id != ""
			return run(cmd.Context(), o)
		},
	})
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		if cmd.Flags().Changed("id") || o.which.Filtered() {
			return cobra.MaximumNArgs(1)(cmd, args)
		}
		return cobra.MaximumNArgs(2)(cmd, args)
	}
	f := cmd.Flags()
	f.StringVar(&o.id, "id", "", "remove the lock with this `ID`, without asking")
	f.BoolVarP(&o.yes, "yes", "y", false, "do not ask")
	f.BoolVar(&o.dryRun, "dry-run", false, "show what would be removed")
	addReasonFlag(cmd, o)
	o.which.AddFlags(cmd)
	for _, filter := range selection.FilterFlags {
		cmd.MarkFlagsMutuallyExclusive("id", filter)
	}
	return cmd
}

// NewForceCommand returns lockctl force-unlock.
func NewForceCommand(env *cli.Env) *cobra.Command { return newForceCommand(env, runOne) }

func newForceCommand(env *cli.Env, run func(context.Context, *options) error) *cobra.Command {
	o := &options{Env: env}
	cmd := &cobra.Command{
		Use:   "force-unlock [-force] ID [TARGET]",
		Short: "Break the lock with this ID, as terraform force-unlock does",
		Long: `Break the lock with this ID, as terraform force-unlock does, with no need for init.
It is lockctl unlock --id ID, except that it shows the holder and asks first.`,
		Example: `  lockctl force-unlock 3566ff89-705a-aced-2c93-7cc4ed610b78
  lockctl force-unlock -force 3566ff89-705a-aced-2c93-7cc4ed610b78 s3://tfstate/app/terraform.tfstate`,
		Args: cobra.MaximumNArgs(2),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if o.args, o.id, err = splitID(args); err != nil {
				return err
			}
			if o.id == "" {
				return target.Usage("force-unlock needs the lock's ID, which lockctl show prints")
			}
			err = run(cmd.Context(), o)
			if errors.Is(err, console.ErrNoTerminal) {
				return text.Reword(err, "%s", strings.Replace(err.Error(), "--yes", "-force", 1))
			}
			return err
		},
	}
	cmd.Flags().BoolVar(&o.yes, "force", false, "do not ask")
	addReasonFlag(cmd, o)
	return cmd
}
