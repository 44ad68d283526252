package fleet

import (
	"cmp"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/statelock/statelock/internal/protocol"
	"github.com/statelock/statelock/internal/state"
	"github.com/statelock/statelock/internal/tf/tfdir"
)

// ModeNone is the mode of a declaration that names no lock.
const ModeNone protocol.Mode = "none"

// A Declaration is a backend, or a reader, that names a state.
type Declaration tfdir.Declaration

// Mode returns the locks that the declaration names.
func (d Declaration) Mode() protocol.Mode {
	return cmp.Or(protocol.ModeOf(d.UseLockfile, d.DynamoDBTable), ModeNone)
}

// Place returns the file and line.
func (d Declaration) Place() string {
	if d.Line == 0 {
		return d.File
	}
	return d.File + ":" + strconv.Itoa(d.Line)
}

// TablePlace returns where the table is set, if that is known, and otherwise Place.
func (d Declaration) TablePlace() string { return d.placeOf(d.TableAt) }

// LockfilePlace is TablePlace for where use_lockfile is set, or belongs.
func (d Declaration) LockfilePlace() string { return d.placeOf(d.lockfileOrigin()) }

func (d Declaration) lockfileOrigin() tfdir.Origin { return cmp.Or(d.LockfileAt, d.TableAt) }

// placeOf names the declaration itself for a line of its own block.
func (d Declaration) placeOf(o tfdir.Origin) string {
	if o.File == "" || o.File == d.File && o.Form == tfdir.InBlock {
		return d.Place()
	}
	return Declaration{File: o.File, Line: o.Line}.Place()
}

// Writes tells a backend from a terraform_remote_state, which takes no lock but
// does check the digest.
func (d Declaration) Writes() bool { return d.Kind != tfdir.KindRemoteState }

// Names reports whether the declaration uses this table, by its name or its ARN.
func (d Declaration) Names(table string) bool { return tableName(d.DynamoDBTable) == tableName(table) }

func tableName(nameOrARN string) string { return nameOrARN[strings.LastIndex(nameOrARN, "/")+1:] }

func (d Declaration) layout() state.Layout { return state.NewLayout(d.Key, &d.WorkspaceKeyPrefix) }

// ownKey is the state that a reader reads, or a backend's default one.
func (d Declaration) ownKey() (string, bool) {
	if d.Writes() {
		return d.Key, true
	}
	key, err := d.layout().StateKey(d.Workspace)
	return key, err == nil
}

func (d Declaration) cleanKey() string { return state.CleanKey(d.Key) }

// WorkspaceOf returns the backend's workspace whose state has this key, in any spelling, or "".
func (d Declaration) WorkspaceOf(key string) string {
	if state.CleanKey(key) == d.cleanKey() {
		return state.DefaultWorkspace
	}
	name, _ := d.layout().Workspace(key)
	return name
}

// where returns the declarations that match.
func where(declarations []Declaration, match func(Declaration) bool) []Declaration {
	return slices.DeleteFunc(slices.Clone(declarations), func(d Declaration) bool { return !match(d) })
}

// An index finds a key's declarations in time that does not grow with their number.
type index struct {
	// byKey is keyed by the cleaned key, which all spellings share.
	byKey map[string][]Declaration
	// byWorkspace is keyed by what comes before and after the workspace's name.
	byWorkspace map[[2]string][]Declaration
}

func newIndex(declarations []Declaration) index {
	x := index{byKey: map[string][]Declaration{}, byWorkspace: map[[2]string][]Declaration{}}
	for _, d := range declarations {
		if key, ok := d.ownKey(); ok {
			key = state.CleanKey(key)
			x.byKey[key] = append(x.byKey[key], d)
		}
		if d.Writes() {
			around := [2]string{d.layout().WorkspacesPrefix(), path.Clean(d.Key)}
			x.byWorkspace[around] = append(x.byWorkspace[around], d)
		}
	}
	return x
}

func (x index) find(key string) []Declaration {
	found := slices.Clone(x.byKey[state.CleanKey(key)])
	for rest, more := key, true; more; {
		before := key[:len(key)-len(rest)]
		if _, rest, more = strings.Cut(rest, "/"); !more {
			break
		}
		for _, d := range x.byWorkspace[[2]string{before, rest}] {
			if _, ok := d.layout().Workspace(key); ok {
				found = append(found, d)
			}
		}
	}
	return found
}
