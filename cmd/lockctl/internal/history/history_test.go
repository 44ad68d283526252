package history

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/spf13/cobra"

	"github.com/statelock/statelock/cmd/lockctl/internal/cli"
	"github.com/statelock/statelock/cmd/lockctl/internal/console"
	"github.com/statelock/statelock/cmd/lockctl/internal/console/consoletest"
	"github.com/statelock/statelock/cmd/lockctl/internal/target"
	"github.com/statelock/statelock/internal/ops/history"
	"github.com/statelock/statelock/internal/store/s3store"
	"github.com/statelock/statelock/internal/testbed"
	"github.com/statelock/statelock/lock"
)

// parse returns the options that a command line gives, or its exit code and its complaint.
func parse(line string) string {
	screen, parsed := consoletest.New(console.Streams{}), ""
	env, root := &cli.Env{Console: screen.Console}, &cobra.Command{SilenceErrors: true, SilenceUsage: true}
	env.AddGlobalFlags(root)
	root.AddCommand(newCommand(env, func(_ context.Context, o *options) error {
		parsed = fmt.Sprint("limit ", o.limit, ", since ", o.since, ", changes ", o.changes, ", tree ", o.tree.Given(), ", prune ", o.prune, " ", o.olderThan)
		return nil
	}))
	root.SetArgs(strings.Fields("history " + line))
	if code := env.Finish(root.ExecuteC()); code != 0 {
		return fmt.Sprint("exit ", code, ": ", screen.Stderr.String())
	}
	return parsed
}

func TestFlags(t *testing.T) {
	for line, want := range map[string][]string{
		"":                                  {"limit 20, since 0s, changes false, tree false, prune false"},
		"--since 1d --changes -r .":         {"limit 0, since 24h0m0s, changes true, tree true"},
		"--since 2h --limit 3":              {"limit 3, since 2h0m0s"},
		"--limit 0":                         {"limit 0"},
		"--prune --older-than 2d -r . -y":   {"tree true, prune true 48h0m0s"},
		"--prune":                           {"exit 2", "needs --older-than"},
		"--older-than 1d":                   {"exit 2", "needs --prune"},
		"--dry-run":                         {"exit 2", "needs --prune"},
		"--limit -1":                        {"exit 2", "negative"},
		"--since 0":                         {"exit 2", "--limit 0"},
		"--prune --older-than 1d --limit 1": {"exit 2", "limit"},
		"--prune --older-than 1d --changes": {"exit 2", "changes"},
		"-r . s3://b/k":                     {"exit 2", "takes the place of a target"},
	} {
		testbed.WantText(t, parse(line), want...)
	}
}

var noon = time.Date(2026, 1, 2, 12, 0, 0, 0, time.UTC)

// rowAt returns a hold that began so many minutes after noon, and wrote these versions.
func rowAt(minute int, key, operation string, versions ...string) history.Row {
	at := noon.Add(time.Duration(minute) * time.Minute)
	r := history.Row{Key: key, Holder: lock.Info{ID: "id", Who: "ann", Operation: operation}, Started: at, Ended: at.Add(time.Second), Outcome: history.Released}
	for _, id := range versions {
		r.Writes = append(r.Writes, history.Write{Version: s3store.Version{ID: id, Modified: at, Size: 9}, SerialOnly: id == "raised"})
	}
	return r
}

func partOf(bucket string, rows ...history.Row) (part timeline) {
	for _, r := range rows {
		part.rows = append(part.rows, rowOf(bucket, r))
	}
	return part
}

func printed(t *testing.T, l timeline, json, complete bool) *consoletest.Screen {
	t.Helper()
	screen := consoletest.New(console.Streams{})
	testbed.Must(t, l.print(&cli.Env{Console: screen.Console, JSON: json}, complete))
	return screen
}

