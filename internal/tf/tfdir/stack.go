package tfdir

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"

	"github.com/statelock/statelock/internal/text"
	"github.com/statelock/statelock/internal/tf/backendargs"
	"github.com/statelock/statelock/internal/tf/eval"
	"github.com/statelock/statelock/internal/tf/terragrunt"
)

// A Stack is a directory as its client would be run in it.
type Stack struct {
	// Dir is the directory or, under Terragrunt, the unit's view of it.
	Dir *eval.Directory
	// Unit is nil outside Terragrunt.
	Unit *terragrunt.Unit
	// Options has the -backend-config options that the environment and Terragrunt add to every
	// init, and Variables the -var and -var-file options.
	Options   backendargs.Settings
	Variables []eval.Option
	// Warnings grows as arguments are read.
	Warnings []error
}

// OpenStack reads what the environment and the unit, which may be nil, add to init in dir.
func OpenStack(dir *eval.Directory, unit *terragrunt.Unit) (*Stack, error) {
	s := &Stack{Dir: dir, Unit: unit}
	if unit != nil {
		s.Dir = unit.Dir
	}
	return s, s.readInitOptions()
}

// Scope returns the scope of the module's expressions in a run, to which it adds the stack's variables.
func (s *Stack) Scope(mod *eval.Module, run eval.Run) *eval.Scope {
	run.Options = s.Variables
	if s.Unit != nil {
		run.Input = s.Unit.Input
	}
	return mod.Scope(run)
}

// Declared returns the arguments of the module's s3 backend, and where it is declared.
func (s *Stack) Declared(mod *eval.Module, scope *eval.Scope) (backendargs.Settings, eval.Place, error) {
	block, err := mod.BackendBlock()
	if err != nil {
		return nil, eval.Place{}, err
	}
	if s.Unit != nil {
		if remote, err := s.Unit.Backend(block); err != nil {
			return nil, s.Unit.At, err
		} else if remote != nil {
			declared, err := s.remoteStateSettings(remote, mod, scope)
			return declared, s.Unit.At, err
		}
	}
	if block == nil {
		return nil, eval.Place{}, s.noBackend(mod)
	}
	declared, err := s.blockSettings(block, mod, scope)
	return declared, eval.PlaceOf(block.DefRange), err
}

func (s *Stack) remoteStateSettings(remote *terragrunt.Backend, mod *eval.Module, scope *eval.Scope) (_ backendargs.Settings, err error) {
	if remote.Type != "s3" {
		return nil, otherBackend(`backend "`+remote.Type+`"`, s.Unit.At)
	}
	declared := backendargs.Settings{}
	if remote.Block != nil {
		if declared, err = s.blockSettings(remote.Block, mod, scope); err != nil {
			return nil, err
		}
	}
	for _, name := range slices.Sorted(maps.Keys(remote.Arguments)) {
		if err := s.Set(declared, name, remote.Arguments[name], backendargs.FromBlock, s.Unit.At); err != nil {
			return nil, err
		}
	}
	return declared, nil
}

func (s *Stack) blockSettings(block *hcl.Block, mod *eval.Module, scope *eval.Scope) (backendargs.Settings, error) {
	at := eval.PlaceOf(block.DefRange)
	switch {
	case block.Type != "backend":
		return nil, otherBackend("a "+block.Type+" block", at)
	case block.Labels[0] != "s3":
		return nil, otherBackend(`backend "`+block.Labels[0]+`"`, at)
	}
	attributes, err := eval.AttributesOf(block.Body, at.File)
	if err != nil {
		return nil, err
	}
	if mod.Client == eval.Terraform {
		scope = nil
	}
	return s.Evaluate(attributes, backendargs.FromBlock, scope)
}

