package tfdir

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func remote(name, body string) string {
	return "data \"terraform_remote_state\" \"" + name + "\" {\n" + strings.ReplaceAll(body, "; ", "\n") + "\n}\n"
}

// wantScan compares declarations whole, and problems by how they begin.
func wantScan(t *testing.T, root string, declarations, problems []string) {
	t.Helper()
	t.Chdir(root)
	found, failed, err := Scan(t.Context(), ".", ScanOptions{})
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
		"a/main.tf":                     keyed(`"a"`, `lock_table="t"`, `workspace_key_prefix=""`, "profile=var.unknown"),
		"a/unrelated.tofu":              "",
		"a/.terraform/modules/m/a.tf":   wrong,
		".git/a.tf":                     wrong,
		"a/.terragrunt-cache/x/main.tf": wrong,
		"both/main.tf":                  keyed(`"terraform"`),
		"both/main.tofu":                keyed(`"tofu"`),
		"broken/main.tf":                "}",
		"child/main.tf":                 remote("r", `backend="s3"; config={bucket="b", key=var.v}`) + variable,
		"chosen/main.tf":                keyed("var.v") + variable,
		"chosen/prod.tfvars":            `v="prod"`,
		"filled/main.tf":                block(),
		"filled/" + recordFile:          record(`"bucket":"b","key":"filled","dynamodb_table":"t"`),
		"gcs/main.tf":                   "terraform {\n backend \"gcs\" {}\n}\n" + remote("r", `backend="gcs"; config=var.x`),
		"partial/main.tf":               block(),
		"reader/a.tf":                   remote("a", `backend="s3"; workspace="prod"; config={bucket="b", key="a", assume_role={role_arn=aws_iam_role.r.arn}}`),
		"reader/b.tf":                   remote("b", `backend="s3"; for_each=toset(["x", "y"]); config=merge({bucket="b"}, {key=each.value})`),
		"reader/c.tf":                   remote("c", `backend="s3"; workspace=terraform.workspace; config={bucket="b", key="a"}`),
		"reader/d.tf.json":              `{"data":{"terraform_remote_state":{"d":{"backend":"s3","config":{"bucket":"b","key":"d"}}}}}`,
		"reader/e.tf":                   remote("e", `backend="s3"; count=0; config={bucket="b", key="e"}`),
		"stale/main.tf":                 keyed(`"new"`),
		"stale/" + recordFile:           record(`"bucket":"b","key":"old"`),
	}.write(t, t.TempDir())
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
		"partial/main.tf:2: the backend has no bucket",
		"reader/c.tf:3: workspace cannot be resolved",
		`stale/main.tf:3: key is "new" here, but "old"`,
	})
}

func TestScanFailsOnlyForItsRootOrContext(t *testing.T) {
	_, _, err := Scan(t.Context(), filepath.Join(t.TempDir(), "none"), ScanOptions{})
	wantProblem(t, err, "none", "cannot be read")
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, _, err := Scan(ctx, t.TempDir(), ScanOptions{}); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func BenchmarkScan(b *testing.B) {
	for _, count := range []int{500, 4000} {
		b.Run(fmt.Sprint(count), func(b *testing.B) {
			tree := files{}
			for i := range count {
				tree[fmt.Sprintf("team%d/stack%d/main.tf", i%20, i)] = right + remote("r", `backend="s3"; config={bucket="b", key="k"}`)
			}
			root := tree.write(b, b.TempDir())
			for b.Loop() {
				if found, _, err := Scan(b.Context(), root, ScanOptions{}); err != nil || len(found) != 2*count {
					b.Fatal(len(found), err)
				}
			}
		})
	}
}
