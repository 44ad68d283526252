package recovery_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/statelock/statelock/internal/testbed"
	"github.com/statelock/statelock/internal/testbed/clients"
	"github.com/statelock/statelock/internal/testbed/faultproxy"
	"github.com/statelock/statelock/internal/testbed/tools"
)

// everyKind is a configuration in which generation 2 adds, changes, replaces and removes instances.
const everyKind = `
resource "terraform_data" "counted" {
  count = [0, 1, 3][local.generation]
  input = count.index
}
resource "terraform_data" "each" {
  for_each = toset([[], ["a", "b"], ["b", "c \"d\""]][local.generation])
}
module "child" {
  source     = "./child"
  for_each   = toset([[], ["x"], ["x", "y"]][local.generation])
  generation = local.generation
}
resource "terraform_data" "replaced" { triggers_replace = local.generation }
resource "terraform_data" "replaced_first" {
  triggers_replace = local.generation
  lifecycle { create_before_destroy = true }
}
resource "terraform_data" "tainted" {}
resource "terraform_data" "secret" { input = sensitive("` + secret + `-${local.generation}") }
output "secret" {
  value     = terraform_data.secret.input
  sensitive = true
}
`

const (
	first = everyKind + `
locals { generation = 1 }
resource "terraform_data" "old_name" {}
`
	second = everyKind + `
locals { generation = 2 }
resource "terraform_data" "new_name" {}
moved {
  from = terraform_data.old_name
  to   = terraform_data.new_name
}
`
	both   = `resource "terraform_data" "both" { count = 2 }` + "\n"
	theirs = `resource "terraform_data" "theirs" {}` + "\n"
	child  = `
variable "generation" {}
resource "terraform_data" "inner" { input = var.generation }
`
	bothAfterSave = `
resource "terraform_data" "both" {
  count      = 2
  depends_on = [terraform_data.save]
}
`
	allOfSecond = "terraform_data.counted, terraform_data.each, module.child, terraform_data.replaced, terraform_data.replaced_first, " +
		"terraform_data.tainted, terraform_data.secret, terraform_data.new_name"
)

// pause is a resource that takes this many seconds to create, after the others named.
func pause(name string, seconds int, after string) string {
	return fmt.Sprintf(`
resource "terraform_data" %[1]q {
  depends_on = [%[3]s]
  provisioner "local-exec" { command = "exec sleep %[2]d" }
}
`, name, seconds, after)
}

// checkout returns a client in a fresh directory, after init.
func (b *sandbox) checkout(program tools.Program, configuration string, initArgs ...string) *clients.Client {
	b.Helper()
	c := b.Client(program, key)
	testbed.Must(b, os.Mkdir(filepath.Join(c.Dir, "child"), 0o700))
	c.WriteFile(b, "child/main.tf", child)
	c.WriteFile(b, "main.tf", configuration)
	c.Init(b, initArgs...)
	return c
}

func (b *sandbox) lockctl(c *clients.Client, code int, args ...string) clients.Result {
	b.Helper()
	return clients.WantExit(b, code, clients.Run(b, c.Lockctl(b, args...)))
}

// shutOut applies under lockctl, breaks the lock once the pause "last" has begun, and deletes the directory.
func (b *sandbox) shutOut(c *clients.Client, command string) {
	b.Helper()
	running := clients.Start(b, c.Lockctl(b, command, "--lease", "20s", "--", c.Path(), "apply", "-auto-approve"))
	running.WaitFor(b, "Plan:")
	running.WaitFor(b, "terraform_data.last (local-exec): Executing")
	b.RunCommand(0, "unlock", key, "--yes")
	testbed.WantText(b, clients.WantExit(b, 76, running.Wait(b)).Stderr, ".errored.", "lockctl recover")
	testbed.Must(b, os.RemoveAll(c.Dir))
}

// planned returns what a plan would do, less anything to the pauses.
func (b *sandbox) planned(c *clients.Client) string {
	b.Helper()
	c.MustRun(b, "plan", "-out=plan")
	var plan struct {
		Resources []struct {
			Address, Deposed string
			From             string `json:"previous_address"`
			Change           struct{ Actions []string }
		} `json:"resource_changes"`
		Outputs map[string]struct{ Actions []string } `json:"output_changes"`
	}
	testbed.Must(b, json.Unmarshal([]byte(c.MustRun(b, "show", "-json", "plan").Stdout), &plan))
	var changes []string
	for _, r := range plan.Resources {
		isPause := r.Address == "terraform_data.last" || r.Address == "terraform_data.save"
		if !isPause && (r.Change.Actions[0] != "no-op" || r.From != "") {
			changes = append(changes, fmt.Sprintf("%s %v deposed=%t", r.Address, r.Change.Actions, r.Deposed != ""))
		}
	}
	for name, output := range plan.Outputs {
		if output.Actions[0] != "no-op" {
			changes = append(changes, "output "+name)
		}
	}
	slices.Sort(changes)
	return strings.Join(changes, "\n")
}

