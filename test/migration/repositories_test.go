package migration_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/statelock/statelock/internal/testbed"
	"github.com/statelock/statelock/internal/testbed/clients"
)

// exampleFleet copies a repository from testdata. Its table pear-locks becomes the fleet's, and its
// buckets pear-state and pear-dev the fleet's bucket. Use sibling for its other buckets.
func exampleFleet(t *testing.T, name string) *fleet {
	f := newFleet(t)
	f.withTerragrunt()
	f.Bucket = f.bucketNamed(f.Bucket + "-dev")
	names := strings.NewReplacer("pear-locks", f.Table, "pear-state", f.Bucket, "pear-", strings.TrimSuffix(f.Bucket, "dev"))
	source := os.DirFS(filepath.Join("testdata", name))
	testbed.Must(t, fs.WalkDir(source, ".", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			var content []byte
			content, err = fs.ReadFile(source, path)
			f.write(path, names.Replace(string(content)))
		}
		return err
	}))
	return f
}

func (f *fleet) bucketNamed(name string) string {
	_, err := f.Servers.S3.S3Client(f).CreateBucket(f.Context(), &s3.CreateBucketInput{Bucket: &name})
	testbed.Must(f, err)
	return name
}

// sibling returns a fleet on the example's bucket pear-SUFFIX.
func (f *fleet) sibling(suffix string) *fleet {
	other := *f
	other.Bucket = f.bucketNamed(strings.TrimSuffix(f.Bucket, "dev") + suffix)
	return &other
}

func (f *fleet) list(code int, args ...string) clients.Result {
	f.Helper()
	return f.run(code, f.lockctl(append([]string{"list", "-r", "."}, args...)...))
}

func (f *fleet) wantNoText(output string, unwanted string) {
	f.Helper()
	if strings.Contains(output, unwanted) {
		f.Errorf("%q is in:\n%s", unwanted, output)
	}
}

func TestABucketThatTheEnvironmentChoosesIsNeverCalledFree(t *testing.T) {
	f := exampleFleet(t, "terragrunt-env-per-dir")
	prod := f.sibling("prod")
	prod.lockInTable("prod/web/s.tfstate", "the-id")
	f.Env = append(f.Env, "STAGE=dev")

	said := f.list(1, "--exit-code").Stderr
	testbed.WantText(f, said, "STAGE chooses the bucket", `{"dir":"dev/web","env":{"STAGE":"VALUE"}}`)
	f.wantNoText(said, "no locks")
	f.wantNoText(f.onTree(1, "seal", "--dry-run").Stderr, "next, remove")

	f.write("stacks.jsonl", `{"dir": "dev", "env": {"STAGE": "dev"}}`+"\n"+`{"dir": "prod", "env": {"STAGE": "prod"}}`)
	testbed.WantText(f, f.list(3, "--exit-code", "--stacks=stacks.jsonl").Stdout, prod.Bucket+"/prod/web/s.tfstate")

	// A command that is advised for one state reaches it, whatever the shell's own STAGE is.
	prod.unlock("prod/web/s.tfstate")
	prod.stale("prod/web/s.tfstate")
	for _, s := range decode[[]status](f, f.onTree(3, "status", "--stacks=stacks.jsonl", "--json")) {
		if _, command, isAdvised := strings.Cut(s.Advice, "run: "); isAdvised {
			f.shell(`PATH="$(dirname "$0"):$PATH" ` + command + " --yes")
		}
	}
	wantEqual(f, prod.digest("prod/web/s.tfstate"), sum(bodyOf("prod/web/s.tfstate")))
}

func TestTerragruntsOwnReasonIsShown(t *testing.T) {
	f := exampleFleet(t, "terragrunt-error-text")
	testbed.WantText(f, f.list(1).Stderr, "root.hcl:4", "Required environment variable STAGE")
}

func TestAFileThatUnitsIncludeIsNoUnit(t *testing.T) {
	f := exampleFleet(t, "parent-terragrunt-fails")
	f.wantEdits(0, "terragrunt.hcl:10 add-lockfile changed", "terragrunt.hcl:10 remove-table not-yet")
	f.onTree(0, "seal", "--yes")
	f.wantEdits(0, "terragrunt.hcl:10 remove-table changed")
}

