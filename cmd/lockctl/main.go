// Lockctl inspects, holds and breaks the state locks of Terraform and OpenTofu on
// S3, and moves states from the DynamoDB table to lockfiles. Run lockctl --help.
package main

import (
	"os"
	"runtime/debug"

	"github.com/statelock/statelock/cmd/lockctl/internal/cli"
	"github.com/statelock/statelock/cmd/lockctl/internal/console"
	"github.com/statelock/statelock/cmd/lockctl/internal/wrap"
)

// version is set by release builds.
var version string

func main() {
	env := &cli.Env{Console: console.New(os.Stdin, os.Stdout, os.Stderr), Version: buildVersion()}
	cmd, err := newRoot(env, wrap.Arguments(os.Args)).ExecuteContextC(env.UntilSignalled())
	os.Exit(wrap.ShimExitCode(os.Args, env.Finish(cmd, err)))
}

func buildVersion() string {
	if info, ok := debug.ReadBuildInfo(); ok && version == "" {
		return info.Main.Version
	}
	return version
}
