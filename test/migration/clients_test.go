package migration_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/statelock/statelock/internal/testbed"
	"github.com/statelock/statelock/internal/testbed/clients"
	"github.com/statelock/statelock/internal/testbed/tools"
)

const stackKey = "app/terraform.tfstate"

// A stack is one state, and checkouts of its configuration that real clients run in.
type stack struct {
	*fleet
	applied int
}

func (s *stack) backend(mode clients.Mode) clients.Backend {
	return clients.Backend{Servers: s.Servers, Bucket: s.Bucket, Key: stackKey, Table: s.Table, Mode: mode}
}

func (s *stack) checkout(program tools.Program, mode clients.Mode) *clients.Client {
	s.Helper()
	c := clients.New(s, program, s.backend(mode))
	c.Init(s)
	return c
}

func (s *stack) edit(c *clients.Client, mode clients.Mode) {
	s.Helper()
	c.SetBackend(s, s.backend(mode))
	c.Init(s)
}

// refused tries an apply, which must fail for want of the lock.
func (s *stack) refused(c *clients.Client) (output string) {
	s.Helper()
	result := c.Run(s, "apply", "-auto-approve", "-input=false", "-var=value=intruder")
	if result.ExitCode == 0 || !strings.Contains(result.Output, "Error acquiring the state lock") {
		s.Fatalf("%s in %s was not stopped by a lock: %v", c.Path(), c.Dir, result)
	}
	return strings.Join(strings.Fields(result.Output), " ")
}

// step lets each working client apply in turn. Meanwhile every other client must be
// refused, and the ones that are shut out also while the state is free.
func (s *stack) step(working []*clients.Client, shutOut ...*clients.Client) {
	s.Helper()
	for _, holder := range working {
		if s.applied > 0 {
			wantEqual(s.fleet, holder.Value(s), fmt.Sprint(s.applied))
		}
		s.applied++
		running := holder.Hold(s, fmt.Sprint(s.applied))
		for _, other := range append(shutOut, working...) {
			if other != holder {
				s.refused(other)
			}
		}
		if result := running.Approve(s); result.ExitCode != 0 {
			s.Fatal(result)
		}
	}
	for _, c := range shutOut {
		s.refused(c)
	}
}

// wantNext checks the status as it is seen from one checkout.
func (s *stack) wantNext(c *clients.Client, verdict string) {
	s.Helper()
	s.wantLines(verdicts(s.status(0, "", "--config", c.Dir)), stackKey+" "+verdict)
}

func both(a, b *clients.Client) []*clients.Client { return []*clients.Client{a, b} }

func TestRealClientsGoFromTableOnlyToADroppedTable(t *testing.T) {
	testbed.OnlyLong(t)
	s := &stack{fleet: newFleet(t)}
	terraform, tofu := s.checkout(tools.Terraform, clients.Table), s.checkout(tools.OpenTofu, clients.Table)
	forgotten := s.checkout(tools.OldTerraform, clients.Table)
	s.step([]*clients.Client{terraform, tofu, forgotten})
	s.wantNext(terraform, "matches add-lockfile")

	s.edit(terraform, clients.Dual)
	s.step(both(terraform, tofu))
	s.edit(tofu, clients.Dual)
	s.step([]*clients.Client{terraform, tofu, forgotten})
	s.wantNext(terraform, "matches seal")
	s.run(1, s.dropCommand("--yes"))

	applying := forgotten.Hold(t, "never applied")
	s.migrate(75, "seal", "", "--yes")
	applying.Decline(t)
	s.migrate(0, "seal", "", "--yes")
	s.step(nil, terraform, tofu, forgotten)
	s.wantNext(terraform, "none sealed remove-table")

	s.edit(terraform, clients.Lockfile)
	s.step([]*clients.Client{terraform}, tofu, forgotten)
	s.edit(tofu, clients.Lockfile)
	s.step(both(terraform, tofu), forgotten)
	s.wantNext(terraform, "none sealed drop-table")

	testbed.WantText(s, s.run(0, s.dropCommand("--yes")).Stdout, "its 1 seal")
	s.step(both(terraform, tofu), forgotten)
	wantEqual(s.fleet, terraform.Value(t), fmt.Sprint(s.applied))
}