func TestATemplateCanBeExcluded(t *testing.T) {
	f := exampleFleet(t, "template-dir")
	testbed.WantText(f, f.list(1, "--stacks=stacks.jsonl").Stderr, "skeleton", "--exclude")
	testbed.WantText(f, f.list(0, "--stacks=stacks.jsonl", "--exclude", "skeleton").Stderr, "2 backends")
	testbed.WantText(f, f.onTree(0, "status", "--stacks=stacks.jsonl", "--exclude", "skeleton").Stdout, "edit -r . --exclude skeleton")
}

func TestAnUnresolvedReaderThatNamesNoTableIsAWarning(t *testing.T) {
	f := exampleFleet(t, "reader-with-variable")
	testbed.WantText(f, f.onTree(0, "status").Stderr, "names no table", "var.peer")
	f.write("main.tf", strings.Replace(f.read("main.tf"), "var.peer", "var.peer\n"+tableOnly, 1))
	f.onTree(1, "status")
}

func TestAStacksLineIsTheBackendOfADirectoryThatHasNone(t *testing.T) {
	f := exampleFleet(t, "generated-backend")
	f.lockInTable("web.tfstate", "the-id")
	testbed.WantText(f, f.list(0, "--stacks=stacks.jsonl").Stdout, "web.tfstate")

	f.unlock("web.tfstate")
	f.stale("web.tfstate")
	_, command, _ := strings.Cut(decode[[]status](f, f.onTree(3, "status", "--stacks=stacks.jsonl", "--json"))[0].Advice, "run: ")
	f.shell(command + " --yes")
	wantEqual(f, f.digest("web.tfstate"), sum(bodyOf("web.tfstate")))
}

func TestABackendMayCallOneAndReadTheWorkspace(t *testing.T) {
	f := exampleFleet(t, "tofu-one")
	blue := f.sibling("blue")
	f.Env = append(f.Env, "TF_VAR_tier=blue")
	testbed.WantText(f, f.run(0, f.lockctl("show")).Stdout, blue.URL("web.tfstate"))
}

func TestEditLeavesAStackThatItsClientWouldReject(t *testing.T) {
	f := exampleFleet(t, "role-arn-edit")
	before := f.read("main.tf")
	testbed.WantText(f, f.wantEdits(1, "main.tf:6 add-lockfile by-hand", "main.tf:6 remove-table not-yet"), "role_arn", "assume_role")
	wantEqual(f, f.read("main.tf"), before)
}

func TestEditSaysOnceThatTheScriptMustChange(t *testing.T) {
	f := exampleFleet(t, "stacks-edit-advice")
	line := f.read("stacks.jsonl")
	f.write("stacks.jsonl", line+strings.Replace(line, "web.tfstate", "other.tfstate", 1))
	said := f.onTree(1, "edit", "--stacks=stacks.jsonl").Stderr
	wantEqual(f, strings.Count(said, "the script that calls init must add use_lockfile = true for 2 lines"), 1)
	f.wantNoText(said, "stacks.jsonl:1")
}

func TestABackendThatNeverLocksIsWarnedOfAndGetsALockfile(t *testing.T) {
	f := exampleFleet(t, "no-lock-loop")
	testbed.WantText(f, f.list(0).Stderr, "never locks", "main.tf:2")
	f.wantLines(verdicts(decode[[]status](f, f.onTree(0, "status", "--json"))), "a.tfstate none add-lockfile")
	f.wantEdits(0, "main.tf:4 add-lockfile changed")
	testbed.WantText(f, f.read("main.tf"), "use_lockfile = true")
	f.wantNoText(f.list(0).Stderr, "never locks")
}

func TestABackendWithOnlyALockfileNeedsNoTableForItsStatus(t *testing.T) {
	f := exampleFleet(t, "already-migrated")
	f.put("a.tfstate", bodyOf("a.tfstate"))
	f.lockInBucket("env:/eu/a.tfstate", "the-id")
	f.wantLines(verdicts(decode[[]status](f, f.onTree(0, "status", "--json"))), "a.tfstate none done", "env:/eu/a.tfstate none locked done")
	testbed.WantText(f, f.run(0, f.lockctl("migrate", "status")).Stdout, "only a lockfile")
}
