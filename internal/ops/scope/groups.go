package scope

import (
	"cmp"
	"slices"
	"strings"

	"github.com/statelock/statelock/backend"
	"github.com/statelock/statelock/internal/state"
	"github.com/statelock/statelock/internal/tf/scan"
)

// A Group is the backends that one connection reaches.
type Group struct {
	// Config has no key. It has every lock that any of the backends declares.
	Config backend.Config
	// PathStyleImplied is as in tfdir.Backend.
	PathStyleImplied bool
	Declarations     []scan.Declaration
}

// Groups sorts backends into groups, ordered by bucket and table, and leaves out readers. It also
// returns a problem for each backend whose state is known, but not the way to reach it.
//
// A backend that declares no table joins those that use spareTable, if they reach its bucket
// the same way. With no spareTable, it joins those that have a table, if they all have the same.
func Groups(declarations []scan.Declaration, spareTable string) (groups []*Group, unreachable []scan.Problem) {
	return groupsOf(declarations, spareTable, scan.Declaration.Writes)
}

// ReaderGroups is Groups for readers.
func ReaderGroups(readers []scan.Declaration) (groups []*Group, unreachable []scan.Problem) {
	return groupsOf(readers, "", func(scan.Declaration) bool { return true })
}

func groupsOf(declarations []scan.Declaration, spareTable string, wanted func(scan.Declaration) bool) (groups []*Group, unreachable []scan.Problem) {
	tables := map[*scan.Access][]string{}
	for _, d := range declarations {
		if d.DynamoDBTable != "" && !slices.Contains(tables[d.Access], d.DynamoDBTable) {
			tables[d.Access] = append(tables[d.Access], d.DynamoDBTable)
		}
	}
	type connection struct {
		access *scan.Access
		table  string
	}
	byConnection := map[connection]*Group{}
	for _, d := range declarations {
		if !wanted(d) {
			continue
		}
		if d.Access.Problem != nil {
			unreachable = append(unreachable, *d.Access.Problem)
			continue
		}
		c := connection{d.Access, cmp.Or(d.DynamoDBTable, spareTable)}
		if c.table == "" && len(tables[d.Access]) == 1 {
			c.table = tables[d.Access][0]
		}
		group := byConnection[c]
		if group == nil {
			group = &Group{Config: d.Access.Config, PathStyleImplied: d.Access.PathStyleImplied}
			group.Config.DynamoDBTable = c.table
			byConnection[c], groups = group, append(groups, group)
		}
		group.Config.UseLockfile = group.Config.UseLockfile || d.UseLockfile
		group.Declarations = append(group.Declarations, d)
	}
	slices.SortStableFunc(groups, func(a, b *Group) int {
		return cmp.Or(cmp.Compare(a.Config.Bucket, b.Config.Bucket), cmp.Compare(a.Config.DynamoDBTable, b.Config.DynamoDBTable))
	})
	return groups, unreachable
}

// TopFolders returns the first folder of each key and of each workspace prefix, or the whole key
// if it is in no folder. None starts with another.
func TopFolders(backends []scan.Declaration) []string {
	var folders []string
	for _, d := range backends {
		for _, path := range []string{d.Key, state.NewLayout(d.Key, &d.WorkspaceKeyPrefix).WorkspacesPrefix()} {
			folders = append(folders, strings.SplitAfterN(path, "/", 2)[0])
		}
	}
	slices.Sort(folders)
	var apart []string
	for _, folder := range folders {
		if len(apart) == 0 || !strings.HasPrefix(folder, apart[len(apart)-1]) {
			apart = append(apart, folder)
		}
	}
	return apart
}
