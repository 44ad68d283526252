// Package shim puts lockctl in the place of terraform and tofu.
//
// A shim is lockctl itself under a client's name: a symbolic link, or on Windows a copy.
// It finds the real client further along PATH.
package shim

import (
	"debug/buildinfo"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"slices"

	"github.com/statelock/statelock/internal/tf/tfargs"
)

// isShim recognises any release of this program, under any name.
func isShim(path string) bool {
	own, ok := debug.ReadBuildInfo()
	other, err := buildinfo.ReadFile(path)
	return ok && err == nil && other.Path == own.Path
}

// link makes a shim at path. On Windows that is a copy, since a symbolic link needs privileges there.
func link(program, path string) error {
	if runtime.GOOS != "windows" {
		return os.Symlink(program, path)
	}
	content, err := os.ReadFile(program)
	if err != nil {
		return err
	}
	return os.WriteFile(path, content, 0o755)
}

// clientsOnPath returns the names by which PATH has a client, such as terraform1.5.7.
func clientsOnPath(skipShims bool) (names []string) {
	for _, dir := range filepath.SplitList(os.Getenv("PATH")) {
		for _, name := range namesIn(dir) {
			if tfargs.ClientOf(name) == "" || slices.Contains(names, name) {
				continue
			}
			if path := filepath.Join(dir, name); isProgram(path) && (!skipShims || !isShim(path)) {
				names = append(names, name)
			}
		}
	}
	return names
}

// namesIn lists a directory without the sorting of os.ReadDir, since each wrapped run lists all of PATH.
func namesIn(dir string) []string {
	file, err := os.Open(dir)
	if err != nil {
		return nil // PATH often names directories that are not there.
	}
	defer file.Close()
	names, _ := file.Readdirnames(0)
	return names
}

func isProgram(path string) bool {
	_, err := exec.LookPath(path)
	return err == nil
}

// Install writes a lasting shim into dir for each name by which PATH has a client, and returns
// their paths. A shim with no client behind it would mislead programs that look for one. It
// replaces earlier shims, and writes nothing if any other file is in the way.
func Install(dir string) ([]string, error) {
	names := clientsOnPath(true)
	if len(names) == 0 {
		return nil, errors.New("PATH has no terraform or tofu to write a shim for; install the client first")
	}
	slices.Sort(names)
	var paths []string
	for _, name := range names {
		path := filepath.Join(dir, name)
		if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) && !isShim(path) {
			return nil, fmt.Errorf("%s is in the way, and is not a shim; give the shims a directory of their own", path)
		}
		paths = append(paths, path)
	}
	self, err := lastingPath()
	if err != nil {
		return nil, err
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return nil, err
	}
	for _, path := range paths {
		// By renaming, so that a job that starts meanwhile never misses the shim.
		fresh := fmt.Sprintf("%s.%d.new", path, os.Getpid())
		if err := link(self, fresh); err != nil {
			return nil, err
		}
		if err := os.Rename(fresh, path); err != nil {
			return nil, errors.Join(err, os.Remove(fresh))
		}
	}
	return paths, nil
}

// lastingPath returns this program's path as the user named it. Package managers keep
// that one through an upgrade, and remove the file that it links to.
func lastingPath() (string, error) {
	path, err := exec.LookPath(os.Args[0])
	if err != nil {
		return os.Executable()
	}
	return filepath.Abs(path)
}
