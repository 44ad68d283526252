package record

import (
	"slices"
	"strings"
)

// afterUnfinished ends the Operation of a lock that replaced an unfinished apply's.
const afterUnfinished = " (after an unfinished apply)"

// An Operation is what a lock's Operation field says that its holder does. lockctl writes
// "lockctl wrap tofu state rm", and Terraform and OpenTofu write "OperationTypePlan". Any
// other text gives the zero Operation.
type Operation struct {
	// Command is lockctl's, such as "wrap" or "lock". It is empty if lockctl did not take the lock.
	Command string
	// Program is what wrap or run runs, and Subcommand is set if that is Terraform or OpenTofu.
	Program, Subcommand string
	// ClientType is set if Terraform or OpenTofu took the lock itself. It is "Plan" or "Apply", for example.
	ClientType string
	// AfterUnfinished is set if the lock replaced that of an apply that did not finish. Should
	// this holder die too, or be unable to make earlier plans stale, the next one still knows.
	AfterUnfinished bool
}

// ParseOperation reads a lock's Operation field.
func ParseOperation(field string) (o Operation) {
	if clientType, ok := strings.CutPrefix(field, "OperationType"); ok {
		return Operation{ClientType: clientType}
	}
	field, after := strings.CutSuffix(field, afterUnfinished)
	words := strings.Fields(field)
	if len(words) < 2 || words[0] != "lockctl" {
		return o
	}
	o.Command, o.AfterUnfinished = words[1], after
	if o.RunsProgram() && len(words) > 2 {
		o.Program, o.Subcommand = words[2], strings.Join(words[3:], " ")
	}
	return o
}

// String returns the field for a lock of lockctl's. Spaces in Program become underscores, so that it stays one word.
func (o Operation) String() string {
	words := []string{"lockctl", o.Command, strings.Join(strings.Fields(o.Program), "_"), o.Subcommand}
	field := strings.Join(slices.DeleteFunc(words, func(word string) bool { return word == "" }), " ")
	if o.AfterUnfinished {
		field += afterUnfinished
	}
	return field
}

// RunsProgram reports whether the holder is lockctl wrap or lockctl run.
func (o Operation) RunsProgram() bool { return o.Command == "wrap" || o.Command == "run" }

// IsPlan recognises a plan, whether lockctl or the client itself took the lock.
func (o Operation) IsPlan() bool { return o.Subcommand == "plan" || o.ClientType == "Plan" }
