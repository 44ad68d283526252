package scan

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/statelock/statelock/internal/testbed/tftest"
)

// wantScan compares declarations whole, and problems by how they begin.
func wantScan(t *testing.T, root string, declarations, problems []string) {
	t.Helper()
	t.Chdir(root)
	found, failed, err := scanOne(t.Context(), ".", Options{})
	if err != nil {
		t.Fatal(err)
	}
	var got []string
	for _, d := range found {
		got = append(got, fmt.Sprintf("%s:%d %s %s/%s prefix=%s workspace=%s table=%s lockfile=%t",
			filepath.ToSlash(d.File), d.Line, d.Kind, d.Bucket, d.Key, d.WorkspaceKeyPrefix, d.Workspace, d.DynamoDBTable, d.UseLockfile))
	}
	if !slices.Equal(got, declarations) {
		t.Errorf("got\n%s\nwant\n%s", strings.Join(got, "\n"), strings.Join(declarations, "\n"))
	}
	if !slices.EqualFunc(failed, problems, func(p Problem, want string) bool {
		return strings.HasPrefix(filepath.ToSlash(p.Error()), want) && !strings.Contains(p.Message, "--backend-config")
	}) {
		t.Errorf("got problems %q, want %q", failed, problems)
	}
}

func TestScanFindsEveryDeclarationAndGuessesNone(t *testing.T) {
	root := files{
		"a/main.tf":                     tftest.Keyed(`"a"`, `lock_table="t"`, `workspace_key_prefix=""`, "profile=var.unknown"),
		"a/unrelated.tofu":              "",
		"a/.terraform/modules/m/a.tf":   wrong,
		".git/a.tf":                     wrong,
		"a/.terragrunt-cache/x/main.tf": wrong,
		"both/main.tf":                  tftest.Keyed(`"terraform"`),
		"both/main.tofu":                tftest.Keyed(`"tofu"`),
		"broken/main.tf":                "terraform_remote_state }",
		"child/main.tf":                 tftest.Remote("r", `backend="s3"; config={bucket="b", key=var.v, dynamodb_table="t"}`) + tftest.Variable,
		"chosen/main.tf":                tftest.Keyed("var.v") + tftest.Variable,
		"chosen/prod.tfvars":            `v="prod"`,
		"filled/main.tf":                tftest.Block(),
		"filled/" + tftest.RecordFile:   tftest.Record(`"bucket":"b","key":"filled","dynamodb_table":"t"`),
		"gcs/main.tf":                   "terraform {\n backend \"gcs\" {}\n}\n" + tftest.Remote("r", `backend="gcs"; config=var.x`),
		"partial/main.tf":               tftest.Block(),
		"reader/a.tf":                   tftest.Remote("a", `backend="s3"; workspace="prod"; config={bucket="b", key="a", assume_role={role_arn=aws_iam_role.r.arn}}`),
		"reader/b.tf":                   tftest.Remote("b", `backend="s3"; for_each=toset(["x", "y"]); config=merge({bucket="b"}, {key=each.value})`),
		"reader/c.tf":                   tftest.Remote("c", `backend="s3"; workspace=terraform.workspace; config={bucket="b", key="a", lock_table="t"}`),
		"reader/d.tf.json":              `{"data":{"terraform_remote_state":{"d":{"backend":"s3","config":{"bucket":"b","key":"d"}}}}}`,
		"reader/e.tf":                   tftest.Remote("e", `backend="s3"; count=0; config={bucket="b", key="e"}`),
		"stale/main.tf":                 tftest.Keyed(`"new"`),
		"stale/" + tftest.RecordFile:    tftest.Record(`"bucket":"b","key":"old"`),
	}.Write(t, t.TempDir())
	wantScan(t, root, []string{
		"a/main.tf:2 backend b/a prefix= workspace= table=t lockfile=true",
		"both/main.tf:2 backend b/terraform prefix=env: workspace= table= lockfile=true",
		"both/main.tofu:2 backend b/tofu prefix=env: workspace= table= lockfile=true",
		"filled/main.tf:2 backend b/filled prefix=env: workspace= table=t lockfile=false",
		"reader/a.tf:1 remote_state b/a prefix=env: workspace=prod table= lockfile=false",
		"reader/b.tf:1 remote_state b/x prefix=env: workspace=default table= lockfile=false",
		"reader/b.tf:1 remote_state b/y prefix=env: workspace=default table= lockfile=false",
		"reader/d.tf.json:1 remote_state b/d prefix=env: workspace=default table= lockfile=false",
		"stale/main.tf:2 backend b/new prefix=env: workspace= table= lockfile=true",
	}, []string{
		"broken/main.tf:1: ",
		"child/main.tf:3: key cannot be resolved: var.v may be set by the module's caller",
		"chosen/main.tf:3: key cannot be resolved: var.v depends on",
		"filled/main.tf:2: the backend has no bucket",
		"partial/main.tf:2: the backend has no bucket",
		"reader/c.tf:3: workspace cannot be resolved",
		`stale/main.tf:3: key is "new" here, but "old"`,
	})
}

