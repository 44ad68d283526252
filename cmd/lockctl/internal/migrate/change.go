package migrate

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/statelock/statelock/cmd/lockctl/internal/cli"
	"github.com/statelock/statelock/cmd/lockctl/internal/console"
	"github.com/statelock/statelock/internal/migration/cutover"
	"github.com/statelock/statelock/internal/migration/fleet"
)

const changeHelp = `

It works in parallel, skips states that others have locked, and then exits 75.
It can be killed and run again.`

func newRepairCommand(env *cli.Env, run runFunc) *cobra.Command {
	o := &options{Env: env, change: cutover.Change{Verb: cutover.Repair}}
	cmd := changeCommand(o, run, &cobra.Command{
		Short: "Rewrite stale digests",
		Long: `Rewrite the digests that do not match their states, under both locks. A digest
whose state is gone is removed only with --orphans. No state is ever changed.`,
		Example: `  lockctl migrate repair -r . --dry-run
  lockctl migrate repair s3://tfstate/old.tfstate --table locks --orphans`,
	})
	cmd.Flags().BoolVar(&o.change.Orphans, "orphans", false, "also remove the digests of states that are gone")
	return cmd
}

func newSealCommand(env *cli.Env, run runFunc) *cobra.Command {
	return changeCommand(&options{Env: env, change: cutover.Change{Verb: cutover.Seal}}, run, &cobra.Command{
		Short: "Shut clients that use the table out of states",
		Long: `Replace each state's digest with a permanent lock in the table. A client that
uses the table then stops, and is told to move to use_lockfile.`,
		Example: `  lockctl migrate seal -r . --dry-run
  lockctl migrate seal s3://tfstate/team-a/ --table locks --config .
  lockctl migrate seal stacks/network --yes`,
	})
}

func newUnsealCommand(env *cli.Env, run runFunc) *cobra.Command {
	return changeCommand(&options{Env: env, change: cutover.Change{Verb: cutover.Unseal}}, run, &cobra.Command{
		Short: "Let clients that use the table back in",
		Long: `Give each sealed state a right digest, and remove its seal. Put dynamodb_table
back into every backend first.`,
		Example: `  lockctl migrate unseal -r .`,
	})
}

// changeCommand completes cmd with what repair, seal and unseal have in common.
func changeCommand(o *options, run runFunc, cmd *cobra.Command) *cobra.Command {
	cmd.Use, cmd.Long = string(o.change.Verb)+" [PREFIX | TARGET]", cmd.Long+changeHelp
	o.addScopeFlags(cmd)
	o.addConsentFlags(cmd)
	return cli.WithTarget(o.bind(run, cmd))
}

func runChange(ctx context.Context, o *options) error {
	m, err := survey(ctx, o, toChange)
	if err != nil {
		return err
	}
	return m.finish(ctx, m.changeStates(ctx))
}

func (m *migration) changeStates(ctx context.Context) error {
	plan, err := m.plan(ctx)
	if err != nil {
		return err
	}
	verb, printErr := m.change.Verb, showPlan(m.options, plan)
	var applyErr error
	if !m.dryRun {
		if pending := count(plan, fleet.Result.Pending); pending > 0 {
			if err := m.Console.Confirm(ctx, m.yes, changeQuestion(verb, plan)); err != nil {
				return err
			}
			cli.SurviveClosedPipes()
			progress := m.Console.Progress("States done", pending)
			applyErr = m.apply(ctx, plan, progress.Add)
			progress.Done()
		}
		printErr = printChange(m.options, plan, false)
	}
	m.summariseChange(plan)
	var leftOutErr error
	if verb == cutover.Seal {
		leftOutErr = m.reportLeftOut()
	}
	err = cmp.Or(changeError(verb, plan, m.dryRun, applyErr), leftOutErr, printErr)
	if verb == cutover.Seal && err == nil && !m.isIncomplete() && countOutcomes(plan)[fleet.Changed] > 0 {
		m.adviseAfterSeal()
	}
	return err
}

// plan returns what the change would do to each state, in the order of the parts.
func (m *migration) plan(ctx context.Context) (plan []fleet.Result, err error) {
	switch none := len(m.states()) == 0; {
	case none && m.change.Verb == cutover.Seal:
		// A script must not go on as if a mistyped target were sealed.
		return nil, errors.New(m.nothingFound())
	case none:
		m.Console.Say(m.nothingFound())
	case m.change.Verb == cutover.Seal:
		m.warnOfWrongTable()
	case m.change.Verb == cutover.Repair:
		if err := m.verifyDigests(ctx); err != nil {
			return nil, err
		}
	}
	for _, p := range m.parts {
		plan = append(plan, p.Plan(m.change)...)
	}
	return plan, nil
}

// apply takes one part at a time, since two may share a state.
func (m *migration) apply(ctx context.Context, plan []fleet.Result, done func(n int)) error {
	for _, p := range m.parts {
		if err := m.fail(ctx, p, p.Apply(ctx, m.change, plan[:len(p.States)], done)); err != nil {
			return err
		}
		p.backend.Close()
		plan = plan[len(p.States):]
	}
	return nil
}

// reportLeftOut names the unsealed workspaces that share a backend with the target's states.
// That is an error, unless --workspace has asked for just one.
func (m *migration) reportLeftOut() error {
	var names []string
	for _, p := range m.parts {
		for _, s := range p.LeftOut {
			if !s.Sealed {
				names = append(names, "left out "+m.name(s)+", which has the same backend and is not sealed")
			}
		}
	}
	saySome(m.Console.Warn, names, "migrate status -r DIR shows them all")
	if len(names) == 0 || m.dryRun || m.Flags.Workspace != "" {
		return nil
	}
	return errors.New("the target leaves out " + console.Count(len(names), "workspace") +
		"; seal the backend's directory, or use -r DIR, before you remove dynamodb_table")
}

func countOutcomes(results []fleet.Result) map[fleet.Outcome]int {
	counts := map[fleet.Outcome]int{}
	for _, r := range results {
		counts[r.Outcome]++
	}
	return counts
}

// changeError returns the command's error, which decides its exit code. applyErr is why
// the change ended early, if it did.
func changeError(verb cutover.Verb, results []fleet.Result, dryRun bool, applyErr error) error {
	counts := countOutcomes(results)
	_, interrupted := errors.AsType[cli.Interruption](applyErr)
	switch {
	case interrupted:
		return applyErr
	case applyErr != nil:
		return cli.ExitError{Code: cli.ExitFailed, Err: applyErr}
	case counts[fleet.Failed] > 0:
		return fmt.Errorf("%s could not be %sed; it is safe to run this again", console.Count(counts[fleet.Failed], "state"), verb)
	case dryRun:
		return nil
	case counts[fleet.Orphaned] > 0 && verb == cutover.Seal:
		return errors.New(console.Count(counts[fleet.Orphaned], "state") + " could not be sealed")
	case counts[fleet.Locked] > 0:
		return cli.ExitError{Code: cli.ExitHeld, Err: errors.New("skipped " + console.Count(counts[fleet.Locked], "locked state") + "; run this again once the holders are done")}
	}
	return nil
}
