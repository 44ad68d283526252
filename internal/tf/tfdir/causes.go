package tfdir

import (
	"errors"
	"slices"
)

// A Cause is a group of a scan's problems that have one remedy.
type Cause struct {
	// Summary says what is wrong, and Remedy what would help.
	Summary, Remedy string
	// Count is the number of problems, and Example is the first.
	Count   int
	Example Problem
}

type causeRule struct {
	summary, remedy string
	matches         func(Problem) bool
}

func causedBy(cause error) func(Problem) bool {
	return func(p Problem) bool { return errors.Is(p, cause) }
}

// causeRules are tried in order, and the last takes the rest. There are few, so that all fit on a screen.
var causeRules = []causeRule{
	{"a terraform_remote_state cannot be resolved, or its file cannot be read", "give it plain values, or check it yourself",
		func(p Problem) bool { return p.Kind == KindRemoteState }},
	{"the block has no bucket or no key", "name its backend files with --backend-files GLOB, or list what init is given in --stacks FILE",
		causedBy(errPartial)},
	{"the block and its backend file give no bucket or no key", "list all that init is given in --stacks FILE", causedBy(errIncomplete)},
	{"the block differs from what init recorded", "run init -reconfigure there, or list what init is given in --stacks FILE", causedBy(errStale)},
	{"an argument's value is not known before a run", "give the value in --stacks FILE", causedBy(errUnknownValue)},
	{"Terragrunt cannot render the unit", "run terragrunt render there, with the environment that the unit needs", causedBy(errNotRendered)},
	{"a file cannot be read or has a mistake", "correct it, or scan a directory that leaves it out", func(Problem) bool { return true }},
}

// ByCause groups the problems of a scan, the commonest cause first.
func ByCause(problems []Problem) []Cause {
	causes := make([]Cause, len(causeRules))
	for _, p := range problems {
		i := slices.IndexFunc(causeRules, func(rule causeRule) bool { return rule.matches(p) })
		if causes[i].Count == 0 {
			causes[i] = Cause{Summary: causeRules[i].summary, Remedy: causeRules[i].remedy, Example: p}
		}
		causes[i].Count++
	}
	causes = slices.DeleteFunc(causes, func(c Cause) bool { return c.Count == 0 })
	slices.SortStableFunc(causes, func(a, b Cause) int { return b.Count - a.Count })
	return causes
}
