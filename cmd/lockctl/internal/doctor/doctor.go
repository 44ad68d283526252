// Package doctor is the command that tests a store and prints the findings.
package doctor

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/spf13/cobra"

	"github.com/statelock/statelock/cmd/lockctl/internal/cli"
	"github.com/statelock/statelock/cmd/lockctl/internal/target"
	"github.com/statelock/statelock/internal/ops/check/doctor"
	"github.com/statelock/statelock/internal/tf/scan"
)

type options struct {
	*cli.Env
	args []string
	tree target.TreeFlags
}

// NewCommand returns lockctl doctor.
func NewCommand(env *cli.Env) *cobra.Command { return newCommand(env, run) }

func newCommand(env *cli.Env, run func(context.Context, *options) error) *cobra.Command {
	o := &options{Env: env}
	cmd := cli.WithTarget(&cobra.Command{
		Use:   "doctor [TARGET | PREFIX | -r DIR]",
		Short: "Test whether locks really work on this store, with these permissions",
		Long: `Test the store, the lock table and your permissions, and say which promises hold
and what to change. It writes only to scratch keys beside the target, which it
removes, and never to a real state or lock. With -r, it tests each bucket, table and
set of credentials that a repository uses.

It exits 3 if locks do not work here, 0 if they do (warnings included), and 1 if
it could not tell: the store did not answer, or the policy denies scratch keys.`,
		Example: `  lockctl doctor
  lockctl doctor -r .
  lockctl doctor s3://tfstate --endpoint http://localhost:9000
  lockctl doctor s3://tfstate/team-a/ --table locks --json`,
		RunE: func(cmd *cobra.Command, args []string) error {
			o.args = args
			return run(cmd.Context(), o)
		},
	})
	cli.AddRecursiveFlag(cmd, &o.tree)
	cli.AddScanFlags(cmd, &o.tree)
	return cmd
}

func run(ctx context.Context, o *options) error {
	if o.tree.Given() {
		return runTree(ctx, o)
	}
	t, err := o.Resolve(ctx, o.args)
	if err != nil {
		return err
	}
	s, err := o.Open(ctx, t)
	if err != nil {
		return err
	}
	defer s.Close()
	cli.SurviveClosedPipes()
	progress := o.Console.Progress("Checks made", 0)
	report, err := doctor.Run(ctx, s, doctor.Options{
		Key: t.Key, Prefix: t.Prefix, Unlocked: t.Dir != "" && target.ModeOf(t.Config) == "",
		SetupCommand: t.Command("setup"), Checked: func() { progress.Add(1) },
	})
	progress.Done()
	defer o.WarnOfScratch(report.Leftovers)
	if err != nil {
		return err
	}
	switch err := printReport(o.Env, t, report); {
	case err != nil:
		return err
	case report.Verdict == doctor.Failed:
		return cli.ExitError{Code: cli.ExitHazard}
	case report.Verdict == doctor.NotChecked:
		return errNoVerdict
	}
	return nil
}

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
	s, err := t.Open(ctx, o.Console.Logger())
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
