package scan

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/statelock/statelock/internal/testbed"
	"github.com/statelock/statelock/internal/testbed/tftest"
)

// wantStates checks each declaration as "DIR BUCKET/KEY TABLE", and each problem by how it begins.
func wantStates(t *testing.T, tree files, opts Options, states []string, problems ...string) ([]Declaration, []Problem) {
	t.Helper()
	t.Chdir(tree.Write(t, t.TempDir()))
	found, failed, err := scanOne(t.Context(), ".", opts)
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
		"a/main.tf":                   tftest.Block(`dynamodb_table = "t"`),
		"a/dev.s3.tfbackend":          backendFile("dev"),
		"a/backends/prod.tfbackend":   backendFile("prod") + `dynamodb_table = "own"`,
		"a/backends/deep/x.tfbackend": backendFile("too-deep"),
		"a/._dev.s3.tfbackend":        "\x00",
		"a/dev.gcs.tfbackend":         `prefix = "x"`,
		"a/nested/main.tf":            tftest.Block(),
		"a/nested/own.tfbackend":      backendFile("nested"),
		"bad/main.tf":                 tftest.Block(),
		"bad/good.tfbackend":          backendFile("good"),
		"bad/keyless.tfbackend":       `bucket = "b"`,
		"bad/typo.tfbackend":          `buckit = "b"`,
		"inited/main.tf":              tftest.Block(),
		"inited/dev.tfbackend":        backendFile("listed"),
		"inited/" + tftest.RecordFile: tftest.Record(`"bucket":"b","key":"by-hand"`),
		"lockless/main.tf":            tftest.Block(backendFile("lockless")),
		"lockless/table.tfbackend":    `dynamodb_table = "t"`,
		"whole/main.tf":               tftest.Keyed(`"whole"`),
		"whole/prod.tfbackend":        `key = "whole-prod"`,
	}, Options{}, []string{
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
		"[x]/eu/net/main.tf":          tftest.Block(`key = "net"`),
		"beside/main.tf":              tftest.Block(),
		"beside/a.backend":            backendFile("a"),
		"beside/b.backend":            backendFile("b"),
		"default/main.tf":             tftest.Block(),
		"default/dev.tfbackend":       backendFile("dev"),
		"far/away/main.tf":            tftest.Block(`key = "far"`),
		"far/a-folder.backend/README": "",
		"whole/main.tf":               tftest.Keyed(`"whole"`),
	}, Options{BackendFiles: []string{"./config/backend.tfvars", "*.backend"}},
		[]string{"[x]/eu/net near/net", "beside b/a", "beside b/b", "default b/dev", "far/away top/far", "whole b/whole"})

	found, problems, err := scanOne(t.Context(), "far/", Options{BackendFiles: []string{"config/backend.tfvars"}})
	if len(found) != 0 || len(problems) != 1 || err != nil {
		t.Errorf("a file above the root gave %v, %v, %v", found, problems, err)
	}
	for _, glob := range []string{"", "[", "../a", "/a", "**/a"} {
		_, _, err := scanOne(t.Context(), ".", Options{BackendFiles: []string{glob}})
		tftest.WantProblem(t, err, "--backend-files")
	}
}

func TestAScanHeedsTheOptionsThatEveryInitIsGiven(t *testing.T) {
	t.Setenv("TF_CLI_ARGS_init", "-backend-config=bucket=inherited -backend-config=dynamodb_table=inherited")
	wantStates(t, files{"a/main.tf": tftest.Block(`key = "a"`), "b/main.tf": tftest.Block(), "b/x.tfbackend": backendFile("x")},
		Options{BackendConfig: []string{"dynamodb_table=flag"}}, []string{"a inherited/a flag", "b b/x flag"},
		"a/main.tf:2: the environment variable TF_CLI_ARGS_init chooses the bucket")
}

func TestEachLineOfAStacksFileGivesAState(t *testing.T) {
	wantStates(t, files{
		"common.hcl":           "bucket = \"b\"\nkey = \"replaced\"",
		"net/main.tf":          tftest.Block(`dynamodb_table = "t"`),
		"net/common.tfbackend": `bucket = "b"`,
		"module/main.tf":       "",
		"unlisted/main.tf":     tftest.Block(),
		"ci/stacks.jsonl": "\ufeff" + `{"dir": "../net", "backend_config": ["../common.hcl", "key=prod/net"]}` + "\r\n\r\n" +
			`{"dir": "../net/", "backend_config": ["common.tfbackend", "key=dev/net"]}
			{"dir": "../net", "backend_config": ["missing.hcl"]}
			{"dir": "../net", "backend_config": ["bucket=b"]}
			{"dir": "../module"}
			{"dir": "../..", "backend_config": ["key=outside"]}`,
	}, Options{Stacks: "ci/stacks.jsonl"}, []string{"net b/dev/net t", "net b/prod/net t"},
		"ci/stacks.jsonl:4: there is no file", "ci/stacks.jsonl:5: neither this nor", "ci/stacks.jsonl:6: module has no s3 backend",
		"unlisted/main.tf:2: the backend has no bucket")
}

