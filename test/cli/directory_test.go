package cli_test

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/statelock/statelock/internal/testbed"
	"github.com/statelock/statelock/internal/testbed/clients"
	"github.com/statelock/statelock/internal/testbed/tools"
)

func (b *sandbox) forEachClient(test func(*sandbox, *clients.Client)) {
	programs := []tools.Program{tools.Terraform, tools.OpenTofu}
	if b.Mode == clients.Table {
		programs = append(programs, tools.OldTerraform)
	}
	for _, program := range testbed.Sample(b, programs...) {
		b.T.Run(string(program), func(t *testing.T) {
			own := newSandbox(t, b.Mode)
			test(own, own.Client(program, key))
		})
	}
}

func TestACheckoutsLockBlocksItsClientAndAKilledClientsLockIsBroken(t *testing.T) {
	inEveryMode(t, func(b *sandbox) {
		b.forEachClient(func(b *sandbox, c *clients.Client) {
			c.Init(b)
			c.Hold(b, "never").Kill()
			// A checkout that was never initialised finds the same lock.
			clean := b.Client(tools.Terraform, key)
			stuck := decode[entry](b.T, clients.WantExit(b.T, 0, clients.Run(b, clean.Lockctl(b, "show", "--json"))))
			if stuck.Operation != "OperationTypeApply" || !slices.Equal(stuck.Stores, b.stores()) {
				b.Fatalf("the client's lock shows as %+v", stuck)
			}
			clients.WantExit(b.T, 75, clients.Run(b, c.Lockctl(b, "lock")))
			clients.WantExit(b.T, 0, clients.Run(b, clean.Lockctl(b, "unlock", "--yes")))

			clients.WantExit(b.T, 0, clients.Run(b, c.Lockctl(b, "lock", "--id", "maintenance")))
			testbed.WantText(b.T, clients.WantExit(b.T, 1, c.Run(b, "plan")).Output, "maintenance")
			clients.WantExit(b.T, 0, clients.Run(b, c.Lockctl(b, "unlock", "--id", "maintenance")))
			c.Apply(b, "done")
		})
	})
}

// withoutFenceWarning drops the line that every client on 127.0.0.1 gets.
func withoutFenceWarning(stderr string) string {
	if first, rest, _ := strings.Cut(stderr, "\n"); strings.Contains(first, "no fence can stand") {
		return rest
	}
	return stderr
}

func TestRunLetsTheClientWorkOnTheHeldState(t *testing.T) {
	inEveryMode(t, func(b *sandbox) {
		b.forEachClient(func(b *sandbox, c *clients.Client) {
			for _, args := range [][]string{
				{"init", "-input=false"}, {"plan", "-var=value=planned", "-out=saved"}, {"apply", "saved"}, {"output"},
			} {
				cmd := c.Lockctl(b, append([]string{"run", "--", c.Path(), "-chdir=" + filepath.Base(c.Dir)}, args...)...)
				cmd.Dir = filepath.Dir(c.Dir)
				if r := clients.WantExit(b.T, 0, clients.Run(b, cmd)); withoutFenceWarning(r.Stderr) != "" {
					b.Errorf("%v: %s", args, r.Stderr)
				}
			}
			if got := c.Value(b); got != "planned" {
				b.Errorf("the state has %q", got)
			}
			b.wantStatus(key, "free")
		})
	})
}

