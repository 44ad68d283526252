package main

import (
	"github.com/spf13/cobra"

	"github.com/statelock/statelock/cmd/lockctl/internal/cli"
	"github.com/statelock/statelock/cmd/lockctl/internal/doctor"
	"github.com/statelock/statelock/cmd/lockctl/internal/history"
	"github.com/statelock/statelock/cmd/lockctl/internal/list"
	"github.com/statelock/statelock/cmd/lockctl/internal/lock"
	"github.com/statelock/statelock/cmd/lockctl/internal/migrate"
	recovercmd "github.com/statelock/statelock/cmd/lockctl/internal/recover"
	"github.com/statelock/statelock/cmd/lockctl/internal/restore"
	"github.com/statelock/statelock/cmd/lockctl/internal/setup"
	"github.com/statelock/statelock/cmd/lockctl/internal/show"
	"github.com/statelock/statelock/cmd/lockctl/internal/unlock"
	"github.com/statelock/statelock/cmd/lockctl/internal/wrap"
)

// newRoot returns the tree of commands, ready to run with args.
func newRoot(env *cli.Env, args []string) *cobra.Command {
	cobra.EnableCommandSorting = false // The help keeps the order in which commands are added.
	root := &cobra.Command{
		Use:   "lockctl",
		Short: "Inspect, hold and break Terraform and OpenTofu state locks on S3",
		Long: `Inspect, hold and break Terraform and OpenTofu state locks on S3.

A TARGET is s3://BUCKET/KEY, or a Terraform, OpenTofu or Terragrunt directory
(default "."). A PREFIX is s3://BUCKET, or a key that ends in "/".

Exit codes: 0 done, 1 failed, 2 wrong usage or no consent, 3 hazard found,
75 held by someone else, 76 lock lost.`,
		Example: `  lockctl unlock                    # show this directory's lock, ask, break it
  lockctl wrap -- terraform apply   # a killed job leaves no stuck lock
  lockctl migrate status -r .       # what is left to move off DynamoDB?`,
		Version:       env.Version,
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetOut(env.Console.Out)
	env.AddGlobalFlags(root)
	addGroup(root, "See who holds a lock:", show.NewCommand(env), list.NewCommand(env))
	addGroup(root, "Break a stuck lock:", unlock.NewCommand(env), unlock.NewForceCommand(env))
	addGroup(root, "Hold a lock:", wrap.NewCommand(env), wrap.NewRunCommand(env), lock.NewCommand(env))
	addGroup(root, "See who changed a state, and undo it:", history.NewCommand(env), restore.NewCommand(env))
	addGroup(root, "Bring back what an apply could not save:", recovercmd.NewCommand(env))
	addGroup(root, "Prepare and check a store:", setup.NewCommand(env), doctor.NewCommand(env))
	addGroup(root, "Leave DynamoDB:", migrate.NewCommand(env))
	cli.RefuseRepeats(root)
	root.SetArgs(cli.WithDoubleDashes(root, args))
	return root
}

// addGroup adds commands that the help lists together, under what the user is doing.
func addGroup(root *cobra.Command, title string, commands ...*cobra.Command) {
	root.AddGroup(&cobra.Group{ID: title, Title: title})
	for _, cmd := range commands {
		cmd.GroupID = title
		root.AddCommand(cmd)
	}
}
