package cli

import (
	"cmp"
	"context"

	"github.com/spf13/cobra"

	"github.com/statelock/statelock/cmd/lockctl/internal/target"
	"github.com/statelock/statelock/internal/engine"
	"github.com/statelock/statelock/internal/protocol"
)

// WithTarget makes cmd take at most one target, completed as a directory.
func WithTarget(cmd *cobra.Command) *cobra.Command {
	cmd.Args = cobra.MaximumNArgs(1)
	cmd.ValidArgsFunction = cobra.FixedCompletions(nil, cobra.ShellCompDirectiveFilterDirs)
	return cmd
}

// Resolve reads the target in args, if there is one, and prints its warnings.
func (env *Env) Resolve(ctx context.Context, args []string) (*target.Target, error) {
	return env.ResolveFor(ctx, args, "")
}

// ResolveFor is Resolve for a directory in which client, such as "tofu", is about to run.
func (env *Env) ResolveFor(ctx context.Context, args []string, client string) (*target.Target, error) {
	t, err := target.Resolve(ctx, cmp.Or(args...), env.Flags, client)
	if err != nil {
		return nil, err
	}
	for _, warning := range t.Warnings {
		env.Console.Warn(warning)
	}
	return t, nil
}

// Open connects in the target's mode. The library's messages are shown, except the
// unwanted ones. The caller closes the backend.
func (env *Env) Open(ctx context.Context, t *target.Target, unwanted ...string) (*engine.Backend, error) {
	if t.Mode == protocol.ModeS3 && env.Flags.Table != "" && env.Flags.Mode == "" {
		env.Console.Warn("the directory uses only lockfiles, so --table is ignored; add --mode dual to use it")
	}
	return t.Open(ctx, env.Console.Logger(unwanted...))
}

// OpenState is Open for a command that works on one state. It refuses a mistyped key.
func (env *Env) OpenState(ctx context.Context, t *target.Target) (*engine.Backend, error) {
	if t.Key == "" {
		return nil, AdvisedError{
			target.Usage(t.URL() + " is a prefix, and this needs one state's key"),
			"To see the locks under it: " + t.Command("list"),
		}
	}
	s, err := env.Open(ctx, t, protocol.TookOverMessage) // Acquire says more.
	if err != nil {
		return nil, err
	}
	if err := t.CheckKey(ctx, s); err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}