// Evaluate turns attributes into arguments. With a nil scope they must be constants, as for Terraform.
func (s *Stack) Evaluate(attributes hcl.Attributes, from backendargs.Layer, scope *eval.Scope) (backendargs.Settings, error) {
	evaluate, cause := scope.Evaluate, ErrUnknownValue
	if scope == nil {
		evaluate, cause = s.Dir.Budget.Constant, ErrTofuOnly
	}
	settings := backendargs.Settings{}
	for _, attribute := range slices.SortedFunc(maps.Values(attributes), func(a, b *hcl.Attribute) int {
		return cmp.Compare(a.Range.Start.Byte, b.Range.Start.Byte)
	}) {
		name, at, result := attribute.Name, eval.PlaceOf(attribute.NameRange), evaluate(attribute.Expr)
		if errors.Is(result.Err, eval.ErrNotReference) && text.MayBeSecret(name) {
			result.Err = errors.New("it is not a quoted string, a variable or a local") // The reason would quote the secret.
		}
		if result.Err != nil {
			result.Err = at.Because(cause, "%s cannot be resolved: %v; correct that, or pass --backend-config %[1]s=VALUE", name, result.Err)
		}
		if s.Unit != nil {
			result.Choices = eval.AddChoices(result.Choices, s.Unit.GeneratedChoices(at, name)...)
		}
		if err := s.Set(settings, name, result, from, at); err != nil {
			return nil, err
		}
	}
	return settings, nil
}

// Set adds an argument to settings. A name that we do not know is an error, unless the client
// that ran init here knows it. That client is newer than we are, so the argument is left out.
func (s *Stack) Set(settings backendargs.Settings, name string, result eval.Result, from backendargs.Layer, at eval.Place) error {
	err := backendargs.CheckName(name, from, at)
	switch {
	case err == nil:
		settings[name] = backendargs.NewSetting(name, result, from, at)
	case s.initKnows(name):
		s.Warnings = append(s.Warnings, at.Because(ErrNewArgument, "lockctl does not know the argument %s, which init accepted, and ignores it", name))
	default:
		return err
	}
	return nil
}

func (s *Stack) initKnows(name string) bool {
	data := []string{dataDirectory(s.Dir.Env, s.Dir.Path)}
	if s.Unit != nil {
		data = s.Unit.DataDirectories()
	}
	return slices.ContainsFunc(data, func(dir string) bool {
		record, _ := readInitialised(dir) // A damaged record vouches for nothing.
		return record != nil && record.knows(name)
	})
}

func (s *Stack) noBackend(mod *eval.Module) error {
	for _, file := range mod.Files() {
		if file.Err != nil {
			return file.Err
		}
	}
	at := eval.Place{File: s.Dir.Path}
	if len(mod.Files()) == 0 && terragrunt.File(s.Dir) == "" {
		return at.Because(ErrNotAStack, "no Terraform, OpenTofu or Terragrunt files are here; give a directory that has them, or s3://BUCKET/KEY")
	}
	return at.Because(ErrNotAStack, `no backend "s3" is declared here; give the root module's directory, or s3://BUCKET/KEY`)
}

func otherBackend(kind string, at eval.Place) error {
	return at.Because(ErrOtherBackend, "the state is kept by %s, and lockctl works on the s3 backend alone; give a directory that uses it, or s3://BUCKET/KEY", kind)
}

// Backend returns the backend that these arguments give the stack's client, and fails unless it names one
// state beyond doubt. It leaves out the workspace and Config.Environ. The backend is declared at the given place.
func (s *Stack) Backend(settings backendargs.Settings, at eval.Place) (Backend, error) {
	config, warnings, err := settings.Config(s.Dir.Path, s.Dir.Env)
	switch {
	case err != nil:
		return Backend{}, err
	case settings.Missing() != "":
		return Backend{}, at.Because(ErrPartial, "the backend has no %s; set it here or run init, "+
			"or pass what init is given with --backend-config FILE or --backend-config %[1]s=VALUE", settings.Missing())
	case strings.Contains(config.Bucket, "/") && !strings.HasPrefix(config.Bucket, "arn:"):
		return Backend{}, settings.Find("bucket").At.Errorf("the bucket %q has a slash; a store may ignore that, but a lock table does not, "+
			"so the two names would not block each other; give the bucket's name alone, and put any folder in key", config.Bucket)
	case s.Unit != nil:
		s.Unit.AssumeRole(&config)
	}
	return clientBackendOf(config, "", warnings), nil
}
