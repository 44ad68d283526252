// Package restore is the command that brings back an earlier version of a state.
package restore

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/statelock/statelock/cmd/lockctl/internal/cli"
	"github.com/statelock/statelock/cmd/lockctl/internal/target"
	"github.com/statelock/statelock/internal/ops/history"
	"github.com/statelock/statelock/internal/protocol"
	"github.com/statelock/statelock/internal/state"
	"github.com/statelock/statelock/internal/store/s3store"
	"github.com/statelock/statelock/internal/text"
	"github.com/statelock/statelock/lock"
)

type options struct {
	*cli.Env
	args               []string
	version            string
	request            lock.Request
	force, yes, dryRun bool
}

// NewCommand returns lockctl restore.
func NewCommand(env *cli.Env) *cobra.Command { return newCommand(env, run) }

func newCommand(env *cli.Env, run func(context.Context, *options) error) *cobra.Command {
	o := &options{Env: env, request: lock.Request{Operation: "lockctl restore"}}
	cmd := cli.WithTarget(&cobra.Command{
		Use:   "restore [TARGET] --version VERSION",
		Short: "Bring back an earlier version of a state",
		Long: `Bring back an earlier version of a state, also of one that was deleted. Under the
lock, it shows which resources come and go, asks, and stores that version as the
newest, with a higher serial. It prints the command that undoes it.

Only the state changes, not the infrastructure: run terraform plan afterwards.
lockctl history lists the versions. An s3:// target needs --table if the state's
backend has a dynamodb_table, and --mode s3 if it has none.`,
		Example: `  lockctl restore --version 3HL4kqtJlcpXroDTDmjVBH40Nrjfkd --dry-run
  lockctl restore s3://tfstate/app/terraform.tfstate --table locks --version 3HL4kqtJlcpXroDTDmjVBH40Nrjfkd`,
		RunE: func(cmd *cobra.Command, args []string) error {
			o.args, o.version = args, text.Trim(o.version)
			if o.version == "" {
				return target.Usage("restore needs --version; lockctl history lists the versions")
			}
			return run(cmd.Context(), o)
		},
	})
	f := cmd.Flags()
	f.StringVar(&o.version, "version", "", "the `VERSION` to bring back, as lockctl history shows it")
	f.BoolVar(&o.dryRun, "dry-run", false, "show what would change, and take no lock")
	f.BoolVarP(&o.yes, "yes", "y", false, "do not ask")
	f.BoolVar(&o.force, "force", false, "restore a version of another lineage, or a plain one over an encrypted state")
	cli.AddWaitFlags(cmd, &o.request)
	return cmd
}

// A job is one restore, once its version has been read.
type job struct {
	*options
	cli.Rewrite
	wanted history.Snapshot
}

func run(ctx context.Context, o *options) error {
	r, err := o.OpenRewrite(ctx, o.args)
	if err != nil {
		return err
	}
	defer r.Backend.Close()
	if err := r.CheckLockIsKnown(o.dryRun); err != nil {
		return err
	}
	// A version never changes, so a wrong one is refused before anyone is kept waiting.
	wanted, err := history.Fetch(ctx, r.Backend.Bucket(), r.Target.Key, o.version)
	if errors.Is(err, s3store.ErrNoVersion) || errors.Is(err, s3store.ErrNoVersions) || errors.Is(err, state.ErrNotState) {
		return cli.AdvisedError{
			Err:    fmt.Errorf("version %s of %s cannot be restored: %w", o.version, r.Target.URL(), err),
			Advice: "To see its versions: " + r.Target.Command("history"),
		}
	} else if err != nil {
		return err
	}
	j := job{o, r, wanted}
	if o.dryRun {
		return j.preview(ctx)
	}
	return r.Locked(ctx, o.request, func(hold *protocol.Hold) error { return j.restore(ctx, hold) })
}

func (j job) preview(ctx context.Context) error {
	current, err := j.Backend.States().ReadUnchecked(ctx, j.Target.Key)
	if err != nil {
		return err
	}
	_, result, err := j.plan(ctx, current)
	if err != nil {
		return err
	}
	j.Console.Say("dry run: nothing was written")
	return result.print(j.Env)
}

func (j job) restore(ctx context.Context, hold *protocol.Hold) error {
	session := j.Backend.States().Session(j.Target.Key, hold)
	// A digest that does not match is one of the things that a restore mends.
	current, err := session.ReadUnchecked(ctx)
	if err != nil {
		return err
	}
	plan, result, err := j.plan(ctx, current)
	if err != nil {
		return err
	}
	if !j.yes {
		j.Console.Aside(result.text(j.Console) + "\n")
	}
	if err := j.Console.Confirm(ctx, j.yes, "This changes the state, and not the infrastructure. Restore it?"); err != nil {
		return err
	}
	if err := plan.Store(ctx, session); err != nil {
		return err
	}
	result.Restored = true
	if result.Replaced != "" {
		flags := []string{"--version", result.Replaced}
		if plan.CheckUndo() != nil {
			flags = append(flags, "--force")
		}
		result.Undo = j.Target.Command("restore", flags...)
	}
	j.Console.Say("restored " + j.Target.URL() + "; run terraform plan to compare it with what exists")
	if !j.yes && !j.JSON {
		return j.Console.Print(result.undoLine()) // The rest stands above the question.
	}
	return result.print(j.Env)
}

// plan compares the wanted version with the current bytes, and refuses or warns of what is dangerous.
func (j job) plan(ctx context.Context, current []byte) (history.Restoration, result, error) {
	plan, err := history.PlanRestore(ctx, j.Backend.Bucket(), j.wanted, current)
	if err != nil {
		return plan, result{}, err
	}
	if err := plan.Check(); err != nil && j.force {
		j.Console.Warn(err.Error())
	} else if err != nil {
		advice := "If the state was deleted and begun anew, or replaced by mistake, pass --force."
		if errors.Is(err, history.ErrDecrypts) {
			advice = "Choose an encrypted version or, to store this one all the same, pass --force."
		}
		return plan, result{}, cli.AdvisedError{Err: fmt.Errorf("version %s was not restored: %w", j.version, err), Advice: advice}
	}
	out := resultOf(j.Target, plan)
	switch {
	case plan.Damaged:
		j.Console.Warn("what is at this key now is not a state, so restore cannot bring it back")
	case plan.Current == nil:
		j.Console.Say("there is no state at this key now, so there will be none to go back to")
	default:
		if out.Replaced = j.Backend.Bucket().KeptVersion(ctx, j.Target.Key); out.Replaced == "" {
			j.Console.Warn("the current state was written without versioning and may be lost for good; save it first with terraform state pull")
		}
	}
	j.warn(plan)
	return plan, out, nil
}

// warn says which of a restore's promises do not hold for this one.
func (j job) warn(plan history.Restoration) {
	if j.wanted.Encrypted {
		j.Console.Warn("that version is encrypted, so it is stored as it is: its serial is not raised, and a plan that was saved from it can be applied again")
	}
	if plan.SerialErr != nil {
		j.Console.Warn("a plan that was saved from a later version may apply again, since not all their serials could be read: " + plan.SerialErr.Error())
	}
	if plan.Changes == nil {
		j.Console.Warn("the resources cannot be compared, since one of the states is encrypted or in an unknown format")
	}
	if t := j.Target; t.Mode == protocol.ModeS3 && t.Config.DynamoDBTable != "" {
		j.Console.Warn("table " + t.Config.DynamoDBTable + " is left out, so its lock is not taken; if it has a digest, " +
			"Terraform refuses the restored state until you run: " + t.StateCommand("migrate repair"))
	}
}
