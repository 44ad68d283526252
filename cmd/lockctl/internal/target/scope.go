package target

import (
	"errors"
	"slices"
	"strings"

	"github.com/statelock/statelock/internal/ops/scope"
	"github.com/statelock/statelock/internal/tf/scan"
	"github.com/statelock/statelock/lock"
)

// Scope returns the states that a command over many is about: those under a
// prefix, all of a directory's workspaces unless one was named, or the one state.
func (t *Target) Scope() scope.Scope {
	switch {
	case t.scope != nil:
		return *t.scope
	case t.Key == "":
		return scope.Scope{Prefixes: []string{t.Prefix}, Contains: func(key string) bool { return strings.HasPrefix(key, t.Prefix) }}
	case t.Dir == "" || t.flags.Workspace != "":
		return scope.Scope{Prefixes: []string{t.Key}, Contains: func(key string) bool { return key == t.Key }, Only: t.Key}
	}
	states := scope.Of([]scan.Declaration{{Kind: scan.KindBackend, Key: t.Config.Key, WorkspaceKeyPrefix: t.Layout().Prefix}}, "")
	states.Declaring = nil // That declaration is no more than a layout.
	return states
}

// ListScope calls list with the target's Scope. A tree's Scope covers what its keys have in
// common, and a policy may allow only some top folders to be listed. So after a denial it
// calls list again, with just the top folders that the keys are in.
func (t *Target) ListScope(list func(scope.Scope) error) error {
	states := t.Scope()
	err := list(states)
	if t.tree == nil || !errors.Is(err, lock.ErrAccessDenied) || !slices.Contains(states.Prefixes, "") {
		return err
	}
	if states.Prefixes = scope.TopFolders(t.Declarations); slices.Contains(states.Prefixes, "") {
		return err
	}
	return list(states)
}

// IsPrefix reports whether arg is an s3:// target that names a prefix.
func IsPrefix(arg string) bool {
	path, isURL := strings.CutPrefix(arg, scheme)
	return isURL && (strings.HasSuffix(path, "/") || !strings.Contains(path, "/"))
}
