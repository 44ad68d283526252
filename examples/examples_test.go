// Package examples_test builds the example programs and runs them beside real Terraform.
package examples_test

import (
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/statelock/statelock/internal/testbed"
	"github.com/statelock/statelock/internal/testbed/clients"
	"github.com/statelock/statelock/internal/testbed/tools"
)

// buildEnv is taken before testbed.Main removes the proxy settings that go build may need.
var buildEnv = os.Environ()

func TestMain(m *testing.M) {
	var err error
	if programs, err = os.MkdirTemp("", "examples"); err != nil {
		log.Fatal(err)
	}
	code := testbed.Main(m)
	_ = os.RemoveAll(programs)
	os.Exit(code)
}

// programs is the directory into which buildAll puts every example.
var programs string

var buildAll = sync.OnceValues(func() ([]byte, error) {
	cmd := exec.Command("go", "build", "-buildvcs=false", "-ldflags=-s -w", "-o", programs+string(filepath.Separator), "./...")
	cmd.Env = buildEnv
	return cmd.CombinedOutput()
})

func build(t *testing.T, name string) string {
	t.Helper()
	testbed.Shared(t) // It skips a short run.
	// go test runs a test again only when a file that it opened has changed.
	for _, source := range []string{name, "../backend", "../internal", "../lock", "../go.mod"} {
		testbed.Must(t, filepath.WalkDir(source, func(_ string, _ os.DirEntry, err error) error { return err }))
	}
	if output, err := buildAll(); err != nil {
		t.Fatalf("go build: %v\n%s", err, output)
	}
	return filepath.Join(programs, name)
}

// lockID returns the ID of the lock that has blocked a client.
func lockID(blocked clients.Result) string {
	return regexp.MustCompile(`\n\W*ID: +(\S+)`).FindStringSubmatch(blocked.Output)[1]
}

func TestExamplesWorkBesideTerraform(t *testing.T) {
	t.Parallel()
	servers := testbed.Shared(t)
	state := clients.Backend{Servers: servers, Bucket: servers.Bucket(t), Key: "app.tfstate", Table: servers.Table(t), Mode: clients.Dual}
	terraform := clients.New(t, tools.Terraform, state)
	terraform.Init(t)
	update, ownClients := build(t, "update"), build(t, "ownclients")
	command := func(program string, args ...string) *exec.Cmd {
		cmd := exec.Command(program, append([]string{"-bucket", state.Bucket, "-key", state.Key, "-table", state.Table}, args...)...)
		cmd.Env = servers.Env()
		return cmd
	}
	wantUpdate := func(value string) {
		t.Helper()
		if result := clients.Run(t, command(update, "value", value)); result.ExitCode != 0 {
			t.Fatal(result)
		}
		if got := terraform.Value(t); got != value {
			t.Fatalf("Terraform reads %q, want %q", got, value)
		}
	}

	wantUpdate("in a new state")
	terraform.Apply(t, "applied")

	holder := clients.Start(t, command(ownClients))
	holder.WaitFor(t, "Press Enter")
	for _, blocked := range []clients.Result{terraform.Run(t, "plan"), clients.Run(t, command(update, "-wait=0", "value", "blocked"))} {
		if blocked.ExitCode == 0 || !strings.Contains(blocked.Output, "maintenance") {
			t.Errorf("the lock did not stop a client: %v", blocked)
		}
	}
	holder.Send(t, "")
	if result := holder.Wait(t); result.ExitCode != 0 {
		t.Fatal(result)
	}

	wantUpdate("in Terraform's state")
	if resources := terraform.MustRun(t, "state", "list").Stdout; !strings.Contains(resources, "terraform_data.value") {
		t.Errorf("the update left the resources %q", resources)
	}
}
