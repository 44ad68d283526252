package main

import (
	"os"
	"strings"
	"testing"

	"github.com/statelock/statelock/cmd/lockctl/internal/cli"
	"github.com/statelock/statelock/cmd/lockctl/internal/console"
	"github.com/statelock/statelock/cmd/lockctl/internal/console/consoletest"
	"github.com/statelock/statelock/internal/testbed"
)

func TestMain(m *testing.M) { os.Exit(testbed.Main(m)) }

func TestWrongUsageIsRefusedWithNoStoreToAsk(t *testing.T) {
	const state = "s3://bucket/key"
	for _, c := range []struct {
		words string
		args  []string
	}{
		{"show", []string{"shwo"}},
		{"--nope", []string{"show", "--nope"}},
		{"at most 1", []string{"show", state, state}},
		{"s3://BUCKET/KEY", []string{"show", "s3://"}},
		{"neither a directory", []string{"show", "bucket/key"}},
		{"did you mean " + state, []string{"unlock", "bucket/key"}},
		{"did you mean " + state, []string{"force-unlock", "-force", "bucket/key"}},
		{"needs the lock's ID", []string{"force-unlock", "-force", state}},
		{"both targets", []string{"unlock", state, state}},
		{"at most 1", []string{"unlock", state, "1", "--expired"}},
		{"argument is empty", []string{"unlock", state, "", "--yes"}},
		{"--id is empty", []string{"unlock", state, "--id", "\n", "--yes"}},
		{`"bucket " is not`, []string{"list", "s3://bucket "}},
		{`"locks\u00a0" is not`, []string{"show", state, "--table", "locks\u00a0"}},
		{`"prod\u200b" is not`, []string{"show", state, "--workspace", "prod\u200b"}},
		{"target is empty", []string{"unlock", "", "--yes"}},
		{"is a prefix", []string{"show", "s3://bucket/app/"}},
		{"names a lockfile", []string{"show", state + ".tflock"}},
		{"limit is 1017", []string{"lock", "s3://bucket/" + strings.Repeat("k", 1018)}},
		{"64 KiB", []string{"lock", state, "--info", strings.Repeat("i", 70_000)}},
		{"needs --table", []string{"show", state, "--mode", "dual"}},
		{"s3, dynamodb or dual", []string{"show", state, "--mode", "both"}},
		{"workspace", []string{"show", state, "--workspace", "a/b"}},
		{"use_lockfile", []string{"show", state, "--backend-config", "use_lokfile=true"}},
		{state + "/", []string{"list", state}},
		{"duration", []string{"lock", state, "--wait", "10"}},
		{"duration", []string{"lock", state, "--wait", "-1s"}},
		{"--id is empty", []string{"unlock", state, "--id", "", "--yes"}},
		{"at least one of", []string{"unlock", "s3://bucket", "--yes"}},
		{"match every lock", []string{"unlock", "s3://bucket", "--expired=false", "--yes"}},
		{"pattern", []string{"unlock", "s3://bucket", "--who", "[", "--yes"}},
		{"expired", []string{"unlock", state, "--id", "x", "--expired"}},
	} {
		screen := consoletest.New(console.Streams{})
		env := &cli.Env{Console: screen.Console}
		code := env.Finish(newRoot(env, c.args).ExecuteContextC(t.Context()))
		if code != cli.ExitUsage || !strings.Contains(screen.Stderr.String(), c.words) || screen.Stdout.Len() > 0 {
			t.Errorf("%.80q: want %q, got exit %d after %.300q", c.args, c.words, code, &screen.Stderr)
		}
	}
}
