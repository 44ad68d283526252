package migrate

import (
	"fmt"

	"github.com/statelock/statelock/cmd/lockctl/internal/cli"
	"github.com/statelock/statelock/cmd/lockctl/internal/console"
	"github.com/statelock/statelock/internal/migration/fleet"
)

// messagesShown is how many messages of one kind are printed. JSON has them all.
const messagesShown = 20

// saySome prints at most messagesShown messages. It counts the rest, and says where to find them.
func saySome(say func(string), messages []string, whereToFind string) {
	for _, message := range messages[:min(len(messages), messagesShown)] {
		say(message)
	}
	if more := len(messages) - messagesShown; more > 0 {
		say(fmt.Sprintf("and %d more; %s", more, whereToFind))
	}
}

// nothingFound explains a survey with no states.
func (m *migration) nothingFound() string {
	if m.recursive != nil {
		return "no state under " + m.tree.Roots() + " could be checked"
	}
	t := m.parts[0].target
	if t.Key != "" {
		return "no state at " + t.URL() + `; for the states under it, end the target with "/"`
	}
	return "no states under " + t.URL()
}

func (m *migration) warnOfWrongTable() {
	for _, p := range m.parts {
		states := "these states"
		if m.recursive != nil {
			states = "the states in " + cli.Whose(p.target)
		}
		if p.TableKnowsNone() {
			m.Console.Warn("table " + p.Table + " has no digest or seal for any of " + states + "; is it the table that their clients use?")
		}
	}
}

// name returns what a message calls a state: its key, with its bucket under -r.
func (o *options) name(s *fleet.State) string {
	if o.tree.Given() {
		return "s3://" + s.Bucket + "/" + s.Key
	}
	return s.Key
}

// dir returns a state's directory under -r, and otherwise "".
func (o *options) dir(s *fleet.State) string {
	if o.tree.Given() {
		return s.Dir()
	}
	return ""
}

// keyCells returns the cells that begin a row. The bucket and the directory are shown only under -r.
func (o *options) keyCells(bucket, key, dir string) []console.Cell {
	if o.tree.Given() {
		return console.Cells(bucket, key, dir)
	}
	return console.Cells(key)
}

func count[T any](items []T, matches func(T) bool) (n int) {
	for _, item := range items {
		if matches(item) {
			n++
		}
	}
	return n
}
