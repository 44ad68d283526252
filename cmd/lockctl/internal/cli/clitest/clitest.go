// Package clitest runs one command in the test's own process, to test its flags and printing.
package clitest

import (
	"strings"
	"testing"

	"github.com/spf13/cobra"

	"github.com/statelock/statelock/cmd/lockctl/internal/cli"
	"github.com/statelock/statelock/cmd/lockctl/internal/console"
	"github.com/statelock/statelock/cmd/lockctl/internal/console/consoletest"
)

// Run builds a command, and runs it with the global flags and the words of line.
func Run(t *testing.T, build func(*cli.Env) *cobra.Command, line string) (exitCode int, screen *consoletest.Screen) {
	t.Helper()
	screen = consoletest.New(console.Streams{})
	env := &cli.Env{Console: screen.Console}
	cmd := build(env)
	cmd.SilenceErrors, cmd.SilenceUsage = true, true
	env.AddGlobalFlags(cmd)
	cmd.SetArgs(append([]string{}, cli.WithDoubleDashes(cmd, strings.Fields(line))...)) // With nil, cobra reads os.Args.
	return env.Finish(cmd.ExecuteContextC(t.Context())), screen
}

// WantOutput requires an exit code, and each phrase on one of the streams. Runs of spaces count as one.
func WantOutput(t *testing.T, build func(*cli.Env) *cobra.Command, line string, exitCode int, phrases ...string) {
	t.Helper()
	code, screen := Run(t, build, line)
	output := screen.Stdout.String() + screen.Stderr.String()
	for _, phrase := range append(phrases, "") {
		if code != exitCode || !strings.Contains(strings.Join(strings.Fields(output), " "), phrase) {
			t.Errorf("%s: want exit %d and %q, got exit %d after:\n%s", line, exitCode, phrase, code, output)
			return
		}
	}
}
