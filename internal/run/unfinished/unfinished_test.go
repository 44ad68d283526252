package unfinished

import (
	"testing"
	"time"

	"github.com/statelock/statelock/lock"
)

const suffix = " (after an unfinished apply)"

func TestOnlyLockctlsOwnHarmlessOperationsAreAboveSuspicion(t *testing.T) {
	for operation, want := range map[string]bool{
		"lockctl wrap tofu plan": false, "lockctl run terraform state rm": false, "lockctl lock until 2026-01-02T03:04:05Z": false, "lockctl restore": false,
		"lockctl wrap terraform apply": true, "lockctl wrap terraform destroy": true, "lockctl run terraform test": true, "lockctl run make": true,
		"lockctl run plan": true, "lockctl wrap tofu plan" + suffix: true, "plan": true, "": true,
	} {
		if got := Suspect(lock.Info{Operation: operation}); got != want {
			t.Errorf("%q: got %t", operation, got)
		}
	}
}

func TestAScriptIsNotTakenForTerraform(t *testing.T) {
	for operation, want := range map[string]bool{
		"lockctl wrap terraform apply" + suffix: true, "lockctl run terraform1.5.7 apply": true,
		"lockctl wrap tofu apply": false, "lockctl run terraform.sh": false, "lockctl run terraform.sh" + suffix: false,
	} {
		if got := RanTerraform(lock.Info{Operation: operation}); got != want {
			t.Errorf("%q: got %t", operation, got)
		}
	}
}

func TestOnlyAHarmlessRunAfterAnUnfinishedApplyDatesTheGoodPlans(t *testing.T) {
	for operation, want := range map[string]bool{
		"lockctl wrap tofu plan" + suffix: true, "lockctl wrap tofu apply" + suffix: false, "lockctl run make" + suffix: false, "lockctl wrap tofu plan": false,
	} {
		if got := KnownSince(lock.Info{Operation: operation, Created: time.Now()}); got.IsZero() == want {
			t.Errorf("%q: got %v", operation, got)
		}
	}
}
