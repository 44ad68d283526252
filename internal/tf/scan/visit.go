package scan

import (
	"cmp"
	"context"
	"errors"

	"github.com/statelock/statelock/internal/tf/backendargs"
	"github.com/statelock/statelock/internal/tf/eval"
	"github.com/statelock/statelock/internal/tf/terragrunt"
	"github.com/statelock/statelock/internal/tf/tfdir"
)

// A visit is the reading of one directory in one run.
type visit struct {
	*scanner
	// root is the directory of the scan that this one lies under.
	root string
	run  run
	// kind is that of the directory's backend.
	kind  Kind
	stack *tfdir.Stack
}

// read records what one directory declares, in each of its runs.
func (s *scanner) read(ctx context.Context, found listed) {
	for i, r := range found.runs {
		dir, err := found.dir, error(nil)
		if i > 0 {
			dir, err = eval.OpenDirectory(dir.Path, nil) // Each run has limits of its own.
		}
		if err != nil {
			s.fail(found.dir.Path, KindBackend, err)
		} else if ctx.Err() == nil {
			dir.Env, dir.Folders = r.environment(s.env), found.dir.Folders
			(&visit{scanner: s, root: found.root, run: r}).read(ctx, dir)
		}
	}
}

func (v *visit) read(ctx context.Context, dir *eval.Directory) {
	unlock := func() {}
	dir.Budget.OnLarge = func() {
		v.oneLarge.Lock()
		unlock = v.oneLarge.Unlock
	}
	defer func() { unlock() }()

	v.kind = KindBackend
	if terragrunt.File(dir) != "" {
		v.kind = KindTerragrunt
	}
	if err := v.open(ctx, dir); err != nil {
		if !errors.Is(err, terragrunt.ErrNotUnit) {
			v.fail(dir.Path, v.kind, err)
		}
		v.stack = &tfdir.Stack{Dir: dir}
		v.readers(dir.Module(""), true)
		return
	}
	clients, hasBackend := []string{""}, false
	if unit := v.stack.Unit; unit != nil && unit.Client() != "" {
		clients[0] = unit.Client()
	} else if v.stack.Dir.HasTofuFiles() {
		clients = []string{eval.OpenTofu, eval.Terraform}
	}
	for _, client := range clients {
		mod := v.stack.Dir.Module(client)
		for _, file := range mod.Files() {
			switch {
			case file.MayHaveReader:
				v.fail(dir.Path, KindRemoteState, file.Err)
			case file.Skippable:
				v.fail(dir.Path, KindRemoteState, errors.Join(file.Err, errSkipped))
			case file.Err != nil:
				v.fail(dir.Path, KindBackend, file.Err)
			}
		}
		hasBackend = v.backend(mod) || hasBackend
		block, _ := mod.BackendBlock()
		v.readers(mod, block == nil && v.stack.Unit == nil && len(v.run.inits) == 0)
	}
	for _, warning := range v.stack.Warnings {
		v.fail(dir.Path, KindBackend, warning)
	}
	if !hasBackend {
		for _, line := range v.run.inits {
			v.fail(dir.Path, KindBackend, line.at.Errorf("%s has no s3 backend; correct dir, or remove the line", dir.Path))
		}
	}
}

// open sets v.stack.
func (v *visit) open(ctx context.Context, dir *eval.Directory) (err error) {
	var unit *terragrunt.Unit
	if v.kind == KindTerragrunt {
		if unit, err = terragrunt.Open(ctx, dir, true); err != nil {
			return err
		}
		if unit.Source() != "" {
			v.sources.Store(eval.RealPath(unit.Source()), true)
		}
	}
	if v.stack, err = tfdir.OpenStack(dir, unit); err != nil {
		// The environment's options are for init, which is never run in a child module.
		if unit == nil && len(v.run.inits) == 0 && !hasBackend(dir) {
			return nil
		}
		return err
	}
	return v.stack.AddOptions(v.run.options(func(item string) string { return item }), eval.Place{File: v.stacks.file}, nil)
}

// add records a declaration, with the way to its store that its arguments give.
func (v *visit) add(d Declaration, settings backendargs.Settings) {
	var access Access
	if found, err := v.stack.Backend(settings, eval.Place{File: d.File, Line: d.Line}); err != nil {
		access.Problem = new(newProblem(d.Dir, d.Kind, err))
	} else {
		c := &found.Config
		c.Key, c.WorkspaceKeyPrefix, c.UseLockfile, c.DynamoDBTable, found.Warnings = "", nil, false, "", nil
		if v.stack.Unit != nil || len(v.run.env) > 0 { // Otherwise it is the process's, which is slow to find out.
			c.Environ = v.stack.Dir.Env.ForConfig()
		}
		access.Backend = found
	}
	if env := v.run.givenEnv(); len(env) > 0 {
		d.Given = new(*cmp.Or(d.Given, &Given{}))
		d.Given.Env = env
	}
	v.findings.add(d, access)
}
