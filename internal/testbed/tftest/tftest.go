// Package tftest writes small Terraform and Terragrunt configurations for tests.
package tftest

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/statelock/statelock/internal/testbed/tools"
	"github.com/statelock/statelock/internal/tf/eval"
)

// Files holds contents by relative path.
type Files map[string]string

// RecordFile is where init records the backend.
const RecordFile = ".terraform/terraform.tfstate"

// Variable declares var.v, whose default is "wrong".
const Variable = "variable \"v\" {\n default = \"wrong\"\n}\n"

// Write creates the files under dir, and returns dir.
func (f Files) Write(t testing.TB, dir string) string {
	t.Helper()
	for name, contents := range f {
		path := filepath.Join(dir, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(contents), 0o600)); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

// Block writes a backend block on line 2, with one argument a line from line 3.
func Block(arguments ...string) string {
	return "terraform {\n  backend \"s3\" {\n" + strings.Join(arguments, "\n") + "\n  }\n}\n"
}

// Keyed is a whole block with its key on line 3, and more arguments from line 6.
func Keyed(key string, more ...string) string {
	return Block(append([]string{"key = " + key, `bucket = "b"`, "use_lockfile = true"}, more...)...)
}

// WantProblem checks that err is a Problem whose message has each part.
func WantProblem(t *testing.T, err error, parts ...string) {
	t.Helper()
	if _, ok := errors.AsType[eval.Problem](err); !ok {
		t.Fatalf("got %v, want a Problem with %q", err, parts)
	}
	for _, part := range parts {
		if !strings.Contains(err.Error(), part) {
			t.Errorf("%q lacks %q", err, part)
		}
	}
}

// Record is what init records for these JSON fields, without a hash.
func Record(config string) string {
	return `{"version":3,"backend":{"type":"s3","config":{` + config + `}}}`
}

// Remote is a terraform_remote_state. In its body, "; " ends a line.
func Remote(name, body string) string {
	return "data \"terraform_remote_state\" \"" + name + "\" {\n" + strings.ReplaceAll(body, "; ", "\n") + "\n}\n"
}

// IncludeRoot includes the nearest root.hcl.
const IncludeRoot = "include \"root\" {\n path = find_in_parent_folders(\"root.hcl\")\n}\n"

// TerragruntEnv has terragrunt, and the tofu beside it, on PATH.
func TerragruntEnv(t *testing.T) map[string]string {
	t.Helper()
	path := filepath.Dir(tools.Path(t, tools.Terragrunt)) + string(os.PathListSeparator) + os.Getenv("PATH")
	return map[string]string{"PATH": path, "HOME": t.TempDir()}
}

// UseTerragrunt gives the process the variables of TerragruntEnv.
func UseTerragrunt(t *testing.T) {
	t.Helper()
	for name, value := range TerragruntEnv(t) {
		t.Setenv(name, value)
	}
}

// RemoteState is a remote_state block with these lines of config.
func RemoteState(generate string, config ...string) string {
	return "remote_state {\n backend = \"s3\"\n" + generate + "\n config = {\n" + strings.Join(config, "\n") + "\n }\n}\n"
}

// Generate is a generate block for backend.tf.
func Generate(ifExists, contents string) string {
	return fmt.Sprintf("generate \"b\" {\n path = \"backend.tf\"\n if_exists = %q\n contents = <<EOF\n%sEOF\n}\n", ifExists, contents)
}

// Generating is the generate argument of a remote_state.
func Generating(ifExists string) string {
	return fmt.Sprintf(`generate = { path = "backend.tf", if_exists = %q }`, ifExists)
}
