package scan

import (
	"context"
	"os"
	"testing"

	"github.com/statelock/statelock/internal/testbed"
	"github.com/statelock/statelock/internal/testbed/tftest"
)

func TestMain(m *testing.M) { os.Exit(testbed.Main(m)) }

type files = tftest.Files

var (
	right = tftest.Keyed(`"right"`)
	wrong = tftest.Keyed(`"wrong"`)
)

// scanOne scans one root.
func scanOne(ctx context.Context, root string, opts Options) ([]Declaration, []Problem, error) {
	found, err := Scan(ctx, []string{root}, opts)
	return found.Declarations, found.Problems, err
}
