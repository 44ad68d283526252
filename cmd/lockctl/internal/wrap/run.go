package wrap

import (
	"cmp"
	"context"
	"errors"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"github.com/statelock/statelock/cmd/lockctl/internal/cli"
	"github.com/statelock/statelock/cmd/lockctl/internal/target"
	"github.com/statelock/statelock/internal/run/supervise"
)

// NewRunCommand returns lockctl run.
func NewRunCommand(env *cli.Env) *cobra.Command { return newRunCommand(env, (*options).run) }

func newRunCommand(env *cli.Env, run func(*options, context.Context) error) *cobra.Command {
	o := &options{Env: env}
	cmd := &cobra.Command{
		Use:   "run [TARGET] [flags] -- COMMAND [ARG...]",
		Short: "Hold one leased lock for as long as a command runs",
		Long: `Hold one leased lock for as long as a command runs, with LOCKCTL_LOCK_ID in its
environment. If lockctl is killed, the lease runs out and the next lockctl takes the
lock over. If the lock is lost, the command gets SIGTERM, and SIGKILL after --grace.

A terraform or tofu on the held state joins the lock, whether it is the command or
started by it. It cannot write its state once the lock is lost. One that the command
starts on another state takes a lease of its own, as under lockctl wrap.

Exit codes: the command's own (128+N for a signal), else 75 held, 76 lost,
125 lockctl failed or wrong usage, 126 not executable, 127 not found.`,
		Example: `  lockctl run -- make plan apply
  lockctl run --wait 10m -- tofu -chdir=stacks/network apply -auto-approve
  lockctl run s3://tfstate/app/terraform.tfstate --table locks -- ./restore.sh`,
		Annotations: cli.RunsACommand(),
		Args: func(cmd *cobra.Command, args []string) error {
			switch dash := cmd.ArgsLenAtDash(); {
			case dash < 0 || dash == len(args):
				return errors.New("give the command after --, as in: lockctl run -- terraform apply")
			case dash > 1:
				return errors.New("at most one target can stand before --")
			}
			return errors.Join(o.readEnvironment("no-fence"), o.check(cmd))
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			dash := cmd.ArgsLenAtDash()
			o.target, o.command = cmp.Or(args[:dash]...), args[dash:]
			return run(o, cmd.Context())
		},
	}
	cli.AddRequestFlags(cmd, &o.Request)
	o.addFlags(cmd)
	return cmd
}

func (o *options) run(ctx context.Context) error {
	return o.report(o.supervisor().Run(ctx, o.command, func(ctx context.Context, client *supervise.Client) (*supervise.State, error) {
		t, err := o.resolve(ctx, client)
		if err != nil {
			return nil, err
		}
		opened, err := o.OpenState(ctx, t)
		if err != nil {
			return nil, err
		}
		o.WarnIfMistyped(ctx, t, opened)
		return o.state(ctx, t, opened), nil
	}))
}

// resolve lets a client's command line stand in for a missing target, and fill in its own directory's backend.
func (o *options) resolve(ctx context.Context, client *supervise.Client) (*target.Target, error) {
	if client == nil {
		return o.Resolve(ctx, []string{o.target})
	}
	clientDir := cmp.Or(client.Chdir, ".")
	dir := cmp.Or(o.target, clientDir)
	if !sameDir(dir, clientDir) {
		return o.Resolve(ctx, []string{dir})
	}
	o.Flags.BackendConfig = slices.Concat(o.Flags.BackendConfig, client.BackendConfig)
	o.Flags.Variables = client.Variables
	t, err := o.ResolveFor(ctx, []string{dir}, client.Client)
	if err != nil && client.PlanFile != "" && len(o.Flags.BackendConfig) == 0 && o.Flags.Workspace == "" {
		// A saved plan has its backend, also where the directory's needs a variable.
		if saved, doubt := client.Backend(ctx); doubt == nil {
			return target.OfClient(dir, saved.Backend, o.Flags)
		}
	}
	return t, err
}

func sameDir(a, b string) bool {
	first, err := os.Stat(a)
	if err != nil {
		return false
	}
	second, err := os.Stat(b)
	return err == nil && os.SameFile(first, second)
}
