// Package tools finds the servers and clients that "make tools" installs into
// .tools at the root of the module.
package tools

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

// A Program is a pinned program, named by its path under .tools.
type Program string

// The programs that scripts/install-tools.sh installs.
const (
	MinIO        Program = "main/bin/minio"
	UnsafeMinIO  Program = "old/bin/minio" // 2024.02, which ignores If-None-Match: *
	MinIOClient  Program = "main/bin/mc"
	Dynalite     Program = "dynalite/bin/dynalite"
	Terraform    Program = "main/bin/terraform"
	OldTerraform Program = "old/bin/terraform" // 1.5.7, which has no lockfiles
	OpenTofu     Program = "main/bin/tofu"
	Terragrunt   Program = "main/bin/terragrunt"
	SeaweedFS    Program = "stores/bin/weed"
	Garage       Program = "stores/bin/garage"
	Node         Program = "main/bin/node"
	Moto         Program = "moto/bin/python" // the Python that has moto
	GolangCILint Program = "lint/bin/golangci-lint"
	Actionlint   Program = "lint/bin/actionlint"
	Compose      Program = "lint/bin/docker-compose"
	GoReleaser   Program = "release/bin/goreleaser"
	ShellCheck   Program = "release/bin/shellcheck"
)

// Directories for "init -plugin-dir". OpenTofu finds a provider there only by its
// full address, such as registry.terraform.io/hashicorp/local.
const (
	LocalProvider Program = "provider-local/plugins"
	AWSProvider   Program = "provider-aws/plugins" // only "make test-long" installs it
)

// ErrMissing is what errors match when a program is not installed.
var ErrMissing = errors.New("not installed")

// The working directory at start-up is inside the module; a test may leave it later.
var startDir, startDirErr = os.Getwd()

// Root returns the root directory of the module.
func Root() (string, error) {
	if startDirErr != nil {
		return "", startDirErr
	}
	for dir := startDir; ; dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			return dir, nil
		}
		if dir == filepath.Dir(dir) {
			return "", fmt.Errorf("no go.mod in or above %s", startDir)
		}
	}
}

// Path returns the absolute path of the pinned p. Where that is not installed
// it skips the test, or fails it if CI is set. It never looks on PATH, since
// tests depend on the version. With -short it always skips, so that "make quick" is
// the same on every machine.
func Path(t testing.TB, p Program) string {
	t.Helper()
	if testing.Short() {
		t.Skipf("-short leaves out the tests that need .tools/%s", p)
	}
	path, err := pinned(p)
	if err != nil {
		if os.Getenv("CI") != "" {
			t.Fatal(err)
		}
		t.Skip(err)
	}
	return path
}

// Find is Path for callers that are not tests. For MinIO and Dynalite it falls
// back on whichever version is on PATH.
func Find(p Program) (string, error) {
	path, err := pinned(p)
	if err != nil && (p == MinIO || p == Dynalite) {
		if path, err := exec.LookPath(filepath.Base(string(p))); err == nil {
			return path, nil
		}
	}
	return path, err
}

func pinned(p Program) (string, error) {
	root, err := Root()
	if err != nil {
		return "", fmt.Errorf(".tools/%s is %w: %w", p, ErrMissing, err)
	}
	path := filepath.Join(root, ".tools", filepath.FromSlash(string(p)))
	if _, err := os.Stat(path); err != nil {
		return "", fmt.Errorf(".tools/%s is %w: run `make test`, which installs it", p, ErrMissing)
	}
	return path, nil
}
