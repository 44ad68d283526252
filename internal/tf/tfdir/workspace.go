package tfdir

import (
	"cmp"
	"errors"
	"io/fs"
	"net/url"
	"path/filepath"
	"strings"

	"github.com/statelock/statelock/internal/tf/eval"
)

const defaultWorkspace = "default"

// dataDirectory returns where init keeps its record of dir.
func dataDirectory(e eval.Env, dir string) string {
	return e.ResolvePath(dir, cmp.Or(e.Get("TF_DATA_DIR"), eval.DefaultDataDir))
}

// selectWorkspace takes the flag, else TF_WORKSPACE, else the selection
// recorded in dataDirs, which must agree.
func selectWorkspace(e eval.Env, flag string, dataDirs ...string) (string, error) {
	name, at := flag, eval.Place{File: "--workspace"}
	if name == "" {
		name, at = e.Get("TF_WORKSPACE"), eval.Place{File: "TF_WORKSPACE"}
	}
	if name != "" {
		dataDirs = nil
	}
	for _, data := range dataDirs {
		path := filepath.Join(data, "environment")
		src, err := eval.ReadRegular(path)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return "", err
		}
		selected := cmp.Or(strings.TrimSpace(string(src)), defaultWorkspace)
		if name != "" && selected != name {
			return "", eval.Place{File: data}.Errorf("workspace %q is selected here, and %q in %s; pass --workspace", selected, name, filepath.Dir(at.File))
		}
		name, at = selected, eval.Place{File: path, Line: 1}
	}
	if url.PathEscape(name) != name {
		return "", at.Errorf("%q is not a workspace's name; use one without slashes, spaces or other characters that a URL escapes", name)
	}
	return cmp.Or(name, defaultWorkspace), nil
}
