//go:build linux || darwin

package wrap_test

import (
	"strings"
	"testing"

	"github.com/statelock/statelock/internal/testbed"
	"github.com/statelock/statelock/internal/testbed/clients"
	"github.com/statelock/statelock/internal/testbed/tools"
)

func TestClientsJoinTheLockOfRunOneAtATime(t *testing.T) {
	forEachClient(t, func(s *stack, c *checkout) {
		j := c.start("run -- sh -c", "TF apply -auto-approve -var=value=first &\n"+
			"until [ -s started ]; do sleep 0.1; done; TF apply -auto-approve -var=value=second && wait $!")
		j.WaitFor(s, "waiting for the other client")
		j.finishApply()
		output := clients.WantExit(s, 0, j.Wait(s)).Stdout
		// The second plan starts from what the first client saved.
		_, afterFirst, _ := strings.Cut(output, "Apply complete")
		testbed.WantText(s, afterFirst, `"first" -> "second"`)
		testbed.Equal(s, "the state's value", c.Value(s), "second")
		s.wantFree()
	})
}

func TestRunKeepsItsLockForAClientThatItsCommandLeftRunning(t *testing.T) {
	t.Parallel()
	s := newStack(t, clients.Lockfile)
	c := s.checkout(tools.Terraform, key)
	j := c.start("run -- sh -c", "terraform apply -auto-approve -var=value=late & until [ -s started ]; do sleep 0.1; done")
	j.WaitFor(t, "keeping the lock until")
	j.finishApply()
	clients.WantExit(t, 0, j.Wait(t))
	testbed.Equal(t, "the state's value", c.Value(t), "late")
}

func TestWrapJoinsTheLockWhoseIDItIsGivenAndLeavesItInPlace(t *testing.T) {
	forEachClient(t, func(s *stack, c *checkout) {
		id := strings.TrimSpace(c.want(0, "lock").Stdout)
		c.Env = append(c.Env, "LOCKCTL_LOCK_ID=another")
		c.want(75, "wrap -- TF plan")
		c.Env = append(c.Env, "LOCKCTL_LOCK_ID="+id)
		c.want(0, "wrap -- TF apply -auto-approve -var=value=joined")
		testbed.Equal(s, "the state's value", c.Value(s), "joined")
		testbed.WantText(s, s.show(), id)

		j := c.start("wrap" + applyFirst)
		c.want(0, "unlock --id", id)
		testbed.WantText(s, clients.WantExit(s, 76, j.Wait(s)).Stderr, "Do not push")
		testbed.Equal(s, "the state's value", c.Value(s), "joined")
		c.WriteFile(s, "slow.tf", "")
		testbed.WantText(s, c.want(0, "wrap -- TF plan").Stderr, "does not join it")
	})
}

func TestAWriterWithOnlyTheIDCannotJoinARunningJob(t *testing.T) {
	t.Parallel()
	s := newStack(t, clients.Lockfile)
	j := s.checkout(tools.Terraform, key).start("run --id job -- sh -c", "terraform apply -auto-approve")
	other := s.checkout(tools.Terraform, key)
	other.Env = append(other.Env, "LOCKCTL_LOCK_ID=job")
	testbed.WantText(t, other.want(75, "wrap"+applyFirst).Stderr, "at the same time", "lockctl lock")
	j.finishApply()
	clients.WantExit(t, 0, j.Wait(t))
}

func TestTheEndOfAFreezeDoesNotHideAJoinedApplyThatDied(t *testing.T) {
	t.Parallel()
	s := newStack(t, clients.Lockfile)
	c := s.checkout(tools.Terraform, key)
	c.MustRun(t, "plan", "-out=saved")
	s.RunCommand(0, "lock", key, "--for", "2s")
	turn := clients.TerraformLock("turn", "ci@runner", 0)
	turn = strings.Replace(turn, "OperationTypeApply", "lockctl wrap terraform apply", 1)
	testbed.Must(t, s.PutObject(key+".joined.tflock", turn))
	testbed.WantText(t, c.want(75, "wrap --wait 1m -- TF apply saved").Stderr, "may have changed infrastructure")
	testbed.WantText(t, c.want(1, "wrap -- TF apply saved").Stderr, "Saved plan is stale")
}

func TestANestedRunOnTheSameStateSaysSoAndDoesNotWait(t *testing.T) {
	t.Parallel()
	c := newStack(t, clients.Lockfile).checkout(tools.Terraform, key)
	r := c.want(75, "run --", clients.BuildLockctl(t), "run", "--wait", "1h", "--", "true")
	if testbed.WantText(t, r.Stderr, "already runs under that lock"); strings.Contains(r.Stderr, "wait") {
		t.Errorf("it advises waiting: %s", r.Stderr)
	}
}

func TestAProvisionerCannotJoinTheClientThatStartedIt(t *testing.T) {
	t.Parallel()
	c := newStack(t, clients.Lockfile).checkout(tools.Terraform, key)
	c.WriteFile(t, "nested.tf", `resource "terraform_data" "nested" {
  provisioner "local-exec" { command = "terraform plan" }
}`)
	for _, line := range []string{"wrap", "run"} {
		testbed.WantText(t, c.want(1, line+applyFirst).Output, "started by the client that is at work", "Error acquiring the state lock")
	}
}

func TestTheIDOfADeadLeaseIsTakenOverAndNotJoined(t *testing.T) {
	t.Parallel()
	s := newStack(t, clients.Lockfile)
	c := s.checkout(tools.Terraform, key)
	c.start("run --lease 2s --id nightly" + applyFirst).killEverything()
	c.WriteFile(t, "slow.tf", "")
	testbed.Eventually(t, "the expiry", func() bool { return strings.Contains(s.show(), `"status": "expired"`) })
	c.Env = append(c.Env, "LOCKCTL_LOCK_ID=nightly")
	testbed.WantText(t, c.want(0, "wrap -- TF plan").Stderr, "took over")
}
