package scan

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/hashicorp/hcl/v2/hclsyntax"

	"github.com/statelock/statelock/internal/text"
	"github.com/statelock/statelock/internal/tf/eval"
)

const stacksExample = `{"dir": "net", "backend_config": ["common.hcl", "key=net.tfstate"]}`

// A stackLine is one line of a stacks file.
type stackLine struct {
	Dir           string                     `json:"dir"`
	BackendConfig []string                   `json:"backend_config"`
	Env           map[string]*string         `json:"env"`
	Vars          map[string]json.RawMessage `json:"vars"`
	Exclude       bool                       `json:"exclude"`

	at eval.Place
}

// coversAll reports whether the line is about everything under its directory, and not one init there.
func (l stackLine) coversAll() bool {
	return l.Exclude || l.BackendConfig == nil && (l.Env != nil || l.Vars != nil)
}

// stacks holds the lines of a stacks file. It is safe for concurrent use.
type stacks struct {
	file string
	// byDir is keyed by the directory's real path.
	byDir map[string][]stackLine
}

// readStacks fails at the first bad line. A line may be about a directory outside the roots, so
// that one file can serve a scan of any part of a repository.
func readStacks(file string, roots []string) (*stacks, error) {
	s := &stacks{file: file, byDir: map[string][]stackLine{}}
	if file == "" {
		return s, nil
	}
	src, err := eval.ReadText(file)
	if err != nil {
		return nil, err
	}
	isRelevant := false
	for i, source := range bytes.Split(src, []byte("\n")) {
		if len(bytes.TrimSpace(source)) == 0 {
			continue
		}
		line, err := parseStackLine(source, eval.Place{File: file, Line: i + 1})
		if err != nil {
			return nil, err
		}
		dir := eval.RealPath(line.Dir)
		s.byDir[dir] = append(s.byDir[dir], line)
		isRelevant = isRelevant || line.coversAll() || slices.ContainsFunc(roots, func(root string) bool { return eval.IsWithin(eval.RealPath(root), dir) })
	}
	if !isRelevant {
		return nil, eval.Place{File: file}.Errorf("no line names a directory under %s; a line looks like %s", strings.Join(roots, ", "), stacksExample)
	}
	return s, nil
}

// parseStackLine quotes nothing of a bad line but a name, since a value may be a secret.
func parseStackLine(source []byte, at eval.Place) (stackLine, error) {
	line := stackLine{at: at}
	decoder := json.NewDecoder(bytes.NewReader(source))
	decoder.DisallowUnknownFields()
	err := decoder.Decode(&line)
	_, end := decoder.Token()
	wrongType, isWrongType := errors.AsType[*json.UnmarshalTypeError](err)
	switch {
	case !utf8.Valid(source):
		return line, at.Errorf("the line is not UTF-8; save the file as UTF-8")
	case err != nil && strings.HasPrefix(err.Error(), "json: unknown field"):
		return line, at.Errorf("%s; a line may have dir, backend_config, env, vars and exclude", strings.TrimPrefix(err.Error(), "json: "))
	case isWrongType && strings.HasPrefix(wrongType.Field, "env"):
		return line, at.Errorf(`env must be an object of strings, as in {"STAGE": "prod"}`)
	case err != nil || !errors.Is(end, io.EOF):
		return line, at.Errorf("the line is not one JSON object like %s; write one on each line, end it with LF or CRLF, and add no comments", stacksExample)
	case line.Dir == "":
		return line, at.Errorf("dir is missing or empty; a line looks like %s", stacksExample)
	case slices.Contains(line.BackendConfig, ""):
		return line, at.Errorf("backend_config has an empty item; give a file or NAME=VALUE")
	case line.Exclude && (line.BackendConfig != nil || line.Env != nil || line.Vars != nil):
		return line, at.Errorf("a line with exclude has nothing else but dir")
	}
	if name := repeatedName(json.NewDecoder(bytes.NewReader(source))); name != "" {
		return line, at.Errorf("%s is given twice; give it once, or write two lines", name)
	}
	for _, name := range slices.AppendSeq(slices.Collect(maps.Keys(line.Env)), maps.Keys(line.Vars)) {
		if !hclsyntax.ValidIdentifier(name) {
			return line, at.Errorf(`env or vars has a name that no variable can have; write {"NAME": "VALUE"}`)
		}
	}
	if !filepath.IsAbs(line.Dir) {
		line.Dir = filepath.Join(filepath.Dir(at.File), line.Dir)
	}
	if !eval.IsDirectory(line.Dir) {
		return line, at.Errorf("there is no directory %q; dir is relative to this file", line.Dir)
	}
	return line, nil
}