func TestABadLineOfAStacksFileIsNamedAndNotQuoted(t *testing.T) {
	root := files{"net/main.tf": tftest.Block()}.Write(t, t.TempDir())
	file := filepath.Join(root, "stacks.jsonl")
	for line, want := range map[string]string{
		`{"dir": "net", "backend_config": ["secret_key=hunter2"`:          "not one JSON object",
		`{"dir": "net", "backend_config": "secret_key=hunter2"}`:          "not one JSON object",
		`{"dir": "net"} {"dir": "net"}`:                                   "not one JSON object",
		`[{"dir": "net"}]`:                                                "not one JSON object",
		`{"dir": "net", "backend-config": []}`:                            `unknown field "backend-config"`,
		`{"dir": "net", "backend_config": [], "backend_config": ["a=b"]}`: "backend_config is given twice",
		`{"dir": "net", "backend_config": [null]}`:                        "empty item",
		`{"dir": "net", "env": {"A": "1", "A": "hunter2"}}`:               "A is given twice",
		`{"dir": "net", "dir": "net"}`:                                    "dir is given twice",
		`{"dir": "net", "env": {"A": 1}}`:                                 "env must be an object of strings",
		`{"dir": "net", "env": {"A=hunter2": ""}}`:                        "no variable can have",
		`{"dir": "net", "exclude": true, "env": {}}`:                      "nothing else",
		`{"backend_config": []}`:                                          "dir is missing",
		`{"dir": "nte"}`:                                                  "no directory",
		"{\"dir\": \"net\", \"backend_config\": [\"key=caf\xe9\"]}":       "not UTF-8",
	} {
		testbed.Must(t, os.WriteFile(file, []byte(`{"dir": "net"}`+"\n"+line), 0o600))
		_, _, err := scanOne(t.Context(), root, Options{Stacks: file})
		if tftest.WantProblem(t, err, "stacks.jsonl:2: ", want); strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%v quotes a secret", err)
		}
	}
	testbed.Must(t, os.WriteFile(file, nil, 0o600))
	_, _, err := scanOne(t.Context(), root, Options{Stacks: file})
	tftest.WantProblem(t, err, "no line names a directory")
}

func TestProblemsAreGroupedByTheirRemedy(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	_, problems, err := scanOne(t.Context(), files{
		"partial/main.tf": tftest.Block(), "partial2/main.tf": tftest.Block(`bucket = "b"`),
		"broken/main.tf":  tftest.Block("}"),
		"keyless/main.tf": tftest.Block(), "keyless/a.tfbackend": `bucket = "b"`,
		"reader/main.tf": tftest.Remote("r", `backend="s3"; config=var.x`),
		"stale/main.tf":  tftest.Keyed(`"new"`), "stale/" + tftest.RecordFile: tftest.Record(`"bucket":"b","key":"old"`),
		"unit/terragrunt.hcl": "",
		"variable/main.tf":    tftest.Keyed("var.x"),
	}.Write(t, t.TempDir()), Options{})
	testbed.Must(t, err)
	var got []string
	for _, cause := range ByCause(problems) {
		got = append(got, fmt.Sprint(cause.Count, " ", filepath.Base(cause.Example.Dir)))
	}
	testbed.Equal(t, "causes", strings.Join(got, ", "), "2 partial, 1 reader, 1 keyless, 1 stale, 1 variable, 1 unit, 1 broken")
	if lines := 2*len(rules) + 1; lines > 25 {
		t.Errorf("every cause at once would take %d lines", lines)
	}
}

// One checkout's init shows one of a block's states. A lock on another must not pass for "no locks".
func TestTheRecordOfInitDoesNotResolveAPartialBlock(t *testing.T) {
	tree := files{
		"app/main.tf":              tftest.Block(`bucket = "b"`, "use_lockfile = true"),
		"app/" + tftest.RecordFile: tftest.Record(`"bucket":"b","key":"dev","use_lockfile":true`),
	}
	wantStates(t, tree, Options{}, []string{"app b/dev"}, "app/main.tf:2: the backend has no key")

	tree["stacks.jsonl"] = `{"dir": "app", "backend_config": ["key=dev"]}
		{"dir": "app", "backend_config": ["key=prod"]}`
	wantStates(t, tree, Options{Stacks: "stacks.jsonl"}, []string{"app b/dev", "app b/prod"})
}
