package tfdir

import (
	"os"
	"strings"
	"testing"

	"github.com/statelock/statelock/internal/testbed"
	"github.com/statelock/statelock/internal/testbed/tftest"
)

func TestMain(m *testing.M) { os.Exit(testbed.Main(m)) }

func mustLoad(t *testing.T, opts Options) Backend {
	t.Helper()
	b, err := Load(t.Context(), opts)
	if err != nil {
		t.Fatal(err)
	}
	return b
}

func wantWarning(t *testing.T, b Backend, part string) {
	t.Helper()
	if !strings.Contains(strings.Join(b.Warnings, "\n"), part) {
		t.Errorf("warnings %q lack %q", b.Warnings, part)
	}
}

type files = tftest.Files
