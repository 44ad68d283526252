// Package terragrunt works out what Terragrunt would give its client in a unit: the files, the
// backend's arguments, the options of init and the environment. It asks terragrunt render for
// the values, and reads the unit's files itself only to learn where each value comes from.
package terragrunt

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io/fs"
	"iter"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/zclconf/go-cty/cty"

	"github.com/statelock/statelock/internal/tf/eval"
)

var unitFileNames = []string{"terragrunt.hcl", "terragrunt.hcl.json"}

var (
	// ErrNotUnit is in the error for a file that only serves the units that include it.
	ErrNotUnit = errors.New("included by units")
	// ErrNotRendered is in the error for a unit that terragrunt gave no answer for.
	ErrNotRendered = errors.New("terragrunt gave no answer")
)

// File returns the directory's terragrunt.hcl, or "".
func File(dir *eval.Directory) string {
	for _, name := range unitFileNames {
		if slices.Contains(dir.Names, name) {
			return filepath.Join(dir.Path, name)
		}
	}
	return ""
}

// A Unit is a directory as Terragrunt would hand it to the client.
type Unit struct {
	// At is the line that most likely gives the unit its backend.
	At eval.Place
	// Dir has a local source's files, the unit's own and the generated ones, and the client's environment.
	Dir      *eval.Directory
	Warnings []error

	config *rendered
	// remoteState is nil if there is none, or its file would not be generated.
	remoteState *remoteState
	// own is Terragrunt's own environment.
	own eval.Env
	// doubts says, for a variable of the client's, why its value is not certain.
	doubts map[string]string
	role   role
	*sources
}

// Open renders the unit in dir, which runs the repository's code. If leaveNothing is set,
// Terragrunt gets a temporary cache, and may not write a dependency's lock file.
func Open(ctx context.Context, dir *eval.Directory, leaveNothing bool) (*Unit, error) {
	u := &Unit{At: eval.Place{File: File(dir), Line: 1}, own: dir.Env, doubts: map[string]string{}, sources: newSources(File(dir))}
	src, err := eval.ReadRegular(u.At.File)
	if err != nil {
		return nil, err
	}
	if match := backendSource.FindIndex(src); match != nil {
		u.At.Line += bytes.Count(src[:match[0]], []byte("\n"))
	}
	if u.isOnlyIncluded(dir) {
		return nil, u.At.Because(ErrNotUnit, "this file has no module of its own and serves the units below it; give one unit's directory")
	}
	if u.config, err = render(ctx, dir, u.At, leaveNothing); err != nil {
		return nil, err
	}
	u.remoteState, u.role = u.config.RemoteState.Value, u.iamRole()
	u.assemble(dir)
	if err := u.readEnvironment(ctx); err != nil {
		return nil, err
	}
	u.warnOfHooks()
	return u, nil
}

// isOnlyIncluded reports whether the file has no source and no module beside it, and a unit below
// includes it. Such a file often cannot be rendered by itself.
func (u *Unit) isOnlyIncluded(dir *eval.Directory) bool {
	if len(dir.Files) > 0 || u.find(u.At.File, "terraform", "source") != nil {
		return false
	}
	for below := range unitsBelow(dir.Path) {
		if slices.Contains(newSources(below).included(""), eval.RealPath(u.At.File)) {
			return true
		}
	}
	return false
}

// unitsBelow yields the files of the units under root, without root's own.
func unitsBelow(root string) iter.Seq[string] {
	return func(yield func(string) bool) {
		_ = filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
			switch {
			case err != nil: // A scan reports it.
			case entry.IsDir() && slices.Contains(eval.SkippedDirectories, entry.Name()):
				return fs.SkipDir
			case slices.Contains(unitFileNames, entry.Name()) && filepath.Dir(path) != filepath.Clean(root) && !yield(path):
				return fs.SkipAll
			}
			return nil
		})
	}
}

// CheckGenerated fails if the directory has a terragrunt.stack.hcl, and no unit below it yet.
func CheckGenerated(dir *eval.Directory) error {
	const name = "terragrunt.stack.hcl"
	if !slices.Contains(dir.Names, name) {
		return nil
	}
	for range unitsBelow(dir.Path) {
		return nil
	}
	return eval.Place{File: filepath.Join(dir.Path, name)}.Because(ErrNotRendered, "its units have not been generated; run terragrunt stack generate")
}

// Source returns the path of the module that the unit takes its files from, or "". It may be no local directory.
func (u *Unit) Source() string { return u.own.ResolvePath(u.Dir.Path, u.config.Terraform.Value.Source) }

// VersionConstraint returns the unit's terraform_version_constraint, or "", and the file that has it.
func (u *Unit) VersionConstraint() (string, eval.Place) {
	return u.config.VersionConstraint.Value, eval.Place{File: u.besideUnit(u.config.VersionConstraint.Metadata.File)}
}

// backendSource matches the line that most likely gives a unit its backend.
var backendSource = regexp.MustCompile(`(?m)^(remote_state|include)\b`)

// assemble lays the files over each other as Terragrunt does in its cache.
func (u *Unit) assemble(own *eval.Directory) {
	u.Dir = &eval.Directory{Path: own.Path, Env: own.Env, Budget: own.Budget, Names: own.Names, Files: map[string]*eval.File{}}
	// A source that is no local directory is not fetched.
	if local, err := eval.OpenDirectory(u.Source(), own.Env); err == nil {
		maps.Copy(u.Dir.Files, local.Files)
	}
	maps.Copy(u.Dir.Files, own.Files)
	writes := func(file generatedFile) (string, bool) {
		name := filepath.Base(file.Path)
		return name, !file.Disable && (file.IfExists != "skip" || u.Dir.Files[name] == nil)
	}
	for _, key := range slices.Sorted(maps.Keys(u.config.Generate)) {
		file := u.config.Generate[key].Value
		if name, ok := writes(file); ok && eval.IsConfigName(name) && (filepath.IsAbs(file.Path) || filepath.Dir(file.Path) == ".") {
			u.Dir.Files[name] = &eval.File{Path: filepath.Join(own.Path, name), Generated: append([]byte{}, file.Contents...)}
			if eval.MayDeclareBackend([]byte(file.Contents)) && u.inDoubt(cty.StringVal(file.Contents), u.trace(u.config.Generate[key].Metadata.File, "generate", key)) {
				u.Dir.Files[name] = &eval.File{Path: u.At.File,
					Err: u.At.Errorf("the generated backend %s; name the state as s3://BUCKET/KEY", doubtfulOutput)}
			}
		}
	}
	if u.remoteState != nil && u.remoteState.Generate != nil {
		if name, ok := writes(*u.remoteState.Generate); ok {
			delete(u.Dir.Files, name)
		} else {
			u.remoteState = nil
		}
	}
}

// program returns what the unit is set to run, or "" if Terragrunt chooses.
func (u *Unit) program() string { return cmp.Or(u.own.Get("TG_TF_PATH"), u.config.Binary.Value) }

// Client returns the client that the unit is set to run, or "".
func (u *Unit) Client() string {
	name := strings.TrimSuffix(filepath.Base(u.program()), ".exe")
	if name == eval.Terraform || name == eval.OpenTofu {
		return name
	}
	return ""
}
