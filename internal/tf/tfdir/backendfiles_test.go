package tfdir

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/statelock/statelock/internal/testbed"
)

// wantStates checks each declaration as "DIR BUCKET/KEY TABLE", and each problem by how it begins.
func wantStates(t *testing.T, tree files, opts ScanOptions, states []string, problems ...string) ([]Declaration, []Problem) {
	t.Helper()
	t.Chdir(tree.write(t, t.TempDir()))
	found, failed, err := Scan(t.Context(), ".", opts)
	testbed.Must(t, err)
	var got []string
	for _, d := range found {
		got = append(got, strings.TrimSpace(fmt.Sprintf("%s %s/%s %s", filepath.ToSlash(d.Dir), d.Bucket, d.Key, d.DynamoDBTable)))
	}
	if !slices.Equal(got, states) {
		t.Errorf("got\n%s\nwant\n%s", strings.Join(got, "\n"), strings.Join(states, "\n"))
	}
	if !slices.EqualFunc(failed, problems, func(p Problem, want string) bool { return strings.HasPrefix(filepath.ToSlash(p.Error()), want) }) {
		t.Errorf("got problems %q, want %q", failed, problems)
	}
	return found, failed
}

func backendFile(key string) string { return fmt.Sprintf("bucket = \"b\"\nkey = %q\n", key) }

func TestEachBackendFileBesideABlockOrOneFolderDownGivesAState(t *testing.T) {
	found, _ := wantStates(t, files{
		"a/main.tf":                   block(`dynamodb_table = "t"`),
		"a/dev.s3.tfbackend":          backendFile("dev"),
		"a/backends/prod.tfbackend":   backendFile("prod") + `dynamodb_table = "own"`,
		"a/backends/deep/x.tfbackend": backendFile("too-deep"),
		"a/._dev.s3.tfbackend":        "\x00",
		"a/dev.gcs.tfbackend":         `prefix = "x"`,
		"a/nested/main.tf":            block(),
		"a/nested/own.tfbackend":      backendFile("nested"),
		"bad/main.tf":                 block(),
		"bad/good.tfbackend":          backendFile("good"),
		"bad/keyless.tfbackend":       `bucket = "b"`,
		"bad/typo.tfbackend":          `buckit = "b"`,
		"inited/main.tf":              block(),
		"inited/dev.tfbackend":        backendFile("listed"),
		"inited/" + recordFile:        record(`"bucket":"b","key":"by-hand"`),
		"lockless/main.tf":            block(backendFile("lockless")),
		"lockless/table.tfbackend":    `dynamodb_table = "t"`,
		"whole/main.tf":               keyed(`"whole"`),
		"whole/prod.tfbackend":        `key = "whole-prod"`,
	}, ScanOptions{}, []string{
		"a b/dev t", "a b/prod own", "a/nested b/nested", "bad b/good", "inited b/by-hand", "inited b/listed",
		"lockless b/lockless t", "whole b/whole", "whole b/whole-prod",
	}, "bad/keyless.tfbackend: neither this nor the backend at bad/main.tf:2 sets key", "bad/typo.tfbackend:1: ")
	testbed.Equal(t, "dev's table", filepath.ToSlash(found[0].TableAt.String()), "a/main.tf:3")
	testbed.Equal(t, "prod's table", filepath.ToSlash(found[1].TableAt.String()), "a/backends/prod.tfbackend:3")
}

func TestTheNearestDirectoryWithAMatchSuppliesTheBackendFiles(t *testing.T) {
	wantStates(t, files{
		"config/backend.tfvars":       `bucket = "top"`,
		"[x]/config/backend.tfvars":   `bucket = "near"`,
		"[x]/eu/net/main.tf":          block(`key = "net"`),
		"beside/main.tf":              block(),
		"beside/a.backend":            backendFile("a"),
		"beside/b.backend":            backendFile("b"),
		"default/main.tf":             block(),
		"default/dev.tfbackend":       backendFile("dev"),
		"far/away/main.tf":            block(`key = "far"`),
		"far/a-folder.backend/README": "",
		"whole/main.tf":               keyed(`"whole"`),
	}, ScanOptions{BackendFiles: []string{"./config/backend.tfvars", "*.backend"}},
		[]string{"[x]/eu/net near/net", "beside b/a", "beside b/b", "default b/dev", "far/away top/far", "whole b/whole"})

	found, problems, err := Scan(t.Context(), "far/", ScanOptions{BackendFiles: []string{"config/backend.tfvars"}})
	if len(found) != 0 || len(problems) != 1 || err != nil {
		t.Errorf("a file above the root gave %v, %v, %v", found, problems, err)
	}
	for _, glob := range []string{"", "[", "../a", "/a", "**/a"} {
		_, _, err := Scan(t.Context(), ".", ScanOptions{BackendFiles: []string{glob}})
		wantProblem(t, err, "--backend-files")
	}
}

