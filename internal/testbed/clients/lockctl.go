package clients

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"

	"github.com/statelock/statelock/internal/testbed/tools"
)

// buildEnv is taken before testbed.Isolate removes the proxy settings that go build may need.
var buildEnv = os.Environ()

// BuildLockctl builds cmd/lockctl once for this test binary, and returns the program's path.
// With -short it skips the test.
func BuildLockctl(t testing.TB) string {
	t.Helper()
	if testing.Short() {
		t.Skip("-short leaves out the tests that build lockctl")
	}
	path, err := buildLockctl()
	if err != nil {
		t.Fatal(err)
	}
	return path
}

var buildLockctl = sync.OnceValues(func() (string, error) {
	root, err := tools.Root()
	if err != nil {
		return "", err
	}
	goCommand := func(args ...string) (string, error) {
		var stderr strings.Builder
		cmd := exec.Command("go", args...)
		cmd.Dir, cmd.Env, cmd.Stderr = root, buildEnv, &stderr
		output, err := cmd.Output()
		if err != nil {
			return "", fmt.Errorf("%s: %w\n%s", cmd, err, &stderr)
		}
		return string(output), nil
	}

	// go test reuses a result until a file that the test opened changes, and does
	// not see what a child reads. So open the program's source directories here.
	dirs, err := goCommand("list", "-deps", "-f", "{{if and .Module .Module.Main}}{{.Dir}}{{end}}", "./cmd/lockctl")
	if err != nil {
		return "", err
	}
	for dir := range strings.Lines(dirs) {
		if _, err := os.ReadDir(strings.TrimSpace(dir)); err != nil {
			return "", err
		}
	}

	// go test builds each test binary in a directory of its own, which it removes afterwards.
	self, err := os.Executable()
	if err != nil {
		return "", err
	}
	path := filepath.Join(filepath.Dir(self), "bin", "lockctl")
	if runtime.GOOS == "windows" {
		path += ".exe"
	}
	_, err = goCommand("build", "-buildvcs=false", "-ldflags=-s -w", "-o", path, "./cmd/lockctl")
	return path, err
})

// Lockctl returns lockctl in the client's directory and environment.
func (c *Client) Lockctl(t testing.TB, args ...string) *exec.Cmd {
	cmd := exec.Command(BuildLockctl(t), args...)
	cmd.Dir, cmd.Env = c.Dir, c.Environ()
	return cmd
}

// RunPrinted runs a command line that lockctl printed through a shell, in the directory and environment of like.
func RunPrinted(t testing.TB, line string, like *exec.Cmd) Result {
	t.Helper()
	cmd := exec.Command("bash", "-c", `lockctl() { "$0" "$@"; }; `+line, BuildLockctl(t))
	cmd.Dir, cmd.Env = like.Dir, like.Env
	return Run(t, cmd)
}
