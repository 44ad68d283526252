package doctor

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"slices"

	"github.com/statelock/statelock/cmd/lockctl/internal/cli"
	"github.com/statelock/statelock/cmd/lockctl/internal/console"
	"github.com/statelock/statelock/cmd/lockctl/internal/target"
	"github.com/statelock/statelock/internal/ops/check/doctor"
	"github.com/statelock/statelock/internal/text"
	"github.com/statelock/statelock/internal/tf/scan"
)

// A treeReport is the findings on one bucket, table and set of credentials.
type treeReport struct {
	doctor.Report
	// Dirs has the directories whose backends use them.
	Dirs []string `json:"dirs"`

	target *target.Target
}

// runTree checks each bucket, table and set of credentials that the tree uses, once.
func runTree(ctx context.Context, o *options) error {
	tree, err := o.ResolveBackends(ctx, o.tree)
	if err != nil {
		return err
	}
	cli.SurviveClosedPipes()
	reports := make([]treeReport, len(tree.Targets))
	progress := o.Console.Progress("Checks made", 0)
	outcomes := o.EachTarget(ctx, tree, func(i int, t *target.Target) (err error) {
		reports[i], err = checkTarget(ctx, o, t, func() { progress.Add(1) })
		return err
	})
	progress.Done()
	for _, report := range reports {
		o.WarnOfScratch(report.Leftovers)
	}
	reports = slices.DeleteFunc(reports, func(r treeReport) bool { return r.Verdict == "" })
	if err := cmp.Or(printTree(o.Env, reports), o.TreeError(ctx, tree, outcomes)); err != nil {
		return err
	}
	if slices.ContainsFunc(reports, func(r treeReport) bool { return r.Verdict == doctor.Failed }) {
		return cli.ExitError{Code: cli.ExitHazard}
	}
	return nil
}

// checkTarget checks one of the tree's targets, with scratch keys beside its first state.
func checkTarget(ctx context.Context, o *options, t *target.Target, checked func()) (treeReport, error) {
	s, err := t.Open(ctx, o.Console.Logger(slog.LevelInfo))
	if err != nil {
		return treeReport{}, err
	}
	defer s.Close()
	first := t.Declarations[0]
	result := treeReport{target: t}
	opts := doctor.Options{Key: first.Key, SetupCommand: t.BackendCommand("setup", first), Checked: checked}
	for _, d := range t.Declarations {
		result.Dirs = append(result.Dirs, d.Dir)
		if d.Mode() == scan.ModeNone {
			opts.Unlocked, opts.UnlockedIn = true, append(opts.UnlockedIn, d.Dir)
		}
	}
	slices.Sort(result.Dirs)
	result.Dirs = slices.Compact(result.Dirs)
	if result.Report, err = doctor.Run(ctx, s, opts); err == nil && result.Verdict == doctor.NotChecked {
		err = errNoVerdict
	}
	return result, err
}

var errNoVerdict = errors.New("no verdict, because the policy does not allow scratch keys")

// printTree prints each finding that needs attention, and then a row for each report.
func printTree(env *cli.Env, reports []treeReport) error {
	if env.JSON {
		return console.JSON(env.Console, reports)
	}
	if len(reports) == 0 {
		return nil
	}
	out, rows := "", [][]console.Cell{console.Cells("BUCKET", "TABLE", "MODE", "VERDICT", "DIRECTORY")}
	for _, r := range reports {
		rows = append(rows, append(console.Cells(r.Bucket, cmp.Or(r.Table, "-"), string(r.Mode)), statusCell(r.Verdict), console.Cell{Text: text.AndMore(r.Dirs)}))
		if findings := findingsOf(r.Report); findings != "" {
			out += text.Escape(cli.Whose(r.target)) + ":\n" + findings + "\n"
		}
	}
	return env.Console.Print(out + env.Console.Table(rows))
}

func findingsOf(report doctor.Report) (lines string) {
	given := map[string]bool{"": true}
	for _, c := range report.Checks {
		if c.Status != doctor.Warning && c.Status != doctor.Failed && given[c.Advice] {
			continue
		}
		lines += "- " + c.ID + " (" + statusCell(c.Status).Text + "): " + text.Escape(c.Detail) + "\n"
		if !given[c.Advice] {
			given[c.Advice] = true
			lines += "  " + text.Escape(c.Advice) + "\n"
		}
	}
	return lines
}
