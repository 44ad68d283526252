//go:build linux || darwin

package child

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"slices"
	"strconv"
	"sync"
	"syscall"
	"time"
)

// holderName is the holder's argv[0]. Its next argument is the front's process ID.
const holderName = "(lease holder)"

// frontID is the front's process ID in the holder, and otherwise 0.
var frontID int

// From here on the holder has the command line that the front was started with.
func init() {
	if len(os.Args) > 2 && os.Args[0] == holderName {
		frontID, _ = strconv.Atoi(os.Args[1])
		os.Args = os.Args[2:]
		showAs("holder")
	}
}

// IsHolder reports whether this process is to take locks and call Run. If not, it calls Front.
func IsHolder() bool { return frontID != 0 }

// Front starts this program again, with the same command line, as the holder. It passes
// signals on, and returns the holder's exit status. If ctx has ended, it starts nothing.
func Front(ctx context.Context) (status int, err error) {
	interrupts := catchInterrupts()
	defer close(interrupts)
	defer signal.Stop(interrupts)
	if ctx.Err() != nil {
		return 0, context.Cause(ctx)
	}
	holder := &exec.Cmd{
		Args:  slices.Concat([]string{holderName, strconv.Itoa(os.Getpid())}, os.Args),
		Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr,
	}
	if holder.Path, err = ownExecutable(); err == nil {
		err = holder.Start()
	}
	if err != nil {
		return 0, fmt.Errorf("start the process that holds the lease: %w", err)
	}
	go func() {
		for sig := range interrupts {
			_ = holder.Process.Signal(sig) // It fails only once the holder has ended.
		}
	}()
	_ = holder.Wait() // ProcessState has the outcome.
	end := holder.ProcessState.Sys().(syscall.WaitStatus)
	if end.Signaled() && end.Signal() == syscall.SIGKILL {
		err = ErrHolderKilled
	}
	return exitStatus(end), err
}

// FrontDied returns a channel that closes when the front has been killed.
var FrontDied = sync.OnceValue(func() <-chan struct{} {
	died := make(chan struct{})
	if IsHolder() {
		go func() {
			for os.Getppid() == frontID {
				time.Sleep(pollInterval)
			}
			close(died)
		}()
	}
	return died
})

// Become replaces this process by the command. It returns only if that fails.
func Become(_ context.Context, c Command) (Result, error) {
	path, err := Find(c.Args[0])
	if err != nil {
		return Result{}, err
	}
	env := (&exec.Cmd{Env: append(os.Environ(), c.Env...)}).Environ() // Each name once, with its last value.
	return Result{}, startError(c.Args[0], syscall.Exec(path, c.Args, env))
}
