package target

import (
	"cmp"
	"slices"
	"strings"

	"github.com/statelock/statelock/internal/ops/scope"
	"github.com/statelock/statelock/internal/state"
	"github.com/statelock/statelock/internal/tf/scan"
)

// TreeFlags are the command-line flags that say how to find the states of a repository.
type TreeFlags struct {
	// Dirs has the value of each -r.
	Dirs         []string
	BackendFiles []string
	Stacks       string
	Exclude      []string
}

// Given reports whether there is a -r.
func (f TreeFlags) Given() bool { return len(f.Dirs) > 0 }

// Roots names the directories of -r in a message.
func (f TreeFlags) Roots() string { return strings.Join(f.Dirs, ", ") }

// Words returns the flags as they would be typed.
func (f TreeFlags) Words() (words []string) {
	for _, dir := range f.Dirs {
		words = append(words, "-r", dir)
	}
	for _, glob := range f.BackendFiles {
		words = append(words, "--backend-files", glob)
	}
	for _, glob := range f.Exclude {
		words = append(words, "--exclude", glob)
	}
	if f.Stacks != "" {
		words = append(words, "--stacks", f.Stacks)
	}
	return words
}

// A Tree is what -r names: the states that are declared under a directory.
type Tree struct {
	Flags TreeFlags
	// Declarations has the backends and the readers.
	Declarations []scan.Declaration
	// Unresolved has the declarations that no Target covers, or covers for only one run.
	Unresolved []scan.Problem
	// Targets has one for each bucket, table and set of credentials, ordered by bucket.
	Targets []*Target
}

// NewTree applies the flags to what a scan has found. It sends no request.
func NewTree(treeFlags TreeFlags, flags Flags, declarations []scan.Declaration, problems []scan.Problem) (*Tree, error) {
	if _, err := state.NewLayout("key", nil).StateKey(cmp.Or(flags.Workspace, state.DefaultWorkspace)); err != nil {
		return nil, UsageError{err}
	}
	if prefix := flags.WorkspaceKeyPrefix; prefix != nil {
		for i := range declarations {
			declarations[i].WorkspaceKeyPrefix = *prefix
		}
	}
	groups, unreachable := scope.Groups(declarations, flags.Table)
	result := &Tree{Flags: treeFlags, Declarations: declarations, Unresolved: slices.Concat(problems, unreachable)}
	return result, result.addTargets(groups, flags)
}

// AddReaders adds targets for the states that these readers read, reached as they reach them.
func (tr *Tree) AddReaders(readers []scan.Declaration, flags Flags) error {
	groups, unreachable := scope.ReaderGroups(readers)
	tr.Unresolved, flags.Workspace = append(tr.Unresolved, unreachable...), ""
	return tr.addTargets(groups, flags)
}

func (tr *Tree) addTargets(groups []*scope.Group, flags Flags) error {
	for _, group := range groups {
		t := &Target{Config: group.Config, Dir: tr.Flags.Dirs[0], Workspace: flags.Workspace, Declarations: group.Declarations}
		t.flags, t.tree, t.pinWorkspace = flags, &tr.Flags, true
		if group.PathStyleImplied && flags.Endpoint != "" {
			t.Config.UsePathStyle = nil // The clients' default is for their endpoint, not for this one.
		}
		// --table has been given to the backends that declare none, and replaces no other's.
		t.flags.Table = ""
		if err := t.applyFlags(); err != nil {
			return err
		}
		t.flags.Table = flags.Table
		t.Mode, t.scope = t.modeForAll(t.Declarations), new(scope.Of(t.Declarations, flags.Workspace))
		tr.Targets = append(tr.Targets, t)
	}
	return nil
}
