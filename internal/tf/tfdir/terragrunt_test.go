package tfdir

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/statelock/statelock/internal/testbed"
	"github.com/statelock/statelock/internal/testbed/clients"
	"github.com/statelock/statelock/internal/testbed/tftest"
)

// rootOn is a root.hcl for the shared MinIO.
func rootOn(t *testing.T, bucket string) string {
	t.Helper()
	servers := testbed.Shared(t)
	for _, variable := range servers.Env() {
		if name, value, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "AWS_") {
			t.Setenv(name, value)
		}
	}
	return tftest.RemoteState(tftest.Generating("overwrite"),
		fmt.Sprintf("bucket = %q\n endpoints = { s3 = %q }", bucket, servers.S3.Endpoint),
		`key = "${path_relative_to_include()}/state"`, `region = "us-east-1"`, "use_lockfile = true", "use_path_style = true",
		"skip_credentials_validation = true", "skip_requesting_account_id = true",
		"skip_bucket_versioning = true", `s3_bucket_tags = { a = "b" }`)
}

func TestAUnitsKeyIsFoundWhereverItIsWritten(t *testing.T) {
	tftest.UseTerragrunt(t)
	own := func(key string) string { return tftest.RemoteState("", `bucket = "b"`, "key = "+key) }
	for name, f := range map[string]files{
		"over a partial block": {"terragrunt.hcl": tftest.RemoteState("", `key = "right"`), "main.tf": wrong},
		"generate":             {"terragrunt.hcl": tftest.Generate("overwrite", right), "backend.tf": wrong},
		"generate skips":       {"terragrunt.hcl": tftest.Generate("skip", wrong), "backend.tf": right},
		"remote_state skips":   {"terragrunt.hcl": tftest.RemoteState(tftest.Generating("skip"), `key = "wrong"`), "backend.tf": right},
		"source and inputs":    {"terragrunt.hcl": "terraform {\n source = \"./m//s\"\n}\ninputs = { v = \"right\" }", "m/s/main.tf": tftest.Keyed("var.v") + tftest.Variable},
		"run_cmd prints":       {"terragrunt.hcl": own(`run_cmd("echo", "right")`)},
		"mocks elsewhere":      {"terragrunt.hcl": own(`"right"`) + dependencyOn(`mock_outputs = { x = "m" }`) + "inputs = { x = dependency.d.outputs.x }", "d/terragrunt.hcl": "", "d/main.tf": "", "main.tf": ""},
		"extra_arguments": {"terragrunt.hcl": own(`"wrong"`) +
			"terraform {\n extra_arguments \"x\" {\n commands = [\"init\"]\n arguments = [\"-backend-config=key=right\"]\n }\n}\n"},
	} {
		t.Run(name, func(t *testing.T) {
			if b := mustLoad(t, Options{Dir: f.Write(t, t.TempDir())}); b.Config.Bucket != "b" || b.Config.Key != "right" {
				t.Errorf("got %s/%s", b.Config.Bucket, b.Config.Key)
			}
		})
	}
}

func dependencyOn(mocks string) string {
	return "dependency \"d\" {\n config_path = \"./d\"\n" + mocks + "\n}\n"
}

func TestAUnitInDoubtIsAnError(t *testing.T) {
	tftest.UseTerragrunt(t)
	dependent := tftest.RemoteState("", `bucket = "b"`, `key = "k"`, "dynamodb_table = dependency.d.outputs.x")
	mocked := dependencyOn(`mock_outputs = { x = "mock" }`)
	for name, c := range map[string]struct{ unit, want string }{
		"missing output": {dependent + dependencyOn(""), "dynamodb_table comes from a dependency"},
		"mock output":    {dependent + mocked, "dynamodb_table comes from a dependency"},
		"generated mock": {tftest.Generate("overwrite", tftest.Keyed(`"${dependency.d.outputs.x}"`)) + mocked, "generated backend comes from"},
		"misspelt":       {tftest.RemoteState("", `buckt = "b"`), `did you mean "bucket"`},
		"other backend":  {"remote_state {\n backend = \"local\"\n config = {}\n}", `"local"`},
		"unset variable": {`locals { a = get_env("NO_STAGE") }`, "get_env failed: Required environment variable NO_STAGE"},
		"command fails":  {`locals { a = run_cmd("sh", "-c", "echo hunter2; exit 1") }`, "terragrunt.hcl:1: run_cmd failed"},
		"render fails":   {"locals {\n a = none(\"hunter2\")\n}", "terragrunt.hcl:2: Call to unknown function"},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := layout{files: files{"terragrunt.hcl": c.unit, "main.tf": "", "d/terragrunt.hcl": "", "d/main.tf": ""}}.load(t)
			tftest.WantProblem(t, err, "terragrunt.hcl:1", c.want)
			if strings.Contains(err.Error(), "hunter2") {
				t.Error(err)
			}
		})
	}
}