func TestRealClientsRollBackToTableOnly(t *testing.T) {
	testbed.OnlyLong(t)
	s := &stack{fleet: newFleet(t)}
	forgotten := s.checkout(tools.OldTerraform, clients.Table)
	s.step([]*clients.Client{forgotten})
	s.migrate(0, "seal", "", "--yes")
	terraform, tofu := s.checkout(tools.Terraform, clients.Lockfile), s.checkout(tools.OpenTofu, clients.Lockfile)
	s.step(both(terraform, tofu), forgotten)

	s.edit(terraform, clients.Dual)
	s.step([]*clients.Client{tofu}, terraform, forgotten)
	applying := tofu.Hold(t, "never applied")
	s.migrate(75, "unseal", "", "--yes")
	applying.Decline(t)
	s.edit(tofu, clients.Dual)
	s.step(nil, terraform, tofu, forgotten)

	s.migrate(0, "unseal", "", "--yes")
	wantEqual(s.fleet, s.digest(stackKey), sum(s.Object(stackKey)))
	s.step([]*clients.Client{forgotten, terraform, tofu})

	s.edit(terraform, clients.Table)
	s.step(both(terraform, tofu))
	s.edit(tofu, clients.Table)
	s.step([]*clients.Client{terraform, tofu, forgotten})
	s.wantNext(terraform, "matches add-lockfile")
}

func TestASealStopsEachClientWithItsMessageAndLetsItRead(t *testing.T) {
	s := &stack{fleet: newFleet(t)}
	s.checkout(tools.Terraform, clients.Table).Apply(t, "before")
	s.migrate(0, "seal", "", "--yes")
	s.checkout(tools.Terraform, clients.Lockfile).Apply(t, "after")
	for _, c := range []*clients.Client{
		s.checkout(tools.OldTerraform, clients.Table),
		s.checkout(tools.Terraform, clients.Table), s.checkout(tools.Terraform, clients.Dual),
		s.checkout(tools.OpenTofu, clients.Table), s.checkout(tools.OpenTofu, clients.Dual),
	} {
		testbed.WantText(s, s.refused(c), "Remove dynamodb_table from the backend configuration and set use_lockfile = true")
		wantEqual(s.fleet, []string{c.Value(t), s.Object(stackKey + ".tflock")}, []string{"after", ""})
	}
	s.run(75, s.lockctl("unlock", s.URL(stackKey), "--table", s.Table, "--yes"))
	wantEqual(s.fleet, s.sealed(stackKey), true)
}

func TestRepairLetsATableClientInAfterALockfileOnlyWrite(t *testing.T) {
	s := &stack{fleet: newFleet(t)}
	table := s.checkout(tools.OpenTofu, clients.Table)
	table.Apply(t, "before")
	s.checkout(tools.Terraform, clients.Lockfile).Apply(t, "after")
	s.wantLines(verdicts(s.status(3, "")), stackKey+" stale stale-digest repair")
	s.run(0, s.lockctl("migrate", "repair", table.Dir, "--yes"))
	wantEqual(s.fleet, table.Value(t), "after")
}

func TestWhatASealDoesNotStopShowsInStatusAndBlocksTheDrop(t *testing.T) {
	s := &stack{fleet: newFleet(t)}
	old := s.checkout(tools.Terraform, clients.Table)
	old.Apply(t, "before")
	s.migrate(0, "seal", "", "--yes")
	old.MustRun(t, "apply", "-auto-approve", "-lock=false", "-var=value=unlocked")
	s.wantLines(verdicts(s.status(0, "")), stackKey+" matches sealed seal")

	var seal struct{ ID string }
	testbed.Must(s, json.Unmarshal([]byte(s.Attribute(stackKey, "Info")), &seal))
	old.MustRun(t, "force-unlock", "-force", seal.ID)
	old.MustRun(t, "workspace", "new", "blue")
	s.wantLines(verdicts(s.status(0, "")), stackKey+" matches check-config", "env:/blue/"+stackKey+" matches check-config")
	testbed.WantText(s, s.run(1, s.dropCommand("--yes")).Stderr, "2 unsealed digests")
}