func TestScanFailsOnlyForItsRootOrContext(t *testing.T) {
	_, _, err := scanOne(t.Context(), filepath.Join(t.TempDir(), "none"), Options{})
	tftest.WantProblem(t, err, "none", "cannot be read")
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, _, err := scanOne(ctx, t.TempDir(), Options{}); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func BenchmarkScan(b *testing.B) {
	for _, count := range []int{500, 4000} {
		b.Run(fmt.Sprint(count), func(b *testing.B) {
			tree := files{}
			for i := range count {
				tree[fmt.Sprintf("team%d/stack%d/main.tf", i%20, i)] = right + tftest.Remote("r", `backend="s3"; config={bucket="b", key="k"}`)
			}
			root := tree.Write(b, b.TempDir())
			for b.Loop() {
				if found, _, err := scanOne(b.Context(), root, Options{}); err != nil || len(found) != 2*count {
					b.Fatal(len(found), err)
				}
			}
		})
	}
}

func TestAScanTakesLargeDirectoriesInTurnAndMissesNone(t *testing.T) {
	t.Parallel()
	tree := files{}
	for i := range 4 {
		tree[fmt.Sprint(i, "/main.tf")] = "#" + strings.Repeat("-", 50_000) + "\n" + right
	}
	found, problems, err := scanOne(t.Context(), tree.Write(t, t.TempDir()), Options{})
	if len(found) != len(tree) || len(problems) > 0 || err != nil {
		t.Errorf("got %v, %v, %v", found, problems, err)
	}
}

func TestWhatCannotChangeALockIsOnlyAWarning(t *testing.T) {
	found, err := Scan(t.Context(), []string{files{
		"lockless/broken.tf":       "}",
		"lockless/main.tf":         tftest.Block(backendFile("k")),
		"new/main.tf":              tftest.Keyed(`"new"`, "from_the_future = 1"),
		"new/" + tftest.RecordFile: tftest.Record(`"bucket":"b","key":"new","use_lockfile":true,"from_the_future":1`),
		"reader/main.tf":           tftest.Remote("r", `backend="s3"; config={bucket=var.x, key="k"}`),
	}.Write(t, t.TempDir())}, Options{})
	if err != nil || len(found.Problems) > 0 || len(found.Declarations) != 2 || len(ByCause(found.Warnings)) != 4 {
		t.Errorf("got %+v, %v", found, err)
	}
}

func TestExcludedDirectoriesAreNotRead(t *testing.T) {
	wantStates(t, files{
		"a/main.tf": right, "a/examples/x/main.tf": tftest.Block(), "b/template/main.tf": tftest.Block(), "c/template/main.tf": wrong,
		"old/deep/main.tf": tftest.Block(),
		"stacks.jsonl":     `{"dir": "old", "exclude": true}` + "\n" + `{"dir": "b/template", "backend_config": ["key=k"]}`,
	}, Options{Exclude: []string{"exam*", "./b/template/"}, Stacks: "stacks.jsonl"}, []string{"a b/right", "c/template b/wrong"})

	found, err := Scan(t.Context(), []string{"old/deep", "a", "./a/", "c"}, Options{Exclude: []string{"a/examples"}, Stacks: "stacks.jsonl"})
	if err != nil || len(found.Problems) > 0 || len(found.Declarations) != 2 {
		t.Errorf("several roots gave %+v, %v", found, err)
	}
}
