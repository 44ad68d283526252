package target

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/statelock/statelock/internal/state"
	"github.com/statelock/statelock/internal/text"
	"github.com/statelock/statelock/internal/tf/scan"
)

// words returns the flags as they would be typed, less the workspace and any secret.
func (f Flags) words() (words []string) {
	for _, flag := range [][2]string{
		{"--table", f.Table}, {"--mode", f.Mode}, {"--region", f.Region}, {"--profile", f.Profile},
		{"--endpoint", text.HideURL(f.Endpoint)}, {"--dynamodb-endpoint", text.HideURL(f.DynamoDBEndpoint)},
	} {
		if flag[1] != "" {
			words = append(words, flag[0], flag[1])
		}
	}
	for _, item := range f.BackendConfig {
		words = append(words, "--backend-config", text.HideArgument(item))
	}
	return words
}

// Command returns a lockctl command line for the same target, reached the same way.
// The subcommand may be two words.
func (t *Target) Command(subcommand string, extra ...string) string {
	words := append([]string{"lockctl"}, strings.Fields(subcommand)...)
	if t.Dir == "" {
		words = append(words, t.URL())
	} else {
		if t.tree != nil {
			words = append(words, t.tree.Words()...)
		} else if t.Dir != "." {
			words = append(words, t.Dir)
		}
		if t.pinWorkspace && t.Workspace != "" {
			words = append(words, "--workspace", t.Workspace)
		}
		if prefix := t.flags.WorkspaceKeyPrefix; prefix != nil {
			words = append(words, "--workspace-key-prefix", *prefix)
		}
	}
	return text.Command(append(append(words, extra...), t.flags.words()...)...)
}

// ScopeCommand is Command for a subcommand that works on the target's Scope. Naming a
// directory's selected workspace would leave out its others.
func (t *Target) ScopeCommand(subcommand string, extra ...string) string {
	scoped := *t
	scoped.pinWorkspace = t.flags.Workspace != ""
	return scoped.Command(subcommand, extra...)
}

// StateCommand is Command for such a subcommand, kept to the target's one state.
func (t *Target) StateCommand(subcommand string) string {
	pinned := *t
	pinned.pinWorkspace = true
	return pinned.Command(subcommand)
}

// CommandAt is Command for one of the states in the target's Scope.
func (t *Target) CommandAt(subcommand, key string) string {
	one := *t
	one.Key = key
	if t.tree == nil {
		one.Workspace, _ = t.Layout().Workspace(key)
		one.pinWorkspace = t.pinWorkspace || one.Workspace != state.DefaultWorkspace
		return one.Command(subcommand)
	}
	// The directory's selected workspace may be any, so even the default one is named.
	d := t.scope.Declaring(key)[0]
	return t.BackendCommand(subcommand, d) + " " + text.Command("--workspace", d.WorkspaceOf(key))
}

// BackendCommand is Command for just one of the target's Declarations.
func (t *Target) BackendCommand(subcommand string, d scan.Declaration) string {
	one := Target{Dir: d.Dir, flags: t.flags}
	if d.DynamoDBTable != "" {
		one.flags.Table = "" // For one directory, it would replace the declared table.
	}
	given := cmp.Or(d.Given, &scan.Given{})
	one.flags.BackendConfig = slices.Concat(given.BackendConfig, t.flags.BackendConfig)
	if given.IsWhole { // The directory has no backend to read.
		one.Dir, one.Config.Bucket, one.Key, one.flags.Table = "", d.Bucket, d.Key, cmp.Or(d.DynamoDBTable, t.flags.Table)
	}
	return envCommand(given.Env) + one.Command(subcommand)
}

// envCommand returns the words that give a command these variables, or "".
func envCommand(env map[string]*string) string {
	if len(env) == 0 {
		return ""
	}
	words := []string{"env"}
	for _, name := range slices.Sorted(maps.Keys(env)) {
		if env[name] == nil {
			words = slices.Insert(words, 1, "-u", name)
		} else {
			words = append(words, text.HideArgument(name+"="+*env[name]))
		}
	}
	return text.Command(words...) + " "
}
