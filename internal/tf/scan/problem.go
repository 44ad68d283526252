package scan

import (
	"errors"
	"regexp"
	"slices"

	"github.com/statelock/statelock/internal/tf/eval"
	"github.com/statelock/statelock/internal/tf/terragrunt"
	"github.com/statelock/statelock/internal/tf/tfdir"
)

var (
	errIncomplete = errors.New("no bucket or key, even with a backend file")
	errSkipped    = errors.New("the file has no backend and no reader")
	errReader     = errors.New("a reader is unresolved")
)

// A Problem is something that a scan could not resolve, or warns of.
type Problem struct {
	eval.Problem
	// Dir and Kind say whose declaration it concerns, wherever File lies.
	Dir  string
	Kind Kind

	rule *rule
}

// oneStateRemedy matches the advice that suits a command on one state, and not a scan.
var oneStateRemedy = regexp.MustCompile(`, or pass [^;]*--backend-config.*$|pass the same with --backend-config, or |[,;]( or)? name the state as s3://BUCKET/KEY$`)

func newProblem(dir string, kind Kind, err error) Problem {
	p := Problem{Problem: eval.AsProblem(dir, err), Dir: dir, Kind: kind}
	if p.Message = oneStateRemedy.ReplaceAllString(p.Message, ""); kind == KindRemoteState {
		err = errors.Join(err, errReader)
	}
	p.rule = &rules[slices.IndexFunc(rules, func(r rule) bool { return r.cause == nil || errors.Is(err, r.cause) })]
	return p
}

// A rule describes the problems that have one cause.
type rule struct {
	cause     error
	isWarning bool
	advice    string
}

// rules are tried in order, and the last takes the rest. There are few, so that all fit on a screen.
var rules = []rule{
	{tfdir.ErrNoLock, true, "the backend never locks, so two runs can apply at once; lockctl migrate edit adds use_lockfile = true"},
	{tfdir.ErrNewArgument, true, "an argument is newer than lockctl, and is ignored; check that it does not change the lock"},
	{errHarmless, true, "a terraform_remote_state cannot be resolved; it names no table, so no migration affects it"},
	{errSkipped, true, "a file cannot be read; it declares no state, and was skipped"},
	{errReader, false, "a terraform_remote_state may name the table, and cannot be read or resolved; give it plain values, or check it yourself and --exclude it"},
	{ErrChosen, false, "each run can choose another state, and only this run's was seen; list the values in --stacks FILE"},
	{tfdir.ErrPartial, false, "the block has no bucket or no key; name its backend files with --backend-files GLOB, " +
		"list what init is given in --stacks FILE, or --exclude a template"},
	{errIncomplete, false, "the block and its backend file give no bucket or no key; list all that init is given in --stacks FILE"},
	{tfdir.ErrStale, false, "the block differs from what init recorded; run init -reconfigure there, or list what init is given in --stacks FILE"},
	{tfdir.ErrUnknownValue, false, "an argument's value is not known before a run; give the value in --stacks FILE"},
	{terragrunt.ErrNotRendered, false, "Terragrunt cannot render the unit; give the environment that it needs in --stacks FILE, or --exclude it"},
	{nil, false, "a file cannot be read or has a mistake; correct it, or --exclude its directory"},
}

// A Cause is a group of problems that have one remedy.
type Cause struct {
	// Advice says what is wrong, and what would help.
	Advice string
	// Count is the number of problems, and Example is the first.
	Count   int
	Example Problem
}

// ByCause groups problems, the commonest cause first.
func ByCause(problems []Problem) (causes []Cause) {
	for i := range rules {
		if own := slices.DeleteFunc(slices.Clone(problems), func(p Problem) bool { return p.rule != &rules[i] }); len(own) > 0 {
			causes = append(causes, Cause{rules[i].advice, len(own), own[0]})
		}
	}
	slices.SortStableFunc(causes, func(a, b Cause) int { return b.Count - a.Count })
	return causes
}