func TestAUnitIsReadAsTerragruntRunsIt(t *testing.T) {
	tftest.UseTerragrunt(t)
	for name, extra := range map[string]string{"own cache": "", "shared cache": fmt.Sprintf("download_dir = %q", t.TempDir())} {
		t.Run(name, func(t *testing.T) {
			root := files{"root.hcl": rootOn(t, testbed.Shared(t).Bucket(t)), "app/terragrunt.hcl": tftest.IncludeRoot + extra, "app/main.tf": ""}.Write(t, t.TempDir())
			cmd := exec.Command("terragrunt", "run", "--", "workspace", "new", "dev")
			cmd.Dir = filepath.Join(root, "app")
			if result := clients.Run(t, cmd); result.ExitCode != 0 {
				t.Fatal(result)
			}
			b := mustLoad(t, Options{Dir: cmd.Dir})
			if wantState(t, b); b.Workspace != "dev" || !b.Config.UseLockfile {
				t.Errorf("got workspace %q, lockfile %t", b.Workspace, b.Config.UseLockfile)
			}
		})
	}
}

func TestReadingAUnitCreatesNoBucketAndWritesNoFile(t *testing.T) {
	tftest.UseTerragrunt(t)
	bucket := testbed.Shared(t).Bucket(t) + "-not"
	root := files{
		"root.hcl":           rootOn(t, bucket),
		"app/terragrunt.hcl": tftest.IncludeRoot + dependencyOn("") + "inputs = { x = dependency.d.outputs.x }", "app/main.tf": "",
		"app/d/terragrunt.hcl": tftest.IncludeRoot, "app/d/main.tf": "",
	}.Write(t, t.TempDir())
	for _, name := range []string{"TG_BACKEND_BOOTSTRAP", "TG_NON_INTERACTIVE", "TG_RENDER_WRITE"} {
		t.Setenv(name, "true")
	}
	if key := mustLoad(t, Options{Dir: filepath.Join(root, "app")}).Config.Key; key != "app/state" {
		t.Errorf("key is %q", key)
	}
	if _, err := testbed.Shared(t).S3.S3Client(t).HeadBucket(t.Context(), &s3.HeadBucketInput{Bucket: &bucket}); err == nil {
		t.Error("the bucket was created")
	}
	if written, _ := filepath.Glob(filepath.Join(root, "app", "*rendered*")); len(written) > 0 {
		t.Errorf("wrote %q", written)
	}
}

func TestAUnitsRoleIsAssumed(t *testing.T) {
	tftest.UseTerragrunt(t)
	dir := files{"main.tf": right, "terragrunt.hcl": "iam_role = \"arn:aws:iam::123456789012:role/r\"\niam_assume_role_duration = 900"}.Write(t, t.TempDir())
	if role := mustLoad(t, Options{Dir: dir}).Config.AssumeRole; role == nil || !strings.HasSuffix(role.RoleARN, "role/r") || role.Duration != 15*time.Minute {
		t.Errorf("got %+v", role)
	}
}

func TestRenderEndsWithItsContext(t *testing.T) {
	tftest.UseTerragrunt(t)
	dir := files{"terragrunt.hcl": `locals { a = run_cmd("sleep", "60") }`}.Write(t, t.TempDir())
	ctx, cancel := context.WithTimeout(t.Context(), time.Second)
	defer cancel()
	if _, err := Load(ctx, Options{Dir: dir}); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("got %v", err)
	}
}
