package migrate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/statelock/statelock/cmd/lockctl/internal/cli"
	"github.com/statelock/statelock/cmd/lockctl/internal/console"
	"github.com/statelock/statelock/cmd/lockctl/internal/target"
	"github.com/statelock/statelock/internal/migration/fleet"
	"github.com/statelock/statelock/internal/tf/scan"
)

const defaultDropWait = 5 * time.Minute

func newDropCommand(env *cli.Env, run runFunc) *cobra.Command {
	o := &options{Env: env, wait: defaultDropWait}
	cmd := cli.WithTarget(o.bind(run, &cobra.Command{
		Use:   "drop-table [PREFIX | TARGET]",
		Short: "Drop the lock table, once it holds nothing but seals",
		Long: `Drop the lock table, and wait until it is gone. It refuses while the table has a
lock or an unsealed digest, of any bucket, or part of --config is unresolved.
A target only says which table it is and how to reach it: the whole table goes.`,
		Example: `  lockctl migrate drop-table --table locks --config . --dry-run
  lockctl migrate drop-table --table locks --yes`,
	}))
	o.addConfigFlag(cmd)
	o.addConsentFlags(cmd)
	cmd.Flags().Var((*cli.Duration)(&o.wait), "wait", "how long to wait for the table to be gone")
	return cmd
}

// tableTarget returns the target in the arguments or, given only --table, that whole table.
func tableTarget(ctx context.Context, o *options) (*target.Target, error) {
	if len(o.args) == 0 && o.Flags.Table != "" {
		return target.EveryBucket(o.Flags)
	}
	return o.Resolve(ctx, o.args)
}

func runDrop(ctx context.Context, o *options) error {
	t, err := tableTarget(ctx, o)
	if err != nil {
		return err
	}
	store, done, err := t.OpenTable(ctx, o.Console.Logger())
	if err != nil {
		return err
	}
	defer done()
	table := store.Name()
	declarations, problems, err := scanConfig(ctx, o, true)
	if err != nil {
		return err
	} else if len(problems) > 0 {
		return fmt.Errorf("table %s was not dropped: %w", table, errUnresolvedConfig)
	}
	progress := o.Console.Progress("Items scanned", 0)
	drop, err := fleet.PlanDrop(ctx, store, progress.Add)
	progress.Done()
	if err != nil {
		return explainNoTable(err, table)
	}
	var users []string
	for _, d := range declarations {
		if d.Names(table) {
			users = append(users, d.TablePlace()+" still names the table; remove dynamodb_table there")
		}
	}
	slices.Sort(users)
	saySome(o.Console.Warn, slices.Compact(users), "migrate status --config shows them all")
	if slices.ContainsFunc(declarations, func(d scan.Declaration) bool { return d.Kind == scan.KindTerragrunt }) {
		o.Console.Warn("Terragrunt can create a missing table, so an old checkout could bring " + table + " back with no seals " +
			"and apply beside a new one; first deny dynamodb:CreateTable on it, or keep the table")
	}

	switch seals := console.Count(drop.Contents.Seals, "seal"); {
	case drop.Contents.InUse():
		err = fleet.ErrInUse
	case o.dryRun:
		return printDrop(o.Env, table, drop.Contents, false, "Would drop table "+table+" and its "+seals+".")
	default:
		question := "This cannot be undone, and states can no longer be unsealed. Drop table " + table + " and its " + seals + "?"
		if err := o.Console.Confirm(ctx, o.yes, question); err != nil {
			return err
		}
		o.Console.Say("dropping table " + table + ", and waiting up to " + o.wait.String() + " for it to be gone")
		err = drop.Run(ctx, o.wait)
	}
	if errors.Is(err, fleet.ErrInUse) {
		return cmp.Or(printDrop(o.Env, table, drop.Contents, false, ""), refuseDrop(o.Env, table, drop.Contents))
	} else if err != nil {
		return err
	}
	return printDrop(o.Env, table, drop.Contents, true, "Dropped table "+table+" and its "+console.Count(drop.Contents.Seals, "seal")+".")
}
