//go:build linux

package parity_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/statelock/statelock/internal/testbed"
	"github.com/statelock/statelock/internal/testbed/clients"
	"github.com/statelock/statelock/internal/testbed/tools"
)

const (
	apply = "$TF apply -auto-approve"
	// applySecond is the apply of a colleague, whose checkout has the resource "second".
	applySecond = apply + " -target=terraform_data.second"

	slowProvisioner = `resource "terraform_data" "slow" {
  depends_on = [terraform_data.first]
  provisioner "local-exec" { command = "cat cloud" }
}`
)

// A checkout is a working directory on some machine. A machine is a TMPDIR.
type checkout struct {
	*clients.Client
	t *trial
	// bin is first on PATH. It has lockctl, and the client under its usual name.
	bin string
}

// checkout returns an initialised directory with two resources. The resource "first" has a side
// effect. The resource "slow" follows it, and waits in a provisioner if startHalfway started the apply.
func (t *trial) checkout() *checkout {
	c := t.newCheckout()
	c.WriteFile(t, "slow.tf", slowProvisioner)
	c.Init(t)
	return c
}

// checkoutWithProvider is checkout with "slow" in a real provider. A client that is told to stop
// aborts a provisioner at once, but must stay alive until a provider's call has ended.
func (t *trial) checkoutWithProvider() *checkout {
	c := t.newCheckout()
	c.WriteFile(t, "slow.tf", `resource "local_file" "slow" {
  depends_on = [terraform_data.first]
  source     = "cloud"
  filename   = "created"
}`)
	c.initWithProvider()
	return c
}

// checkoutWithSlowPlan returns a checkout whose plan waits in a real provider if startHalfway started it.
func (t *trial) checkoutWithSlowPlan() *checkout {
	c := t.newCheckout()
	c.WriteFile(t, "slow.tf", `data "local_file" "slow" { filename = "cloud" }`)
	c.initWithProvider()
	return c
}

func (c *checkout) initWithProvider() {
	c.WriteFile(c.t, "providers.tf", `terraform {
  required_providers {
    local = { source = "registry.terraform.io/hashicorp/local" }
  }
}`)
	c.Init(c.t, "-plugin-dir="+tools.Path(c.t, tools.LocalProvider))
}

func (t *trial) newCheckout() *checkout {
	c := t.adopt(clients.New(t, t.program, t.backend))
	// The clients are short-lived, so collecting less garbage saves CPU time.
	c.Env = slices.Concat(c.Env, t.env, []string{"GOGC=400", "TF=" + c.name(), "TMPDIR=" + t.shortTempDir()})
	c.WriteFile(t, "main.tf", "")
	c.WriteFile(t, "cloud", "")
	c.addResource("first")
	return c
}

func (t *trial) adopt(client *clients.Client) *checkout {
	c := &checkout{Client: client, t: t, bin: t.TempDir()}
	lockctl := *otherLockctl
	if lockctl == "" {
		lockctl = clients.BuildLockctl(t)
	}
	testbed.Must(t, os.Symlink(lockctl, filepath.Join(c.bin, "lockctl")))
	testbed.Must(t, os.Symlink(c.Path(), filepath.Join(c.bin, c.name())))
	c.Env = append(slices.Clone(c.Env), "PATH="+c.bin+":/usr/bin:/bin")
	t.checkouts = append(t.checkouts, c)
	t.Cleanup(c.killEverything)
	return c
}

