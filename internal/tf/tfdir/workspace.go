package tfdir

import (
	"cmp"
	"errors"
	"io/fs"
	"net/url"
	"path/filepath"
	"strings"
)

const (
	defaultWorkspace = "default"
	defaultDataDir   = ".terraform"
)

// dataDirectory returns where init keeps its record of dir.
func (e environment) dataDirectory(dir string) string {
	return e.resolvePath(dir, cmp.Or(e.get("TF_DATA_DIR"), defaultDataDir))
}

// selectWorkspace takes the flag, else TF_WORKSPACE, else the selection
// recorded in dataDirs, which must agree.
func (e environment) selectWorkspace(flag string, dataDirs ...string) (string, error) {
	name, at := flag, place{file: "--workspace"}
	if name == "" {
		name, at = e.get("TF_WORKSPACE"), place{file: "TF_WORKSPACE"}
	}
	if name != "" {
		dataDirs = nil
	}
	for _, data := range dataDirs {
		path := filepath.Join(data, "environment")
		src, err := readRegular(path)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return "", err
		}
		selected := cmp.Or(strings.TrimSpace(string(src)), defaultWorkspace)
		if name != "" && selected != name {
			return "", place{file: data}.problem("workspace %q is selected here, and %q in %s; pass --workspace", selected, name, filepath.Dir(at.file))
		}
		name, at = selected, place{path, 1}
	}
	if url.PathEscape(name) != name {
		return "", at.problem("%q is not a workspace's name; use one without slashes, spaces or other characters that a URL escapes", name)
	}
	return cmp.Or(name, defaultWorkspace), nil
}
