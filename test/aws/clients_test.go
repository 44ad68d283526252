package aws_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/statelock/statelock/internal/testbed"
	"github.com/statelock/statelock/internal/testbed/clients"
	"github.com/statelock/statelock/internal/testbed/tools"
)

// initialized returns a client, after init, whose state is at a fresh key.
func initialized(t *testing.T, scratch prefix, program tools.Program, mode clients.Mode) (_ *clients.Sandbox, _ *clients.Client, key string) {
	b, key := scratch.sandbox(t, mode)
	c := b.Client(program, key)
	c.Init(t)
	return b, c, key
}

// lockctl runs in the client's directory, and must end with this exit code.
func lockctl(t *testing.T, c *clients.Client, code int, args ...string) clients.Result {
	t.Helper()
	return clients.WantExit(t, code, clients.Run(t, c.Lockctl(t, args...)))
}

// withClients runs test with a sample of the clients and the modes.
func withClients(t *testing.T, test func(*testing.T, tools.Program, clients.Mode)) {
	for _, program := range testbed.Sample(t, tools.Terraform, tools.OpenTofu) {
		t.Run(filepath.Base(string(program)), func(t *testing.T) {
			t.Parallel()
			clients.InModes(t, clients.Modes, func(t *testing.T, mode clients.Mode) { test(t, program, mode) })
		})
	}
}

func passesDoctor(t *testing.T, scratch prefix) {
	b, key := scratch.sandbox(t, clients.Dual)
	out := b.RunCommand(0, "doctor", key).Stdout
	testbed.WantText(t, out, "the endpoint is AWS's own, and the store enforces every condition", "Locks work")
}

func worksBesideClients(t *testing.T, scratch prefix) {
	withClients(t, func(t *testing.T, program tools.Program, mode clients.Mode) {
		_, c, _ := initialized(t, scratch, program, mode)
		id := strings.TrimSpace(lockctl(t, c, 0, "lock").Stdout)
		testbed.WantText(t, clients.WantExit(t, 1, c.Run(t, "plan")).Stderr, "Error acquiring the state lock", id)
		c.MustRun(t, "force-unlock", "-force", id)

		c.Hold(t, "never").Kill()
		testbed.WantText(t, lockctl(t, c, 75, "lock").Stderr, "OperationTypeApply")
		lockctl(t, c, 0, "unlock", "--yes")
		c.Apply(t, "after")
	})
}

// waitsForAFile makes the first apply in a directory stop halfway, until there is a file named go.
const waitsForAFile = `resource "terraform_data" "slow" {
  provisioner "local-exec" { command = "touch started; while [ -e started ] && [ ! -e go ]; do sleep 0.1; done" }
}`

func fencesADeposedRun(t *testing.T, scratch prefix) {
	withClients(t, func(t *testing.T, program tools.Program, mode clients.Mode) {
		b, first, key := initialized(t, scratch, program, mode)
		lockctl(t, first, 0, "wrap", "--", first.Path(), "apply", "-auto-approve", "-var=value=before")
		first.WriteFile(t, "slow.tf", waitsForAFile)
		deposed := clients.Start(t, first.Lockctl(t, "wrap", "--lease", "10m", "--", first.Path(), "apply", "-auto-approve", "-var=value=deposed"))
		deposed.WaitFor(t, "Executing:")

		second := b.Client(program, key)
		second.Init(t)
		var held struct {
			ID    string `json:"id"`
			Lease int    `json:"lease_seconds"`
		}
		testbed.Must(t, json.Unmarshal([]byte(lockctl(t, second, 0, "show", "--json").Stdout), &held))
		testbed.Equal(t, "the lease", held.Lease, 600)
		second.MustRun(t, "force-unlock", "-force", held.ID)
		unlocked := time.Now()
		second.Apply(t, "successor")

		clients.OutlastConfirmation(unlocked)
		first.WriteFile(t, "go", "")
		clients.WantExit(t, 76, deposed.Wait(t))
		testbed.Equal(t, "the stored value", second.Value(t), "successor")
		_, err := os.Stat(filepath.Join(first.Dir, "errored.tfstate"))
		testbed.Must(t, err)
	})
}

func showsHistoryAndRestores(t *testing.T, scratch prefix) {
	_, c, _ := initialized(t, scratch, tools.Terraform, clients.Dual)
	c.Apply(t, "one")
	c.Apply(t, "two")
	var holds []struct {
		Operation, Outcome string
		Versions           []struct{ ID string }
	}
	out := lockctl(t, c, 0, "history", "--json").Stdout
	testbed.Must(t, json.Unmarshal([]byte(out), &holds))
	var versions []string
	for _, hold := range holds {
		testbed.Equal(t, "a hold", hold.Operation+" "+hold.Outcome, "OperationTypeApply released")
		for _, v := range hold.Versions {
			versions = append(versions, v.ID)
		}
	}
	if len(holds) != 2 || len(versions) != 2 {
		t.Fatalf("want two holds and two versions: %s", out)
	}
	lockctl(t, c, 0, "restore", "--version", versions[1], "--yes")
	testbed.Equal(t, "the restored value", c.Value(t), "one")
}

func migrates(t *testing.T, scratch prefix) {
	b, c, key := initialized(t, scratch, tools.Terraform, clients.Table)
	c.Apply(t, "in the table")
	oldCheckout := b.Client(tools.Terraform, key)
	oldCheckout.Init(t)

	lockctl(t, c, 0, "migrate", "edit", "-r", ".", "--yes")
	c.Init(t)
	lockctl(t, c, 0, "migrate", "seal", "-r", ".", "--yes")
	testbed.WantText(t, clients.WantExit(t, 1, oldCheckout.Run(t, "plan")).Stderr, "Error acquiring the state lock", "use_lockfile")
	lockctl(t, c, 0, "migrate", "edit", "-r", ".", "--yes")
	c.Init(t)
	c.Apply(t, "with a lockfile")
	lockctl(t, c, 0, "migrate", "status", "-r", ".", "--table", b.Table)
}
