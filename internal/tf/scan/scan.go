// Package scan finds the states that a repository declares: its s3 backends, its Terragrunt units
// and its terraform_remote_state readers. scan.go walks the tree, visit.go reads one directory,
// and backend_files.go and stacks_file.go supply what a block leaves to init.
package scan

import (
	"context"
	"errors"
	"io/fs"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"

	"github.com/statelock/statelock/internal/tf/backendargs"
	"github.com/statelock/statelock/internal/tf/eval"
	"github.com/statelock/statelock/internal/tf/terragrunt"
	"github.com/statelock/statelock/internal/tf/tfdir"
)

// Options say what completes the backend blocks of a tree, and what to leave out.
type Options struct {
	// BackendFiles holds globs, which are tried in a block's directory and then in each
	// one above it, up to the root. Each match in the nearest directory gives a state.
	BackendFiles []string
	// Stacks is a file of JSON lines, each with a directory and what init is given there.
	Stacks string
	// BackendConfig holds FILE or K=V items, which are laid over every backend.
	BackendConfig []string
	// Exclude holds globs of directories. One without a slash matches a name at any depth.
	Exclude []string
	// Rendering, unless nil, is called once with the number of Terragrunt units, if there
	// are any. The function that it returns is called after each unit, from any goroutine.
	Rendering func(units int) (rendered func())
}

// A Result is what a scan has found. Each list is sorted by file and line.
type Result struct {
	Declarations []Declaration
	// Problems are what leaves the result incomplete, and Warnings what does not.
	Problems, Warnings []Problem
}

// A scanner is one call of Scan.
type scanner struct {
	findings
	env             eval.Env
	globs, excluded []string
	stacks          *stacks
	flags           backendargs.Settings
	// sources has the real path of each directory that a unit takes its module from.
	sources sync.Map
	// pins has the result of oldPin for each directory.
	pins sync.Map
	// oneLarge keeps the memory of a scan that of one large directory, on any number of cores.
	oneLarge sync.Mutex
}

// A listed is a directory that is waiting to be read.
type listed struct {
	dir  *eval.Directory
	root string
	runs []run
}

// Scan reads every directory under the roots. It follows no links to directories below a root,
// and fails only if a root cannot be read, an option is bad or ctx ends.
func Scan(ctx context.Context, roots []string, opts Options) (result Result, err error) {
	s := &scanner{env: eval.NewEnv(nil), findings: findings{seen: map[identity]bool{}, accesses: map[[6]string][]*Access{}}}
	var top *eval.Directory
	roots = slices.Clone(roots)
	for i, root := range slices.Backward(roots) {
		if top, err = eval.OpenDirectory(root, s.env); err == nil {
			top, err = terragrunt.Original(top)
		}
		if err != nil {
			return result, err
		}
		roots[i] = filepath.Clean(top.Path)
	}
	if s.globs, err = checkGlobs("--backend-files", opts.BackendFiles); err != nil {
		return result, err
	}
	if s.excluded, err = checkGlobs("--exclude", opts.Exclude); err != nil {
		return result, err
	}
	if s.stacks, err = readStacks(opts.Stacks, roots); err != nil {
		return result, err
	}
	s.flags, err = (&tfdir.Stack{Dir: top}).ReadOptions(opts.BackendConfig, backendargs.FromFlag, eval.Place{File: "--backend-config"}, append(roots, ".")...)
	if err != nil {
		return result, err
	}
	s.readUnits(ctx, s.walk(ctx, outermost(roots)), opts.Rendering)
	s.forgiveSources()
	return s.result(), ctx.Err()
}

// outermost leaves out each root that another one holds.
func outermost(roots []string) (kept []string) {
	for i, root := range roots {
		holds := func(other string) bool { return eval.IsWithin(eval.RealPath(other), eval.RealPath(root)) }
		if !slices.ContainsFunc(kept, holds) && !slices.ContainsFunc(roots[i+1:], holds) {
			kept = append(kept, root)
		}
	}
	return kept
}

