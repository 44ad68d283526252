package eval

import "slices"

// A Choice is an input of a value that can differ from one run to the next. Whoever reads
// the configuration sees only the value that their own run would get.
type Choice struct {
	Kind ChoiceKind
	Name string
}

// A ChoiceKind says what makes a Choice.
type ChoiceKind int

const (
	// ByEnvironment is an environment variable, whether or not it is set.
	ByEnvironment ChoiceKind = iota
	// ByVariable is an input variable that has its default, or a value from the environment.
	ByVariable
	// ByCommand is something that Terragrunt asks outside the configuration, as run_cmd does.
	ByCommand
	// ByWrittenVariable is an input variable that the repository's files set. A run's -var can still replace it.
	ByWrittenVariable
)

func (c Choice) String() string {
	switch c.Kind {
	case ByEnvironment:
		return "the environment variable " + c.Name
	case ByCommand:
		return c.Name
	default:
		return "var." + c.Name
	}
}

// AddChoices appends those of more that choices lacks.
func AddChoices(choices []Choice, more ...Choice) []Choice {
	for _, choice := range more {
		if !slices.Contains(choices, choice) {
			choices = append(slices.Clip(choices), choice)
		}
	}
	return choices
}
