package show

import (
	"time"

	"github.com/statelock/statelock/cmd/lockctl/internal/cli"
	"github.com/statelock/statelock/cmd/lockctl/internal/console"
	"github.com/statelock/statelock/cmd/lockctl/internal/target"
	"github.com/statelock/statelock/cmd/lockctl/internal/view"
	"github.com/statelock/statelock/lock"
)

// A report is what show has found out about a state.
type report struct {
	entry lock.Entry
	// state matters only if the lock is free.
	state target.Presence
	// waiting is nil if the queue could not be read.
	waiting []view.Waiter
	copies  []view.Copy
}

// print prints the lock and what to do about it.
func (r report) print(env *cli.Env, t *target.Target) error {
	entry, state := r.entry, r.state
	if env.JSON {
		env.WarnIfMissing(t, state)
		out := view.JSON(entry, time.Now())
		out.StateExists, out.Waiting, out.Unrecovered = state.Exists, r.waiting, r.copies
		return console.JSON(env.Console, out)
	}
	rows := append(cli.Details(t, entry), view.WaitingRows(r.waiting)...)
	switch entry.Status() {
	case lock.StatusFree:
		if state.Missing() {
			rows[view.StatusRow][1] = console.Cell{Text: "free, but " + cli.NoState(state), Tone: console.Caution}
		}
		rows = append(rows, console.Cells("Looked in:", cli.LookedIn(t)))
		rows = append(rows, cli.Suggestions(t, state)...)
	case lock.StatusSealed:
		rows = append(rows, nil, console.Cells("To unseal:", t.StateCommand("migrate unseal")))
	default:
		rows = append(rows, nil)
		if sign := view.SignOfLife(view.Principal(entry), time.Now()); sign != "" {
			rows = append(rows, []console.Cell{{Text: "Take care:"}, {Text: sign + " Stop it before you unlock.", Tone: console.Caution}})
		}
		rows = append(rows, console.Cells("To unlock:", cli.UnlockLine(t, entry)))
	}
	if len(r.copies) > 0 {
		rows = append(rows, nil,
			[]console.Cell{{Text: "Unrecovered:"}, {Text: "the state lacks " + view.DescribeCopies(r.copies), Tone: console.Bad}},
			console.Cells("To recover:", t.Command("recover")))
	}
	return env.Console.Print(env.Console.Table(rows))
}
