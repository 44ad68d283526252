package scan

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/statelock/statelock/internal/tf/backendargs"
	"github.com/statelock/statelock/internal/tf/eval"
	"github.com/statelock/statelock/internal/tf/tfdir"
)

// variants returns the states of a block that no stacks line names: one for each backend file, and the
// one that it gives by itself or was initialised with. A state too many is safer than one missed.
func (b scannedBackend) variants() []variant {
	dir, alone := b.stack.Dir, b.with(nil, nil)
	isWhole := alone.err == nil && alone.declaration.Mode() != ModeNone
	matches := matchFiles(dir.Path, b.globs)
	own := slices.Concat(defaultBackendFiles(dir), matches)
	slices.Sort(own)
	var variants []variant
	for _, file := range slices.Compact(own) {
		variants = append(variants, b.withFile(file))
	}
	if !isWhole && len(matches) == 0 {
		for _, file := range filesAbove(dir.Path, b.root, b.globs) {
			// A shared file that leaves the block partial is not meant for one with files of its own.
			if v := b.withFile(file); len(own) == 0 || !errors.Is(v.err, errIncomplete) {
				variants = append(variants, v)
			}
		}
	}
	isNew := func(v variant) bool {
		return v.err == nil && !slices.ContainsFunc(variants, func(other variant) bool { return other.declaration.isSameState(v.declaration) })
	}
	merged, hasOnlyMoved, err := b.stack.AsInitialised(b.block, backendargs.Overlay(b.block, b.stack.Options, b.flags), b.at)
	current := variant{err: err}
	if err == nil {
		current = b.variantOf(merged, nil)
	}
	switch {
	case len(variants) == 0 && isWhole && hasOnlyMoved:
		return []variant{alone}
	case len(variants) == 0 && current.err != nil && b.block.NamesState():
		// A whole block is what the next checkout will use, whatever this one was initialised with.
		return []variant{current, alone}
	case len(variants) == 0 && current.err == nil && errors.Is(alone.err, tfdir.ErrPartial):
		// The block stays as unresolved as it is in a checkout that was never initialised.
		return []variant{current, {err: b.at.Because(tfdir.ErrPartial,
			"the backend has no %s; the state that it was initialised with here may not be its only one", alone.settings.Missing())}}
	case len(variants) == 0:
		return []variant{current}
	case isNew(current):
		variants = append(variants, current)
	}
	if isNew(alone) || isWhole && current.declaration != alone.declaration {
		variants = append(variants, alone)
	}
	return variants
}

func (b scannedBackend) withFile(file string) variant {
	src, err := eval.ReadRegular(file)
	if err != nil {
		return variant{err: err}
	}
	options, err := b.stack.ParseFile(file, src, backendargs.FromFile)
	if err != nil {
		return variant{err: err}
	}
	return b.with(options, &Given{At: eval.Place{File: file}, BackendConfig: []string{file}})
}

// otherBackendFile matches the names that Terraform's documentation gives to the files of other backends.
var otherBackendFile = regexp.MustCompile(`\.(azurerm|consul|cos|gcs|http|kubernetes|oci|oss|pg|remote)\.tfbackend$`)

// defaultBackendFiles returns each *.tfbackend in the directory or one folder below it.
// Those in a folder that declares a backend belong to that one.
func defaultBackendFiles(d *eval.Directory) []string {
	files := tfbackendFiles(d)
	for _, name := range d.Folders {
		// The walk reports a folder that cannot be read.
		if below, err := eval.OpenDirectory(filepath.Join(d.Path, name), d.Env); err == nil {
			if found := tfbackendFiles(below); len(found) > 0 && !hasBackend(below) {
				files = append(files, found...)
			}
		}
	}
	return files
}

func tfbackendFiles(d *eval.Directory) (files []string) {
	for _, name := range d.Names {
		// A name with a leading dot is an editor's, or macOS's.
		if strings.HasSuffix(name, ".tfbackend") && !strings.HasPrefix(name, ".") && !otherBackendFile.MatchString(name) {
			files = append(files, filepath.Join(d.Path, name))
		}
	}
	return files
}

func hasBackend(d *eval.Directory) bool {
	block, _ := d.Module("").BackendBlock()
	return block != nil
}

// filesAbove returns the matches of the nearest directory above dir that has any, up to root.
func filesAbove(dir, root string, globs []string) []string {
	for len(globs) > 0 && dir != root {
		dir = filepath.Join(dir, "..")
		if files := matchFiles(dir, globs); len(files) > 0 {
			return files
		}
	}
	return nil
}

// matchFiles returns the files in dir that match a glob. Any special characters in dir are plain.
func matchFiles(dir string, globs []string) (files []string) {
	for _, glob := range globs {
		matches, _ := fs.Glob(os.DirFS(dir), glob) // checkGlobs has seen the pattern.
		for _, match := range matches {
			hidden := strings.HasPrefix(path.Base(match), ".") && !strings.HasPrefix(path.Base(glob), ".")
			if file := filepath.Join(dir, match); !hidden && !eval.IsDirectory(file) && !slices.Contains(files, file) {
				files = append(files, file)
			}
		}
	}
	return files
}
