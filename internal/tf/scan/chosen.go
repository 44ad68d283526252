package scan

import (
	"cmp"
	"encoding/json"
	"errors"
	"path/filepath"
	"slices"
	"strings"

	"github.com/statelock/statelock/internal/tf/backendargs"
	"github.com/statelock/statelock/internal/tf/eval"
)

// ErrChosen is in the Problem of a backend whose state depends on the environment, on a variable's
// default or on a command. The scan declares the one state that it saw, and there may be others.
var ErrChosen = errors.New("each run chooses the state")

// checkChoices sets d.Varies. It returns an ErrChosen unless the stacks file settles every
// choice that no file of the repository makes.
func (b scannedBackend) checkChoices(d *Declaration, merged backendargs.Settings) error {
	var (
		open    []eval.Choice
		reasons []string
	)
	for _, a := range backendargs.Deciding {
		if a.Decides == backendargs.WhichServer {
			continue
		}
		found, _ := merged.Origin(a.Names...)
		for _, choice := range found.Choices {
			if b.run.settles(choice) {
				continue
			}
			reason := choice.String() + " chooses the " + a.Names[0]
			if d.Varies = cmp.Or(d.Varies, reason); choice.Kind != eval.ByWrittenVariable {
				open, reasons = eval.AddChoices(open, choice), append(reasons, reason)
			}
		}
		// A run that is given the table's file gets every other argument of that file with it.
		isOption := found.From == backendargs.FromEnvironment || found.From == backendargs.FromFlag
		if merged.IsOnlyRecorded(a) || isOption && found.At.File != d.TableAt.File && !b.run.settlesOptions(found) {
			d.Varies = cmp.Or(d.Varies, "an option of init chooses the "+a.Names[0])
		}
	}
	if len(open) == 0 {
		return nil
	}
	return b.at.Because(ErrChosen, "%s; for each value, add a stacks line such as %s", strings.Join(reasons, ", and "), b.stacks.lineFor(d.Dir, open))
}

// settles reports whether the stacks file fixes a choice. We cannot know what a command reads,
// so any env is taken to be all that it does.
func (r run) settles(choice eval.Choice) bool {
	_, inEnv := r.env[choice.Name]
	_, inVars := r.vars[choice.Name]
	_, asTFVar := r.env["TF_VAR_"+choice.Name]
	switch choice.Kind {
	case eval.ByEnvironment:
		return inEnv
	case eval.ByCommand:
		return r.env != nil
	case eval.ByVariable:
		return inVars || asTFVar
	default:
		return inVars
	}
}

// settlesOptions reports whether an option of init comes from a variable that the stacks file sets.
func (r run) settlesOptions(option backendargs.Setting) bool {
	return len(option.Choices) > 0 && !slices.ContainsFunc(option.Choices, func(c eval.Choice) bool { return !r.settles(c) })
}

// lineFor returns a line that would settle the choices in dir, with VALUE for each value.
func (s *stacks) lineFor(dir string, choices []eval.Choice) string {
	const placeholder = "VALUE"
	line := struct {
		Dir  string            `json:"dir"`
		Env  map[string]string `json:"env,omitzero"`
		Vars map[string]string `json:"vars,omitempty"`
	}{Vars: map[string]string{}}
	if relative, err := filepath.Rel(eval.RealPath(filepath.Dir(s.file)), eval.RealPath(dir)); err == nil {
		dir = relative
	}
	line.Dir = filepath.ToSlash(dir)
	for _, choice := range choices {
		if choice.Kind != eval.ByVariable && line.Env == nil {
			line.Env = map[string]string{}
		}
		switch {
		case choice.Kind == eval.ByVariable:
			line.Vars[choice.Name] = placeholder
		case choice.Kind == eval.ByEnvironment:
			line.Env[choice.Name] = placeholder
		case strings.HasPrefix(choice.Name, "get_aws_"):
			line.Env["AWS_PROFILE"] = placeholder
		}
	}
	encoded, _ := json.Marshal(line) // Strings can always be encoded.
	return string(encoded)
}
