//go:build unix

// Package ship_test uses statelock as its users get it: from a release, through install.sh
// and the GitHub action, from go install, as a dependency, and beside docker-compose.yml's servers.
package ship_test

import (
	"debug/buildinfo"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/statelock/statelock/internal/testbed"
	"github.com/statelock/statelock/internal/testbed/clients"
	"github.com/statelock/statelock/internal/testbed/tools"
)

const (
	module = "github.com/statelock/statelock"
	tag    = "v0.0.1"
	key    = "app/terraform.tfstate"
)

func TestMain(m *testing.M) { os.Exit(testbed.Main(m)) }

func run(t *testing.T, dir string, env []string, args ...string) string {
	t.Helper()
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Dir, cmd.Env = dir, env
	var stderr strings.Builder
	cmd.Stderr = &stderr
	output, err := cmd.Output()
	if err != nil {
		t.Fatalf("%v: %v\n%s%s", args, err, output, &stderr)
	}
	return strings.TrimSpace(string(output))
}

// inCheckout returns the path of one of the repository's files.
func inCheckout(t *testing.T, name string) string {
	t.Helper()
	root, err := tools.Root()
	testbed.Must(t, err)
	return filepath.Join(root, name)
}

func readFile(t *testing.T, path ...string) string {
	t.Helper()
	content, err := os.ReadFile(filepath.Join(path...))
	testbed.Must(t, err)
	return string(content)
}

// writeFile makes the file, which anyone may run, and its directory.
func writeFile(t *testing.T, path, content string) {
	t.Helper()
	testbed.Must(t, os.MkdirAll(filepath.Dir(path), 0o755))
	testbed.Must(t, os.WriteFile(path, []byte(content), 0o755))
}

// publish copies the working tree into a new repository, and tags it.
func publish(t *testing.T) string {
	root := inCheckout(t, ".")
	if _, err := os.Stat(filepath.Join(root, ".git")); err != nil && os.Getenv("CI") == "" {
		t.Skip("this needs a git checkout")
	}
	repo := t.TempDir()
	for name := range strings.Lines(run(t, root, nil, "git", "ls-files", "--cached", "--others", "--exclude-standard")) {
		name = strings.TrimSpace(name)
		content, err := os.ReadFile(filepath.Join(root, name))
		if os.IsNotExist(err) {
			continue
		}
		testbed.Must(t, err)
		writeFile(t, filepath.Join(repo, name), string(content))
	}
	env := append(testbed.Env(), "GIT_CONFIG_GLOBAL="+os.DevNull)
	for _, args := range []string{"init -q", "add -A", "-c user.name=test -c user.email=test@example.com commit -qm Release", "tag " + tag} {
		run(t, repo, env, strings.Fields("git "+args)...)
	}
	return repo
}

func buildInfo(t *testing.T, program string) *buildinfo.BuildInfo {
	info, err := buildinfo.ReadFile(program)
	testbed.Must(t, err)
	return info
}

// breakAndApply has lockctl clear a killed Terraform's lock, and then run it.
func breakAndApply(t *testing.T, lockctl, version string) {
	servers := testbed.Shared(t)
	c := clients.New(t, tools.Terraform, clients.Backend{
		Servers: servers, Bucket: servers.Bucket(t), Key: key, Table: servers.Table(t), Mode: clients.Dual,
	})
	c.Init(t)
	c.Hold(t, "never").Kill()
	if got := run(t, c.Dir, c.Environ(), lockctl, "--version"); got != "lockctl version "+version {
		t.Errorf("--version printed %q", got)
	}
	if got := run(t, c.Dir, c.Environ(), lockctl, "unlock", "--yes"); !strings.Contains(got, "OperationTypeApply") {
		t.Errorf("unlock printed %q", got)
	}
	run(t, c.Dir, c.Environ(), lockctl, "run", "--", c.Path(), "apply", "-auto-approve", "-var=value=shipped")
	if got := c.Value(t); got != "shipped" {
		t.Errorf("the state has %q", got)
	}
}
