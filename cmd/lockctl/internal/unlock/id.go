package unlock

import (
	"fmt"
	"slices"
	"strings"

	"github.com/google/uuid"

	"github.com/statelock/statelock/cmd/lockctl/internal/target"
	"github.com/statelock/statelock/internal/text"
	"github.com/statelock/statelock/lock"
)

// splitID takes a lock's ID out of arguments that may also have a target, in either
// order. A directory that exists is a target, whatever its name, and what looks like
// a path is never an ID.
func splitID(args []string) (targets []string, id string, err error) {
	for _, arg := range args {
		switch {
		case target.IsTarget(arg):
			targets = append(targets, arg)
		case text.Trim(arg) == "":
			return nil, "", target.Usage("an argument is empty")
		case strings.ContainsAny(arg, `/\`):
			return nil, "", target.NotATarget(arg)
		case id != "" && isUUID(arg):
			return nil, "", target.NotATarget(id)
		case id != "":
			return nil, "", target.NotATarget(arg)
		default:
			id = arg
		}
	}
	if len(targets) > 1 {
		return nil, "", target.Usage(fmt.Sprintf("%q and %q are both targets; give one, and at most one ID", targets[0], targets[1]))
	}
	return targets, id, nil
}

func isUUID(word string) bool { return uuid.Validate(text.Trim(word)) == nil }

// storedID returns the stored form of the ID that the user typed. An exact match
// comes first. Otherwise it ignores what pasting adds at the ends, such as a newline.
func storedID(seen lock.Entry, typed string) (id string, found bool) {
	for _, tidy := range []func(string) string{strings.Clone, text.Trim} {
		matches := func(r lock.Record) bool { return tidy(typed) != "" && tidy(r.Info.ID) == tidy(typed) }
		if i := slices.IndexFunc(seen.Records, matches); i >= 0 {
			return seen.Records[i].Info.ID, true
		}
	}
	return typed, false
}
