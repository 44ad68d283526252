package tfdir

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"unicode/utf8"
)

const stacksExample = `{"dir": "net", "backend_config": ["common.hcl", "key=net.tfstate"]}`

// A stackLine is one line of a stacks file: a directory, and the -backend-config options of its init.
type stackLine struct {
	at place
	// dir is spelt as the scan spells it.
	dir   string
	items []string
}

// stacks holds the lines of a stacks file that are about the scanned tree. It is safe for concurrent use.
type stacks struct {
	byDir map[string][]stackLine
	taken sync.Map
}

// readStacks fails at the first bad line. It leaves out the directories that are not under root,
// so that one file can serve a scan of any part of a repository.
func readStacks(file, root string) (*stacks, error) {
	s := &stacks{byDir: map[string][]stackLine{}}
	if file == "" {
		return s, nil
	}
	src, err := readText(file)
	if err != nil {
		return nil, err
	}
	realRoot, err := realPath(root)
	if err != nil {
		return nil, unreadable(root, err)
	}
	for i, text := range bytes.Split(src, []byte("\n")) {
		if len(bytes.TrimSpace(text)) == 0 {
			continue
		}
		line, err := parseStackLine(text, place{file, i + 1})
		if err != nil {
			return nil, err
		}
		dir, err := realPath(line.dir)
		if err != nil || !isDirectory(dir) {
			return nil, line.at.problem("there is no directory %q; dir is relative to this file", line.dir)
		}
		if below, err := filepath.Rel(realRoot, dir); err == nil && filepath.IsLocal(below) {
			line.dir = filepath.Join(root, below)
			s.byDir[line.dir] = append(s.byDir[line.dir], line)
		}
	}
	if len(s.byDir) == 0 {
		return nil, place{file: file}.problem("no line names a directory under %s; a line looks like %s", root, stacksExample)
	}
	return s, nil
}

func realPath(path string) (string, error) {
	absolute, err := filepath.Abs(path)
	if err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(absolute)
}

// parseStackLine quotes nothing of a bad line but a field's name, since an item may be a secret.
func parseStackLine(text []byte, at place) (stackLine, error) {
	var fields struct {
		Dir           string   `json:"dir"`
		BackendConfig []string `json:"backend_config"`
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.DisallowUnknownFields()
	err := decoder.Decode(&fields)
	_, end := decoder.Token()
	switch {
	case !utf8.Valid(text):
		return stackLine{}, at.problem("the line is not UTF-8; save the file as UTF-8")
	case err != nil && strings.HasPrefix(err.Error(), "json: unknown field"):
		return stackLine{}, at.problem("%s; a line looks like %s", strings.TrimPrefix(err.Error(), "json: "), stacksExample)
	case err != nil || !errors.Is(end, io.EOF):
		return stackLine{}, at.problem("the line is not one JSON object like %s", stacksExample)
	case bytes.Count(text, []byte(`"backend_config"`)) > 1:
		return stackLine{}, at.problem("backend_config is given twice; put all its items in one list")
	case fields.Dir == "":
		return stackLine{}, at.problem("dir is missing or empty; a line looks like %s", stacksExample)
	case slices.Contains(fields.BackendConfig, ""):
		return stackLine{}, at.problem("backend_config has an empty item; give a file or NAME=VALUE")
	}
	if !filepath.IsAbs(fields.Dir) {
		fields.Dir = filepath.Join(filepath.Dir(at.file), fields.Dir)
	}
	return stackLine{at: at, dir: fields.Dir, items: fields.BackendConfig}, nil
}

// take returns the lines of a directory that has a backend.
func (s *stacks) take(dir string) []stackLine {
	lines := s.byDir[dir]
	if len(lines) > 0 {
		s.taken.Store(dir, true)
	}
	return lines
}

// unused returns the lines that no backend has taken.
func (s *stacks) unused() (lines []stackLine) {
	for dir, ofDir := range s.byDir {
		if _, taken := s.taken.Load(dir); !taken {
			lines = append(lines, ofDir...)
		}
	}
	return lines
}

func (b scannedBackend) withLine(line stackLine) variant {
	options, err := b.dir.readOverrides(line.items, fromEnvironment, line.at, b.dir.path)
	if err != nil {
		return variant{err: err}
	}
	v := b.with(options, line.at)
	v.declaration.BackendConfig = &line.items
	return v
}
