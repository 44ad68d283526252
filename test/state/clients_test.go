package state_test

import (
	"path"
	"strconv"
	"strings"
	"testing"

	"github.com/statelock/statelock/backend"
	"github.com/statelock/statelock/internal/testbed"
	"github.com/statelock/statelock/internal/testbed/clients"
	"github.com/statelock/statelock/internal/testbed/tools"
	"github.com/statelock/statelock/lock"
)

// withEveryClientIn runs test with a sample of the clients and the modes. The old Terraform has only the table.
func withEveryClientIn(t *testing.T, modes []clients.Mode, test func(*testing.T, *sandbox, *clients.Client)) {
	t.Parallel()
	for _, program := range testbed.Sample(t, tools.Terraform, tools.OpenTofu, tools.OldTerraform) {
		modes := modes
		if program == tools.OldTerraform {
			modes = []clients.Mode{clients.Table}
		}
		t.Run(string(program), func(t *testing.T) {
			t.Parallel()
			inModes(t, modes, func(t *testing.T, b *sandbox) { test(t, b, b.client(program)) })
		})
	}
}

// wantCleanPlan fails unless the client can lock, read the state, and find value in it.
func wantCleanPlan(t *testing.T, c *clients.Client, value string) {
	t.Helper()
	c.MustRun(t, "plan", "-detailed-exitcode", "-input=false", "-var=value="+value)
}

func TestRealClientsPlanCleanlyOnOurStateAndWeReadTheirs(t *testing.T) {
	withEveryClientIn(t, clients.Modes, func(t *testing.T, b *sandbox, c *clients.Client) {
		c.Apply(t, "theirs")
		theirs := b.read("default")
		b.wantStored(theirs)

		ours := strings.ReplaceAll(theirs, `"theirs"`, `"ours"`)
		b.write("default", ours)
		b.wantStored(ours)
		wantCleanPlan(t, c, "ours")
	})
}

func TestWriteOverOneMadeWithoutTheLockIsRefused(t *testing.T) {
	withEveryClientIn(t, clients.Modes, func(t *testing.T, b *sandbox, c *clients.Client) {
		b.write("default", stateWith("first"))
		s := b.hold("default")
		c.MustRun(t, "apply", "-auto-approve", "-lock=false", "-var=value=unlocked")
		theirs := b.Object(stateKey)

		testbed.WantError(t, s.Overwrite(t.Context(), []byte(stateWith("blind"))), backend.ErrConflict, "-lock=false")
		testbed.WantError(t, s.Delete(t.Context()), backend.ErrConflict)
		b.wantReadable(theirs)

		_, err := s.Read(t.Context())
		testbed.Must(t, err)
		testbed.Must(t, s.Overwrite(t.Context(), []byte(stateWith("informed"))))
		b.wantStored(stateWith("informed"))
	})
}

func TestHolderThatTerraformDeposedCannotWrite(t *testing.T) {
	t.Parallel()
	inModes(t, clients.Modes, func(t *testing.T, b *sandbox) {
		c := b.client(tools.Terraform)
		s := b.hold("default")
		c.MustRun(t, "force-unlock", "-force", s.Info().ID)
		c.Apply(t, "successor")
		theirs := b.Object(stateKey)

		testbed.WantError(t, s.Overwrite(t.Context(), []byte(stateWith("deposed"))), lock.ErrLost)
		b.wantStored(theirs)
	})
}

const encryption = `terraform {
  encryption {
    key_provider "pbkdf2" "key" {
      passphrase = "a passphrase for a test"
      iterations = 200000
    }
    method "aes_gcm" "method" {
      keys = key_provider.pbkdf2.key
    }
    state {
      method = method.aes_gcm.method
    }
  }
}
`

func TestStateThatOpenTofuEncryptedPassesThroughUnchanged(t *testing.T) {
	t.Parallel()
	inModes(t, clients.Modes, func(t *testing.T, b *sandbox) {
		c := clients.New(t, tools.OpenTofu, b.Backend)
		c.WriteFile(t, "encryption.tf", encryption)
		c.Init(t)
		c.Apply(t, "classified")
		sealed := b.read("default")
		if !strings.Contains(sealed, "encrypted_data") || strings.Contains(sealed, "classified") {
			t.Fatalf("the state is not encrypted: %s", sealed)
		}
		b.write("default", stateWith("other"))
		b.write("default", sealed)
		b.wantStored(sealed)
		wantCleanPlan(t, c, "classified")
	})
}

func TestWeAndRealClientsSeeTheSameWorkspaces(t *testing.T) {
	t.Parallel()
	for i, test := range []struct {
		program tools.Program
		mode    clients.Mode
		prefix  *string
		dir     string
	}{
		{tools.Terraform, clients.Lockfile, nil, "env:"},
		{tools.Terraform, clients.Table, new("spaces/all"), "spaces/all"},
		{tools.Terraform, clients.Dual, new(""), ""},
		{tools.OpenTofu, clients.Dual, nil, "env:"},
		{tools.OpenTofu, clients.Lockfile, new("spaces/all"), "spaces/all"},
		{tools.OpenTofu, clients.Table, new(""), ""},
		{tools.OldTerraform, clients.Table, nil, "env:"},
	} {
		if i > 1 && !testbed.Long {
			break
		}
		t.Run(string(test.program)+"/"+string(test.mode)+"/"+strconv.Quote(test.dir), func(t *testing.T) {
			t.Parallel()
			b := newSandbox(t, test.mode)
			if b.cfg.WorkspaceKeyPrefix = test.prefix; test.prefix != nil {
				b.Arguments = map[string]string{"workspace_key_prefix": strconv.Quote(*test.prefix)}
			}
			c := b.client(test.program)
			c.MustRun(t, "workspace", "new", "theirs")
			c.Apply(t, "applied")
			theirs := b.read("theirs")
			testbed.Equal(t, "their state", theirs, b.Object(path.Join(test.dir, "theirs", stateKey)))

			b.write("ours+1", theirs)
			testbed.Equal(t, "our workspaces", b.workspaces(), "default ours+1 theirs")
			b.delete("theirs")
			c.Env = []string{"TF_WORKSPACE=ours+1"}
			if listed := c.MustRun(t, "workspace", "list").Stdout; !strings.Contains(listed, "default\n* ours+1\n\n") {
				t.Errorf("the client lists %q", listed)
			}
			wantCleanPlan(t, c, "applied")
		})
	}
}
