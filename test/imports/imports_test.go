// Package imports_test holds the import rules of docs/internals/architecture.md. It reads the
// source, so it covers the files of every operating system.
package imports_test

import (
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"testing"
)

const module = "github.com/statelock/statelock/"

// layers has the packages below the jobs, lowest first. Any other is a job, or if it is
// under cmd, a command.
var layers = [][]string{
	{"internal/text"},
	{"lock"},
	rules,
	{"internal/store/s3store", "internal/store/ddbstore", "internal/store/awscall", "internal/engine", "internal/migration/cutover", "internal/remedy"},
	{"backend/s3lock", "backend/ddblock", "backend/migrate"},
	{"backend"},
}

var rules = []string{"internal/protocol", "internal/state", "internal/record", "internal/retry", "internal/identity", "internal/store/memstore"}

func layerOf(pkg string) int {
	if i := slices.IndexFunc(layers, func(layer []string) bool { return slices.Contains(layer, pkg) }); i >= 0 {
		return i
	}
	if under(pkg, "cmd") {
		return len(layers) + 1
	}
	return len(layers)
}

// under reports whether pkg is one of the roots, or inside one.
func under(pkg string, roots ...string) bool {
	return slices.ContainsFunc(roots, func(root string) bool { return strings.HasPrefix(pkg+"/", root+"/") })
}

// A graph has each package's imports. This module's packages go by their folders.
type graph map[string][]string

// readProduct returns the graph of the library and lockctl, without their tests.
func readProduct(t *testing.T) graph {
	t.Helper()
	g, root := graph{}, os.DirFS("../..")
	visit := func(file string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.Name() == "testdata" || file == "internal/testbed":
			return fs.SkipDir
		case !strings.HasSuffix(file, ".go") || strings.HasSuffix(file, "_test.go"):
			return nil
		}
		parsed, err := parser.ParseFile(token.NewFileSet(), "../../"+file, nil, parser.ImportsOnly)
		if err != nil {
			return err
		}
		imports := g[path.Dir(file)]
		for _, spec := range parsed.Imports {
			imports = append(imports, strings.TrimPrefix(strings.Trim(spec.Path.Value, `"`), module))
		}
		slices.Sort(imports)
		g[path.Dir(file)] = slices.Compact(imports)
		return nil
	}
	for _, dir := range []string{"lock", "backend", "internal", "cmd"} {
		if err := fs.WalkDir(root, dir, visit); err != nil {
			t.Fatal(err)
		}
	}
	return g
}

// pathTo returns a chain of imports from pkg to a package under one of the roots, or nil.
func (g graph) pathTo(pkg string, roots ...string) []string {
	if under(pkg, roots...) {
		return []string{pkg}
	}
	for _, imported := range g[pkg] {
		if rest := g.pathTo(imported, roots...); rest != nil {
			return append([]string{pkg}, rest...)
		}
	}
	return nil
}

func TestImportsRunDownward(t *testing.T) {
	g := readProduct(t)
	for _, pkg := range slices.Concat(layers...) {
		if _, exists := g[pkg]; !exists {
			t.Errorf("%s is in layers, and does not exist", pkg)
		}
	}
	for pkg, imports := range g {
		for _, imported := range imports {
			if _, ours := g[imported]; ours && layerOf(imported) > layerOf(pkg) {
				t.Errorf("%s imports %s, which is above it; a package that layers does not list counts as a job", pkg, imported)
			}
		}
	}
}

func TestLockctlIsBuiltOnBackendAndBackendOnTheThreeLockers(t *testing.T) {
	g := readProduct(t)
	if g.pathTo("cmd/lockctl", "backend") == nil {
		t.Error("lockctl does not use backend")
	}
	for _, locker := range []string{"backend/s3lock", "backend/ddblock", "backend/migrate"} {
		if !slices.Contains(g["backend"], locker) {
			t.Errorf("backend does not import %s", locker)
		}
	}
}

func TestOnlyBackendAndTheStoresImportTheSDKOfS3OrDynamoDB(t *testing.T) {
	const services = "github.com/aws/aws-sdk-go-v2/service/"
	allowed := []string{"backend", "backend/s3lock", "backend/ddblock", "internal/store/s3store", "internal/store/ddbstore"}
	for pkg, imports := range readProduct(t) {
		for _, imported := range imports {
			if under(imported, services+"s3", services+"dynamodb") && !slices.Contains(allowed, pkg) {
				t.Errorf("%s imports %s; put the request in s3store or ddbstore", pkg, imported)
			}
		}
	}
}

func TestPackagesLinkNothingThatTheirUsersDoNotNeed(t *testing.T) {
	g := readProduct(t)
	forbid := func(pkg string, roots ...string) {
		if chain := g.pathTo(pkg, roots...); chain != nil {
			t.Errorf("forbidden imports: %s", strings.Join(chain, " -> "))
		}
	}
	for pkg := range g {
		forbid(pkg, "internal/testbed", "test")
		if slices.Contains(rules, pkg) || under(pkg, "lock") {
			forbid(pkg, "github.com/aws")
		}
		if under(pkg, "lock", "backend") && pkg != "backend/tfconfig" {
			forbid(pkg, "github.com/hashicorp/hcl", "github.com/zclconf/go-cty")
		}
		if !under(pkg, "cmd") {
			forbid(pkg, "github.com/spf13")
		}
	}
}