func TestAScanHeedsTheOptionsThatEveryInitIsGiven(t *testing.T) {
	t.Setenv("TF_CLI_ARGS_init", "-backend-config=bucket=inherited -backend-config=dynamodb_table=inherited")
	wantStates(t, files{"a/main.tf": block(`key = "a"`), "b/main.tf": block(), "b/x.tfbackend": backendFile("x")},
		ScanOptions{BackendConfig: []string{"dynamodb_table=flag"}}, []string{"a inherited/a flag", "b b/x flag"})
}

func TestEachLineOfAStacksFileGivesAState(t *testing.T) {
	wantStates(t, files{
		"common.hcl":           "bucket = \"b\"\nkey = \"replaced\"",
		"net/main.tf":          block(`dynamodb_table = "t"`),
		"net/common.tfbackend": `bucket = "b"`,
		"module/main.tf":       "",
		"unlisted/main.tf":     block(),
		"ci/stacks.jsonl": "\ufeff" + `{"dir": "../net", "backend_config": ["../common.hcl", "key=prod/net"]}` + "\r\n\r\n" +
			`{"dir": "../net/", "backend_config": ["common.tfbackend", "key=dev/net"]}
			{"dir": "../net", "backend_config": ["missing.hcl"]}
			{"dir": "../net", "backend_config": ["bucket=b"]}
			{"dir": "../module"}
			{"dir": "../..", "backend_config": ["key=outside"]}`,
	}, ScanOptions{Stacks: "ci/stacks.jsonl"}, []string{"net b/dev/net t", "net b/prod/net t"},
		"ci/stacks.jsonl:4: there is no file", "ci/stacks.jsonl:5: neither this nor", "ci/stacks.jsonl:6: module has no s3 backend",
		"unlisted/main.tf:2: the backend has no bucket")
}

func TestABadLineOfAStacksFileIsNamedAndNotQuoted(t *testing.T) {
	root := files{"net/main.tf": block()}.write(t, t.TempDir())
	file := filepath.Join(root, "stacks.jsonl")
	for line, want := range map[string]string{
		`{"dir": "net", "backend_config": ["secret_key=hunter2"`:          "not one JSON object",
		`{"dir": "net", "backend_config": "secret_key=hunter2"}`:          "not one JSON object",
		`{"dir": "net"} {"dir": "net"}`:                                   "not one JSON object",
		`[{"dir": "net"}]`:                                                "not one JSON object",
		`{"dir": "net", "backend-config": []}`:                            `unknown field "backend-config"`,
		`{"dir": "net", "backend_config": [], "backend_config": ["a=b"]}`: "backend_config is given twice",
		`{"dir": "net", "backend_config": [null]}`:                        "empty item",
		`{"backend_config": []}`:                                          "dir is missing",
		`{"dir": "nte"}`:                                                  "no directory",
		"{\"dir\": \"net\", \"backend_config\": [\"key=caf\xe9\"]}":       "not UTF-8",
	} {
		testbed.Must(t, os.WriteFile(file, []byte(`{"dir": "net"}`+"\n"+line), 0o600))
		_, _, err := Scan(t.Context(), root, ScanOptions{Stacks: file})
		if wantProblem(t, err, "stacks.jsonl:2: ", want); strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%v quotes a secret", err)
		}
	}
	testbed.Must(t, os.WriteFile(file, nil, 0o600))
	_, _, err := Scan(t.Context(), root, ScanOptions{Stacks: file})
	wantProblem(t, err, "no line names a directory")
}

func TestProblemsAreGroupedByTheirRemedy(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	_, problems, err := Scan(t.Context(), files{
		"partial/main.tf": block(), "partial2/main.tf": block(`bucket = "b"`),
		"broken/main.tf":  block("}"),
		"keyless/main.tf": block(), "keyless/a.tfbackend": `bucket = "b"`,
		"reader/main.tf": remote("r", `backend="s3"; config=var.x`),
		"stale/main.tf":  keyed(`"new"`), "stale/" + recordFile: record(`"bucket":"b","key":"old"`),
		"unit/terragrunt.hcl": "",
		"variable/main.tf":    keyed("var.x"),
	}.write(t, t.TempDir()), ScanOptions{})
	testbed.Must(t, err)
	var got []string
	for _, cause := range ByCause(problems) {
		got = append(got, fmt.Sprint(cause.Count, " ", filepath.Base(cause.Example.Dir)))
	}
	testbed.Equal(t, "causes", strings.Join(got, ", "), "2 partial, 1 reader, 1 keyless, 1 stale, 1 variable, 1 unit, 1 broken")
	if lines := 2*len(causeRules) + 1; lines >= 20 {
		t.Errorf("every cause at once would take %d lines", lines)
	}
}