// repeatedName reads one valid JSON value, and returns a name that an object in it has twice, or "".
// The decoder would silently keep the last.
func repeatedName(decoder *json.Decoder) (repeated string) {
	opening, _ := decoder.Token()
	if _, isNested := opening.(json.Delim); !isNested {
		return ""
	}
	seen := map[json.Token]bool{}
	for decoder.More() && repeated == "" {
		if opening == json.Delim('{') {
			name, _ := decoder.Token()
			if seen[name] {
				return fmt.Sprint(name)
			}
			seen[name] = true
		}
		repeated = repeatedName(decoder)
	}
	_, _ = decoder.Token() // The closing bracket.
	return repeated
}

// A run is one environment that the stacks file gives a directory, and the inits that are run in it.
type run struct {
	// env has nil for a variable that is not set.
	env  map[string]*string
	vars map[string]json.RawMessage
	// inits has the directory's own lines.
	inits []stackLine
}

// with returns the environment of r with that of a line laid over it.
func (r run) with(line stackLine) run {
	return run{env: merge(r.env, line.Env), vars: merge(r.vars, line.Vars)}
}

func merge[V any](under, over map[string]V) map[string]V {
	if under == nil {
		return over
	}
	merged := maps.Clone(under)
	maps.Copy(merged, over)
	return merged
}

// runsOf returns the runs of a directory, of which there is at least one. The lines that cover it
// apply from the top down, and several lines for one directory are alternatives.
func (s *stacks) runsOf(path string) []run {
	if len(s.byDir) == 0 {
		return []run{{}}
	}
	dir := eval.RealPath(path)
	covering := s.covering(dir)
	own := slices.DeleteFunc(slices.Clone(s.byDir[dir]), stackLine.coversAll)
	if len(own) == 0 {
		return covering
	}
	var runs []run
	for _, outer := range covering {
		for _, line := range own {
			var i int
			runs, i = addRun(runs, outer.with(line))
			runs[i].inits = append(runs[i].inits, line)
		}
	}
	return runs
}

func (s *stacks) covering(dir string) (runs []run) {
	above := []run{{}}
	if parent := filepath.Dir(dir); parent != dir {
		above = s.covering(parent)
	}
	for _, line := range s.byDir[dir] {
		if line.coversAll() {
			for _, outer := range above {
				runs, _ = addRun(runs, outer.with(line))
			}
		}
	}
	if runs == nil {
		return above
	}
	return runs
}

// addRun adds r unless runs has the same environment already, and returns its index.
func addRun(runs []run, r run) ([]run, int) {
	i := slices.IndexFunc(runs, func(other run) bool {
		return reflect.DeepEqual(other.env, r.env) && reflect.DeepEqual(other.vars, r.vars)
	})
	if i < 0 {
		return append(runs, r), len(runs)
	}
	return runs, i
}

// environment returns the process's environment as the run changes it.
func (r run) environment(process eval.Env) eval.Env {
	if len(r.env) == 0 {
		return process
	}
	env := maps.Clone(process)
	for name, value := range r.env {
		delete(env, name)
		if value != nil {
			env[name] = *value
		}
	}
	return env
}

// options returns vars as options of init, each passed through show. JSON that is not a string is also valid HCL.
func (r run) options(show func(item string) string) (words []string) {
	for _, name := range slices.Sorted(maps.Keys(r.vars)) {
		value := string(r.vars[name])
		_ = json.Unmarshal(r.vars[name], &value) // Anything but a string stays as it is.
		words = append(words, "-var="+show(name+"="+value))
	}
	return words
}

// givenEnv returns the environment in which a command on the directory alone would see this run. It is for printing.
func (r run) givenEnv() map[string]*string {
	if len(r.vars) == 0 {
		return r.env
	}
	const name = "TF_CLI_ARGS_init"
	options := text.Command(r.options(text.HideArgument)...)
	if own := r.env[name]; own != nil {
		options = strings.TrimSpace(*own + " " + options)
	}
	return merge(r.env, map[string]*string{name: &options})
}

// excludes reports whether a line leaves out the directory, or one above it.
func (s *stacks) excludes(path string) bool {
	if len(s.byDir) == 0 {
		return false
	}
	for dir, last := eval.RealPath(path), ""; dir != last; dir, last = filepath.Dir(dir), dir {
		if slices.ContainsFunc(s.byDir[dir], func(line stackLine) bool { return line.Exclude }) {
			return true
		}
	}
	return false
}
