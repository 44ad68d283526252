package tfdir

import (
	"encoding/json"
	"maps"
	"slices"
	"unicode/utf8"

	"github.com/zclconf/go-cty/cty"

	"github.com/statelock/statelock/internal/tf/eval"
)

// FromArguments reads --backend-config items without a directory. Bucket and key may be missing.
func FromArguments(backendConfig []string) (Backend, error) {
	stack := &Stack{Dir: &eval.Directory{Path: ".", Env: eval.NewEnv(nil), Budget: &eval.Budget{}}}
	flags, err := stack.ReadOptions(backendConfig, FromFlag, flagPlace, ".")
	if err != nil {
		return Backend{}, err
	}
	return flags.withoutDirectory(stack.Warnings)
}

// FromValues reads backend arguments that are given as Go values, of the types that
// encoding/json takes. Bucket and key may be missing.
func FromValues(arguments map[string]any) (Backend, error) {
	read, at := Settings{}, eval.Place{File: "arguments"}
	for _, name := range slices.Sorted(maps.Keys(arguments)) {
		if err := checkName(name, FromFlag, at); err != nil {
			return Backend{}, err
		}
		// Encoding would replace the bad bytes, and so name another state.
		if value, ok := arguments[name].(string); ok && !utf8.ValidString(value) {
			return Backend{}, at.Errorf("%s is not UTF-8", name)
		}
		var value cty.Value
		encoded, err := json.Marshal(arguments[name])
		if err == nil && len(encoded) <= eval.MaxArgumentSize {
			value, err = eval.DecodeJSON(encoded)
		}
		if err != nil || len(encoded) > eval.MaxArgumentSize {
			return Backend{}, at.Errorf("%s must be %s, of at most 64 KiB", name, describe(argumentTypes[name]))
		}
		if read[name] = newSetting(name, eval.Result{Value: value}, FromFlag, at); read[name].Err != nil {
			return Backend{}, read[name].Err
		}
	}
	return read.withoutDirectory(nil)
}

func (s Settings) withoutDirectory(warnings []error) (Backend, error) {
	config, more, err := s.config(".", eval.NewEnv(nil))
	return Backend{Config: config, Workspace: defaultWorkspace, Warnings: messages(append(warnings, more...))}, err
}
