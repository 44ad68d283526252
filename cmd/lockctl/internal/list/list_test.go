package list

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/spf13/cobra"

	"github.com/statelock/statelock/cmd/lockctl/internal/cli"
	"github.com/statelock/statelock/cmd/lockctl/internal/cli/clitest"
	"github.com/statelock/statelock/cmd/lockctl/internal/selection"
	"github.com/statelock/statelock/cmd/lockctl/internal/view"
	"github.com/statelock/statelock/internal/ops/sweep"
	"github.com/statelock/statelock/lock"
)

func TestTheExitCodeCountsWhatNeedsSomeone(t *testing.T) {
	locked := func(status lock.Status, operation string, lease time.Duration) selection.Selection {
		r := lock.Record{Status: status, Lease: lease, Info: lock.Info{Operation: operation}}
		return selection.Selection{Locks: []sweep.Lock{{Entry: lock.Entry{Records: []lock.Record{r}}}}}
	}
	unrecovered := selection.Unrecovered{Item: view.Item{Copies: []view.Copy{{}}}, Command: "lockctl recover app"}
	for _, c := range []struct {
		found  selection.Selection
		code   int
		phrase string
	}{
		{selection.Selection{}, 0, ""},
		{locked(lock.StatusSealed, "", 0), 0, "sealed"},
		{locked(lock.StatusHeld, "lockctl lock until then", time.Hour), 0, "held (frozen)"},
		{locked(lock.StatusExpired, "lockctl lock until then", time.Hour), cli.ExitHazard, "expired"},
		{locked(lock.StatusHeld, "lockctl lock", 0), cli.ExitHazard, "held"},
		{locked(lock.StatusHeld, "lockctl wrap", time.Minute), cli.ExitHazard, "held (live)"},
		{selection.Selection{Unrecovered: []selection.Unrecovered{unrecovered}}, cli.ExitHazard, "lockctl recover app"},
		{selection.Selection{CopiesErr: errors.New("no answer")}, cli.ExitFailed, "no answer"},
	} {
		command := func(env *cli.Env) *cobra.Command {
			return newCommand(env, func(ctx context.Context, o *options) error { return report(ctx, o, &c.found) })
		}
		clitest.WantOutput(t, command, "", 0, c.phrase)
		clitest.WantOutput(t, command, "--exit-code", c.code, c.phrase)
	}
}
