// Package cli is what lockctl's commands share: the streams, the global flags, the way
// from a target to its stores, and the exit codes.
package cli

import (
	"context"
	"os"
	"os/signal"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/statelock/statelock/cmd/lockctl/internal/console"
	"github.com/statelock/statelock/cmd/lockctl/internal/target"
)

// An Env is one run of lockctl. Commands reach the terminal only through it.
type Env struct {
	Console *console.Console
	// Version is lockctl's own.
	Version string

	// Flags and JSON are the values of the global flags.
	Flags target.Flags
	JSON  bool

	// Supervising, while above zero, keeps a second signal from ending the process. A command
	// raises it once it has a child to wait for and a lock to release.
	Supervising atomic.Int32

	// started is set once the command line has been accepted.
	started bool
}

// UntilSignalled returns a context that the first signal ends, which leaves time to
// clean up. A second signal ends the process, unless it is supervising a command.
func (env *Env) UntilSignalled() context.Context {
	ctx, cancel := context.WithCancelCause(context.Background())
	signals := make(chan os.Signal, 1)
	for _, s := range []os.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP} {
		if !signal.Ignored(s) {
			signal.Notify(signals, s)
		}
	}
	go func() {
		first := Interruption{(<-signals).(syscall.Signal)}
		cancel(first)
		// Some senders, such as timeout(1), signal both the process and its group.
		impatient := time.Now().Add(time.Second)
		for range signals {
			if env.Supervising.Load() == 0 && time.Now().After(impatient) {
				os.Exit(first.status())
			}
		}
	}()
	return ctx
}

// SurviveClosedPipes makes a write to a closed pipe an error and not the end of the
// process, which would leave a lock behind.
func SurviveClosedPipes() { signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE) }
