// Package recovercmd is the command that brings back what a run did and could not save.
package recovercmd

import (
	"cmp"
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/statelock/statelock/cmd/lockctl/internal/cli"
	"github.com/statelock/statelock/cmd/lockctl/internal/console"
	"github.com/statelock/statelock/cmd/lockctl/internal/target"
	"github.com/statelock/statelock/internal/ops/recovery"
	"github.com/statelock/statelock/lock"
)

type options struct {
	*cli.Env
	args                         []string
	request                      lock.Request
	file, output                 string
	dryRun, yes, depose, discard bool
}

// NewCommand returns lockctl recover.
func NewCommand(env *cli.Env) *cobra.Command { return newCommand(env, run) }

func newCommand(env *cli.Env, run func(context.Context, *options) error) *cobra.Command {
	o := &options{Env: env, request: lock.Request{Operation: "lockctl recover"}}
	cmd := cli.WithTarget(&cobra.Command{
		Use:   "recover [TARGET]",
		Short: "Merge back what an apply did and could not save",
		Long: `Merge back what an apply did and could not save. When a client under wrap or run
leaves an errored.tfstate, lockctl keeps a copy in the bucket. Under the lock, recover
shows what that copy brings into the state, asks, stores the result and deletes the copy.

If both the failed run and a later one created an object for one address, both exist.
--depose has the next apply destroy the failed run's. While a duplicate or a conflict
is left, the copy stays and the exit code is 3.`,
		Example: `  lockctl recover --dry-run
  lockctl recover --depose
  lockctl recover --file errored.tfstate   # after a plain terraform apply`,
		RunE: func(cmd *cobra.Command, args []string) error {
			o.args = args
			if err := o.check(cmd); err != nil {
				return err
			}
			return run(cmd.Context(), o)
		},
	})
	f := cmd.Flags()
	f.StringVar(&o.file, "file", "", "merge this errored.tfstate `FILE`, and not a copy in the bucket")
	f.BoolVar(&o.dryRun, "dry-run", false, "show what would change, and take no lock")
	f.BoolVarP(&o.yes, "yes", "y", false, "do not ask")
	f.BoolVar(&o.depose, "depose", false, "attach duplicates as deposed objects, which the next apply destroys")
	f.BoolVar(&o.discard, "discard", false, "delete the oldest copy without merging it")
	f.StringVar(&o.output, "output", "", "write the oldest copy's state to a new `FILE` that only you can read, and merge nothing")
	cli.AddWaitFlags(cmd, &o.request)
	return cmd
}

func (o *options) check(cmd *cobra.Command) error {
	given := cmd.Flags().Changed
	switch {
	case given("file") && (o.file == "" || o.file == "-") || given("output") && (o.output == "" || o.output == "-"):
		return target.Usage("--file and --output need the name of a file")
	case (o.file != "" || o.depose) && (o.discard || o.output != ""):
		return target.Usage("--discard and --output merge nothing, so they go with neither --file nor --depose")
	case o.dryRun && o.output != "":
		return target.Usage("--dry-run writes nothing, so it does not go with --output")
	}
	return nil
}

// A job is one recover, once its target is open.
type job struct {
	*options
	cli.Rewrite
	result result
}

func run(ctx context.Context, o *options) error {
	var file []byte
	if o.file != "" {
		var err error
		if file, err = readFile(o.file); err != nil {
			return err
		}
	}
	r, err := o.OpenRewrite(ctx, o.args)
	if err != nil {
		return err
	}
	defer r.Backend.Close()
	j := &job{o, r, result{Bucket: r.Target.Config.Bucket, Key: r.Target.Key, Runs: []runResult{}}}
	if o.discard || o.output != "" {
		err = j.outputOrDiscard(ctx)
	} else {
		err = j.recoverAll(ctx, file)
	}
	// After a failure, what was already written is still reported.
	if o.JSON && (err == nil || len(j.result.Runs) > 0) {
		err = cmp.Or(err, console.JSON(o.Console, j.result))
	}
	if err == nil && j.result.Unfinished {
		return cli.ExitError{Code: cli.ExitHazard}
	}
	return err
}

// waiting returns the state's copies, and says so if there are none.
func (j *job) waiting(ctx context.Context) ([]recovery.Copy, error) {
	copies, err := recovery.Waiting(ctx, j.Backend, j.Target.Key)
	if err == nil && len(copies) == 0 {
		j.Console.Say("nothing to recover: no copy of " + j.Target.URL() + " is waiting")
		j.Console.Aside("For an errored.tfstate on this machine: " + j.Target.Command("recover", "--file", "errored.tfstate") + "\n")
	}
	return copies, err
}

func (j *job) url(c recovery.Copy) string { return "s3://" + j.Target.Config.Bucket + "/" + c.Key }

// reportLaterCopies says how many copies this command did not get to.
func (j *job) reportLaterCopies(count int) {
	if count > 0 {
		j.result.Unfinished = true
		j.Console.Say(fmt.Sprintf("later copies that also wait: %d", count))
	}
}
