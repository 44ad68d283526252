package scan

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/statelock/statelock/internal/testbed"
	"github.com/statelock/statelock/internal/testbed/tftest"
)

func TestAVersionConstraintAllowsLockfilesIfAnyClientFromOneTenFits(t *testing.T) {
	for constraint, want := range map[string]bool{
		">= 0.13": true, "~> 1.5": true, "~> 1.11.2": true, "1.12.1": true, "> 1.14.0, < 1.15": true, "<= 1.10": true, ">= 1.5, != 1.10.0": true,
		"1.5.7": false, "~> 1.9.0": false, ">= 1.0, < 1.10": false, "~> 0.14": false, "= 1.9.8": false,
	} {
		if got := allowsLockfile(constraint); got != want {
			t.Errorf("%s: got %v", constraint, got)
		}
	}
}

func TestWhatWouldMakeAClientRejectALockfileIsNamed(t *testing.T) {
	stack := func(more ...string) string {
		return tftest.Block(append(more, backendFile("k"), `dynamodb_table = "t"`)...)
	}
	found, _, err := scanOne(t.Context(), files{
		".terraform-version": "1.5.7\r\n", "inherits/deep/main.tf": stack(),
		"asdf/.tool-versions": "nodejs 20.1.0\nterraform 1.9.8 # old\n", "asdf/main.tf": stack(),
		"mise/mise.toml": "[tools]\n\"aqua:opentofu/opentofu\" = { version = \"1.8\" }\n", "mise/main.tf": stack(),
		"new/.tool-versions": "terraform-docs 0.16.0\nterraform 1.10.2\n", "new/main.tf": stack(), "new/role/main.tf": stack(`role_arn = "r"`),
		"latest/.terraform-version": "latest\n", "latest/main.tf": stack(),
	}.Write(t, t.TempDir()), Options{})
	testbed.Must(t, err)
	want := map[string]string{"deep": "at 1.5", "asdf": "at 1.9", "mise": "at 1.8", "new": "", "latest": "", "role": "move it into assume_role"}
	testbed.Equal(t, "backends", len(found), len(want))
	for _, d := range found {
		if part := want[filepath.Base(d.Dir)]; !strings.Contains(d.NoLockfileYet, part) || part == "" && d.NoLockfileYet != "" {
			t.Errorf("%s: got %q, want %q", d.Dir, d.NoLockfileYet, part)
		}
	}
}
