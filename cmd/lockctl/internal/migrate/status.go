package migrate

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/statelock/statelock/cmd/lockctl/internal/cli"
	"github.com/statelock/statelock/cmd/lockctl/internal/console"
	"github.com/statelock/statelock/internal/migration/fleet"
)

func newStatusCommand(env *cli.Env, run runFunc) *cobra.Command {
	o := &options{Env: env}
	cmd := cli.WithTarget(o.bind(run, &cobra.Command{
		Use:   "status [PREFIX | TARGET]",
		Short: "Show each state's digest, locks, declared modes, hazards and next step",
		Long: `Show each state's digest, locks, declared modes, hazards and next safe step.
It never writes. It exits 3 on a stale or orphan digest, on a state with two
backends that have no lock in common, and on a backend that has left the table
before its state was sealed.`,
		Example: `  lockctl migrate status -r .
  lockctl migrate status s3://tfstate --table locks --config .
  lockctl migrate status stacks/network --json`,
	}))
	o.addScopeFlags(cmd)
	return cmd
}

func runStatus(ctx context.Context, o *options) error {
	m, err := survey(ctx, o, toAdvise)
	if err != nil {
		return err
	}
	if err := m.verifyDigests(ctx); err != nil {
		return err
	}
	return m.finish(ctx, m.reportStatus())
}

func (m *migration) reportStatus() error {
	printErr := m.printStatus()
	m.warnOfWrongTable()
	states := m.states()
	if len(states) == 0 {
		m.Console.Say(m.nothingFound())
	}
	var unread []string
	for _, s := range states {
		if s.Err != nil {
			unread = append(unread, "could not check "+m.name(s)+": "+s.Err.Error())
		}
	}
	saySome(m.Console.Say, unread, "--json has them all")
	switch hazardous := count(states, hasHazard); {
	case printErr != nil:
		return printErr
	case len(unread) > 0:
		return errors.New(console.Count(len(unread), "state") + " could not be checked")
	case hazardous > 0:
		return cli.ExitError{Code: cli.ExitHazard, Err: errors.New("found a hazard in " + console.Count(hazardous, "state"))}
	}
	return nil
}

func hasHazard(s *fleet.State) bool { return len(s.Hazards()) > 0 }
