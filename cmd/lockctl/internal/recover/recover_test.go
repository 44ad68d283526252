package recovercmd

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/statelock/statelock/cmd/lockctl/internal/cli"
	"github.com/statelock/statelock/cmd/lockctl/internal/console"
	"github.com/statelock/statelock/cmd/lockctl/internal/console/consoletest"
	"github.com/statelock/statelock/internal/ops/recovery"
	"github.com/statelock/statelock/internal/testbed"
)

func TestFlags(t *testing.T) {
	for line, want := range map[string]string{
		"dir --file f --depose -y --wait 1m": "[dir] f  false true true false 1m0s",
		"--output o --discard":               "[]  o false false false true 0s",
		"--dry-run":                          "[]   true false false false 0s",
		"--file=":                            "need the name of a file",
		"--output -":                         "need the name of a file",
		"--file f --discard":                 "merge nothing",
		"--depose --output o":                "merge nothing",
		"--dry-run --output o":               "writes nothing",
	} {
		var got string
		cmd := newCommand(&cli.Env{}, func(_ context.Context, o *options) error {
			got = fmt.Sprintf("%v %s %s %t %t %t %t %v", o.args, o.file, o.output, o.dryRun, o.yes, o.depose, o.discard, o.request.Wait)
			return nil
		})
		cmd.SetArgs(strings.Fields(line))
		cmd.SilenceErrors, cmd.SilenceUsage = true, true
		if err := cmd.Execute(); err != nil {
			got = err.Error()
		}
		testbed.WantText(t, got, want)
	}
}

func example() runResult {
	return resultOf(source{
		run:     recovery.Run{Who: "ci@runner\x1b[2J"},
		waiting: &recovery.Copy{Key: "k.errored.zip", Time: time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC)},
	}).with(recovery.Merge{Content: []byte("{}"), Serial: 9, BaseKnown: true, Outputs: []string{"url"}, Findings: []recovery.Finding{
		{Action: recovery.Move, Address: "a.new", StoredAddress: "a.old"},
		{Action: recovery.Undecided, Address: "a.b", ID: "1\n", StoredID: "2", Reason: "a reason"},
	}})
}

func TestTheReportShowsOtherPeoplesTextAsText(t *testing.T) {
	testbed.Equal(t, "the report", example().text(consoletest.New(console.Streams{}).Console, "s3://b/k"), `State:   s3://b/k
Copy:    k.errored.zip
Kept:    2026-01-02 03:04:05 UTC by ci@runner\x1b[2J
Result:  serial 9
  move       a.new (stored as a.old)
  undecided  a.b (the failed run's ID: 1\n; stored ID: 2; a reason)
  output     url
`)
}

func TestTheNamesInJSON(t *testing.T) {
	screen := consoletest.New(console.Streams{})
	testbed.Must(t, console.JSON(screen.Console, result{"b", "k", []runResult{example()}, true}))
	testbed.Equal(t, "the JSON", strings.Join(strings.Fields(screen.Stdout.String()), ""),
		`{"bucket":"b","key":"k","runs":[{"copy":"k.errored.zip","time":"2026-01-02T03:04:05Z","who":"ci@runner\u001b[2J","base_known":true,`+
			`"instances":[{"action":"move","address":"a.new","stored_address":"a.old"},`+
			`{"action":"undecided","address":"a.b","id":"1\n","stored_id":"2","reason":"areason"}],`+
			`"outputs":["url"],"serial":9,"stored":false,"copy_deleted":false}],"unfinished":true}`)
}
