// Package wrap has the commands that run another under a lock: wrap, which gives each
// terraform and tofu a lock of its own, and run, which holds one for the whole command.
package wrap

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/statelock/statelock/cmd/lockctl/internal/cli"
	"github.com/statelock/statelock/internal/run/shim"
	"github.com/statelock/statelock/internal/text"
	"github.com/statelock/statelock/internal/tf/tfargs"
)

const trustVariable = "LOCKCTL_TRUST_STORE"

// Arguments returns lockctl's arguments for a process's. Called by a client's name, as a
// shim is, lockctl wraps that client.
func Arguments(process []string) []string {
	if tfargs.ClientOf(process[0]) != "" {
		return slices.Concat([]string{"wrap", "--"}, process)
	}
	return process[1:]
}

// NewCommand returns lockctl wrap.
func NewCommand(env *cli.Env) *cobra.Command { return newCommand(env, (*options).wrap) }

func newCommand(env *cli.Env, run func(*options, context.Context) error) *cobra.Command {
	o := &options{Env: env}
	cmd := &cobra.Command{
		Use:   "wrap [flags] -- COMMAND [ARG...]",
		Short: "Run Terraform, OpenTofu or a script so that no lock can get stuck",
		Long: `Run a command so that each terraform or tofu that it starts, or is, locks its own
state with a lease. A killed job then leaves no stuck lock, and a run that has lost
its lock cannot write its state. What a client cannot save is kept in the bucket.

Commands that take no lock, other backends and -lock=false pass straight through.
With --install, write shims that do the same for every call, with no wrap around it.
Each flag can be a variable too, such as LOCKCTL_LEASE or LOCKCTL_ON_EXPIRED.

Exit codes: the command's own (128+N for a signal), else 75 held, 76 lost,
125 lockctl failed or wrong usage, 126 not executable, 127 not found.`,
		Example: `  lockctl wrap -- terraform apply
  lockctl wrap --wait 10m -- terragrunt run --all apply
  lockctl wrap --speculative -- terraform plan
  lockctl wrap --install /opt/lockctl/shims`,
		Annotations: cli.RunsACommand(),
		Args:        o.checkUsage,
		RunE: func(cmd *cobra.Command, args []string) error {
			if o.install != "" {
				return o.installShims()
			}
			o.command = args
			return run(o, cmd.Context())
		},
	}
	cli.AddWaitFlags(cmd, &o.Request)
	o.addFlags(cmd)
	cmd.Flags().BoolVar(&o.Speculative, "speculative", false, "run plans with no lock, side by side; one that an apply overtakes exits 75")
	cmd.Flags().StringVar(&o.install, "install", "", "write lasting shims into `DIR`, to be put first on PATH")
	return cmd
}

func (o *options) checkUsage(cmd *cobra.Command, args []string) error {
	switch {
	case cmd.Flags().Changed("install"):
		if o.install == "" || len(args) > 0 || cmd.Flags().NFlag() > 1 {
			return errors.New("--install takes a directory and nothing else; the shims read LOCKCTL_LEASE, LOCKCTL_WAIT and LOCKCTL_ON_EXPIRED")
		}
		return nil
	case cmd.ArgsLenAtDash() != 0 || len(args) == 0:
		return errors.New("give the command after --, and no target, as in: lockctl wrap -- terraform apply")
	}
	if err := errors.Join(o.readEnvironment(shimFlags...), o.readTrust(), o.check(cmd)); err != nil {
		return err
	}
	var foreign error
	cmd.InheritedFlags().VisitAll(func(flag *pflag.Flag) {
		if flag.Changed && flag.Name != "backend-config" {
			foreign = fmt.Errorf("wrap has no --%s: each client locks what its own backend names", flag.Name)
		}
	})
	return foreign
}

// readTrust takes trust_store, the one backend argument that a client's backend cannot hold.
func (o *options) readTrust() (err error) {
	source, value := trustVariable, strings.TrimSpace(os.Getenv(trustVariable))
	for _, item := range o.Flags.BackendConfig {
		if source, value, _ = strings.Cut(item, "="); source != "trust_store" {
			return errors.New("wrap's --backend-config takes only trust_store=true: each client locks what its own backend names")
		}
	}
	if o.TrustStore, err = strconv.ParseBool(value); err != nil && value != "" {
		return errors.New(source + " must be true or false")
	}
	return nil
}

func (o *options) installShims() error {
	paths, err := shim.Install(o.install)
	if err != nil {
		return err
	}
	for _, path := range paths {
		if err := o.Console.Print(text.Escape(path) + "\n"); err != nil {
			return err
		}
	}
	o.Console.Say("put " + o.install + " on PATH, before the real terraform and tofu")
	return nil
}

func (o *options) wrap(ctx context.Context) error {
	s := o.supervisor()
	s.ShimEnv = append(s.ShimEnv, trustVariable+"="+strconv.FormatBool(o.TrustStore))
	return o.report(s.Wrap(ctx, o.command))
}
