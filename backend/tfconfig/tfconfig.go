// Package tfconfig gives the [backend.Config] of a Terraform, OpenTofu or Terragrunt
// directory, or of a map of the S3 backend's arguments. It is the only public package
// that links HCL.
//
// A guessed key would be a wrong lock. So whatever leaves the backend in doubt gives
// [lock.ErrInvalid], with the file, the line and the remedy. No message holds a secret.
//
// A directory chooses the endpoints that your credentials are sent to, and can read any
// file that your process can, as it does under Terraform. If you do not trust it, check
// the Config before you open it.
package tfconfig

import (
	"context"
	"fmt"
	"log/slog"
	"strings"

	"github.com/statelock/statelock/backend"
	"github.com/statelock/statelock/internal/text"
	"github.com/statelock/statelock/internal/tf/tfdir"
	"github.com/statelock/statelock/lock"
)

// Options holds what [Load] needs besides a directory's files. The zero value runs no program.
type Options struct {
	// BackendConfig holds FILE or NAME=VALUE items, as init's -backend-config takes them.
	// A FILE is looked for in the directory and in the working directory.
	BackendConfig []string
	// Workspace wins over TF_WORKSPACE and the workspace that is selected in the directory.
	Workspace string
	// Client is "terraform" or "tofu" if you will run that program itself in the directory.
	// Terragrunt's files are then ignored, and BackendConfig may not name another state than
	// the initialised one. When it is empty, both programs must agree on the backend.
	Client string
	// Variables holds OpenTofu's -var=NAME=VALUE and -var-file=FILE options, in order, for a
	// backend that refers to variables.
	Variables []string
	// Environ, when not nil, is read in place of the process's environment, both here and
	// by [backend.Open]. It holds NAME=VALUE items, later over earlier.
	Environ []string
	// RunTerragrunt allows a Terragrunt unit to be read. That runs terragrunt from PATH, which
	// executes the repository's code, and any auth provider command. Otherwise a unit is an error.
	RunTerragrunt bool
}

// Format prints as fmt does for any struct, with the values in BackendConfig, Variables and Environ hidden.
func (o Options) Format(f fmt.State, verb rune) { text.FormatFields(f, verb, o) }

// LogValue gives slog the fields that are set, hiding what [Options.Format] hides.
func (o Options) LogValue() slog.Value { return text.LogFields(o) }

// MarshalJSON encodes what [Options.LogValue] gives. The result is for reading, not for decoding.
func (o Options) MarshalJSON() ([]byte, error) { return text.MarshalFields(o) }

// Found is the backend of a directory.
type Found struct {
	// Config is for [backend.Open]. Its Environ is set if the client's environment is not the process's.
	Config backend.Config
	// Workspace is [backend.DefaultWorkspace] if none is selected.
	Workspace string
	// Warnings are single lines that are safe to print, such as that the backend declares no lock.
	Warnings []string
	// PathStyleImplied means that the backend does not set use_path_style, and Config.UsePathStyle
	// holds the clients' default of false. If you replace the S3 endpoint, set that field to nil.
	PathStyleImplied bool
}

// Format prints as fmt does for any struct, hiding what [backend.Config.Format] hides.
func (found Found) Format(f fmt.State, verb rune) { text.FormatFields(f, verb, found) }

// LogValue gives slog the fields that are set, hiding what [backend.Config.Format] hides.
func (found Found) LogValue() slog.Value { return text.LogFields(found) }

// Load reads the S3 backend of dir as lockctl does, with or without init. An empty dir is the
// working directory. Load sends no request itself, and leaves checking the Config to [backend.Open].
func Load(ctx context.Context, dir string, opts Options) (Found, error) {
	found, err := tfdir.Load(ctx, tfdir.Options{
		Dir: dir, BackendConfig: opts.BackendConfig, Workspace: opts.Workspace, Client: opts.Client,
		Variables: opts.Variables, Environ: opts.Environ, RefuseTerragrunt: !opts.RunTerragrunt,
	})
	switch {
	case err != nil && ctx.Err() != nil:
		return Found{}, context.Cause(ctx)
	case err != nil:
		return Found{}, fmt.Errorf("%w: %w", lock.ErrInvalid, err)
	}
	return Found{Config: found.Config, Workspace: found.Workspace, Warnings: found.Warnings, PathStyleImplied: found.PathStyleImplied}, nil
}

// FromArguments returns the Config for the arguments of a backend "s3" block, under today's
// names or older ones such as lock_table. A value is a string, a number, a bool, a slice or a
// map, and is converted as Terraform converts it. Nil is the same as leaving the argument out.
//
// Bucket and key may be missing, for you to set. An unknown name, a value of the wrong type, or
// an encryption key without encrypt gives [lock.ErrInvalid].
func FromArguments(arguments map[string]any) (backend.Config, error) {
	found, err := tfdir.FromValues(arguments)
	switch {
	case err != nil:
		return backend.Config{}, fmt.Errorf("%w: %w", lock.ErrInvalid, err)
	case len(found.Warnings) > 0:
		return backend.Config{}, fmt.Errorf("%w: %s", lock.ErrInvalid, strings.Join(found.Warnings, "; "))
	}
	return found.Config, nil
}
