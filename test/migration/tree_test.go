package migration_test

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/statelock/statelock/internal/testbed"
	"github.com/statelock/statelock/internal/testbed/clients"
	"github.com/statelock/statelock/internal/testbed/tools"
)

type edit struct {
	File    string `json:"file"`
	Line    int    `json:"line"`
	Edit    string `json:"edit"`
	Outcome string `json:"outcome"`
	Reason  string `json:"reason"`
}

// onTree runs lockctl migrate VERB -r . in the fleet's directory.
func (f *fleet) onTree(code int, verb string, args ...string) clients.Result {
	f.Helper()
	return f.run(code, f.lockctl(append([]string{"migrate", verb, "-r", "."}, args...)...))
}

// edits runs edit, and gives each as "FILE:LINE EDIT OUTCOME". It also returns the reasons.
func (f *fleet) edits(code int, args ...string) (lines []string, reasons string) {
	f.Helper()
	for _, e := range testbed.DecodeJSON[[]edit](f, f.onTree(code, "edit", append(args, "--yes", "--json")...).Stdout) {
		lines, reasons = append(lines, fmt.Sprintf("%s:%d %s %s", e.File, e.Line, e.Edit, e.Outcome)), reasons+e.Reason+"\n"
	}
	return lines, reasons
}

func (f *fleet) wantEdits(code int, want ...string) (reasons string) {
	f.Helper()
	got, reasons := f.edits(code)
	f.wantLines(got, want...)
	return reasons
}

func (f *fleet) read(name string) string {
	f.Helper()
	content, err := os.ReadFile(filepath.Join(f.dir, name))
	testbed.Must(f, err)
	return string(content)
}

// withTerragrunt puts it on lockctl's PATH. A request that lost its endpoint must not reach AWS.
func (f *fleet) withTerragrunt() {
	f.Env = append(f.Env, "PATH="+filepath.Dir(tools.Path(f, tools.Terragrunt))+string(os.PathListSeparator)+os.Getenv("PATH"),
		"HOME="+f.TempDir(), "HTTPS_PROXY="+testbed.ClosedEndpoint())
}

// secondBucket returns a fleet on another bucket, with the same table and directory.
func (f *fleet) secondBucket() *fleet {
	other := *f
	other.Bucket = f.Servers.Bucket(f)
	return &other
}

const (
	partialBlock = "terraform {\n  backend \"s3\" {}\n}\n"
	includeRoot  = "include \"root\" {\n  path = find_in_parent_folders(\"root.hcl\")\n}\n"
	// offline keeps a client from asking AWS who it is.
	offline = "region = \"" + testbed.Region + "\"\nuse_path_style = true\nskip_credentials_validation = true\nskip_requesting_account_id = true\nskip_metadata_api_check = true"
)

// declareUnits writes live/dev/db and live/prod/db, whose buckets differ. Their locks begin on line 6 of root.hcl.
func (f *fleet) declareUnits(prod *fleet, locks string) {
	f.withTerragrunt()
	f.write("root.hcl", fmt.Sprintf(`remote_state {
  backend = "s3"
  config = {
    bucket = { dev = %q, prod = %q }[split("/", path_relative_to_include())[1]]
    key = "db.tfstate"
    %s
%s
  }
}
`, f.Bucket, prod.Bucket, locks, offline))
	for _, stage := range []string{"dev", "prod"} {
		f.write("live/"+stage+"/db/terragrunt.hcl", includeRoot)
		f.write("live/"+stage+"/db/backend.tf", partialBlock)
	}
}

func TestASealCoversEveryWorkspaceOfABackendOrNamesWhatItLeftOut(t *testing.T) {
	f := newFleet(t)
	f.healthy("team/app.tfstate", "env:/eu/team/app.tfstate", "env:/eu/team/new.tfstate", "other/db.tfstate", "env:/eu/other/db.tfstate")
	f.declare("app", "team/app.tfstate", dual)
	f.declare("new", "team/new.tfstate", dual)
	f.declare("db", "other/db.tfstate", dual)

	team := []string{"env:/eu/team/app.tfstate changed", "env:/eu/team/new.tfstate changed", "team/app.tfstate changed", "team/new.tfstate changed"}
	f.wantLines(f.outcomes(0, "seal", "team/", "--config", ".", "--yes"), team...)
	f.wantLines(f.outcomes(0, "unseal", "team/", "--config", ".", "--yes"), team...)

	testbed.WantText(f, f.migrate(1, "seal", "other/db.tfstate", "--config", ".", "--yes").Stderr, "left out env:/eu/other/db.tfstate")
	f.wantLines(verdicts(f.status(0, "other/db.tfstate", "--config", ".")), "other/db.tfstate none sealed not-yet")
	testbed.WantText(f, f.migrate(1, "seal", "env:/eu/", "--config", ".", "--yes").Stderr, "left out team/app.tfstate", "2 workspaces")
}

