//go:build linux || darwin

package wrap_test

import (
	"strings"
	"testing"

	"github.com/statelock/statelock/internal/testbed"
	"github.com/statelock/statelock/internal/testbed/clients"
	"github.com/statelock/statelock/internal/testbed/tools"
)

// killMidApply saves a plan, and leaves the lease of a job that died while it applied that plan.
func killMidApply(c *checkout) {
	c.addSlowResource()
	c.MustRun(c, "plan", "-out=saved")
	c.start("wrap --lease 2s -- TF apply saved").killEverything()
	c.WriteFile(c, "slow.tf", "")
}

func TestAfterAKillOfEverythingTheNextRunProceedsButNotWithTheSamePlan(t *testing.T) {
	forEachClient(t, func(s *stack, c *checkout) {
		killMidApply(c)
		testbed.WantText(s, c.want(75, "run --wait 1m --on-expired fail -- true").Stderr, "--on-expired is fail", "lockctl unlock")
		testbed.WantText(s, s.show(), `"operation": "lockctl wrap `+c.name+` apply"`)

		next := c.want(75, "wrap -- TF apply saved")
		testbed.WantText(s, next.Stderr, "may have changed infrastructure", "Make a new plan")
		testbed.Equal(s, "the number of announcements", strings.Count(next.Stderr, "took over"), 1)
		testbed.WantText(s, clients.WantExit(s, 1, c.Run(s, "apply", "saved")).Stderr, "Saved plan is stale")

		c.want(0, "wrap -- TF plan -out=saved")
		c.want(0, "wrap -- TF apply saved")
		s.wantFree()
	})
}

func TestTakeAppliesASavedPlanAgain(t *testing.T) {
	t.Parallel()
	for _, line := range []string{"run --wait 1m --on-expired take", "wrap --on-expired take"} {
		s := newStack(t, clients.Lockfile)
		c := s.checkout(tools.Terraform, key)
		killMidApply(c)
		c.MustRun(t, "plan", "-lock=false", "-out=saved")
		testbed.WantText(t, c.want(0, line+" -- TF apply saved").Stderr, "took over")
	}
}

func TestADeadPlanDoesNotSpoilASavedOne(t *testing.T) {
	t.Parallel()
	s := newStack(t, clients.Lockfile)
	c := s.checkout(tools.Terraform, key)
	c.MustRun(t, "plan", "-out=saved")
	// This wrapper stands for a plan that is killed with its whole runner.
	c.writeScript("bin/terraform", `[ "$1" = plan ] || exec terraform "$@"; echo $PPID $$ . >started; read line <proceed`)
	c.start("wrap --lease 2s -- bin/terraform plan").killEverything()
	testbed.WantText(t, c.want(0, "wrap -- TF apply saved").Stderr, "took over", "lockctl wrap terraform plan")
}

func TestRunRefusesTheOldPlanOfAClientThatJoinsIt(t *testing.T) {
	t.Parallel()
	s := newStack(t, clients.Lockfile)
	c := s.checkout(tools.Terraform, key)
	killMidApply(c)
	const run = "run --wait 1m "
	testbed.WantText(t, c.want(75, run+"-- sh -c", "terraform apply saved || exit 1").Stderr, "may have changed infrastructure")
	testbed.WantText(t, c.want(1, "wrap -- TF apply saved").Stderr, "Saved plan is stale")
	c.want(0, run+"-- sh -c", "terraform plan -out=saved && terraform apply saved")
	s.wantFree()
}

func TestWrapGivesUpOnceALeasedHolderShowsThatItLives(t *testing.T) {
	t.Parallel()
	s := newStack(t, clients.Dual)
	holder := clients.Start(t, s.Command("run", key, "--lease", "12s", "--id", "alive", "--", "sh", "-c", "echo holding; read line"))
	holder.WaitFor(t, "holding")
	testbed.WantText(t, s.checkout(tools.Terraform, key).want(75, "wrap -- TF plan").Stderr, "alive", "--wait")
	holder.Send(t, "done")
	clients.WantExit(t, 0, holder.Wait(t))
}
