package supervise

import (
	"errors"
	"fmt"
	"strings"

	"github.com/statelock/statelock/cmd/lockctl/internal/cli"
	"github.com/statelock/statelock/cmd/lockctl/internal/target"
	"github.com/statelock/statelock/internal/tf/tfargs"
	"github.com/statelock/statelock/lock"
)

// OnExpired is the value of --on-expired.
type OnExpired string

const (
	// Take takes any expired lease over.
	Take OnExpired = "take"
	// Replan does too, but not for a saved plan that the dead holder may have half applied.
	Replan OnExpired = "replan"
	// Fail leaves every expired lease to a human.
	Fail OnExpired = "fail"
)

// Set implements pflag.Value.
func (o *OnExpired) Set(value string) error {
	if *o = OnExpired(value); *o != Take && *o != Replan && *o != Fail {
		return errors.New("want take, replan or fail")
	}
	return nil
}

func (o *OnExpired) String() string { return string(*o) }

// Type implements pflag.Value.
func (*OnExpired) Type() string { return "POLICY" }

// mayTakeOver returns the refusal, if this policy leaves the dead holder's lease in place.
func (o OnExpired) mayTakeOver(t *target.Target, dead lock.Info, savedPlan bool) error {
	switch {
	case o == Fail:
		return cli.AdvisedError{
			Err:    expiredError(t, dead, "--on-expired is fail"),
			Advice: "Check the state against what exists, then: " + t.Command("unlock", "--id", dead.ID),
		}
	case savedPlan && o.distrustsPlansAfter(dead):
		return refusePlan(t, dead)
	}
	return nil
}

// distrustsPlansAfter goes by the holder's operation. Only one that lockctl wrote for a
// client that changes no infrastructure, such as "lockctl wrap tofu plan", is harmless.
func (o OnExpired) distrustsPlansAfter(dead lock.Info) bool {
	words := strings.Fields(dead.Operation)
	if len(words) < 2 || words[0] != "lockctl" {
		return o == Replan
	}
	client, _ := tfargs.Parse(words[2:])
	return o == Replan && !client.SparesInfrastructure()
}

func refusePlan(t *target.Target, dead lock.Info) error {
	return cli.AdvisedError{
		Err:    expiredError(t, dead, "that run may have changed infrastructure since this plan was saved"),
		Advice: "Make a new plan, which takes the lock over, and check it against what exists. To apply this one all the same, use --on-expired take.",
	}
}

func expiredError(t *target.Target, dead lock.Info, reason string) error {
	return cli.RewordedError{
		Err:     lock.ErrHeld,
		Message: fmt.Sprintf("the lock %s of %s (%s) on %s has expired, and %s", dead.ID, dead.Who, dead.Operation, t.URL(), reason),
	}
}
