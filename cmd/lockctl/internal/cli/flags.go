package cli

import (
	"cmp"
	"errors"
	"os"
	"regexp"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/statelock/statelock/internal/protocol"
	"github.com/statelock/statelock/internal/text"
	"github.com/statelock/statelock/lock"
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

// AddRequestFlags adds --id, --who, --info, --wait and --queue, for a command that takes a lock.
func AddRequestFlags(cmd *cobra.Command, req *lock.Request) {
	cmd.Flags().StringVar(&req.ID, "id", "", "the lock's `ID` (default: a random one)")
	AddWaitFlags(cmd, req)
}

// AddWaitFlags is AddRequestFlags without --id, for a command that may take many locks.
func AddWaitFlags(cmd *cobra.Command, req *lock.Request) {
	cmd.Flags().StringVar(&req.Who, "who", "", "the holder's `NAME` (default: $LOCKCTL_WHO, else user@host)")
	req.Who = text.Trim(os.Getenv("LOCKCTL_WHO"))
	cmd.Flags().StringVar(&req.Info, "info", "", "`TEXT` for those whom the lock blocks (default: the CI job's URL)")
	cmd.Flags().Var((*Duration)(&req.Wait), "wait", "how long to wait for a held lock, such as 30s or 5m")
	cmd.Flags().BoolVar(&req.Queue, "queue", false, "when waiting, take turns in order of arrival with others that pass --queue")
}

// A Duration is a Go duration that is not negative, and may start with days.
type Duration time.Duration

var leadingDays = regexp.MustCompile(`^(\d{1,4})d(.*)$`)

// Set reads a flag's value.
func (d *Duration) Set(value string) error {
	var days int
	if parts := leadingDays.FindStringSubmatch(value); parts != nil {
		days, _ = strconv.Atoi(parts[1]) // At most four digits.
		value = "0s" + parts[2]
	}
	rest, err := time.ParseDuration(value)
	total := time.Duration(days)*24*time.Hour + rest
	if err != nil || total < 0 {
		return errors.New("want a duration such as 30s, 5m, 2h or 7d")
	}
	*d = Duration(total)
	return nil
}

func (d *Duration) String() string {
	if *d == 0 {
		return "0"
	}
	return time.Duration(*d).String()
}

// Type names the value in a command's help.
func (*Duration) Type() string { return "DURATION" }
