package cli

import (
	"context"
	"os"
	"os/signal"
	"syscall"
	"time"
)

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
