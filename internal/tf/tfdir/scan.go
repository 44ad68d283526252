package tfdir

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"sync"
)

// ScanOptions say what completes the backend blocks of a tree.
type ScanOptions struct {
	// BackendFiles holds globs, which are tried in a block's directory and then in each
	// one above it, up to the root. Each match in the nearest directory gives a state.
	BackendFiles []string
	// Stacks is a file of JSON lines, each with a directory and what init is given there.
	Stacks string
	// BackendConfig holds FILE or K=V items, which are laid over every backend.
	BackendConfig []string
	// Shallow leaves out the directories below the root.
	Shallow bool
	// Rendering, unless nil, is called once with the number of Terragrunt units, if there
	// are any. The function that it returns is called after each unit, from any goroutine.
	Rendering func(units int) (rendered func())
}

var skippedDirectories = []string{defaultDataDir, terragruntCache, ".git"}

// walkAhead is how many directories may be listed and not yet read.
const walkAhead = 64

// A scanner is one run of Scan.
type scanner struct {
	findings
	root    string
	env     environment
	globs   []string
	stacks  *stacks
	flags   settings
	shallow bool
	// sources has the real path of each directory that a unit takes its module from.
	sources sync.Map
	// oneLarge keeps the memory of a scan that of one large directory, on any number of cores.
	oneLarge sync.Mutex
}

// Scan finds every s3 backend, Terragrunt unit and s3 terraform_remote_state under root,
// sorted by file and line. What it cannot resolve is a Problem. It follows no links to
// directories below root, and fails only if root cannot be read, an option is bad or ctx ends.
func Scan(ctx context.Context, root string, opts ScanOptions) ([]Declaration, []Problem, error) {
	s, err := newScanner(root, opts)
	if err != nil {
		return nil, nil, err
	}
	s.readUnits(ctx, s.walk(ctx), opts.Rendering)
	s.forgiveSources()
	if err := ctx.Err(); err != nil {
		return nil, nil, err
	}
	for _, line := range s.stacks.unused() {
		s.fail(line.dir, KindBackend, line.at.problem("%s has no s3 backend; correct dir, or remove the line", line.dir))
	}
	declarations, problems := s.sorted()
	return declarations, problems, nil
}

func newScanner(root string, opts ScanOptions) (*scanner, error) {
	top, err := openDirectory(root, newEnvironment(nil))
	if err == nil {
		top, err = top.unitIfCopy()
	}
	if err != nil {
		return nil, err
	}
	s := &scanner{root: filepath.Clean(top.path), env: top.env, shallow: opts.Shallow}
	if s.globs, err = checkGlobs(opts.BackendFiles); err != nil {
		return nil, err
	}
	if s.stacks, err = readStacks(opts.Stacks, s.root); err != nil {
		return nil, err
	}
	s.flags, err = top.readOverrides(opts.BackendConfig, fromFlag, place{file: "--backend-config"}, top.path, ".")
	return s, err
}

// walk reads every directory but those of Terragrunt units, which it returns.
func (s *scanner) walk(ctx context.Context) (units []*directory) {
	// A goroutine for each directory would spend a tenth of its time growing its stack.
	var readers sync.WaitGroup
	modules := make(chan *directory, walkAhead)
	for range runtime.GOMAXPROCS(0) {
		readers.Go(func() {
			for dir := range modules {
				s.read(ctx, dir)
			}
		})
	}
	for pending := []string{s.root}; len(pending) > 0 && ctx.Err() == nil; {
		path := pending[0]
		pending = pending[1:]
		entries, err := os.ReadDir(path)
		if err != nil {
			s.fail(path, KindBackend, unreadable(path, err))
		}
		dir := newDirectory(path, entries, s.env)
		for i := 0; i < len(dir.folders) && !s.shallow; i++ {
			pending = append(pending, filepath.Join(path, dir.folders[i]))
		}
		if slices.Contains(dir.names, stackFileName) && !hasUnitBelow(path) {
			s.fail(path, KindTerragrunt, place{file: filepath.Join(path, stackFileName)}.because(errNotRendered,
				"its units have not been generated; run terragrunt stack generate"))
		}
		if dir.terragruntFile() != "" {
			units = append(units, dir)
		} else if len(dir.files) > 0 {
			modules <- dir
		}
	}
	close(modules)
	readers.Wait()
	return units
}

// read records what one directory declares.
func (s *scanner) read(ctx context.Context, dir *directory) {
	if ctx.Err() != nil {
		return
	}
	unlock := func() {}
	dir.budget.onLarge = func() {
		s.oneLarge.Lock()
		unlock = s.oneLarge.Unlock
	}
	defer func() { unlock() }()

	var (
		in  inputs
		err error
	)
	clients := []string{""}
	if dir.terragruntFile() != "" {
		if in.unit, err = openUnit(ctx, dir); err != nil {
			if !errors.Is(err, errNotUnit) {
				s.stacks.take(dir.path)
				s.fail(dir.path, KindTerragrunt, err)
			}
			mod := dir.module("")
			s.remoteStates(mod, scanScope(mod, in, false))
			return
		}
		s.noteSource(in.unit)
		dir, in.environment, clients[0] = in.unit.dir, in.unit.arguments, in.unit.client()
	}
	if clients[0] == "" && dir.hasTofuFiles() {
		clients = []string{OpenTofu, Terraform}
	}
	for _, client := range clients {
		mod := dir.module(client)
		for _, file := range mod.files() {
			if file.skippable {
				s.fail(dir.path, KindRemoteState, file.err) // It may still hold a reader.
			} else if file.err != nil {
				s.fail(dir.path, KindBackend, file.err)
			}
		}
		block, _ := mod.backendBlock()
		scope := scanScope(mod, in, block != nil || in.unit != nil)
		s.backend(mod, scope, in)
		s.remoteStates(mod, scope)
	}
}

func scanScope(mod *module, in inputs, isRoot bool) *scope {
	scope := newScope(mod, in)
	scope.variables.everyRun, scope.variables.inChild = true, !isRoot
	return scope
}

// backend records each state that the module's backend is used for.
func (s *scanner) backend(mod *module, scope *scope, in inputs) {
	declared, at, err := mod.declared(scope, in.unit)
	b := scannedBackend{kind: KindBackend, dir: mod.dir, at: at, block: declared, flags: s.flags, unit: in.unit}
	if errors.Is(err, errNoBackend) || errors.Is(err, errOtherBackend) {
		return
	}
	if in.unit != nil {
		b.kind, b.at = KindTerragrunt, in.unit.at
	}
	b.versionCap = mod.versionCap(in.unit)
	inherited, environmentErr := environmentArguments(mod.dir)
	b.environment, err = overlay(inherited.backend, in.environment.backend), cmp.Or(err, environmentErr)
	lines := s.stacks.take(mod.dir.path)
	switch {
	case err != nil:
		s.fail(mod.dir.path, b.kind, err)
	case in.unit == nil && mod.client == Terraform && errors.Is(declared.firstLockError(), errTofuOnly):
	case len(lines) > 0:
		for _, line := range lines {
			s.record(b, b.withLine(line))
		}
	case in.unit != nil:
		s.record(b, b.with(nil, place{}))
	default:
		s.record(b, b.variants(s.root, s.globs)...)
	}
}

func (s *scanner) record(b scannedBackend, variants ...variant) {
	for _, v := range variants {
		if v.err != nil {
			s.fail(b.dir.path, b.kind, v.err)
			continue
		}
		v.declaration.Access = s.share(b.access(v.settings))
		s.add(v.declaration)
	}
}
