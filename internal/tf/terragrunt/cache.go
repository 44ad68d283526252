package terragrunt

import (
	"bytes"
	"cmp"
	"crypto/sha1"
	"encoding/base64"
	"io/fs"
	"path/filepath"
	"slices"

	"github.com/statelock/statelock/internal/tf/eval"
)

const terragruntCache = ".terragrunt-cache"

// copyMarkers are files that Terragrunt leaves in its copy of a unit.
var copyMarkers = []string{".terragrunt-module-manifest", ".terragrunt-source-manifest"}

// cacheName returns the name under which Terragrunt keeps the copies of the unit at an absolute path.
func cacheName(unit string) string {
	sum := sha1.Sum([]byte(filepath.ToSlash(unit)))
	return base64.RawURLEncoding.EncodeToString(sum[:])
}

// Original returns the unit that a directory in Terragrunt's cache is a copy of, and any
// other directory itself. Rendered where it lies, a copy would give a key that no one uses.
func Original(d *eval.Directory) (*eval.Directory, error) {
	path := eval.RealPath(d.Path)
	isCopy := File(d) != "" && slices.ContainsFunc(d.Names, func(name string) bool { return slices.Contains(copyMarkers, name) })
	for below := ""; path != filepath.Dir(path); below, path = filepath.Base(path), filepath.Dir(path) {
		if filepath.Base(path) != terragruntCache {
			continue
		}
		isCopy = true
		unit, err := eval.OpenDirectory(filepath.Dir(path), d.Env)
		if err == nil && File(unit) != "" && (below == cacheName(unit.Path) || !isCopyOfAnother(d, unit)) {
			return Original(unit)
		}
	}
	if isCopy {
		return nil, eval.Place{File: d.Path}.Errorf("this is Terragrunt's copy of a unit that is kept elsewhere; give the unit's own directory")
	}
	return d, nil
}

// isCopyOfAnother reports whether d is a copy of another unit than this one. A cache whose name does not
// match was either moved along with its unit, or is shared by several.
func isCopyOfAnother(d, unit *eval.Directory) bool {
	if File(d) == "" {
		return false
	}
	copied, copyErr := eval.ReadRegular(File(d))
	own, ownErr := eval.ReadRegular(File(unit))
	return copyErr != nil || ownErr != nil || !bytes.Equal(copied, own)
}

// DataDirectories returns each place in which the unit has been initialised.
func (u *Unit) DataDirectories() []string {
	data := cmp.Or(u.Dir.Env.Get("TF_DATA_DIR"), eval.DefaultDataDir)
	if filepath.IsAbs(data) {
		return []string{data}
	}
	var found []string
	note := func(dir string) {
		if eval.IsDirectory(filepath.Join(dir, data)) {
			found = append(found, filepath.Join(dir, data))
		}
	}
	note(u.Dir.Path)
	_ = filepath.WalkDir(u.cache(), func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			if entry.Name() == ".git" || entry.Name() == filepath.Base(data) {
				return fs.SkipDir
			}
			note(path)
		}
		return nil
	})
	return found
}

// cache returns the directory under which Terragrunt runs the client for this unit.
func (u *Unit) cache() string {
	shared := cmp.Or(u.own.Get("TG_DOWNLOAD_DIR"), u.config.DownloadDir.Value)
	absolute, err := filepath.Abs(u.Dir.Path)
	if shared == "" || err != nil {
		return filepath.Join(u.Dir.Path, terragruntCache)
	}
	return filepath.Join(u.own.ResolvePath(u.Dir.Path, shared), cacheName(absolute))
}
