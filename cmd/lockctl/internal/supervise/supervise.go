// Package supervise is what run and wrap share: taking and releasing a lease, and running
// terraform or tofu under one, with its own locking off and a fence before its stores.
package supervise

import (
	"context"
	"errors"
	"time"

	"github.com/statelock/statelock/cmd/lockctl/internal/cli"
	"github.com/statelock/statelock/internal/run/child"
)

// A Supervisor is one run or wrap.
type Supervisor struct {
	*cli.Env
	Options
}

// AsHolder calls work in the process that is to hold leases, which outlives the one
// that the user started. That one waits, and exits as the holder does. If it is killed,
// work's context ends as at a signal, so that no one goes on waiting for a lock.
func (s *Supervisor) AsHolder(ctx context.Context, work func(context.Context) error) error {
	if !child.IsHolder() {
		s.Supervising.Store(true)
		status, err := child.Front(ctx)
		if errors.Is(err, child.ErrHolderKilled) {
			return cli.AdvisedError{
				Err:    cli.ExitError{Code: status, Err: err},
				Advice: "Its command is being stopped, and its lease will run out. A client cannot save its state now: look for errored.tfstate.",
			}
		}
		return Exit(status, err)
	}
	cli.SurviveClosedPipes()
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	go func() {
		select {
		case <-child.FrontDied():
			cancel(errors.New("lockctl was killed"))
		case <-ctx.Done():
		}
	}()
	return work(ctx)
}

// echoTime is how long after a command's end a signal is still taken to be meant for it.
const echoTime = time.Second

// RunCommand runs a command to its end and returns its status. Signals go to the
// command, which is stopped when stop ends. If ctx has ended, it starts nothing.
func (s *Supervisor) RunCommand(ctx, stop context.Context, command child.Command) (int, error) {
	s.Supervising.Store(true)
	defer func() { time.AfterFunc(echoTime, func() { s.Supervising.Store(false) }) }()
	if ctx.Err() != nil {
		return 0, context.Cause(ctx)
	}
	command.Grace, command.Notify = s.grace(command.Client), s.Console.Say
	command.Indirect = command.Client && OuterScratch() != Scratch{}
	result, err := child.Run(stop, command)
	return result.Status, StartFailure(err)
}

// StartFailure gives a command that could not be started the exit code that a shell would.
func StartFailure(err error) error {
	switch {
	case errors.Is(err, child.ErrNotFound):
		return cli.ExitError{Code: cli.ExitNotFound, Err: err}
	case errors.Is(err, child.ErrNotExecutable):
		return cli.ExitError{Code: cli.ExitNotExecutable, Err: err}
	}
	return err
}

// Exit returns what ends lockctl with a command's status, unless lockctl itself has failed.
func Exit(status int, failure error) error {
	if failure == nil && status != 0 {
		return cli.ExitError{Code: status}
	}
	return failure
}