func TestATimelineNamesEachRowsStateAndChanges(t *testing.T) {
	destroy, opaque := rowAt(3, "app", "OperationTypeApply", "v3"), rowAt(1, "app", "OperationTypeApply", "v1")
	destroy.Effect = history.Effect{Emptied: true, Changes: &history.Changes{Added: []string{}, Removed: []string{"t.\x1b"}, Changed: []string{}}}
	opaque.Unknown = errors.New("it is encrypted")
	var l timeline
	l.add(partOf("b", destroy, opaque, rowAt(0, "app", "cut off")), 3)
	l.add(partOf("b", destroy, rowAt(2, "db", "lockctl wrap tofu plan", "raised")), 3)

	screen := printed(t, l, false, true)
	testbed.Equal(t, "the table", screen.Stdout.String(), `STARTED (UTC)        ENDED     STATE  OUTCOME   WHO  OPERATION
2026-01-02 12:03:00  12:03:01  app    released  ann  OperationTypeApply (destroy)
  id
  wrote version v3 at 12:03:00, 9 bytes
  left the state with no resources
  0 added, 1 removed, 0 changed
    - t.\x1b
2026-01-02 12:02:00  12:02:01  db     released  ann  lockctl wrap tofu plan
  id
  changed nothing but the serial in version raised at 12:02:00, which makes earlier plans stale
2026-01-02 12:01:00  12:01:01  app    released  ann  OperationTypeApply
  id
  wrote version v1 at 12:01:00, 9 bytes
  what changed is not known: it is encrypted
`)
	testbed.Equal(t, "the advice", screen.Stderr.String(), "lockctl: there is older history; --limit 0 shows all\n")
	testbed.WantText(t, printed(t, l, true, true).Stdout.String(),
		`"bucket": "b"`, `"key": "db"`, `"destroy": true`, `"emptied": true`, `"added": []`, `"serial_only": true`, `"changes_unknown": "it is encrypted"`)

	l.add(partOf("other", rowAt(4, "app", "")), 3)
	testbed.WantText(t, printed(t, l, false, true).Stdout.String(), "s3://other/app", "s3://b/app")
}

func TestAnIncompleteTimelineDoesNotSayThatNothingHappened(t *testing.T) {
	testbed.WantText(t, printed(t, timeline{more: true}, false, true).Stderr.String(), "nothing happened")
	testbed.Equal(t, "what it says", printed(t, timeline{more: true}, false, false).Stderr.String(), "")
}

func TestTheSuggestedRestorePassesOverARaisedSerial(t *testing.T) {
	l := partOf("b", rowAt(3, "k", "", "raised"), rowAt(2, "k", "", "last"), rowAt(1, "k", ""), rowAt(0, "k", "", "wanted", "older"))
	var err error
	l.state, err = target.Resolve(t.Context(), "s3://b/k", target.Flags{Mode: "s3"}, "")
	testbed.Must(t, err)
	testbed.Equal(t, "the advice", printed(t, l, false, true).Stderr.String(),
		"To go back to before the last change: lockctl restore s3://b/k --version wanted --mode s3\n")
}

func TestAPruningsReportSumsUpEachState(t *testing.T) {
	var r report
	r.add("b", "app", history.Tally{Removed: 2, Retained: 1})
	r.add("b", "app", history.Tally{Removed: 1, Kept: 4})
	r.add("b", "untouched", history.Tally{})
	r.add("b", "db", history.Tally{Err: errors.New("denied")})
	screen := consoletest.New(console.Streams{})
	testbed.Equal(t, "the error", fmt.Sprint(r.print(t.Context(), &cli.Env{Console: screen.Console})), "1 state could not be pruned")
	testbed.Equal(t, "the table", screen.Stdout.String(), `STATE       REMOVED  RETAINED  KEPT
s3://b/app  3        1         4
s3://b/db   0        0         0
`)
	testbed.WantText(t, screen.Stderr.String(), "removed 3 old versions", "give up 1 version", "kept 4", "s3://b/db: denied")
}
