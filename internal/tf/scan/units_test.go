package scan

import (
	"fmt"
	"io/fs"
	"os"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/statelock/statelock/internal/testbed"
	"github.com/statelock/statelock/internal/testbed/tftest"
)

func pathsUnder(t *testing.T, root string) (paths []string) {
	t.Helper()
	testbed.Must(t, fs.WalkDir(os.DirFS(root), ".", func(path string, _ fs.DirEntry, err error) error {
		paths = append(paths, path)
		return err
	}))
	return paths
}

func TestAScanReadsDependenciesAndLeavesNothingBehind(t *testing.T) {
	tftest.UseTerragrunt(t)
	state := files{"state": `{"version": 4, "serial": 1, "lineage": "l", "outputs": {"key": {"value": "from-d", "type": "string"}}}`}.Write(t, t.TempDir())
	root := files{
		"app/terragrunt.hcl": "dependency \"d\" {\n config_path = \"../d\"\n}\n" +
			tftest.RemoteState(tftest.Generating("overwrite"), `bucket = "b"`, "key = dependency.d.outputs.key"),
		"app/main.tf":      "",
		"d/terragrunt.hcl": `download_dir = "${get_terragrunt_dir()}/own-cache"`,
		"d/main.tf":        fmt.Sprintf("terraform {\n backend \"local\" {\n path = %q\n }\n}\n", state+"/state"),
	}.Write(t, t.TempDir())
	temporary := t.TempDir()
	t.Setenv("TMPDIR", temporary)
	before := pathsUnder(t, root)
	found, problems, err := scanOne(t.Context(), root, Options{})
	if err != nil || len(problems) > 0 || len(found) != 1 || found[0].Key != "from-d" {
		t.Errorf("got %+v, %v, %v", found, problems, err)
	}
	if after, left := pathsUnder(t, root), pathsUnder(t, temporary); !slices.Equal(after, before) || len(left) > 1 {
		t.Errorf("the tree has %q, and the temporary directory %q", after, left)
	}
}

func TestUnitsAreRenderedAtOnceAndCounted(t *testing.T) {
	tftest.UseTerragrunt(t)
	// Neither render can end until the other has begun.
	meet := func(own, other string) string {
		return fmt.Sprintf(`locals { met = run_cmd("sh", "-c", "touch ../%s.here; until [ -e ../%s.here ]; do sleep 0.1; done") }`, own, other) + "\n" +
			tftest.RemoteState("", `bucket = "b"`, fmt.Sprintf("key = %q", own)) + "terraform {\n source = \"../modules//app\"\n}\n"
	}
	var counted atomic.Int64
	wantStates(t, files{
		"a/terragrunt.hcl":         meet("a", "b"),
		"b/terragrunt.hcl":         meet("b", "a"),
		"modules/app/main.tf":      tftest.Block(),
		"modules/unused/main.tf":   tftest.Block(),
		"new/terragrunt.stack.hcl": "",
	}, Options{Rendering: func(units int) func() {
		testbed.Equal(t, "units", units, 2)
		return func() { counted.Add(1) }
	}}, []string{"a b/a", "b b/b"}, "modules/unused/main.tf:2: the backend has no bucket", "new/terragrunt.stack.hcl: its units have not been generated")
	testbed.Equal(t, "units counted", counted.Load(), 2)
}

func TestScanAsksTerragruntForUnitsButNotTheirParents(t *testing.T) {
	tftest.UseTerragrunt(t)
	root := files{
		"terragrunt.hcl":     tftest.RemoteState("", `bucket = "b"`, `key = "${path_relative_to_include()}/state"`, `dynamodb_table = "t"`),
		"app/terragrunt.hcl": "\ninclude {\n path = find_in_parent_folders()\n}\n",
		"app/main.tf":        tftest.Block(),
		"bad/terragrunt.hcl": "}",
	}.Write(t, t.TempDir())
	wantScan(t, root,
		[]string{"app/terragrunt.hcl:2 terragrunt b/app/state prefix=env: workspace= table=t lockfile=false"},
		[]string{"bad/terragrunt.hcl:1: terragrunt render failed"})
}
