package target

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/statelock/statelock/internal/ops/scope"
	"github.com/statelock/statelock/internal/protocol"
	"github.com/statelock/statelock/internal/state"
	"github.com/statelock/statelock/internal/text"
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
		t, err := tr.targetOf(group, flags)
		if err != nil {
			return err
		}
		tr.Targets = append(tr.Targets, t)
	}
	return nil
}

func (tr *Tree) targetOf(group *scope.Group, flags Flags) (*Target, error) {
	t := &Target{Config: group.Config, Dir: tr.Flags.Dirs[0], Workspace: flags.Workspace, Declarations: group.Declarations}
	t.flags, t.tree, t.pinWorkspace = flags, &tr.Flags, true
	if group.PathStyleImplied && flags.Endpoint != "" {
		t.Config.UsePathStyle = nil // The clients' default is for their endpoint, not for this one.
	}
	// --table has been given to the backends that declare none, and replaces no other's.
	t.flags.Table = ""
	if err := t.applyFlags(); err != nil {
		return nil, err
	}
	t.flags.Table = flags.Table
	var lockfiles, table bool
	for _, d := range t.Declarations {
		mode := t.ModeFor(d)
		lockfiles, table = lockfiles || mode != protocol.ModeDynamoDB, table || mode != protocol.ModeS3
	}
	if t.Mode = protocol.ModeS3; table {
		t.Mode = protocol.ModeOf(lockfiles, t.Config.DynamoDBTable)
	}
	t.scope = new(scope.Of(t.Declarations, flags.Workspace))
	return t, nil
}

// ModeFor returns the mode of one of the target's Declarations. The target's own Mode has the stores of them all.
func (t *Target) ModeFor(d scan.Declaration) protocol.Mode {
	switch {
	case t.flags.Mode != "":
		return protocol.Mode(t.flags.Mode)
	case d.Mode() != scan.ModeNone:
		return d.Mode()
	case t.flags.Table != "":
		return protocol.ModeDual
	}
	return protocol.ModeS3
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
