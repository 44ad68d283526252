package tfdir

import (
	"cmp"
	"reflect"
	"regexp"
	"slices"
	"sync"

	"github.com/statelock/statelock/backend"
)

// Kind says what sort of thing declares a state.
type Kind string

// The kinds of Declaration. A remote state only reads, and takes no lock.
const (
	KindBackend     Kind = "backend"
	KindTerragrunt  Kind = "terragrunt"
	KindRemoteState Kind = "remote_state"
)

// Declaration is one mention of a state in S3. A block gives one for each backend file or stacks line.
type Declaration struct {
	Kind Kind
	// Dir is the module's or the unit's directory. It and File begin with the root that was scanned.
	Dir  string
	File string
	Line int
	// CompletedBy is the backend file or the stacks line that was laid over the block, if any.
	CompletedBy Place
	// BackendConfig has the -backend-config items of that file or line. It is a pointer to keep the type comparable.
	BackendConfig *[]string

	Bucket string
	Key    string
	// WorkspaceKeyPrefix is "env:" unless another is declared, which may be empty.
	WorkspaceKeyPrefix string
	// Workspace is the one that a remote state reads, "default" if it names none.
	// It is empty for the other kinds, which serve every workspace.
	Workspace string

	DynamoDBTable string
	UseLockfile   bool
	// TableAt and LockfileAt are where those two are set. They are zero if nothing sets them.
	TableAt, LockfileAt Origin
	// VersionCap is the version constraint that rules out every client with use_lockfile, if there is one.
	VersionCap Place

	// Access is the same pointer for all declarations that reach a bucket the same way.
	Access *Access
}

// A Place is a file, and a line in it unless that is 0.
type Place struct {
	File string
	Line int
}

func (p Place) String() string { return place{p.File, p.Line}.String() }

func (p place) public() Place { return Place{p.file, p.line} }

// Access is how a backend reaches its bucket: region, endpoints, credentials and encryption.
type Access struct {
	// Config has a bucket, but no key and no lock.
	Config backend.Config
	// PathStyleImplied is as in Backend.
	PathStyleImplied bool
	// Problem is set in place of the rest if an argument that is needed to connect cannot be resolved.
	Problem *Problem
}

// declare returns the state that s names, or why it names none. The unit is nil outside Terragrunt.
func declare(kind Kind, dir string, at place, s settings, u *unit) (Declaration, error) {
	d := &decoder{settings: s}
	c := d.lock()
	if d.err != nil {
		return Declaration{}, d.err
	}
	if c.Bucket == "" || c.Key == "" {
		return Declaration{}, at.because(errPartial, "the backend has no %s", s.missing())
	}
	return Declaration{
		Kind: kind, Dir: dir, File: at.file, Line: at.line, Bucket: c.Bucket, Key: c.Key,
		WorkspaceKeyPrefix: *cmp.Or(c.WorkspaceKeyPrefix, new("env:")),
		DynamoDBTable:      c.DynamoDBTable, UseLockfile: c.UseLockfile,
		TableAt: originOf(s, u, tableSpellings...), LockfileAt: originOf(s, u, "use_lockfile"),
	}, nil
}

// missing returns which of bucket and key is not set, given that one is not.
func (s settings) missing() string {
	if (&decoder{settings: s}).text("bucket") == "" {
		return "bucket"
	}
	return "key"
}

func (d Declaration) isSameState(other Declaration) bool {
	return d.Bucket == other.Bucket && d.Key == other.Key && d.WorkspaceKeyPrefix == other.WorkspaceKeyPrefix
}

// findings collects what a scan finds. It is safe for concurrent use.
type findings struct {
	mu           sync.Mutex
	declarations []Declaration
	problems     []Problem
	// accesses is keyed by the arguments that most often differ, to keep each search short.
	accesses map[[6]string][]*Access
}

func (f *findings) add(d Declaration) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.declarations = append(f.declarations, d)
}

func (f *findings) fail(dir string, kind Kind, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.problems = append(f.problems, scanProblem(dir, kind, err))
}

// share returns the same pointer for equal values.
func (f *findings) share(access Access) *Access {
	c := access.Config
	role := cmp.Or(c.AssumeRole, &backend.AssumeRole{})
	key := [6]string{c.Bucket, c.Profile, c.KMSKeyID, role.RoleARN, role.SessionName}
	if access.Problem != nil {
		key[5] = access.Problem.File
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, known := range f.accesses[key] {
		if reflect.DeepEqual(known, &access) {
			return known
		}
	}
	if f.accesses == nil {
		f.accesses = map[[6]string][]*Access{}
	}
	f.accesses[key] = append(f.accesses[key], &access)
	return &access
}

// sorted drops what was found twice, once for each client.
func (f *findings) sorted() ([]Declaration, []Problem) {
	seen := make(map[Declaration]bool, len(f.declarations))
	declarations := slices.DeleteFunc(f.declarations, func(d Declaration) bool {
		d.Access, d.BackendConfig = nil, nil // OpenTofu's Access comes first, and only it can have used a variable.
		twice := seen[d]
		seen[d] = true
		return twice
	})
	slices.SortStableFunc(declarations, func(a, b Declaration) int {
		return cmp.Or(cmp.Compare(a.File, b.File), cmp.Compare(a.Line, b.Line), cmp.Compare(a.Key, b.Key), cmp.Compare(a.Dir, b.Dir))
	})
	slices.SortFunc(f.problems, func(a, b Problem) int {
		return cmp.Or(cmp.Compare(a.File, b.File), cmp.Compare(a.Line, b.Line), cmp.Compare(a.Message, b.Message),
			cmp.Compare(a.Dir, b.Dir), cmp.Compare(a.Kind, b.Kind))
	})
	return declarations, slices.CompactFunc(f.problems, func(a, b Problem) bool { return a.Error() == b.Error() && a.Dir == b.Dir })
}

// oneStateRemedy matches the advice that suits a command on one state, and not a scan.
var oneStateRemedy = regexp.MustCompile(`, or pass [^;]*--backend-config.*$|pass the same with --backend-config, or |[,;]( or)? name the state as s3://BUCKET/KEY$`)

func scanProblem(dir string, kind Kind, err error) Problem {
	problem := asProblem(dir, err)
	problem.Dir, problem.Kind, problem.Message = dir, kind, oneStateRemedy.ReplaceAllString(problem.Message, "")
	return problem
}
