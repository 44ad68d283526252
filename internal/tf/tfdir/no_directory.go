package tfdir

import (
	"encoding/json"
	"maps"
	"slices"
	"unicode/utf8"

	"github.com/zclconf/go-cty/cty"

	"github.com/statelock/statelock/internal/tf/backendargs"
	"github.com/statelock/statelock/internal/tf/eval"
)

// FromArguments reads --backend-config items without a directory. Bucket and key may be missing.
func FromArguments(backendConfig []string) (Backend, error) {
	stack := &Stack{Dir: &eval.Directory{Path: ".", Env: eval.NewEnv(nil), Budget: &eval.Budget{}}}
	flags, err := stack.ReadOptions(backendConfig, backendargs.FromFlag, flagPlace, ".")
	if err != nil {
		return Backend{}, err
	}
	return withoutDirectory(flags, stack.Warnings)
}

// FromValues reads backend arguments that are given as Go values, of the types that
// encoding/json takes. Bucket and key may be missing.
func FromValues(arguments map[string]any) (Backend, error) {
	read, at := backendargs.Settings{}, eval.Place{File: "arguments"}
	for _, name := range slices.Sorted(maps.Keys(arguments)) {
		if err := backendargs.CheckName(name, backendargs.FromFlag, at); err != nil {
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
			return Backend{}, at.Errorf("%s must be %s, of at most 64 KiB", name, backendargs.Describe(name))
		}
		if read[name] = backendargs.NewSetting(name, eval.Result{Value: value}, backendargs.FromFlag, at); read[name].Err != nil {
			return Backend{}, read[name].Err
		}
	}
	return withoutDirectory(read, nil)
}

func withoutDirectory(s backendargs.Settings, warnings []error) (Backend, error) {
	config, more, err := s.Config(".", eval.NewEnv(nil))
	return Backend{Config: config, Workspace: defaultWorkspace, Warnings: messages(append(warnings, more...))}, err
}
