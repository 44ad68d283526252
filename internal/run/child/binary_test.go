package child

import (
	"testing"

	"github.com/statelock/statelock/internal/testbed/tools"
)

func TestOnlyTheClientsOwnBinariesAreClients(t *testing.T) {
	for program, want := range map[tools.Program]bool{
		tools.Terraform: true, tools.OldTerraform: true, tools.OpenTofu: true, tools.Terragrunt: false, tools.Dynalite: false,
	} {
		if got := IsClient(tools.Path(t, program)); got != want {
			t.Errorf("IsClient(%s) = %t", program, got)
		}
	}
}