func TestALineThatServesAnUnsealedBucketIsNamedAndKept(t *testing.T) {
	testbed.OnlyLong(t)
	f := newFleet(t)
	prod := f.secondBucket()
	f.declareUnits(prod, dual)
	f.healthy("db.tfstate")
	prod.healthy("db.tfstate")
	f.migrate(0, "seal", "", "--yes")

	dev := f.status(0, "", "--config", ".")
	f.wantLines(verdicts(dev), "db.tfstate none sealed not-yet")
	testbed.WantText(f, dev[0].Advice, "not yet", "root.hcl:6", prod.URL("db.tfstate"))
	testbed.WantText(f, f.run(0, f.lockctl("migrate", "status", "live/dev/db")).Stdout, "not-yet (root.hcl:6)", "outside")
	testbed.WantText(f, f.wantEdits(0, "root.hcl:6 remove-table not-yet"), prod.URL("db.tfstate")+", which is not sealed")
	testbed.WantText(f, f.run(0, f.lockctl("migrate", "edit", "-r", "live/dev", "--yes")).Stderr, "root.hcl:6: not yet", "outside")

	f.declareUnits(prod, lockfileOnly)
	prod.Env = f.Env
	prod.wantLines(verdicts(prod.status(3, "", "--config", ".")), "db.tfstate matches unsealed seal")
	testbed.WantText(f, f.onTree(3, "status", "--table", f.Table).Stdout, prod.Bucket, "live/prod/db", "unsealed")
}

func TestALineThatAUnitGeneratesOrComputesIsTracedToItsFile(t *testing.T) {
	testbed.OnlyLong(t)
	f := newFleet(t)
	prod := f.secondBucket()
	f.declareUnits(prod, dual)
	f.write("text/main.tf", "")
	f.write("text/terragrunt.hcl", fmt.Sprintf("generate \"b\" {\npath = \"b.tf\"\nif_exists = \"overwrite\"\ncontents = <<E\nterraform {\nbackend \"s3\" {\n"+
		"%s\nbucket = %q\nkey = \"text.tfstate\"\n%s\n}\n}\nE\n}\n", tableOnly, f.Bucket, offline))
	f.migrate(0, "seal", "db.tfstate", "--config", ".", "--yes")
	reasons := f.wantEdits(1, "root.hcl:6 remove-table not-yet", "text/terragrunt.hcl:7 add-lockfile by-hand", "text/terragrunt.hcl:7 remove-table not-yet")
	testbed.WantText(f, reasons, prod.URL("db.tfstate"), "Terragrunt generates")

	f.write("live/prod/db/terragrunt.hcl", fmt.Sprintf("remote_state {\n backend = \"s3\"\n config = merge({ bucket = %q, key = \"own.tfstate\", region = \"us-east-1\" }, "+
		"{ dynamodb_table = \"TABLE\" })\n}\n", prod.Bucket))
	testbed.Must(f, os.RemoveAll(filepath.Join(f.dir, "text")))
	reasons = f.wantEdits(1, "live/prod/db/terragrunt.hcl:3 add-lockfile by-hand", "live/prod/db/terragrunt.hcl:3 remove-table not-yet", "root.hcl:6 remove-table not-yet")
	testbed.WantText(f, reasons, "may also serve "+prod.URL("own.tfstate"))

	testbed.Must(f, os.RemoveAll(filepath.Join(f.dir, "live/prod")))
	f.write("root.hcl", strings.Replace(f.read("root.hcl"), `"db.tfstate"`, "local.key", 1)+"locals {\nkey = get_env(\"KEY\", \"db.tfstate\")\n}\n")
	testbed.WantText(f, f.wantEdits(1, "root.hcl:6 remove-table by-hand"), "environment variable KEY")
}