// checkGlobs returns a flag's globs in the form that path.Match takes.
func checkGlobs(flag string, globs []string) ([]string, error) {
	at, checked := eval.Place{File: flag}, make([]string, len(globs))
	for i, glob := range globs {
		checked[i] = path.Clean(filepath.ToSlash(glob))
		switch _, err := path.Match(checked[i], ""); {
		case glob == "":
			return nil, at.Errorf("the glob is empty")
		case err != nil:
			return nil, at.Errorf("%q is not a glob; check its brackets", glob)
		case strings.Contains(glob, "**"):
			return nil, at.Errorf("%q has **, which is not supported; write one * for each folder", glob)
		case !fs.ValidPath(checked[i]) || filepath.IsAbs(glob):
			return nil, at.Errorf("%q must be relative, and without ..", glob)
		}
	}
	return checked, nil
}

// isExcluded tries the globs on a directory's name, on its path from the root, and on its path as the scan writes it.
func (s *scanner) isExcluded(root, dir string) bool {
	for _, glob := range s.excluded {
		below, _ := filepath.Rel(root, dir) // The one begins with the other.
		for _, name := range []string{filepath.Base(dir), below, dir} {
			if matches, _ := path.Match(glob, filepath.ToSlash(name)); matches {
				return true
			}
		}
	}
	return s.stacks.excludes(dir)
}

// walkAhead is how many directories may be listed and not yet read.
const walkAhead = 64

// startWorkers returns a queue of directories to read, and a function that closes it and waits for the
// last. A goroutine for each directory would spend a tenth of its time growing its stack.
func (s *scanner) startWorkers(ctx context.Context, count int, afterEach func()) (_ chan<- listed, wait func()) {
	var workers sync.WaitGroup
	queue := make(chan listed, walkAhead)
	for range count {
		workers.Go(func() {
			for found := range queue {
				s.read(ctx, found)
				afterEach()
			}
		})
	}
	return queue, func() {
		close(queue)
		workers.Wait()
	}
}

// walk reads every directory but those of Terragrunt units, which it returns.
func (s *scanner) walk(ctx context.Context, roots []string) (units []listed) {
	modules, wait := s.startWorkers(ctx, runtime.GOMAXPROCS(0), func() {})
	defer wait()
	for _, root := range slices.DeleteFunc(roots, s.stacks.excludes) {
		for pending := []string{root}; len(pending) > 0 && ctx.Err() == nil; pending = pending[1:] {
			dir, err := eval.OpenDirectory(pending[0], s.env)
			if err != nil {
				s.fail(pending[0], KindBackend, err)
				continue
			}
			if err := terragrunt.CheckGenerated(dir); err != nil {
				s.fail(dir.Path, KindTerragrunt, err)
			}
			dir.Folders = slices.DeleteFunc(dir.Folders, func(name string) bool { return s.isExcluded(root, filepath.Join(dir.Path, name)) })
			for _, name := range dir.Folders {
				pending = append(pending, filepath.Join(dir.Path, name))
			}
			if found := (listed{dir, root, s.stacks.runsOf(dir.Path)}); terragrunt.File(dir) != "" {
				units = append(units, found)
			} else if len(dir.Files) > 0 || len(found.runs[0].inits) > 0 {
				modules <- found
			}
		}
	}
	return units
}

// A render also waits for the network, so there are more at once than cores. Each is a large process.
const fewestRenders, mostRenders = 4, 16

func (s *scanner) readUnits(ctx context.Context, units []listed, rendering func(int) func()) {
	rendered := func() {}
	if rendering != nil && len(units) > 0 {
		rendered = rendering(len(units))
	}
	queue, wait := s.startWorkers(ctx, min(max(2*runtime.GOMAXPROCS(0), fewestRenders), mostRenders), rendered)
	defer wait()
	for i := range units {
		queue <- units[i]
		units[i] = listed{} // Its parsed files can be freed once it is read.
	}
}

// forgiveSources drops what is unresolved in a module only because the units that use it supply
// the rest. Its backend and its readers have been read as part of each of those units.
func (s *scanner) forgiveSources() {
	s.problems = slices.DeleteFunc(s.problems, func(p Problem) bool {
		if p.Kind != KindRemoteState && !errors.Is(p, tfdir.ErrPartial) && !errors.Is(p, ErrChosen) {
			return false
		}
		if _, isSource := s.sources.Load(eval.RealPath(p.Dir)); !isSource {
			return false
		}
		dir, err := eval.OpenDirectory(p.Dir, nil)
		return err == nil && terragrunt.File(dir) == ""
	})
}
