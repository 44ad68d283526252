// Package tfdir reads the S3 backend of a Terraform, OpenTofu or Terragrunt directory. A guessed
// key is a wrong lock, so whatever leaves the lock in doubt is a [Problem], with a file, a line and
// a remedy. Packages eval and terragrunt supply the directory's files and values. Then:
//
//  1. stack.go finds the backend and evaluates its arguments, which package backendargs lists.
//  2. init_options.go lays -backend-config over them.
//  3. init_record.go compares the result with what init recorded.
package tfdir

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"

	"github.com/statelock/statelock/backend"
	"github.com/statelock/statelock/internal/tf/backendargs"
	"github.com/statelock/statelock/internal/tf/eval"
	"github.com/statelock/statelock/internal/tf/terragrunt"
)

// A Problem is the error for a directory that leaves its lock in doubt.
type Problem = eval.Problem

// The causes that a Problem may wrap.
var (
	ErrNoBackend = errors.New("no backend")
	// ErrNotAStack is an ErrNoBackend for a directory that was initialised with none either.
	ErrNotAStack    = fmt.Errorf("%w, and no record of one", ErrNoBackend)
	ErrOtherBackend = errors.New("not an s3 backend")
	ErrPartial      = errors.New("no bucket or key")
	ErrUnknownValue = errors.New("a value cannot be resolved")
	ErrTofuOnly     = errors.New("only OpenTofu can read the backend")
	ErrStale        = errors.New("differs from the initialised backend")
	// ErrNewArgument and ErrNoLock are only in warnings.
	ErrNewArgument = errors.New("an argument that only the client knows")
	ErrNoLock      = errors.New("the backend takes no lock")
)

// Options says which directory to read, and what the command line adds to it.
type Options struct {
	// Dir is "." when empty.
	Dir string
	// BackendConfig holds FILE or K=V items as terraform init takes them, later
	// over earlier. A FILE is looked for in Dir and in the working directory.
	BackendConfig []string
	// Workspace wins over TF_WORKSPACE and the directory's selected workspace.
	Workspace string
	// Client is the program about to run in Dir: Terraform, OpenTofu, or "" if
	// there is none or it is unknown. With a client, BackendConfig may not name
	// another state than the initialised one, which is what the client will use.
	Client string
	// Variables holds the -var=… and -var-file=… options of that client, in order.
	Variables []string
	// Environ is the environment as NAME=VALUE items. Nil is the process's.
	Environ []string
	// RefuseTerragrunt makes a Terragrunt unit an error, so that no program is run.
	RefuseTerragrunt bool
}

// Backend is what a directory declares.
type Backend struct {
	// Config has UseLockfile and DynamoDBTable as declared, so perhaps neither.
	Config backend.Config
	// Workspace is "default" if none is selected.
	Workspace string
	// Warnings are single lines, safe to print.
	Warnings []string
	// PathStyleImplied is set if Config.UsePathStyle is the clients' default, and not declared.
	PathStyleImplied bool
}

// Load reads the backend of a directory. For a Terragrunt unit it runs terragrunt.
func Load(ctx context.Context, opts Options) (Backend, error) {
	if opts.Client != "" && opts.Client != eval.Terraform && opts.Client != eval.OpenTofu {
		return Backend{}, fmt.Errorf("unknown client %q: use %s or %s", opts.Client, eval.Terraform, eval.OpenTofu)
	}
	if err := ctx.Err(); err != nil {
		return Backend{}, err
	}
	opts.Dir = cmp.Or(opts.Dir, ".")
	stack, err := open(ctx, opts)
	if err != nil {
		return Backend{}, err
	}
	l, client := loader{Stack: stack, clientRuns: opts.Client != ""}, opts.Client
	if l.flags, err = l.ReadOptions(opts.BackendConfig, backendargs.FromFlag, flagPlace, l.Dir.Path, "."); err != nil {
		return Backend{}, err
	}
	if err := l.AddOptions(opts.Variables, eval.Place{File: "the command line"}, nil); err != nil {
		return Backend{}, err
	}
	data := []string{dataDirectory(l.Dir.Env, opts.Dir)}
	if l.Unit == nil {
		if l.initialised, err = readInitialised(data[0]); err != nil {
			return Backend{}, err
		}
	} else {
		client = l.Unit.Client()
		if opts.Dir == l.Dir.Path || !eval.IsDirectory(data[0]) {
			data = l.Unit.DataDirectories() // Otherwise the user has named one of the unit's copies.
		}
	}
	if l.workspace, err = selectWorkspace(l.Dir.Env, opts.Workspace, data...); err != nil {
		return Backend{}, err
	}
	return l.loadAsEither(client)
}

var flagPlace = eval.Place{File: "--backend-config"}

