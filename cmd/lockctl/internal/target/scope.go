package target

import (
	"strings"

	"github.com/statelock/statelock/internal/ops/scope"
	"github.com/statelock/statelock/internal/tf/scan"
	"github.com/statelock/statelock/internal/tf/tfdir"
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
	states := scope.Of([]scan.Declaration{{Kind: tfdir.KindBackend, Key: t.Config.Key, WorkspaceKeyPrefix: t.Layout().Prefix}}, "")
	states.Declaring = nil // That declaration is no more than a layout.
	return states
}
