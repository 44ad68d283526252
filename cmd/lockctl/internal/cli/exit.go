package cli

import (
	"context"
	"errors"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/statelock/statelock/cmd/lockctl/internal/console"
	"github.com/statelock/statelock/cmd/lockctl/internal/target"
	"github.com/statelock/statelock/internal/text"
	"github.com/statelock/statelock/lock"
)

// The exit codes, which scripts depend on.
const (
	ExitFailed        = 1
	ExitUsage         = 2
	ExitHazard        = 3
	ExitHeld          = 75
	ExitLost          = 76
	ExitRunFailed     = 125
	ExitNotExecutable = 126
	ExitNotFound      = 127
	exitSignalBase    = 128
)

// An ExitError sets the exit code. Its error is printed, unless it is nil.
type ExitError struct {
	Code int
	Err  error
}

func (e ExitError) Error() string {
	if e.Err == nil {
		return ""
	}
	return e.Err.Error()
}

func (e ExitError) Unwrap() error { return e.Err }

// An AdvisedError has a next step, printed on a line of its own.
type AdvisedError struct {
	Err    error
	Advice string
}

func (e AdvisedError) Error() string { return e.Err.Error() }

func (e AdvisedError) Unwrap() error { return e.Err }

// An Interruption is the cause of a context that a signal ended.
type Interruption struct{ signal syscall.Signal }

func (i Interruption) Error() string { return "stopped by a signal (" + i.signal.String() + ")" }

func (i Interruption) status() int { return exitSignalBase + int(i.signal) }

// Finish prints a command's error and returns the exit code.
func (env *Env) Finish(cmd *cobra.Command, err error) int {
	if err == nil {
		return 0
	}
	if message := err.Error(); !env.started {
		// Cobra's suggestions come on several lines.
		env.Console.Say(strings.Join(strings.Fields(message), " "))
		env.Console.Aside("See '" + cmd.CommandPath() + " --help'.\n")
	} else if message != "" {
		env.Console.Say(message)
	}
	if advised, ok := errors.AsType[AdvisedError](err); ok {
		env.Advise(advised.Advice)
	}
	return env.exitCode(cmd, err)
}

// Advise prints a next step on a line of its own.
func (env *Env) Advise(advice string) { env.Console.Aside(text.Escape(advice) + "\n") }

const runsACommand = "runs a command"

// RunsACommand returns the annotations of a command that exits with another's status.
// Its own failures give ExitRunFailed, which few commands use.
func RunsACommand() map[string]string { return map[string]string{runsACommand: "yes"} }

func (env *Env) exitCode(cmd *cobra.Command, err error) int {
	if exit, ok := errors.AsType[ExitError](err); ok {
		return exit.Code
	}
	if stop, ok := errors.AsType[Interruption](err); ok {
		return stop.status()
	}
	_, usage := errors.AsType[target.UsageError](err)
	unknown, inDoubt := errors.AsType[*lock.UnknownOutcomeError](err)
	code := ExitFailed
	switch leftLock := inDoubt && !unknown.InFlight; {
	case !env.started || usage || errors.Is(err, lock.ErrInvalid) ||
		errors.Is(err, console.ErrNoTerminal) || errors.Is(err, console.ErrDeclined):
		code = ExitUsage
	case errors.Is(err, lock.ErrLost):
		return ExitLost
	case errors.Is(err, lock.ErrHeld) && !leftLock:
		return ExitHeld
	}
	// What a signal cuts short, such as loading credentials, may fail in words of its own.
	if env.started {
		if stop, ok := errors.AsType[Interruption](context.Cause(cmd.Context())); ok {
			return stop.status()
		}
	}
	if cmd.Annotations[runsACommand] != "" {
		return ExitRunFailed
	}
	return code
}
