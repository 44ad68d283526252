package migrate

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/spf13/cobra"

	"github.com/statelock/statelock/cmd/lockctl/internal/cli"
	"github.com/statelock/statelock/cmd/lockctl/internal/cli/clitest"
	"github.com/statelock/statelock/internal/migration/cutover"
	"github.com/statelock/statelock/internal/migration/fleet"
	"github.com/statelock/statelock/internal/testbed"
	"github.com/statelock/statelock/internal/tf/edit"
	"github.com/statelock/statelock/lock"
)

func TestWrongUsageIsRefusedBeforeAnyRequest(t *testing.T) {
	for line, want := range map[string]string{
		"":                            "migrate needs a command",
		"sael":                        `unknown command "sael"`,
		"edit":                        "edit needs -r DIR",
		"edit -r . --config .":        "unknown flag",
		"status -r . --config .":      "none of the others can be",
		"status -r . s3://bucket":     "one too many",
		"status --config=":            "--config is empty",
		"seal --exclude skeleton":     "--exclude needs a directory to scan",
		"seal -r . --exclude [":       "is not a glob",
		"seal -r . -r s3://bucket":    "-r takes a directory",
		"seal --orphans":              "unknown flag",
		"status --dry-run":            "unknown flag",
		"drop-table --wait sometimes": "--wait",
	} {
		clitest.WantOutput(t, NewCommand, line, cli.ExitUsage, want)
	}
}

func TestEachFlagReachesItsOption(t *testing.T) {
	var repair *options
	clitest.WantOutput(t, func(env *cli.Env) *cobra.Command {
		return newRepairCommand(env, func(_ context.Context, o *options) error { repair = o; return nil })
	}, "-r a -r b --exclude x --exclude y --stacks s --backend-files f --orphans --dry-run -y", 0)
	testbed.Equal(t, "the change", repair.change, cutover.Change{Verb: cutover.Repair, Orphans: true})
	testbed.Equal(t, "--dry-run and --yes", repair.dryRun && repair.yes, true)
	testbed.Equal(t, "the tree", strings.Join(repair.tree.Words(), " "), "-r a -r b --backend-files f --exclude x --exclude y --stacks s")

	var drop *options
	build := func(env *cli.Env) *cobra.Command {
		return newDropCommand(env, func(_ context.Context, o *options) error { drop = o; return nil })
	}
	clitest.WantOutput(t, build, "", 0)
	testbed.Equal(t, "the default wait", drop.wait, 5*time.Minute)
	clitest.WantOutput(t, build, "s3://bucket --config dir --wait 1d", 0)
	testbed.Equal(t, "the options", fmt.Sprint(drop.args, drop.config, drop.wait), "[s3://bucket]dir24h0m0s")
}

// printing returns a command that does no more than print for a migration of no states.
func printing(show func(*migration) error) func(*cli.Env) *cobra.Command {
	return func(env *cli.Env) *cobra.Command {
		return newEditCommand(env, func(_ context.Context, o *options) error {
			return show(&migration{options: o, repository: fleet.NewRepository(o.tree.Dirs, nil, nil)})
		})
	}
}

func TestEditSaysWhatItMadeAndWhatIsLeft(t *testing.T) {
	at := func(file string, kind edit.Kind, outcome fleet.Outcome) *fleet.Edit {
		return &fleet.Edit{Change: edit.Change{Kind: kind, Line: 3}, File: file, Outcome: outcome, Reason: "why", InScript: file == "s.jsonl"}
	}
	edits := []*fleet.Edit{
		at("a.tf", edit.AddLockfile, fleet.Changed), at("a.tf", edit.RemoveTable, fleet.NotYet), at("b.tf", edit.AddLockfile, fleet.ByHand),
		at("s.jsonl", edit.RemoveTable, fleet.ByHand), at("s.jsonl", edit.RemoveTable, fleet.ByHand),
	}
	summary := printing(func(m *migration) error { m.summariseEdits(edits); return nil })
	clitest.WantOutput(t, summary, "-r . --stacks s.jsonl", 0, "a.tf:3: not yet safe to remove dynamodb_table: why",
		"b.tf:3: cannot add use_lockfile = true: why", "must remove dynamodb_table for 2 lines of s.jsonl", "set use_lockfile in 1 place")
	clitest.WantOutput(t, summary, "-r . --dry-run", 0, "dry run: would set use_lockfile in 1 place")
	clitest.WantOutput(t, printing(func(m *migration) error { return printEdits(m.Console, edits[2:3]) }), "-r . --json", 0, `"by-hand"`, `"b.tf"`)
	clitest.WantOutput(t, printing(func(m *migration) error { m.summariseEdits(nil); return nil }), "-r a -r b", 0, "under a, b has only the lockfile")
}

func TestEveryStepIsExplained(t *testing.T) {
	for _, step := range fleet.Steps {
		m := &migration{options: &options{}}
		if m.stepWords(finding{step: step, part: &part{Fleet: &fleet.Fleet{}}}) == "" {
			t.Errorf("%s has no words", step)
		}
	}
}

func TestARefusedDropNamesWhatKeepsTheTable(t *testing.T) {
	contents := fleet.Contents{Unsealed: []string{"bucket/a.tfstate"}}
	refusal := printing(func(m *migration) error { return refuseDrop(m.Env, "locks", contents) })
	clitest.WantOutput(t, refusal, "-r .", cli.ExitFailed, "s3://bucket/a.tfstate has a digest and no seal", "0 locks and 1 unsealed digest")
	contents.Locks = []lock.Entry{{Bucket: "bucket", Key: "b.tfstate", Records: []lock.Record{{Status: lock.StatusHeld}}}}
	clitest.WantOutput(t, refusal, "-r .", cli.ExitHeld, "b.tfstate", "1 lock and")
}
