package tfdir

import (
	"bytes"
	"crypto/sha1"
	"encoding/base64"
	"os"
	"path/filepath"
	"slices"
)

const terragruntCache = ".terragrunt-cache"

// copyMarkers are files that Terragrunt leaves in its copy of a unit.
var copyMarkers = []string{".terragrunt-module-manifest", ".terragrunt-source-manifest"}

// cacheName returns the name under which Terragrunt keeps the copies of the unit at an absolute path.
func cacheName(unit string) string {
	sum := sha1.Sum([]byte(filepath.ToSlash(unit)))
	return base64.RawURLEncoding.EncodeToString(sum[:])
}

// unitIfCopy returns the unit that a directory in Terragrunt's cache is a copy of, and any
// other directory itself. Rendered where it lies, a copy would give a key that no one uses.
func (d *directory) unitIfCopy() (*directory, error) {
	path, err := filepath.Abs(d.path)
	if err == nil {
		path, err = filepath.EvalSymlinks(path)
	}
	if err != nil {
		return nil, unreadable(d.path, err)
	}
	isCopy := d.terragruntFile() != "" && slices.ContainsFunc(d.names, func(name string) bool { return slices.Contains(copyMarkers, name) })
	for below := ""; path != filepath.Dir(path); below, path = filepath.Base(path), filepath.Dir(path) {
		if filepath.Base(path) != terragruntCache {
			continue
		}
		isCopy = true
		unit, err := openDirectory(filepath.Dir(path), d.env)
		if err == nil && unit.terragruntFile() != "" && (below == cacheName(unit.path) || !d.isOtherUnitThan(unit)) {
			return unit.unitIfCopy()
		}
	}
	if isCopy {
		return nil, place{file: d.path}.problem("this is Terragrunt's copy of a unit that is kept elsewhere; give the unit's own directory")
	}
	return d, nil
}

// isOtherUnitThan reports whether d is a copy of some other unit. A cache whose name does not
// match was either moved along with its unit, or is shared by several.
func (d *directory) isOtherUnitThan(unit *directory) bool {
	if d.terragruntFile() == "" {
		return false
	}
	copied, copyErr := readRegular(d.terragruntFile())
	own, ownErr := readRegular(unit.terragruntFile())
	return copyErr != nil || ownErr != nil || !bytes.Equal(copied, own)
}

func isDirectory(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}
