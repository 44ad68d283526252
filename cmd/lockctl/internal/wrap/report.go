package wrap

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/statelock/statelock/cmd/lockctl/internal/cli"
	"github.com/statelock/statelock/cmd/lockctl/internal/view"
	"github.com/statelock/statelock/internal/run/child"
	"github.com/statelock/statelock/internal/run/supervise"
	"github.com/statelock/statelock/internal/text"
	"github.com/statelock/statelock/internal/tf/tfargs"
	"github.com/statelock/statelock/lock"
)

// heldSummary is what the clients call a held lock. Retry rules and pipelines look for these words.
const heldSummary = "Error acquiring the state lock"

// report returns the error that ends lockctl as the result says.
func (o *options) report(result supervise.Result) error {
	err := result.Err
	if sealed, ok := errors.AsType[supervise.SealedError](err); ok {
		err, result.Advice = sealed, "This state has moved to lockfiles: in its backend, set use_lockfile = true and remove dynamodb_table."
	}
	if client, isClient := tfargs.Parse(o.command); isClient && err != nil {
		o.failAsClient(client, err)
	}
	switch {
	case errors.Is(err, child.ErrNotFound):
		err = cli.ExitError{Code: cli.ExitNotFound, Err: err}
	case errors.Is(err, child.ErrNotExecutable):
		err = cli.ExitError{Code: cli.ExitNotExecutable, Err: err}
	case errors.Is(err, child.ErrHolderKilled), err == nil && result.Status != 0:
		err = cli.ExitError{Code: result.Status, Err: err}
	}
	if result.Advice == "" {
		return err
	}
	// Finish prints one line of advice, so the message and all lines but the last come first.
	lines := strings.Split(result.Advice, "\n")
	for _, line := range lines[:len(lines)-1] {
		o.Advise(line)
	}
	if err == nil {
		err = cli.ExitError{}
	}
	return cli.AdvisedError{Err: err, Advice: lines[len(lines)-1]}
}

// failAsClient prints a failure where those who watch the client's output look for one.
func (o *options) failAsClient(client tfargs.Invocation, err error) {
	summary, detail := "lockctl could not run "+client.Client, err.Error()
	held, isHeld := errors.AsType[*lock.HeldError](err)
	if sealed, ok := errors.AsType[supervise.SealedError](err); ok {
		held, isHeld = sealed.Seal, true
	}
	if isHeld && len(held.Entry.Records) > 0 {
		summary, detail = heldSummary, lockInfo(view.Principal(held.Entry).Info)
	}
	if client.JSON {
		_ = json.NewEncoder(o.Console.Out).Encode(newDiagnostic(summary, detail)) // The message on standard error follows in any case.
	} else if isHeld {
		o.Console.Aside("\nError: " + summary + "\n\n" + detail + "\n")
	}
}

// lockInfo has the fields that scripts take from a client's error, such as the ID to unlock.
func lockInfo(info lock.Info) string {
	lines := "Lock Info:\n"
	for _, field := range [][2]string{
		{"ID", info.ID}, {"Path", info.Path}, {"Operation", info.Operation}, {"Who", info.Who},
		{"Version", info.Version}, {"Created", info.Created.String()}, {"Info", info.Info},
	} {
		lines += fmt.Sprintf("  %-10s %s\n", field[0]+":", text.Escape(field[1]))
	}
	return lines
}

// A diagnostic is an error in the clients' machine-readable output.
type diagnostic struct {
	Level      string    `json:"@level"`
	Message    string    `json:"@message"`
	Module     string    `json:"@module"`
	Timestamp  time.Time `json:"@timestamp"`
	Type       string    `json:"type"`
	Diagnostic struct {
		Severity string `json:"severity"`
		Summary  string `json:"summary"`
		Detail   string `json:"detail"`
	} `json:"diagnostic"`
}

func newDiagnostic(summary, detail string) diagnostic {
	d := diagnostic{Level: "error", Message: "Error: " + summary, Module: "terraform.ui", Timestamp: time.Now(), Type: "diagnostic"}
	d.Diagnostic.Severity, d.Diagnostic.Summary, d.Diagnostic.Detail = "error", summary, detail
	return d
}

// ShimExitCode returns the exit code of a process with these arguments. Under -detailed-exitcode
// only 1 means a failure, so a shim gives that in place of any code of lockctl's own.
func ShimExitCode(process []string, code int) int {
	if client, isShim := tfargs.Parse(process); isShim && client.DetailedExitCode && code > 2 {
		return 1
	}
	return code
}
