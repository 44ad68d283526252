package cli

import (
	"cmp"
	"errors"

	"github.com/spf13/cobra"

	"github.com/statelock/statelock/internal/protocol"
	"github.com/statelock/statelock/internal/text"
)

// AddGlobalFlags gives root the flags that every command takes, and stores their values in the Env.
func (env *Env) AddGlobalFlags(root *cobra.Command) {
	var prefix string
	root.PersistentPreRunE = func(cmd *cobra.Command, _ []string) error {
		if cmd.Flags().Changed("workspace-key-prefix") {
			env.Flags.WorkspaceKeyPrefix = &prefix
		}
		if err := cmp.Or(cmd.ValidateFlagGroups(), refuseEmpty(cmd), checkTreeFlags(cmd)); err != nil {
			return err
		}
		env.started = true
		return nil
	}
	root.SetFlagErrorFunc(explainFlagError)
	f := root.PersistentFlags()
	f.StringVar(&env.Flags.Table, "table", "", "the DynamoDB lock table's `NAME`")
	f.StringVar(&env.Flags.Mode, "mode", "", "lock `MODE`: s3, dynamodb or dual (default: the directory's; else dual with --table, s3 without)")
	f.StringVar(&env.Flags.Workspace, "workspace", "", "the workspace's `NAME` (default: the directory's current one)")
	f.StringVar(&prefix, "workspace-key-prefix", "", "`PREFIX` of the workspaces' keys (default: the directory's, else \"env:\")")
	f.StringArrayVar(&env.Flags.BackendConfig, "backend-config", nil, "backend arguments as `FILE|K=V`, as in terraform init; repeatable")
	f.StringVar(&env.Flags.Region, "region", "", "AWS `REGION`")
	f.StringVar(&env.Flags.Profile, "profile", "", "AWS profile's `NAME`")
	f.StringVar(&env.Flags.Endpoint, "endpoint", "", "`URL` of an S3-compatible store")
	f.StringVar(&env.Flags.DynamoDBEndpoint, "dynamodb-endpoint", "", "`URL` of DynamoDB")
	f.BoolVar(&env.JSON, "json", false, "print JSON")
	cobra.CheckErr(root.RegisterFlagCompletionFunc("mode", cobra.FixedCompletions(
		[]string{string(protocol.ModeS3), string(protocol.ModeDynamoDB), string(protocol.ModeDual)}, cobra.ShellCompDirectiveNoFileComp)))
}

// refuseEmpty stops a script whose variable is unset: --id "" or --workspace "" must
// not come to mean any lock, or the default state.
func refuseEmpty(cmd *cobra.Command) error {
	for _, name := range []string{"id", "who", "version", "table", "mode", "workspace", "endpoint", "dynamodb-endpoint", "profile", "recursive", "stacks"} {
		if flag := cmd.Flags().Lookup(name); flag != nil && flag.Changed && text.Trim(flag.Value.String()) == "" {
			return errors.New("--" + name + " is empty")
		}
	}
	if args := cmd.Flags().Args(); len(args) > 0 && args[0] == "" && cmd.ArgsLenAtDash() != 0 {
		return errors.New("the target is empty")
	}
	return nil
}
