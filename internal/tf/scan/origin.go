package scan

import (
	"github.com/statelock/statelock/internal/tf/backendargs"
	"github.com/statelock/statelock/internal/tf/eval"
	"github.com/statelock/statelock/internal/tf/terragrunt"
	"github.com/statelock/statelock/internal/tf/tfdir"
)

// An Origin is where an argument is really written, which for Terragrunt is seldom the unit's own file.
type Origin struct {
	eval.Place
	Form Form
}

// A Form is the sort of text that sets an argument. It decides what else that text may serve.
type Form int

// The forms. The zero Form is that of an argument that nothing sets.
const (
	// InBlock is a backend block or a terraform_remote_state.
	InBlock Form = iota + 1
	// InOwnFile is a backend file that also has the key, and InSharedFile one that does not.
	InOwnFile
	InSharedFile
	// InRemoteState is a line in the config of Terragrunt's remote_state.
	InRemoteState
	// InGenerated is the text of a Terragrunt generate block.
	InGenerated
	// InOption is a NAME=VALUE option, and InStacks is one that the stacks file reports.
	InOption
	InStacks
	// Untraced is a value that Terragrunt computed or init recorded. Any line may be its source.
	Untraced
)

// originOf finds where an argument is set, under any of its names.
func originOf(stack *tfdir.Stack, settings backendargs.Settings, names ...string) Origin {
	found, isSet := settings.Origin(names...)
	at, unit := found.At, stack.Unit
	switch {
	case !isSet:
		return Origin{}
	case found.From == backendargs.FromInit:
		return Origin{at, Untraced}
	case found.From == backendargs.FromBlock && unit != nil:
		return originInUnit(unit, at, names)
	case found.From == backendargs.FromBlock:
		return Origin{at, InBlock}
	case found.IsPair && found.From == backendargs.FromStacks:
		return Origin{at, InStacks}
	case found.IsPair:
		return Origin{at, InOption}
	case settings.Find("key").At.File == at.File:
		return Origin{at, InOwnFile}
	}
	return Origin{at, InSharedFile}
}

// originInUnit follows an argument of a unit's backend, which was read at the given place, to its text.
func originInUnit(unit *terragrunt.Unit, at eval.Place, names []string) Origin {
	if at != unit.At {
		if written, isGenerated := unit.GeneratedAt(at, names[0]); isGenerated {
			return Origin{written, InGenerated}
		}
		return Origin{at, InBlock}
	}
	for _, name := range names {
		var isExact bool
		if at, isExact = unit.RemoteStateAt(name); isExact {
			return Origin{at, InRemoteState}
		}
	}
	return Origin{at, Untraced}
}
