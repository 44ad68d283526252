package restore

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/spf13/cobra"

	"github.com/statelock/statelock/cmd/lockctl/internal/cli"
	"github.com/statelock/statelock/cmd/lockctl/internal/console"
	"github.com/statelock/statelock/cmd/lockctl/internal/console/consoletest"
	"github.com/statelock/statelock/internal/ops/history"
	"github.com/statelock/statelock/internal/testbed"
)

// parse returns the options that the arguments give, or their exit code and their complaint.
func parse(args ...string) string {
	screen, parsed := consoletest.New(console.Streams{}), ""
	env, root := &cli.Env{Console: screen.Console}, &cobra.Command{SilenceErrors: true, SilenceUsage: true}
	env.AddGlobalFlags(root)
	root.AddCommand(newCommand(env, func(_ context.Context, o *options) error {
		parsed = fmt.Sprintf("%q %v force=%t yes=%t dry=%t wait=%v", o.version, o.args, o.force, o.yes, o.dryRun, o.request.Wait)
		return nil
	}))
	root.SetArgs(append([]string{"restore"}, args...))
	if code := env.Finish(root.ExecuteC()); code != 0 {
		return fmt.Sprint("exit ", code, ": ", screen.Stderr.String())
	}
	return parsed
}

func TestFlags(t *testing.T) {
	testbed.Equal(t, "a pasted version", parse("--version", " v1\r\n", "--dry-run"), `"v1" [] force=false yes=false dry=true wait=0s`)
	testbed.Equal(t, "every flag", parse("app", "--version=v1", "--force", "-y", "--wait=1m"), `"v1" [app] force=true yes=true dry=false wait=1m0s`)
	testbed.WantText(t, parse("--yes"), "exit 2", "needs --version")
	testbed.WantText(t, parse("--version", " "), "exit 2", "--version is empty")
}

func TestTheResultShowsTheAddressesAndTheWayBack(t *testing.T) {
	r := result{
		Bucket: "b", Key: "k", Version: "v1", Time: time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC), VersionSerial: 1, CurrentSerial: new(uint64(4)), NewSerial: 5,
		Changes: &history.Changes{Added: []string{"t.a"}, Removed: []string{"t.\x1b"}, Changed: []string{}}, Undo: "lockctl restore --version v4",
	}
	screen := consoletest.New(console.Streams{})
	testbed.Must(t, r.print(&cli.Env{Console: screen.Console}))
	testbed.Equal(t, "the text", screen.Stdout.String(), `State:      s3://b/k
Current:    serial 4
Version:    v1, serial 1, written 2026-01-02 03:04:05 UTC
Stored as:  serial 5
Resources:  1 come back, 1 go, 0 change
  + t.a
  - t.\x1b
To undo: lockctl restore --version v4
`)
	testbed.WantText(t, result{}.text(screen.Console), "no state", "not known")
}
