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

// layers has the row of each folder in the diagram, counted from the top.
type layers map[string]int

// readLayers reads the page's first block of code, in which each line has its folders before a bar.
func readLayers(t *testing.T) layers {
	t.Helper()
	page, err := os.ReadFile("../../docs/internals/architecture.md")
	if err != nil {
		t.Fatal(err)
	}
	rows := layers{}
	for row, line := range strings.Split(strings.Split(string(page), "```")[1], "\n") {
		folders, _, _ := strings.Cut(line, "│")
		for folder := range strings.FieldsSeq(folders) {
			if _, err := os.Stat("../../" + folder); err != nil {
				t.Errorf("the diagram has %s: %v", folder, err)
			}
			rows[folder] = row
		}
	}
	return rows
}

func (l layers) rowOf(pkg string) (row int, found bool) {
	for ; pkg != "." && !found; pkg = path.Dir(pkg) {
		row, found = l[pkg]
	}
	return row, found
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
	visited := map[string]bool{}
	var search func(string) []string
	search = func(pkg string) []string {
		if visited[pkg] {
			return nil
		}
		if visited[pkg] = true; under(pkg, roots...) {
			return []string{pkg}
		}
		for _, imported := range g[pkg] {
			if rest := search(imported); rest != nil {
				return append([]string{pkg}, rest...)
			}
		}
		return nil
	}
	return search(pkg)
}

func TestImportsRunDownward(t *testing.T) {
	g, layers := readProduct(t), readLayers(t)
	for pkg, imports := range g {
		row, found := layers.rowOf(pkg)
		if !found {
			t.Errorf("the diagram has no folder that holds %s", pkg)
		}
		for _, imported := range imports {
			if other, ours := layers.rowOf(imported); ours && other < row {
				t.Errorf("%s imports %s, which is above it", pkg, imported)
			}
		}
	}
}

func TestOnlyMigrateImportsTheMigration(t *testing.T) {
	for pkg, imports := range readProduct(t) {
		for _, imported := range imports {
			if under(imported, "internal/migration") && !under(pkg, "internal/migration", "backend", "cmd/lockctl/internal/migrate") {
				t.Errorf("%s imports %s", pkg, imported)
			}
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
	forbid("backend/s3lock", "github.com/aws/aws-sdk-go-v2/service/dynamodb")
	for pkg := range g {
		forbid(pkg, "internal/testbed", "test")
		if under(pkg, "lock", "internal/protocol", "internal/state") {
			forbid(pkg, "github.com/aws")
		}
		if under(pkg, "lock", "backend") && pkg != "backend/tfconfig" {
			forbid(pkg, "github.com/hashicorp/hcl", "github.com/zclconf/go-cty")
		}
		forbid(pkg, "github.com/hashicorp/terraform-exec")
		if !under(pkg, "cmd") {
			forbid(pkg, "github.com/spf13")
		}
	}
}
