package scan

import (
	"cmp"
	"maps"
	"reflect"
	"slices"
	"strings"
	"sync"

	"github.com/statelock/statelock/backend"
)

// findings collects what a scan finds. It is safe for concurrent use.
type findings struct {
	mu           sync.Mutex
	declarations []Declaration
	problems     []Problem
	// seen has the declarations so far. One is found again for the other client, and in each run that does not change it.
	seen map[identity]bool
	// accesses is keyed by the arguments that most often differ, to keep each search short.
	accesses map[[6]string][]*Access
}

// An identity is a Declaration without its pointers.
type identity struct {
	Declaration
	source string
	// account has the AWS variables of the stacks file, with which one table's name is another table.
	account string
}

func identityOf(d Declaration) identity {
	id := identity{Declaration: d, source: d.Source()}
	id.Given = nil
	if d.Given != nil {
		for _, name := range slices.Sorted(maps.Keys(d.Given.Env)) {
			if value := d.Given.Env[name]; strings.HasPrefix(name, "AWS_") && value != nil {
				id.account += name + "=" + *value + "\n"
			}
		}
	}
	return id
}

// add keeps the first Access of a declaration. That is OpenTofu's, which alone can have used a variable.
func (f *findings) add(d Declaration, access Access) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if id := identityOf(d); !f.seen[id] {
		f.seen[id], d.Access = true, f.share(access)
		f.declarations = append(f.declarations, d)
	}
}

// share returns the same pointer for equal values.
func (f *findings) share(access Access) *Access {
	c := access.Config
	role := cmp.Or(c.AssumeRole, &backend.AssumeRole{})
	key := [6]string{c.Bucket, c.Profile, c.KMSKeyID, role.RoleARN, role.SessionName}
	if access.Problem != nil {
		key[5] = access.Problem.File
	}
	for _, known := range f.accesses[key] {
		if reflect.DeepEqual(known, &access) {
			return known
		}
	}
	f.accesses[key] = append(f.accesses[key], &access)
	return &access
}

// fail records a problem or a warning. Its cause decides which it is.
func (f *findings) fail(dir string, kind Kind, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.problems = append(f.problems, newProblem(dir, kind, err))
}

func (f *findings) result() Result {
	slices.SortStableFunc(f.declarations, func(a, b Declaration) int {
		return cmp.Or(cmp.Compare(a.File, b.File), cmp.Compare(a.Line, b.Line), cmp.Compare(a.Key, b.Key), cmp.Compare(a.Dir, b.Dir))
	})
	slices.SortFunc(f.problems, func(a, b Problem) int {
		return cmp.Or(cmp.Compare(a.File, b.File), cmp.Compare(a.Line, b.Line), cmp.Compare(a.Message, b.Message),
			cmp.Compare(a.Dir, b.Dir), cmp.Compare(a.Kind, b.Kind))
	})
	result := Result{Declarations: f.declarations}
	for _, p := range slices.CompactFunc(f.problems, func(a, b Problem) bool { return a.Error() == b.Error() && a.Dir == b.Dir }) {
		if p.rule.isWarning {
			result.Warnings = append(result.Warnings, p)
		} else {
			result.Problems = append(result.Problems, p)
		}
	}
	return result
}
