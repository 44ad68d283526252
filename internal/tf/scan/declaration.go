package scan

import (
	"cmp"
	"strings"

	"github.com/statelock/statelock/internal/protocol"
	"github.com/statelock/statelock/internal/state"
	"github.com/statelock/statelock/internal/tf/backendargs"
	"github.com/statelock/statelock/internal/tf/eval"
	"github.com/statelock/statelock/internal/tf/tfdir"
)

// ModeNone is the mode of a declaration that names no lock.
const ModeNone protocol.Mode = "none"

// Kind says what sort of thing declares a state.
type Kind string

// The kinds of Declaration. A remote state only reads, and takes no lock. We call it a reader.
const (
	KindBackend     Kind = "backend"
	KindTerragrunt  Kind = "terragrunt"
	KindRemoteState Kind = "remote_state"
)

// A Declaration is one mention of a state in S3. A block gives one for each backend file or
// stacks line. It is comparable.
type Declaration struct {
	Kind Kind
	// Dir is the module's or the unit's directory. It and File begin with the root that was scanned.
	Dir  string
	File string
	Line int
	// Given is what a backend file or the stacks file added to the directory. It is nil if neither did.
	Given *Given

	Bucket string
	Key    string
	// WorkspaceKeyPrefix is "env:" unless another is declared, which may be empty.
	WorkspaceKeyPrefix string
	// Workspace is the one that a reader reads. It is empty for the other kinds, which serve every workspace.
	Workspace string

	DynamoDBTable string
	UseLockfile   bool
	// TableAt is where the table is set. LockfileAt is where use_lockfile is set, or else the
	// argument beside which it belongs.
	TableAt, LockfileAt Origin
	// Varies is set if another run could give the same lines another state. It says why, as in "var.stage chooses the key".
	Varies string
	// NoLockfileYet says why the backend's client would reject use_lockfile, if it would.
	NoLockfileYet string

	// Access is the same pointer for all declarations that reach a bucket the same way.
	Access *Access
}

// Given is what a command on the directory alone would need, to find the same state.
type Given struct {
	// At is the backend file or the stacks line that has BackendConfig, which holds -backend-config items.
	At            eval.Place
	BackendConfig []string
	// Env has the variables of the stacks file. A nil value is one that is not set.
	Env map[string]*string
	// IsWhole is set if the directory has no backend block, so that BackendConfig is the whole backend.
	IsWhole bool
}

// Access is how a backend reaches its bucket: region, endpoints, credentials and encryption.
type Access struct {
	// Backend has a bucket, but no key and no lock.
	tfdir.Backend
	// Problem is set in its place if an argument that is needed to connect cannot be resolved.
	Problem *Problem
}

// declare returns the state that the arguments name, or why they name none.
func declare(kind Kind, stack *tfdir.Stack, at eval.Place, settings backendargs.Settings) (Declaration, error) {
	c, err := settings.Lock()
	if err != nil {
		return Declaration{}, err
	} else if settings.Missing() != "" {
		return Declaration{}, at.Because(tfdir.ErrPartial, "the backend has no %s", settings.Missing())
	}
	d := Declaration{
		Kind: kind, Dir: stack.Dir.Path, File: at.File, Line: at.Line, Bucket: c.Bucket, Key: c.Key,
		WorkspaceKeyPrefix: *cmp.Or(c.WorkspaceKeyPrefix, new("env:")), DynamoDBTable: c.DynamoDBTable, UseLockfile: c.UseLockfile,
		TableAt: originOf(stack, settings, backendargs.TableNames...), LockfileAt: originOf(stack, settings, "use_lockfile"),
	}
	d.LockfileAt = cmp.Or(d.LockfileAt, d.TableAt)
	if d.LockfileAt.Form == 0 {
		d.LockfileAt = originOf(stack, settings, "key")
	}
	return d, nil
}

func (d Declaration) isSameState(other Declaration) bool {
	return d.Bucket == other.Bucket && d.Key == other.Key && d.WorkspaceKeyPrefix == other.WorkspaceKeyPrefix
}

// Place returns the file and the line.
func (d Declaration) Place() string { return eval.Place{File: d.File, Line: d.Line}.String() }

// Source returns the backend file or the stacks line that completed the declaration, or else Place.
func (d Declaration) Source() string {
	if d.Given != nil && d.Given.At.File != "" {
		return d.Given.At.String()
	}
	return d.Place()
}

// TablePlace returns where the table is set, if that is known, and otherwise Place.
func (d Declaration) TablePlace() string { return d.placeOf(d.TableAt) }

// LockfilePlace is TablePlace for where use_lockfile is set, or belongs.
func (d Declaration) LockfilePlace() string { return d.placeOf(d.LockfileAt) }

// placeOf names the declaration itself for a line of its own block.
func (d Declaration) placeOf(o Origin) string {
	if o.File == "" || o.File == d.File && o.Form == InBlock {
		return d.Place()
	}
	return o.String()
}

// Mode returns the locks that the declaration names.
func (d Declaration) Mode() protocol.Mode {
	return cmp.Or(protocol.ModeOf(d.UseLockfile, d.DynamoDBTable), ModeNone)
}

// Writes tells a backend from a terraform_remote_state, which takes no lock but
// does check the digest.
func (d Declaration) Writes() bool { return d.Kind != KindRemoteState }

// Names reports whether the declaration uses this table, by its name or its ARN.
func (d Declaration) Names(table string) bool {
	return table != "" && TableName(d.DynamoDBTable) == TableName(table)
}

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

// WorkspaceOf returns the backend's workspace whose state has this key, or an alias of it, or "".
func (d Declaration) WorkspaceOf(key string) string {
	if state.CleanKey(key) == d.CleanKey() {
		return state.DefaultWorkspace
	}
	name, _ := d.Layout().Workspace(key)
	return name
}
