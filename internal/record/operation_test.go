package record_test

import (
	"testing"

	"github.com/statelock/statelock/internal/record"
)

func TestAnOperationOfLockctlsIsReadAsItWasWritten(t *testing.T) {
	for field, want := range map[string]record.Operation{
		"lockctl wrap tofu state rm": {Command: "wrap", Program: "tofu", Subcommand: "state rm"},
		"lockctl run plan":           {Command: "run", Program: "plan"},
		"lockctl restore":            {Command: "restore"},

		"lockctl run make (after an unfinished apply)":  {Command: "run", Program: "make", AfterUnfinished: true},
		"lockctl take-over (after an unfinished apply)": {Command: "take-over", AfterUnfinished: true},
	} {
		if got := record.ParseOperation(field); got != want || want.String() != field {
			t.Errorf("%q is read as %#v, and written as %q", field, got, want)
		}
	}
	if got := (record.Operation{Command: "run", Program: "make plan"}).String(); got != "lockctl run make_plan" {
		t.Errorf("a program with a space gives %q", got)
	}
}

func TestOnlyAClientsPlanIsAPlan(t *testing.T) {
	for field, want := range map[string]bool{
		"OperationTypePlan": true, "lockctl wrap tofu plan": true, "lockctl run terraform plan (after an unfinished apply)": true,
		"OperationTypeApply": false, "lockctl run plan": false, "lockctl lock until plan": false, "my wrap tofu plan": false, "plan": false, "": false,
	} {
		if got := record.ParseOperation(field).IsPlan(); got != want {
			t.Errorf("%q: got %t", field, got)
		}
	}
}
