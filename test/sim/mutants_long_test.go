//go:build long

package sim

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func init() { long = true }

// A build takes seconds, so one program has all the mutants. This variable names the one that is on.
const mutantVariable = "STATELOCK_MUTANT"

func TestRemovingASafeguardIsCaught(t *testing.T) {
	program := buildWithMutants(t)
	for _, m := range mutants {
		t.Run(m.name, func(t *testing.T) {
			cmd := exec.CommandContext(t.Context(), program, "-test.run", "^"+m.test+"$", "-test.timeout", "10m", "-promise", string(m.breaks))
			cmd.Env = append(os.Environ(), mutantVariable+"="+m.name)
			out, err := cmd.CombinedOutput()
			for line := range strings.Lines(string(out)) {
				if err != nil && strings.Contains(line, "broke "+string(m.breaks)+":") {
					t.Log(strings.TrimSpace(line))
					return
				}
			}
			t.Errorf("%s did not find a breach of %s (%v):\n%s", m.test, m.breaks, err, out)
		})
	}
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
	build := exec.CommandContext(t.Context(), "go", "test", "-c", "-tags", "long", "-o", program, "-overlay", write("overlay.json", overlay), "-vet=off", ".")
	if out, err := build.CombinedOutput(); err != nil {
		t.Fatalf("a mutant no longer compiles: bring it up to date\n%s", out)
	}
	return program
}
