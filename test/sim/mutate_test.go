//go:build long

package sim

import (
	"encoding/json"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// A build takes seconds, so one program has all the mutants. This variable names the one that is on.
const mutantVariable = "STATELOCK_MUTANT"

// A branch is code to insert at the start of a function. If its mutant is on, it runs a
// changed copy of that function's body and returns.
type branch struct {
	path, source string
	offset       int
	code         string
}

// branch fails the test unless the mutant's old text is there once, as code in a function.
func (m mutant) branch(t *testing.T) branch {
	t.Helper()
	path, err := filepath.Abs(filepath.Join("..", "..", "internal", m.file))
	if err != nil {
		t.Fatal(err)
	}
	content, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	source := string(content)
	if n := strings.Count(source, m.old); n != 1 {
		t.Fatalf("%q stands %d times in internal/%s, not once: bring this mutant up to date", m.old, n, m.file)
	}
	before, _, _ := strings.Cut(source, m.old)
	if line := before[strings.LastIndex(before, "\n")+1:]; strings.Contains(line, "//") {
		t.Fatalf("%q stands only in a comment of internal/%s: bring this mutant up to date", m.old, m.file)
	}
	file, err := parser.ParseFile(token.NewFileSet(), path, source, 0)
	if err != nil {
		t.Fatal(err)
	}
	offset := func(p token.Pos) int { return int(p - file.FileStart) }
	for _, declaration := range file.Decls {
		f, ok := declaration.(*ast.FuncDecl)
		if !ok || len(before) < offset(f.Body.Pos()) || len(before) >= offset(f.End()) {
			continue
		}
		resultsAndBody := strings.Replace(source[offset(f.Type.Params.End()):offset(f.End())], m.old, m.new, 1)
		call := "return func() " + resultsAndBody + "()"
		if f.Type.Results == nil {
			call = "func() " + resultsAndBody + "(); return"
		}
		return branch{path, source, offset(f.Body.Lbrace) + 1, fmt.Sprintf("if mutantOn == %q { %s };", m.name, call)}
	}
	t.Fatalf("%q stands in no function of internal/%s: bring this mutant up to date", m.old, m.file)
	return branch{}
}

// mutatedFiles returns the text of each file that the mutants change or add, by its path.
func mutatedFiles(t *testing.T) map[string]string {
	var branches []branch
	files := map[string]string{}
	for _, m := range mutants {
		b := m.branch(t)
		branches, files[b.path] = append(branches, b), b.source
		dir := filepath.Dir(b.path)
		files[filepath.Join(dir, "mutant.go")] = fmt.Sprintf(`package %s; import "os"; var mutantOn = os.Getenv(%q)`, filepath.Base(dir), mutantVariable)
	}
	// Inserting from the end keeps the other offsets right.
	slices.SortStableFunc(branches, func(a, b branch) int { return b.offset - a.offset })
	for _, b := range branches {
		files[b.path] = files[b.path][:b.offset] + b.code + files[b.path][b.offset:]
	}
	return files
}

// buildWithMutants returns the path of this package's test program, built on the mutated files.
func buildWithMutants(t *testing.T) string {
	dir := t.TempDir()
	write := func(name string, content []byte) string {
		path := filepath.Join(dir, name)
		if err := os.WriteFile(path, content, 0o600); err != nil {
			t.Fatal(err)
		}
		return path
	}
	replacements := map[string]string{}
	for path, text := range mutatedFiles(t) {
		replacements[path] = write(filepath.Base(filepath.Dir(path))+"-"+filepath.Base(path), []byte(text))
	}
	overlay, err := json.Marshal(map[string]map[string]string{"Replace": replacements})
	if err != nil {
		t.Fatal(err)
	}
	program := filepath.Join(dir, "mutants.exe")
	build := exec.CommandContext(t.Context(), "go", "test", "-c", "-o", program, "-overlay", write("overlay.json", overlay), "-vet=off", ".")
	if out, err := build.CombinedOutput(); err != nil {
		t.Fatalf("a mutant no longer compiles: bring it up to date\n%s", out)
	}
	return program
}