func TestRunLeavesLockingOnForEveryOtherState(t *testing.T) {
	t.Parallel()
	b := newSandbox(t, clients.Dual)
	c := b.Client(tools.Terraform, key)
	c.Init(t)
	c.MustRun(t, "workspace", "new", "prod")
	c.MustRun(t, "plan", "-out=for-prod")
	c.MustRun(t, "workspace", "select", "default")
	other := b.Client(tools.Terraform, "other.tfstate")
	other.Init(t)
	b.lock("other.tfstate", "--id", "other-holder")
	c.WriteFile(t, "nested.tf", `resource "terraform_data" "nested" {
  provisioner "local-exec" { command = "'`+c.Path()+`' -chdir='`+other.Dir+`' plan" }
}`)

	nested := clients.Run(t, c.Lockctl(b, "run", "--", c.Path(), "apply", "-auto-approve"))
	testbed.WantText(t, clients.WantExit(t, 1, nested).Output, "local-exec", "other-holder")

	elsewhere := clients.Run(t, c.Lockctl(b, "run", ".", "--", c.Path(), "-chdir="+other.Dir, "plan"))
	testbed.WantText(t, clients.WantExit(t, 1, elsewhere).Output, "keeps its own locking", "other-holder")

	plan := clients.Run(t, c.Lockctl(b, "run", "--", c.Path(), "apply", "for-prod"))
	testbed.WantText(t, plan.Stderr, "workspace prod", "keeps its own locking")

	half := clients.Run(t, c.Lockctl(b, "run", "--mode", "s3", "--", c.Path(), "plan"))
	testbed.WantText(t, clients.WantExit(t, 125, half).Stderr, "only one of its locks")

	clients.WantExit(t, 0, clients.Run(t, c.Lockctl(b, "run", b.URL(key), "--table", b.Table, "--", c.Path(), "plan")))

	b.lock(key, "--id", "default-holder")
	workspace := clients.Run(t, c.Lockctl(b, "run", "--workspace", "prod", "--", c.Path(), "plan"))
	testbed.WantText(t, clients.WantExit(t, 1, workspace).Output, "keeps its own locking", "default-holder")
}

func TestADirectoryStandsForItsWorkspaceOrForAllOfThem(t *testing.T) {
	t.Parallel()
	b := newSandbox(t, clients.Dual)
	c := b.Client(tools.Terraform, key)
	c.Init(t)
	c.MustRun(t, "workspace", "new", "prod")
	c.Hold(t, "never").Kill()
	b.lock(key)
	b.lock(key, "--workspace", "dev")
	b.lock(key + ".backup")
	b.lock("env:/prod/another.tfstate")

	listed := decode[[]entry](t, clients.WantExit(t, 0, clients.Run(t, c.Lockctl(b, "list", "--json"))))
	if want := []string{key, "env:/dev/" + key, "env:/prod/" + key}; !slices.Equal(keysOf(listed), want) {
		t.Errorf("listed %q, want %q", keysOf(listed), want)
	}
	show := c.Lockctl(b, "show")
	shown := clients.WantExit(t, 0, clients.Run(t, show)).Stdout
	testbed.WantText(t, shown, "env:/prod/"+key, "OperationTypeApply")
	c.Env = append(c.Env, "TF_WORKSPACE=dev")
	clients.WantExit(t, 0, b.runPrinted(shown, "To unlock:", c.Lockctl(b)))
	b.wantStatus("env:/prod/"+key, "free")
	b.wantStatus("env:/dev/"+key, "held")
}

func TestADirectoryInDoubtIsAnErrorWithFileAndLine(t *testing.T) {
	t.Parallel()
	b := newSandbox(t, clients.Lockfile)
	c := b.Client(tools.Terraform, key)
	c.Init(t)
	c.SetBackend(t, clients.Backend{Servers: b.Servers, Bucket: b.Bucket, Key: "moved.tfstate", Mode: b.Mode})
	testbed.WantText(t, clients.WantExit(t, 1, clients.Run(t, c.Lockctl(b, "lock"))).Stderr, "backend.tf:", "moved.tfstate", "init")
	testbed.WantText(t, clients.WantExit(t, 1, clients.Run(t, b.Lockctl("show"))).Stderr, "s3://")
	if r := b.RunCommand(0, "list", "", "--json"); r.Stdout != "[]\n" {
		t.Errorf("a lock was guessed: %s", r.Stdout)
	}
}
