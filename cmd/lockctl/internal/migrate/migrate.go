// Package migrate is the commands that move states from the table to lockfiles.
package migrate

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/statelock/statelock/cmd/lockctl/internal/cli"
	"github.com/statelock/statelock/cmd/lockctl/internal/target"
	"github.com/statelock/statelock/internal/migration/cutover"
)

// options are what the subcommands take.
type options struct {
	*cli.Env
	args []string
	// config is the directory to search for backends.
	config      string
	tree        target.TreeFlags
	dryRun, yes bool
	// change is set for repair, seal and unseal, and wait for drop-table.
	change cutover.Change
	wait   time.Duration
}

// A runFunc does a subcommand's work.
type runFunc func(context.Context, *options) error

// bind makes cmd call run with these options.
func (o *options) bind(run runFunc, cmd *cobra.Command) *cobra.Command {
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		o.args = args
		return run(cmd.Context(), o)
	}
	return cmd
}

// NewCommand returns lockctl migrate.
func NewCommand(env *cli.Env) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "migrate",
		Short: "Move states from the DynamoDB table to lockfiles",
		Long: `Move states from the DynamoDB table to lockfiles, so that at no step can two
clients apply at once:

  1. edit        adds use_lockfile = true beside dynamodb_table in every backend.
  2. seal        shuts out every client that still names the table.
  3. edit        now removes dynamodb_table, which lets those clients in again.
  4. drop-table  drops the table.

"migrate status" says where each state stands. The commands take a repository
with -r, or else a prefix, one state, or a directory with all its workspaces.
Those that change states need the table in every mode.`,
		Example: `  lockctl migrate status -r .
  lockctl migrate edit -r . --dry-run
  lockctl migrate seal -r .
  lockctl migrate drop-table --table locks --config .`,
		// Cobra would answer an unknown subcommand with the help and exit 0.
		Args: func(cmd *cobra.Command, args []string) error {
			const choice = "status, edit, repair, seal, unseal or drop-table"
			if len(args) > 0 {
				return fmt.Errorf("unknown command %q for %q; use %s", args[0], cmd.CommandPath(), choice)
			}
			return errors.New("migrate needs a command: " + choice)
		},
		Run: func(*cobra.Command, []string) {},
	}
	cmd.AddCommand(newStatusCommand(env, runStatus), newEditCommand(env, runEdit),
		newRepairCommand(env, runChange), newSealCommand(env, runChange), newUnsealCommand(env, runChange), newDropCommand(env, runDrop))
	return cmd
}

func (o *options) addConfigFlag(cmd *cobra.Command) {
	cmd.Flags().StringVar(&o.config, "config", "", "also read every backend and terraform_remote_state under `DIR`")
	cobra.CheckErr(cmd.MarkFlagDirname("config"))
	cli.AddScanFlags(cmd, &o.tree)
	cmd.PreRunE = func(cmd *cobra.Command, _ []string) error {
		if cmd.Flags().Changed("config") && o.config == "" {
			return target.Usage("--config is empty")
		}
		return nil
	}
}

// addScopeFlags adds the two ways to name a repository.
func (o *options) addScopeFlags(cmd *cobra.Command) {
	o.addConfigFlag(cmd)
	cli.AddRecursiveFlag(cmd, &o.tree)
	cmd.MarkFlagsMutuallyExclusive("config", "recursive")
}

// addConsentFlags adds the flags of a subcommand that writes.
func (o *options) addConsentFlags(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&o.dryRun, "dry-run", false, "show what would change, and change nothing")
	cmd.Flags().BoolVarP(&o.yes, "yes", "y", false, "do not ask")
}
