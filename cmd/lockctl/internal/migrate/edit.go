package migrate

import (
	"cmp"
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/statelock/statelock/cmd/lockctl/internal/cli"
	"github.com/statelock/statelock/cmd/lockctl/internal/console"
	"github.com/statelock/statelock/internal/migration/fleet"
)

func newEditCommand(env *cli.Env, run runFunc) *cobra.Command {
	o := &options{Env: env}
	cmd := o.bind(run, &cobra.Command{
		Use:   "edit -r DIR",
		Short: "Make the edits to the backends that are safe now",
		Long: `Add use_lockfile = true to each backend that lacks it, and remove the table once
every state that its line serves is sealed. It shows a diff and asks. It lists
the edits that it cannot make, and then exits 1. It never writes to a store.`,
		Example: `  lockctl migrate edit -r . --dry-run
  lockctl migrate edit -r . --backend-files config/backend.tfvars --yes`,
		Args: func(cmd *cobra.Command, _ []string) error {
			if !cmd.Flags().Changed("recursive") {
				return errors.New("edit needs -r DIR, the root of the repository")
			}
			return nil
		},
	})
	cli.AddRecursiveFlag(cmd, &o.tree)
	cli.AddScanFlags(cmd, &o.tree)
	o.addConsentFlags(cmd)
	return cmd
}

func runEdit(ctx context.Context, o *options) error {
	m, err := survey(ctx, o, toEdit)
	if err != nil {
		return err
	}
	edits := m.repository.Edits()
	files := fleet.Prepare(edits)
	printErr := showDiff(o, files)
	if !o.dryRun && len(files) > 0 {
		if err := o.Console.Confirm(ctx, o.yes, "Change "+console.Count(len(files), "file")+" as shown?"); err != nil {
			return m.finish(ctx, err)
		}
		cli.SurviveClosedPipes()
		for _, file := range files {
			file.Save()
		}
	}
	if o.JSON {
		printErr = printEdits(o.Console, edits)
	}
	m.summariseEdits(edits)
	if undone := count(edits, func(e *fleet.Edit) bool { return e.Outcome == fleet.ByHand || e.Outcome == fleet.Failed }); undone > 0 {
		err = errors.New(console.Count(undone, "edit") + " could not be made")
	}
	return m.finish(ctx, cmp.Or(err, printErr))
}
