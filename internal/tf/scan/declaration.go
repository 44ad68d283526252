// Package scan finds the states that a repository declares.
package scan

import (
	"cmp"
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
func (d Declaration) LockfilePlace() string { return d.placeOf(d.LockfileOrigin()) }

// LockfileOrigin returns where use_lockfile is set, or else the table, beside which it belongs.
func (d Declaration) LockfileOrigin() tfdir.Origin { return cmp.Or(d.LockfileAt, d.TableAt) }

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
func (d Declaration) Names(table string) bool { return TableName(d.DynamoDBTable) == TableName(table) }

// TableName returns the name of a table that may be given by its ARN.
func TableName(nameOrARN string) string { return nameOrARN[strings.LastIndex(nameOrARN, "/")+1:] }

// Layout returns where the states of its workspaces are.
func (d Declaration) Layout() state.Layout { return state.NewLayout(d.Key, &d.WorkspaceKeyPrefix) }

// OwnKey is the state that a reader reads, or a backend's default one.
func (d Declaration) OwnKey() (string, bool) {
	if d.Writes() {
		return d.Key, true
	}
	key, err := d.Layout().StateKey(d.Workspace)
	return key, err == nil
}

// CleanKey returns the key without "./" or "//".
func (d Declaration) CleanKey() string { return state.CleanKey(d.Key) }

// WorkspaceOf returns the backend's workspace whose state has this key, in any spelling, or "".
func (d Declaration) WorkspaceOf(key string) string {
	if state.CleanKey(key) == d.CleanKey() {
		return state.DefaultWorkspace
	}
	name, _ := d.Layout().Workspace(key)
	return name
}

// Source returns the backend file or stacks line that completed the declaration, or else its own place.
func (d Declaration) Source() string {
	return cmp.Or(d.CompletedBy, tfdir.Place{File: d.File, Line: d.Line}).String()
}
