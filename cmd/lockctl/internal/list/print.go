package list

import (
	"github.com/statelock/statelock/cmd/lockctl/internal/cli"
	"github.com/statelock/statelock/cmd/lockctl/internal/console"
	"github.com/statelock/statelock/cmd/lockctl/internal/selection"
	"github.com/statelock/statelock/cmd/lockctl/internal/view"
)

func printList(env *cli.Env, locks view.List) error {
	switch {
	case env.JSON:
		return console.JSON(env.Console, locks.JSON())
	case len(locks.Items) == 0:
		return nil
	}
	return env.Console.Print(locks.Text(env.Console, env.Console.OutColumns))
}

// sayUnrecovered gives the next step for each state, once however many backends reach it.
func sayUnrecovered(c *console.Console, states []selection.Unrecovered) {
	said := map[string]bool{}
	for _, state := range states {
		if url := view.URL(state.Entry); !said[url] {
			said[url] = true
			c.Warn(url + " lacks " + view.DescribeCopies(state.Copies) + "; to merge that in: " + state.Command)
		}
	}
}