// shortTempDir leaves room in the path for the Unix socket on which a provider listens.
func (t *trial) shortTempDir() string {
	dir, err := os.MkdirTemp("", "machine")
	testbed.Must(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	return dir
}

func (c *checkout) name() string { return filepath.Base(c.Path()) }

func (c *checkout) file(name string) string { return readFile(filepath.Join(c.Dir, name)) }

// addResource adds a resource whose side effect the trial counts.
func (c *checkout) addResource(name string) {
	c.WriteFile(c.t, name+".tf", fmt.Sprintf(`resource "terraform_data" %q {
  provisioner "local-exec" { command = "echo %[1]s >>'%s'" }
}`, name, c.t.effectsFile))
}

// nextDoor copies the directory, with its saved plans, to another on the same machine.
// The copy has the client's own binary on PATH.
func (c *checkout) nextDoor() *checkout {
	client := *c.Client
	client.Dir = c.t.TempDir()
	testbed.Must(c.t, os.CopyFS(client.Dir, os.DirFS(c.Dir)))
	return c.t.adopt(&client)
}

// elsewhere is nextDoor on another machine.
func (c *checkout) elsewhere() *checkout {
	other := c.nextDoor()
	other.Env = append(other.Env, "TMPDIR="+c.t.shortTempDir())
	return other
}

// withSecond adds the resource that applySecond creates.
func (c *checkout) withSecond() *checkout {
	c.addResource("second")
	return c
}

// behindScript puts a shell script in the client's place, which runs these commands and then the client.
func (c *checkout) behindScript(commands string) *checkout {
	return c.behind(fmt.Sprintf("#!/bin/sh\n%s\nexec '%s' \"$@\"\n", commands, c.Path()))
}

// behindNode puts a script in the client's place that behaves as the one that GitHub's
// setup-terraform installs. It handles no signal, and the client's output goes through it.
func (c *checkout) behindNode() *checkout {
	return c.behind(fmt.Sprintf(`#!%s
const client = require("child_process").spawn(%q, process.argv.slice(2));
client.stdout.on("data", (data) => process.stdout.write(data));
client.stderr.on("data", (data) => process.stderr.write(data));
client.on("close", (code) => { process.exitCode = code === 0 || code === 2 ? 0 : 1; });
`, tools.Path(c.t, tools.Node), c.Path()))
}

// behind has a shell write the script. If this process did, a parallel test's fork could
// inherit the open file, and starting the script would fail with "text file busy".
func (c *checkout) behind(script string) *checkout {
	cmd := exec.Command("sh", "-c", `rm "$0" && cat >"$0" && chmod +x "$0"`, filepath.Join(c.bin, c.name()))
	cmd.Stdin = strings.NewReader(script)
	testbed.Must(c.t, cmd.Run())
	return c
}

// installShims puts lasting shims first on PATH in a wrapped trial, and returns their directory.
func (c *checkout) installShims() string {
	shims := c.t.TempDir()
	if c.t.wrapped {
		c.want(0, "lockctl wrap --install "+shims)
		c.Env = append(c.Env, "PATH="+shims+":"+c.bin+":/usr/bin:/bin")
	}
	return shims
}

// withTerragrunt makes the checkout a Terragrunt unit.
func (c *checkout) withTerragrunt() *checkout {
	testbed.Must(c.t, os.Symlink(tools.Path(c.t, tools.Terragrunt), filepath.Join(c.bin, "terragrunt")))
	c.WriteFile(c.t, "terragrunt.hcl", "")
	c.Env = append(c.Env, "TG_NON_INTERACTIVE=true")
	return c
}

// command takes one shell command, in which $TF is the client's name. A plain trial
// leaves out "lockctl ... -- ", so that one line serves both trials.
func (c *checkout) command(line string) *exec.Cmd {
	if outer, inner, found := strings.Cut(line, " -- "); found && strings.Contains(outer, "lockctl ") && !c.t.wrapped {
		line = inner
	}
	cmd := exec.Command("/bin/sh", "-c", "exec "+line)
	cmd.Dir, cmd.Env = c.Dir, c.Environ()
	return cmd
}

func (c *checkout) run(line string) clients.Result {
	c.t.Helper()
	return clients.Run(c.t, c.command(line))
}

func (c *checkout) want(code int, line string) clients.Result {
	c.t.Helper()
	return clients.WantExit(c.t, code, c.run(line))
}