func open(ctx context.Context, opts Options) (*Stack, error) {
	dir, err := eval.OpenDirectory(opts.Dir, eval.NewEnv(opts.Environ))
	// A client that is run by itself knows nothing of Terragrunt.
	if err == nil && opts.Client == "" {
		dir, err = terragrunt.Original(dir)
	}
	switch {
	case err != nil:
		return nil, err
	case opts.Client != "" || terragrunt.File(dir) == "":
		return OpenStack(dir, nil)
	case opts.RefuseTerragrunt:
		return nil, eval.Place{File: terragrunt.File(dir)}.Errorf(
			"only terragrunt can work out this backend, and it runs the repository's code; if you trust that code, set RunTerragrunt")
	}
	unit, err := terragrunt.Open(ctx, dir, false)
	if err != nil {
		return nil, err
	}
	return OpenStack(dir, unit)
}

// A loader has all that bears on a backend besides the directory's files.
type loader struct {
	*Stack
	workspace   string
	initialised *initialised
	flags       backendargs.Settings
	clientRuns  bool
}

// loadAsEither reads the directory as the client does. If the client is not known, it reads
// the directory as Terraform and as OpenTofu, and answers only if that leaves one backend.
func (l loader) loadAsEither(client string) (Backend, error) {
	if client != "" || !l.Dir.HasTofuFiles() {
		found, _, err := l.loadAs(client)
		return found, err
	}
	tofu, tofuAt, tofuErr := l.loadAs(eval.OpenTofu)
	terraform, terraformAt, terraformErr := l.loadAs(eval.Terraform)
	switch {
	case terraformErr == nil && errors.Is(tofuErr, ErrStale):
		return terraform, nil
	case tofuErr != nil:
		return Backend{}, tofuErr
	case errors.Is(terraformErr, ErrNoBackend), errors.Is(terraformErr, ErrTofuOnly), errors.Is(terraformErr, ErrStale):
		return tofu, nil
	case terraformErr == nil && reflect.DeepEqual(tofu.Config, terraform.Config):
		return tofu, nil
	}
	return Backend{}, tofuAt.Errorf("OpenTofu uses this backend, but Terraform ignores .tofu files and uses the one at %s; "+
		"run init with the client you use, make the two agree, or name the state as s3://BUCKET/KEY", cmp.Or(terraformAt, eval.Place{File: l.Dir.Path}))
}

// loadAs returns the backend that one client would use, and where it is declared.
func (l loader) loadAs(client string) (Backend, eval.Place, error) {
	mod := l.Dir.Module(client)
	declared, at, err := l.Declared(mod, l.Scope(mod, eval.Run{Workspace: l.workspace}))
	if errors.Is(err, ErrNoBackend) && l.initialised != nil && l.initialised.kind == "s3" {
		err = l.initialised.at.Because(ErrNoBackend, "the directory was initialised with an s3 backend, but no file declares one now; "+
			"restore the block, or name the state as s3://BUCKET/KEY")
	}
	if err != nil {
		return Backend{}, at, err
	}
	merged, warnings, err := l.initialised.reconcile(declared, backendargs.Overlay(declared, l.Options, l.flags), at, l.clientRuns)
	if err != nil {
		return Backend{}, at, err
	}
	found, err := l.Backend(merged, at)
	if err == nil && l.initialised.isFromOldTerraform() {
		err = l.initialised.followOldTerraform(&found.Config, l.Dir.Env)
	}
	if err != nil {
		return Backend{}, at, err
	}
	for _, file := range mod.Files() {
		if file.Err != nil {
			warnings = append(warnings, fmt.Errorf("%w; the file declares no backend and was skipped", file.Err))
		}
	}
	warnings = append(warnings, l.Warnings...)
	if l.Unit != nil {
		warnings = append(warnings, l.Unit.Warnings...)
	}
	if !found.Config.UseLockfile && found.Config.DynamoDBTable == "" {
		warnings = append(warnings, NoLock(at))
	}
	found.Workspace, found.Config.Environ, found.Warnings = l.workspace, l.Dir.Env.ForConfig(), append(messages(warnings), found.Warnings...)
	return found, at, nil
}

// NoLock returns the warning for a backend that names no lock.
func NoLock(at eval.Place) error {
	return at.Because(ErrNoLock,
		"the backend sets neither use_lockfile nor dynamodb_table, so Terraform and OpenTofu take no lock here and heed none; add use_lockfile = true")
}

func messages(warnings []error) (lines []string) {
	for _, warning := range warnings {
		if !slices.Contains(lines, warning.Error()) {
			lines = append(lines, warning.Error())
		}
	}
	return lines
}

// clientBackendOf gives an unset use_path_style the meaning that it has for the clients.
// On a store that serves both styles, the other one can name another object.
func clientBackendOf(config backend.Config, workspace string, warnings []error) Backend {
	implied := config.UsePathStyle == nil
	if implied {
		config.UsePathStyle = new(false)
	}
	return Backend{Config: config, Workspace: workspace, Warnings: messages(warnings), PathStyleImplied: implied}
}