func TestAfterARunIsShutOutAndRecoveredAPlanShowsOnlyTheDuplicates(t *testing.T) {
	t.Parallel()
	for i, program := range []tools.Program{tools.Terraform, tools.OpenTofu} {
		for j, mode := range clients.Modes {
			// A client saves part way only after 20 seconds.
			command, savesOnce := []string{"wrap", "wrap", "run"}[(i+j+1)%3], mode != clients.Dual
			if !testbed.Long && (savesOnce || program != tools.Terraform) {
				continue
			}
			t.Run(fmt.Sprintf("%s %s %s", filepath.Base(string(program)), mode, command), func(t *testing.T) {
				t.Parallel()
				b := &sandbox{clients.NewAWSSandbox(t, mode)}
				successor := b.checkout(program, first)
				successor.MustRun(b, "apply", "-auto-approve")
				successor.MustRun(b, "taint", "terraform_data.tainted")

				// The run deposes replaced_first itself, and is stopped before it destroys it.
				failing, deposed := second+both+pause("last", 600, allOfSecond+", terraform_data.both"), "both[0] both[1] replaced_first tainted"
				if savesOnce {
					failing = second + bothAfterSave + pause("save", 21, allOfSecond) + pause("last", 600, "terraform_data.both")
					deposed = "both[0] both[1]"
				}
				b.shutOut(b.checkout(program, failing), command)
				testbed.Equal(b, "whether the run had saved", strings.Contains(b.Object(key), "new_name"), savesOnce)

				testbed.WantText(b, b.lockctl(successor, 75, "wrap", "--", successor.Path(), "apply", "-auto-approve").Stderr, "lockctl recover")
				testbed.WantText(b, b.lockctl(successor, 0, "show", "--json").Stdout, `"unrecovered"`)
				if savesOnce {
					successor.WriteFile(b, "main.tf", second+both+theirs+pause("save", 0, ""))
				} else {
					successor.WriteFile(b, "main.tf", first+both+theirs)
				}
				successor.MustRun(b, "apply", "-auto-approve")

				r := b.lockctl(successor, 0, "recover", "--depose", "--yes")
				if t.Log(r.Output); strings.Contains(r.Output, secret) {
					t.Error("a value was printed")
				}
				successor.WriteFile(b, "main.tf", second+both+theirs)
				var want []string
				for name := range strings.FieldsSeq(deposed) {
					want = append(want, "terraform_data."+name+" [delete] deposed=true")
				}
				testbed.Equal(b, "the plan", b.planned(successor), strings.Join(want, "\n"))
				testbed.Equal(b, "the secret", successor.MustRun(b, "output", "-raw", "secret").Stdout, secret+"-2")
			})
		}
	}
}

func TestAnEncryptedStateWhoseSaveWasRefusedComesBackWhole(t *testing.T) {
	testbed.OnlyLong(t)
	b := newSandbox(t, clients.Dual)
	proxy := b.ProxyS3()
	c := b.Client(tools.OpenTofu, key)
	c.WriteFile(b, "encryption.tf", `terraform {
  encryption {
    key_provider "pbkdf2" "key" { passphrase = "a passphrase for this test" }
    method "aes_gcm" "method" { keys = key_provider.pbkdf2.key }
    state { method = method.aes_gcm.method }
  }
}`)
	c.Init(b)
	c.Apply(b, "one")
	refusal := proxy.Add(faultproxy.Rule{Match: putState, Times: faultproxy.Always, Do: denied})
	testbed.WantText(b, b.lockctl(c, 1, "wrap", "--", c.Path(), "apply", "-auto-approve", "-var=value=two").Stderr, "lockctl recover")
	refusal.Remove()
	testbed.WantText(b, b.lockctl(c, 0, "recover", "--yes").Stdout, "encrypted")
	testbed.Equal(b, "the value", c.Value(b), "two")
}