func TestEditMakesOnlyTheEditsThatAreSafeNow(t *testing.T) {
	f := newFleet(t)
	f.healthy("a.tfstate", "env:/eu/a.tfstate", "old.tfstate", "foreign.tfstate")
	f.declare("a", "a.tfstate", tableOnly+" # keep me")
	f.declare("old", "old.tfstate", tableOnly)
	f.write("old/versions.tf", "terraform {\n  required_version = \"~> 1.5.0\"\n}\n")
	f.declareReader("a", "foreign.tfstate", tableOnly+"\nregion = \"us-east-1\"")
	testbed.Must(f, os.Chmod(filepath.Join(f.dir, "a/backend.tf"), 0o440))
	before := f.read("a/backend.tf")

	f.resetLogs()
	testbed.WantText(f, f.onTree(1, "edit", "--dry-run").Stdout, "--- a/backend.tf", "+use_lockfile")
	testbed.WantText(f, f.onTree(2, "edit").Stderr, "--yes")
	f.run(2, f.lockctl("migrate", "edit"))
	wantEqual(f, f.read("a/backend.tf"), before)
	reasons := f.wantEdits(1, "a/backend.tf:6 add-lockfile changed", "a/backend.tf:6 remove-table not-yet", "a/read.tf:6 remove-table not-yet",
		"old/backend.tf:6 add-lockfile by-hand", "old/backend.tf:6 remove-table not-yet")
	testbed.WantText(f, reasons, "required_version at old/versions.tf:2")
	f.wantNoWrites()

	f.run(0, f.lockctl("migrate", "seal", "a", "--workspace", "default", "--yes"))
	got, _ := f.edits(1, "--workspace", "default")
	wantEqual(f, got[0], "a/backend.tf:6 remove-table not-yet")

	f.onTree(0, "seal", "--yes")
	wantEqual(f, f.sealed("foreign.tfstate"), false)
	f.migrate(0, "seal", "foreign.tfstate", "--yes")
	f.wantEdits(1, "a/backend.tf:6 remove-table changed", "a/read.tf:6 remove-table changed",
		"old/backend.tf:6 add-lockfile by-hand", "old/backend.tf:6 remove-table not-yet")
	testbed.WantText(f, f.read("a/backend.tf"), "# keep me\nuse_lockfile")
	info, err := os.Stat(filepath.Join(f.dir, "a/backend.tf"))
	testbed.Must(f, err)
	wantEqual(f, info.Mode().Perm(), 0o440)
}

func TestAFileThatAnUnresolvedOrLinkedBackendMayShareKeepsItsTable(t *testing.T) {
	f := newFleet(t)
	f.write("common.hcl", fmt.Sprintf("bucket = %q\nregion = \"us-east-1\"\n%s\n", f.Bucket, dual))
	f.write("known/main.tf", "terraform {\nbackend \"s3\" {\nkey = \"known.tfstate\"\n}\n}\n")
	f.write("scripted/main.tf", partialBlock)
	f.declare("whole", "whole.tfstate", dual)
	const files = "--backend-files=common.hcl"

	testbed.WantText(f, f.onTree(1, "seal", files, "--yes").Stderr, "2 sealed", "incomplete")
	got, reasons := f.edits(1, files)
	f.wantLines(got, "common.hcl:3 remove-table not-yet", "whole/backend.tf:6 remove-table changed")
	testbed.WantText(f, reasons, "scripted, which is unresolved")
	if shown := f.onTree(1, "status", files).Stdout; strings.Contains(shown, "drop-table") || !strings.Contains(shown, "check-rest") {
		t.Errorf("an incomplete tree is called ready to drop: %s", shown)
	}

	f.write("stacks.jsonl", `{"dir": "scripted", "backend_config": ["../linked.hcl", "key=scripted.tfstate"]}`)
	testbed.Must(f, os.Symlink("common.hcl", filepath.Join(f.dir, "linked.hcl")))
	got, _ = f.edits(0, files, "--stacks=stacks.jsonl")
	f.wantLines(got, "common.hcl:3 remove-table not-yet")
	f.onTree(0, "seal", files, "--stacks=stacks.jsonl", "--yes")
	got, _ = f.edits(0, files, "--stacks=stacks.jsonl")
	f.wantLines(got, "common.hcl:3 remove-table changed")
	wantEqual(f, f.read("linked.hcl"), f.read("common.hcl"))
}

func TestOneBucketThatFailsHidesNoOtherAndStopsItsOwnEdit(t *testing.T) {
	f := newFleet(t)
	gone := *f
	gone.Bucket = "no-such-bucket"
	gone.declare("gone", "a.tfstate", dual)
	f.declare("a", "a.tfstate", dual)
	f.declare("b", "b.tfstate", dual)
	f.stale("a.tfstate")
	f.healthy("b.tfstate")

	shown := f.onTree(1, "status")
	testbed.WantText(f, shown.Output, "stale-digest", "s3://no-such-bucket (gone)", "Part of the tree was not checked")
	f.shell(regexp.MustCompile(`lockctl migrate seal.*`).FindString(shown.Stdout) + " --yes")
	wantEqual(f, []bool{f.sealed("a.tfstate"), f.sealed("b.tfstate")}, []bool{false, true})
	testbed.WantText(f, f.onTree(1, "repair", "--yes").Stdout, f.Bucket+"  a.tfstate  a ", "repaired")
	f.onTree(1, "seal", "--yes")
	f.wantEdits(1, "a/backend.tf:6 remove-table changed", "b/backend.tf:6 remove-table changed", "gone/backend.tf:6 remove-table not-yet")
	testbed.WantText(f, f.onTree(1, "unseal", "--yes").Stderr, "name it with --table")
	testbed.WantText(f, f.onTree(1, "unseal", "--yes", "--table", f.Table).Stderr, "2 unsealed")
}
