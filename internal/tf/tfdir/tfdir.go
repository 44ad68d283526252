// Package tfdir reads the S3 backend of a Terraform, OpenTofu or Terragrunt
// directory. A guessed key is a wrong lock, so whatever leaves the lock in doubt
// is an error, a Problem with file, line and remedy. No message holds a secret.
//
// Load works in these steps, which are also an order to read the files in:
//
//  1. directory.go and module.go find the backend block, as one client sees the directory.
//  2. scope.go and variables.go evaluate its arguments, within limits.go and meter.go.
//  3. overrides.go lays -backend-config over them, and initialised.go compares the result
//     with what init recorded.
//  4. config.go turns the arguments, which schema.go lists, into a backend.Config.
//
// For a Terragrunt unit, unit.go first works out the files, arguments and environment
// that Terragrunt would give its client.
package tfdir

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"unicode/utf8"

	ctyjson "github.com/zclconf/go-cty/cty/json"

	"github.com/statelock/statelock/backend"
)

// The values of Options.Client.
const (
	Terraform = "terraform"
	OpenTofu  = "tofu"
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
	if opts.Client != "" && opts.Client != Terraform && opts.Client != OpenTofu {
		return Backend{}, fmt.Errorf("unknown client %q: use %s or %s", opts.Client, Terraform, OpenTofu)
	}
	if err := ctx.Err(); err != nil {
		return Backend{}, err
	}
	dir, err := openDirectory(cmp.Or(opts.Dir, "."), newEnvironment(opts.Environ))
	if err != nil {
		return Backend{}, err
	}
	given := dir.path
	if opts.Client == "" {
		if dir, err = dir.unitIfCopy(); err != nil {
			return Backend{}, err
		}
	}
	flags, err := dir.readOverrides(opts.BackendConfig, fromFlag, place{file: "--backend-config"}, dir.path, ".")
	if err != nil {
		return Backend{}, err
	}
	in := inputs{flags: flags}
	if in.environment, err = environmentArguments(dir); err != nil {
		return Backend{}, err
	}
	if err := in.environment.add(opts.Variables, place{file: "the command line"}, dir); err != nil {
		return Backend{}, err
	}
	// A client that is run by itself knows nothing of Terragrunt's configuration.
	if dir.terragruntFile() != "" && opts.Client == "" {
		if opts.RefuseTerragrunt {
			return Backend{}, place{file: dir.terragruntFile()}.problem(
				"only terragrunt can work out this backend, and it runs the repository's code; if you trust that code, set RunTerragrunt")
		}
		return loadUnit(ctx, dir, given, opts.Workspace, in)
	}
	data := dir.env.dataDirectory(dir.path)
	if in.workspace, err = dir.env.selectWorkspace(opts.Workspace, data); err != nil {
		return Backend{}, err
	}
	if in.initialised, err = readInitialised(data); err != nil {
		return Backend{}, err
	}
	in.clientRuns = opts.Client != ""
	return loadAsEitherClient(dir, opts.Client, in)
}

// FromArguments reads --backend-config items without a directory. Bucket and
// key may be missing.
func FromArguments(backendConfig []string) (Backend, error) {
	env := newEnvironment(nil)
	flags, err := newDirectory(".", nil, env).readOverrides(backendConfig, fromFlag, place{file: "--backend-config"}, ".")
	if err != nil {
		return Backend{}, err
	}
	return flags.withoutDirectory(env)
}

// FromValues reads backend arguments that are given as Go values, of the types that
// encoding/json takes. Bucket and key may be missing.
func FromValues(arguments map[string]any) (Backend, error) {
	read, at := settings{}, place{file: "arguments"}
	for _, name := range slices.Sorted(maps.Keys(arguments)) {
		if err := checkName(name, fromFlag, at); err != nil {
			return Backend{}, err
		}
		// Encoding would replace the bad bytes, and so name another state.
		if text, ok := arguments[name].(string); ok && !utf8.ValidString(text) {
			return Backend{}, at.problem("%s is not UTF-8", name)
		}
		var value ctyjson.SimpleJSONValue
		encoded, err := json.Marshal(arguments[name])
		if err != nil || len(encoded) > maxArgumentSize || jsonDepth(encoded) > maxJSONNesting || value.UnmarshalJSON(encoded) != nil {
			return Backend{}, at.problem("%s must be %s, of at most 64 KiB", name, describe(argumentTypes[name]))
		}
		if read[name] = newSetting(name, value.Value, fromFlag, at); read[name].err != nil {
			return Backend{}, read[name].err
		}
	}
	return read.withoutDirectory(newEnvironment(nil))
}

