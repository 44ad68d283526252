// Package setup is the command that creates the bucket and the table.
package setup

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/statelock/statelock/cmd/lockctl/internal/cli"
	"github.com/statelock/statelock/cmd/lockctl/internal/console"
	"github.com/statelock/statelock/cmd/lockctl/internal/target"
	"github.com/statelock/statelock/internal/ops/check/probe"
	"github.com/statelock/statelock/internal/ops/check/setup"
	"github.com/statelock/statelock/lock"
)

type options struct {
	*cli.Env
	args []string
	wait time.Duration
}

// NewCommand returns lockctl setup.
func NewCommand(env *cli.Env) *cobra.Command { return newCommand(env, run) }

func newCommand(env *cli.Env, run func(context.Context, *options) error) *cobra.Command {
	o := &options{Env: env, wait: 2 * time.Minute}
	cmd := cli.WithTarget(&cobra.Command{
		Use:   "setup [TARGET | PREFIX]",
		Short: "Create the bucket and the lock table, and wait until a lock works",
		Long: `Create what is missing of the bucket (versioned) and, if the mode has one, the lock
table (billed on demand). Return once a real lock and unlock succeed on a scratch
key, and only one of many simultaneous clients gets a lockfile. It never changes a
bucket or a table that exists, and is safe to run again.`,
		Example: `  lockctl setup
  lockctl setup s3://tfstate --region eu-west-1
  lockctl setup s3://tfstate --table locks --wait 5m`,
		RunE: func(cmd *cobra.Command, args []string) error {
			if o.wait == 0 {
				return target.Usage("--wait must be more than 0")
			}
			o.args = args
			return run(cmd.Context(), o)
		},
	})
	cmd.Flags().Var((*cli.Duration)(&o.wait), "wait", "how long to wait for a lock to work")
	return cmd
}

func run(ctx context.Context, o *options) error {
	t, err := o.Resolve(ctx, o.args)
	if err != nil {
		return err
	}
	s, err := o.Open(ctx, t)
	if err != nil {
		return err
	}
	defer s.Close()
	cli.SurviveClosedPipes()
	result, err := setup.Run(ctx, s, setup.Options{Key: t.Key, Prefix: t.Prefix, Timeout: o.wait, Say: o.Console.Say})
	for _, warning := range result.Warnings {
		o.Console.Warn(warning)
	}
	o.WarnOfScratch(result.Leftovers)
	switch {
	case errors.Is(err, setup.ErrTimeout):
		return cli.AdvisedError{Err: err, Advice: "It is safe to run again, and --wait gives it longer."}
	case probe.Denied(err):
		return cli.AdvisedError{Err: err, Advice: "What setup needs is in docs/reference/permissions.md. It is safe to run again."}
	case errors.Is(err, lock.ErrUnsafeStore):
		return cli.AdvisedError{Err: err, Advice: "To see what works here: " + t.Command("doctor")}
	case err != nil:
		return err
	}
	return printResult(o.Env, result)
}

func printResult(env *cli.Env, result setup.Result) error {
	if env.JSON {
		return console.JSON(env.Console, result)
	}
	words := strings.NewReplacer("_", " ").Replace
	rows := [][]console.Cell{
		console.Cells("Bucket", result.Bucket+" ("+words(string(result.BucketStatus)+", versioning "+result.Versioning)+")"),
	}
	if result.Table != "" {
		rows = append(rows, console.Cells("Table", result.Table+" ("+string(result.TableStatus)+")"))
	}
	rows = append(rows, []console.Cell{{Text: "Locks"}, {Text: "work in mode " + string(result.Mode), Tone: console.Good}})
	return env.Console.Print(env.Console.Table(rows))
}
