package doctor

import (
	"context"
	"strings"
	"testing"

	"github.com/statelock/statelock/backend"
	"github.com/statelock/statelock/cmd/lockctl/internal/cli"
	"github.com/statelock/statelock/cmd/lockctl/internal/console"
	"github.com/statelock/statelock/cmd/lockctl/internal/console/consoletest"
	"github.com/statelock/statelock/cmd/lockctl/internal/target"
	"github.com/statelock/statelock/internal/ops/check/doctor"
	"github.com/statelock/statelock/internal/protocol"
	"github.com/statelock/statelock/internal/testbed"
	"github.com/statelock/statelock/internal/tf/scan"
)

func parse(args ...string) (parsed *options, err error) {
	cmd := newCommand(&cli.Env{}, func(_ context.Context, o *options) error { parsed = o; return nil })
	cmd.SilenceErrors, cmd.SilenceUsage = true, true
	cmd.SetArgs(args)
	err = cmd.Execute()
	return parsed, err
}

func TestFlags(t *testing.T) {
	o, err := parse("s3://tfstate")
	testbed.Must(t, err)
	testbed.Equal(t, "the target", o.args[0], "s3://tfstate")
	testbed.Equal(t, "whether there is a tree", o.tree.Given(), false)

	o, err = parse("-r", "live", "--stacks", "stacks.jsonl")
	testbed.Must(t, err)
	testbed.Equal(t, "the tree", o.tree.Roots()+" "+o.tree.Stacks, "live stacks.jsonl")

	_, err = parse("s3://a", "s3://b")
	testbed.WantError(t, err, nil, "at most 1")
}

var (
	app = &target.Target{Config: backend.Config{Bucket: "tfstate"}, Key: "app.tfstate", Declarations: []scan.Declaration{{Dir: "app"}}}

	failed = doctor.Report{
		Verdict: doctor.Failed, Bucket: "tfstate", Table: "locks", Mode: protocol.ModeDual,
		Checks: []doctor.Check{
			{ID: "s3.list", Status: doctor.OK, Detail: "it exists"},
			{ID: "s3.versioning", Status: doctor.Warning, Detail: "it is off", Advice: "Turn it on."},
			{ID: "s3.put", Status: doctor.Failed, Detail: "denied", Advice: "Allow \x1b[2J it."},
			{ID: "s3.get", Status: doctor.Failed, Detail: "denied too", Advice: "Allow \x1b[2J it."},
			{ID: "s3.create", Status: doctor.NotChecked, Detail: "it needs a write"},
			{ID: "s3.race", Status: doctor.NotChecked, Detail: "it needs a write"},
			{ID: "s3.swap", Status: doctor.NotChecked, Detail: "it needs a write"},
			{ID: "lock", Status: doctor.NotChecked, Detail: "a check failed"},
		},
		Promises: []doctor.Promise{{Number: 1, Name: "Exclusion", Status: doctor.Unknown, Detail: "not tried"}},
	}
)

func wantOutput(t *testing.T, want string, printTo func(*cli.Env) error) {
	t.Helper()
	screen := consoletest.New(console.Streams{})
	testbed.Must(t, printTo(&cli.Env{Console: screen.Console}))
	if got := screen.Stdout.String(); got != strings.TrimPrefix(want, "\n") {
		t.Errorf("got:\n%s\nwant:%s", got, want)
	}
}

func TestAReportFoldsSkippedChecksGivesAdviceOnceAndEndsWithTheVerdict(t *testing.T) {
	wantOutput(t, `
CHECK                 RESULT       DETAIL
s3.list               ok           it exists
s3.versioning         warning      it is off
s3.put                failed       denied
s3.get                failed       denied too
s3.create and 2 more  not checked  it needs a write
lock                  not checked  a check failed

PROMISE       STATUS       DETAIL
1. Exclusion  not checked  not tried

About the warnings:
- s3.versioning: Turn it on.

To make locks work:
- s3.put: Allow \x1b[2J it.

Locks DO NOT WORK on s3://tfstate/app.tfstate in mode dual, with table locks: denied
`, func(env *cli.Env) error { return printReport(env, app, failed) })
}

func TestTheOtherVerdicts(t *testing.T) {
	for verdict, want := range map[doctor.Status]string{
		doctor.Warning:    "Locks work on s3://tfstate/app.tfstate in mode s3: 1 warning, 0 not checked.",
		doctor.NotChecked: "No verdict on s3://tfstate/app.tfstate in mode s3: doctor was not allowed to try a lock.",
	} {
		testbed.Equal(t, "the verdict", verdictOn(app, doctor.Report{Verdict: verdict, Mode: protocol.ModeS3, Checks: failed.Checks[:2]}).Text, want)
	}
}

func TestATreeShowsOnlyWhatNeedsAttentionAndThenARowForEachBucket(t *testing.T) {
	sound := doctor.Report{Verdict: doctor.OK, Bucket: "other", Mode: protocol.ModeS3, Checks: failed.Checks[:1]}
	wantOutput(t, `
s3://tfstate (app):
- s3.versioning (warning): it is off
  Turn it on.
- s3.put (failed): denied
  Allow \x1b[2J it.
- s3.get (failed): denied too

BUCKET   TABLE  MODE  VERDICT  DIRECTORY
tfstate  locks  dual  failed   app
other    -      s3    ok       web
`, func(env *cli.Env) error {
		return printTree(env, []treeReport{{failed, []string{"app"}, app}, {sound, []string{"web"}, app}})
	})
}
