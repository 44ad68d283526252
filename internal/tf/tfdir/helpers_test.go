package tfdir

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/statelock/statelock/internal/testbed"
)

func TestMain(m *testing.M) { os.Exit(testbed.Main(m)) }

// files holds contents by relative path.
type files map[string]string

func (f files) write(t testing.TB, dir string) string {
	t.Helper()
	for name, contents := range f {
		path := filepath.Join(dir, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(contents), 0o600)); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

// block writes a backend block on line 2, with one argument a line from line 3.
func block(arguments ...string) string {
	return "terraform {\n  backend \"s3\" {\n" + strings.Join(arguments, "\n") + "\n  }\n}\n"
}

// keyed is a whole block with its key on line 3, and more arguments from line 6.
func keyed(key string, more ...string) string {
	return block(append([]string{"key = " + key, `bucket = "b"`, "use_lockfile = true"}, more...)...)
}

func mustLoad(t *testing.T, opts Options) Backend {
	t.Helper()
	b, err := Load(t.Context(), opts)
	if err != nil {
		t.Fatal(err)
	}
	return b
}

func wantProblem(t *testing.T, err error, parts ...string) {
	t.Helper()
	if _, ok := errors.AsType[Problem](err); !ok {
		t.Fatalf("got %v, want a Problem with %q", err, parts)
	}
	for _, part := range parts {
		if !strings.Contains(err.Error(), part) {
			t.Errorf("%q lacks %q", err, part)
		}
	}
}

func wantWarning(t *testing.T, b Backend, part string) {
	t.Helper()
	if !strings.Contains(strings.Join(b.Warnings, "\n"), part) {
		t.Errorf("warnings %q lack %q", b.Warnings, part)
	}
}
