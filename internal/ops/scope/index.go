package scope

import (
	"path"
	"slices"
	"strings"

	"github.com/statelock/statelock/internal/state"
	"github.com/statelock/statelock/internal/tf/scan"
)

// An Index finds a key's declarations in time that does not grow with their number.
type Index struct {
	// byKey is keyed by the cleaned key, which its aliases share.
	byKey map[string][]scan.Declaration
	// byWorkspace is keyed by what comes before and after the workspace's name.
	byWorkspace map[[2]string][]scan.Declaration
}

// NewIndex indexes declarations of one bucket.
func NewIndex(declarations []scan.Declaration) Index {
	x := Index{byKey: map[string][]scan.Declaration{}, byWorkspace: map[[2]string][]scan.Declaration{}}
	for _, d := range declarations {
		if key, ok := d.OwnKey(); ok {
			key = state.CleanKey(key)
			x.byKey[key] = append(x.byKey[key], d)
		}
		if d.Writes() {
			around := [2]string{d.Layout().WorkspacesPrefix(), path.Clean(d.Key)}
			x.byWorkspace[around] = append(x.byWorkspace[around], d)
		}
	}
	return x
}

// Find returns the declarations of the state with this key, in any workspace.
func (x Index) Find(key string) []scan.Declaration {
	found := slices.Clone(x.byKey[state.CleanKey(key)])
	for rest, more := key, true; more; {
		before := key[:len(key)-len(rest)]
		if _, rest, more = strings.Cut(rest, "/"); !more {
			break
		}
		for _, d := range x.byWorkspace[[2]string{before, rest}] {
			if _, ok := d.Layout().Workspace(key); ok {
				found = append(found, d)
			}
		}
	}
	return found
}