func (s settings) withoutDirectory(env environment) (Backend, error) {
	config, warnings, err := s.config(".", env)
	if err != nil {
		return Backend{}, err
	}
	return Backend{Config: config, Workspace: defaultWorkspace, Warnings: warnings}, nil
}

// inputs is all that bears on the backend besides the directory's files.
type inputs struct {
	workspace   string
	initialised *initialised
	environment initArguments
	flags       settings
	unit        *unit
	clientRuns  bool
}

// loadAsEitherClient reads the directory as the client does. If the client is not known, it reads
// the directory as Terraform and as OpenTofu, and answers only if that leaves one backend.
func loadAsEitherClient(dir *directory, client string, in inputs) (Backend, error) {
	if client != "" || !dir.hasTofuFiles() {
		return loadAs(dir, client, in)
	}
	tofu, tofuErr := loadAs(dir, OpenTofu, in)
	terraform, terraformErr := loadAs(dir, Terraform, in)
	switch {
	case terraformErr == nil && errors.Is(tofuErr, errStale):
		return terraform, nil
	case tofuErr != nil:
		return Backend{}, tofuErr
	case errors.Is(terraformErr, errNoBackend), errors.Is(terraformErr, errTofuOnly), errors.Is(terraformErr, errStale):
		return tofu, nil
	case terraformErr == nil && reflect.DeepEqual(tofu.Config, terraform.Config):
		return tofu, nil
	}
	return Backend{}, dir.module(OpenTofu).backendPlace().problem(
		"OpenTofu uses this backend, but Terraform ignores .tofu files and uses the one at %s; "+
			"run init with the client you use, make the two agree, or name the state as s3://BUCKET/KEY",
		dir.module(Terraform).backendPlace())
}

func loadAs(dir *directory, client string, in inputs) (Backend, error) {
	mod := dir.module(client)
	declared, at, err := mod.declared(newScope(mod, in), in.unit)
	if errors.Is(err, errNoBackend) && in.initialised != nil && in.initialised.kind == "s3" {
		return Backend{}, in.initialised.at.because(errNoBackend,
			"the directory was initialised with an s3 backend, but no file declares one now; "+
				"restore the block, or name the state as s3://BUCKET/KEY")
	}
	if err != nil {
		return Backend{}, err
	}
	merged := overlay(declared, in.environment.backend, in.flags)
	merged, initWarnings, err := in.initialised.reconcile(declared, merged, at, in.clientRuns)
	if err != nil {
		return Backend{}, err
	}
	config, configWarnings, err := merged.config(dir.path, dir.env)
	if err != nil {
		return Backend{}, err
	}
	if err := requireState(config.Bucket, config.Key, at); err != nil {
		return Backend{}, err
	}
	if in.initialised.isFromOldTerraform() {
		if err := in.initialised.followOldTerraform(&config, dir.env); err != nil {
			return Backend{}, err
		}
	}
	if err := merged.checkBucket(config.Bucket); err != nil {
		return Backend{}, err
	}
	warnings := slices.Concat(mod.warnings(), initWarnings, configWarnings)
	if !config.UseLockfile && config.DynamoDBTable == "" {
		warnings = append(warnings, at.warning(
			"the backend sets neither use_lockfile nor dynamodb_table, so Terraform and OpenTofu take no lock here and heed none; add use_lockfile = true"))
	}
	return clientBackendOf(config, in.workspace, warnings), nil
}

// clientBackendOf gives an unset use_path_style the meaning that it has for the clients.
// On a store that serves both styles, the other one can name another object.
func clientBackendOf(config backend.Config, workspace string, warnings []string) Backend {
	implied := config.UsePathStyle == nil
	if implied {
		config.UsePathStyle = new(false)
	}
	return Backend{Config: config, Workspace: workspace, Warnings: warnings, PathStyleImplied: implied}
}

func requireState(bucket, key string, at place) error {
	missing := "bucket"
	if bucket != "" {
		if key != "" {
			return nil
		}
		missing = "key"
	}
	return at.because(errPartial,
		"the backend has no %s; set it here or run init, or pass what init is given with --backend-config FILE or --backend-config %[1]s=VALUE", missing)
}

func (s settings) checkBucket(bucket string) error {
	if strings.Contains(bucket, "/") && !strings.HasPrefix(bucket, "arn:") {
		return s.find("bucket").at.problem("the bucket %q has a slash; a store may ignore that, but a lock table does not, "+
			"so two spellings would not block each other; give the bucket's name alone, and put any folder in key", bucket)
	}
	return nil
}
