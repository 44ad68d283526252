package setup

import (
	"context"
	"testing"
	"time"

	"github.com/statelock/statelock/cmd/lockctl/internal/cli"
	"github.com/statelock/statelock/cmd/lockctl/internal/console"
	"github.com/statelock/statelock/cmd/lockctl/internal/console/consoletest"
	"github.com/statelock/statelock/internal/ops/check/setup"
	"github.com/statelock/statelock/internal/protocol"
	"github.com/statelock/statelock/internal/testbed"
)

// parse returns the options that the command would run with, or nil.
func parse(args ...string) (parsed *options, err error) {
	cmd := newCommand(&cli.Env{}, func(_ context.Context, o *options) error { parsed = o; return nil })
	cmd.SilenceErrors, cmd.SilenceUsage = true, true
	cmd.SetArgs(append([]string{}, args...))
	err = cmd.Execute()
	return parsed, err
}

func TestFlags(t *testing.T) {
	o, err := parse()
	testbed.Must(t, err)
	testbed.Equal(t, "the default wait", o.wait, 2*time.Minute)

	o, err = parse("s3://tfstate", "--wait", "1d")
	testbed.Must(t, err)
	testbed.Equal(t, "the wait", o.wait, 24*time.Hour)
	testbed.Equal(t, "the target", o.args[0], "s3://tfstate")

	for message, args := range map[string][]string{
		"--wait must be more than 0": {"--wait", "0s"},
		"--wait":                     {"--wait", "soon"},
		"at most 1":                  {"s3://a", "s3://b"},
	} {
		o, err = parse(args...)
		testbed.WantError(t, err, nil, message)
		testbed.Equal(t, "the options that it ran with", o, nil)
	}
}

func TestPrinting(t *testing.T) {
	for want, result := range map[string]setup.Result{
		"Bucket  tfstate (created, versioning enabled)\nLocks   work in mode s3\n": {
			Mode: protocol.ModeS3, Bucket: "tfstate", BucketStatus: setup.Created, Versioning: "enabled",
		},
		"Bucket  tfstate (not checked, versioning not checked)\nTable   locks (adopted)\nLocks   work in mode dynamodb\n": {
			Mode: protocol.ModeDynamoDB, Bucket: "tfstate", BucketStatus: setup.NotChecked, Versioning: "not_checked", Table: "locks", TableStatus: setup.Adopted,
		},
	} {
		screen := consoletest.New(console.Streams{})
		testbed.Must(t, printResult(&cli.Env{Console: screen.Console}, result))
		testbed.Equal(t, "the output", screen.Stdout.String(), want)

		screen = consoletest.New(console.Streams{})
		testbed.Must(t, printResult(&cli.Env{Console: screen.Console, JSON: true}, result))
		testbed.WantText(t, screen.Stdout.String(), `"bucket_status": "`+string(result.BucketStatus)+`"`)
	}
}
