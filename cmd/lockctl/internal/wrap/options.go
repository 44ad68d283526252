package wrap

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/statelock/statelock/cmd/lockctl/internal/cli"
	"github.com/statelock/statelock/cmd/lockctl/internal/target"
	"github.com/statelock/statelock/internal/engine"
	"github.com/statelock/statelock/internal/protocol"
	"github.com/statelock/statelock/internal/run/supervise"
	"github.com/statelock/statelock/internal/tf/tfdir"
	"github.com/statelock/statelock/lock"
)

const defaultLease = time.Minute

// options are the command line of wrap or run.
type options struct {
	*cli.Env
	supervise.Options
	command []string
	// target is run's, and install wrap's.
	target, install string

	grace time.Duration
	flags *pflag.FlagSet
}

// addFlags adds the flags that both commands have, and a plain lock has not.
func (o *options) addFlags(cmd *cobra.Command) {
	o.Request.Lease, o.OnExpired, o.flags = defaultLease, supervise.Replan, cmd.Flags()
	o.flags.Var((*cli.Duration)(&o.Request.Lease), "lease", "how long the lock outlives a dead lockctl")
	o.flags.Var((*cli.Duration)(&o.grace), "grace", "how long the command has to stop before it is killed (default 30s; 2m for terraform and tofu)")
	o.flags.Var((*onExpired)(&o.OnExpired), "on-expired", "what to do about a dead holder's lock: replan, take or fail")
	o.flags.BoolVar(&o.NoFence, "no-fence", false, "give the client no proxy; its lock then has no lease while it can write")
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("on-expired",
		cobra.FixedCompletions([]string{string(supervise.Replan), string(supervise.Take), string(supervise.Fail)}, cobra.ShellCompDirectiveNoFileComp)))
}

// onExpired is the pflag.Value of --on-expired.
type onExpired supervise.OnExpired

func (o *onExpired) Set(value string) error {
	switch supervise.OnExpired(value) {
	case supervise.Take, supervise.Replan, supervise.Fail:
		*o = onExpired(value)
		return nil
	}
	return errors.New("want take, replan or fail")
}

func (o *onExpired) String() string { return string(*o) }

func (*onExpired) Type() string { return "POLICY" }

// check refuses what neither command can work with.
func (o *options) check(cmd *cobra.Command) error {
	switch {
	case o.JSON:
		return errors.New(cmd.Name() + " has no --json: standard output belongs to the command")
	case o.Request.Lease < lock.MinLease:
		return fmt.Errorf("--lease must be at least %v", lock.MinLease)
	}
	return nil
}

// shimFlags reach a shim as variables, since its command line is the client's.
var shimFlags = []string{"lease", "wait", "queue", "grace", "who", "info", "on-expired", "no-fence", "speculative"}

func variableOf(flag string) string {
	return "LOCKCTL_" + strings.ToUpper(strings.ReplaceAll(flag, "-", "_"))
}

// readEnvironment takes each of these flags that is not given from its variable, such as LOCKCTL_LEASE.
func (o *options) readEnvironment(flags ...string) error {
	for _, name := range flags {
		value := strings.TrimSpace(os.Getenv(variableOf(name)))
		if value == "" || o.flags.Changed(name) {
			continue
		}
		if err := o.flags.Set(name, value); err != nil {
			return fmt.Errorf("%s=%s: %w", variableOf(name), value, errors.Unwrap(err))
		}
	}
	return nil
}

// supervisor returns what does the work, with these options and this console.
func (o *options) supervisor() *supervise.Supervisor {
	cli.SurviveClosedPipes()
	s := &supervise.Supervisor{Options: o.Options, Messages: o.Console, Open: o.openForClient, Busy: &o.Supervising}
	s.WaitGiven, s.Request.Version = o.flags.Changed("wait"), "lockctl "+o.Version
	if o.flags.Changed("grace") {
		s.Grace = &o.grace
	}
	for _, name := range shimFlags {
		if o.flags.Changed(name) {
			s.ShimEnv = append(s.ShimEnv, variableOf(name)+"="+o.flags.Lookup(name).Value.String())
		}
	}
	return s
}

// openForClient opens a state as its client will, whatever flags lockctl has.
func (o *options) openForClient(ctx context.Context, dir string, used tfdir.Backend) (*supervise.State, error) {
	t, err := target.OfClient(dir, used, target.Flags{})
	if err != nil {
		return nil, err
	}
	opened, err := t.Open(ctx, o.Console.Logger(protocol.TookOverMessage))
	if err != nil {
		return nil, err
	}
	return o.state(ctx, t, opened), nil
}

func (o *options) state(ctx context.Context, t *target.Target, opened *engine.Backend) *supervise.State {
	return &supervise.State{
		Backend: opened, Key: t.Key, URL: t.URL(), Command: t.Command,
		Acquire: func(ctx context.Context, req lock.Request, terms protocol.Terms) (*protocol.Hold, error) {
			return o.Acquire(ctx, t, opened, req, terms)
		},
		Explain: func(err error) error { return cli.AdviseOnHolder(ctx, cli.WithOwnFlags(err, t), t) },
	}
}
