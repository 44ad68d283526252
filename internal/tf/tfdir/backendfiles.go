package tfdir

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// otherBackendFile matches the names that Terraform's documentation gives to the files of other backends.
var otherBackendFile = regexp.MustCompile(`\.(azurerm|consul|cos|gcs|http|kubernetes|oci|oss|pg|remote)\.tfbackend$`)

// checkGlobs returns the globs in the form that fs.Glob takes.
func checkGlobs(globs []string) ([]string, error) {
	at, checked := place{file: "--backend-files"}, make([]string, len(globs))
	for i, glob := range globs {
		checked[i] = path.Clean(filepath.ToSlash(glob))
		_, err := path.Match(checked[i], "")
		switch {
		case glob == "":
			return nil, at.problem("the glob is empty")
		case err != nil:
			return nil, at.problem("%q is not a glob; check its brackets", glob)
		case strings.Contains(glob, "**"):
			return nil, at.problem("%q has **, which is not supported; write one * for each folder", glob)
		case !fs.ValidPath(checked[i]) || filepath.IsAbs(glob):
			return nil, at.problem("%q must be relative and without .., since it is tried in each directory from a block's up to the root", glob)
		}
	}
	return checked, nil
}

// variants returns the states of a block that no stacks line names: one for each backend file, and the
// one that it gives by itself or was initialised with. A state too many is safer than one missed.
func (b scannedBackend) variants(root string, globs []string) []variant {
	alone := b.with(nil, place{})
	isWhole := alone.err == nil && (alone.declaration.UseLockfile || alone.declaration.DynamoDBTable != "")
	own := slices.Concat(b.dir.defaultBackendFiles(), matchFiles(b.dir.path, globs))
	slices.Sort(own)
	var variants []variant
	for _, file := range slices.Compact(own) {
		variants = append(variants, b.withFile(file))
	}
	if !isWhole && len(matchFiles(b.dir.path, globs)) == 0 {
		for _, file := range filesAbove(b.dir.path, root, globs) {
			// A shared file that leaves the block partial is not meant for one with files of its own.
			if v := b.withFile(file); len(own) == 0 || !errors.Is(v.err, errIncomplete) {
				variants = append(variants, v)
			}
		}
	}
	isNew := func(v variant) bool {
		return v.err == nil && !slices.ContainsFunc(variants, func(other variant) bool { return other.declaration.isSameState(v.declaration) })
	}
	current := b.asInitialised()
	switch {
	case len(variants) == 0 && isWhole && b.hasOnlyMovedToLockfile(current.err):
		return []variant{alone}
	case len(variants) == 0 && current.err != nil && b.block.namesState():
		// A whole block is what the next checkout will use, whatever this one was initialised with.
		return []variant{current, alone}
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

// asInitialised fills in the block from what init has recorded, if it has been run.
func (b scannedBackend) asInitialised() variant {
	record, err := b.readRecord()
	if err != nil {
		return variant{err: err}
	}
	merged, _, err := record.reconcile(b.block, overlay(b.block, b.environment, b.flags), b.at, false)
	if err != nil {
		return variant{err: err}
	}
	return b.variantOf(merged, place{})
}

func (b scannedBackend) readRecord() (*initialised, error) {
	// An absolute TF_DATA_DIR would be one record for every directory.
	if filepath.IsAbs(b.dir.env.get("TF_DATA_DIR")) {
		return readInitialised(filepath.Join(b.dir.path, defaultDataDir))
	}
	return readInitialised(b.dir.env.dataDirectory(b.dir.path))
}

// hasOnlyMovedToLockfile reports whether err says no more than that the block has gained use_lockfile
// or lost its table since init. A migration does that to every directory, and the state stays the same.
func (b scannedBackend) hasOnlyMovedToLockfile(err error) bool {
	if !errors.Is(err, errStale) {
		return false
	}
	record, _ := b.readRecord() // It was read without an error for err.
	return record != nil && record.kind == "s3" && !slices.ContainsFunc(lockArguments, func(d lockArgument) bool {
		now, then := d.text(b.block.find(d.spellings...)), d.text(record.settings.find(d.spellings...))
		if d.name() == "use_lockfile" {
			return now != "true"
		}
		return now != then && (d.name() != tableSpellings[0] || now != "")
	})
}

func (b scannedBackend) withFile(file string) variant {
	src, err := readRegular(file)
	if err != nil {
		return variant{err: err}
	}
	options, err := b.dir.parseOverrides(file, src, fromEnvironment)
	if err != nil {
		return variant{err: err}
	}
	v := b.with(options, place{file: file})
	v.declaration.BackendConfig = &[]string{file}
	return v
}

// defaultBackendFiles returns each *.tfbackend in the directory or one folder below it.
// Those in a folder that declares a backend belong to that one.
func (d *directory) defaultBackendFiles() []string {
	files := d.tfbackendFiles()
	for _, name := range d.folders {
		// The walk reports a folder that cannot be read.
		if below, err := openDirectory(filepath.Join(d.path, name), d.env); err == nil {
			if found := below.tfbackendFiles(); len(found) > 0 && !below.hasBackend() {
				files = append(files, found...)
			}
		}
	}
	return files
}

func (d *directory) tfbackendFiles() (files []string) {
	for _, name := range d.names {
		// A name with a leading dot is an editor's, or macOS's.
		if strings.HasSuffix(name, ".tfbackend") && !strings.HasPrefix(name, ".") && !otherBackendFile.MatchString(name) {
			files = append(files, filepath.Join(d.path, name))
		}
	}
	return files
}

func (d *directory) hasBackend() bool {
	block, _ := d.module("").backendBlock()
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
			if file := filepath.Join(dir, match); !hidden && !isDirectory(file) && !slices.Contains(files, file) {
				files = append(files, file)
			}
		}
	}
	return files
}
