// Package child runs a command under a lock, and stops it when the lock is lost.
//
// On Linux and macOS there are four processes, each the parent of the next. The first
// three are this program. All stay in one process group, so the terminal, pipelines
// and job control treat the command as if it had been run alone.
//
//	front    What the user started. It passes signals down, and the exit status up.
//	holder   Holds the lease and the fence, and calls Run. It outlives the front,
//	         which CI runners kill first, so that Terraform can still save its state.
//	keeper   Tells a signal that the whole group got from one that only the front got,
//	         so that the command gets each once. It stops the command when the holder
//	         is killed.
//	command
//
// On Windows there is only the holder, and the command is told to stop with Ctrl-Break.
package child

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"time"
)

// The errors of a command that could not be started. Shells exit with 127 and 126 for them.
var (
	ErrNotFound      = errors.New("command not found")
	ErrNotExecutable = errors.New("command cannot be executed")
)

// ErrHolderKilled is Front's error, beside the status, for a holder that got SIGKILL.
var ErrHolderKilled = errors.New("the process that held the lease was killed")

// Command is a program to run with our standard input, output and error.
type Command struct {
	Args   []string         // the program's name, then its arguments
	Env    []string         // KEY=VALUE, added to our environment
	Grace  time.Duration    // from telling the command to stop until killing it
	Notify func(msg string) // optional; explains a wait or a kill; not called after Run returns

	// Client marks terraform or tofu, or a wrapper of one. A client saves its state at
	// a first signal and gives up at a second, so it is passed only one.
	Client bool
	// Kill, if not nil, has the command and all that it started killed when it closes.
	Kill <-chan struct{}
	// Liveness is the path of a file from [NewLiveness], in which to record the client.
	Liveness string
}

// Result says how a command ended.
type Result struct {
	Status  int  // the exit status, or 128+N for signal N
	Stopped bool // it was told to stop or killed, perhaps before it was started
	Killed  bool // the command, or something that it started, was killed
	// Aborted is set for a client that may have ended without saving what it did: it died
	// of a signal or a crash, or gave up at a second signal.
	Aborted bool
}

// Run runs the command and returns when it has ended.
//
// SIGINT, SIGTERM, SIGHUP and SIGQUIT reach the command once and do not end us.
// After one of them Run also waits for what the command started, except for
// daemons and for processes that ignore that signal. A client gets SIGTERM for SIGHUP,
// which would kill it unsaved, and its wrappers get nothing until it has ended.
//
// When ctx ends or the front dies, the command and all that it started get SIGTERM,
// and SIGKILL after Grace. Run returns when none of them is left. A client that
// another lockctl supervises, further down, is left to that one and waited for.
//
// A command that cannot be started gives ErrNotFound or ErrNotExecutable.
func Run(ctx context.Context, c Command) (Result, error) {
	path, err := Find(c.Args[0])
	if err != nil {
		return Result{}, err
	}
	if ctx.Err() != nil {
		return Result{Stopped: true}, nil
	}
	if c.Notify == nil {
		c.Notify = func(string) {}
	}
	return run(ctx, path, c)
}

// Find returns the path of the program that name would run. Its error is ErrNotFound or ErrNotExecutable.
func Find(name string) (string, error) {
	path, err := exec.LookPath(name)
	if err == nil {
		return path, nil
	}
	cause := errors.Unwrap(err)
	switch {
	case errors.Is(err, exec.ErrDot):
		return "", fmt.Errorf("%q: %w; for the one in this directory, write %q", name, ErrNotFound, "./"+filepath.ToSlash(path))
	case errors.Is(err, exec.ErrNotFound) && onPath(name):
		return "", fmt.Errorf("%q: %w: %w", name, ErrNotExecutable, fs.ErrPermission)
	case errors.Is(err, exec.ErrNotFound), errors.Is(err, fs.ErrNotExist):
		return "", fmt.Errorf("%q: %w", name, ErrNotFound)
	default:
		return "", fmt.Errorf("%q: %w: %w", name, ErrNotExecutable, cause)
	}
}

// onPath reports whether PATH has a file of this name, executable or not.
func onPath(name string) bool {
	for _, dir := range filepath.SplitList(os.Getenv("PATH")) {
		if info, err := os.Stat(filepath.Join(dir, name)); err == nil && !info.IsDir() {
			return true
		}
	}
	return false
}

// startError explains why a file that Find found did not start.
func startError(name string, cause error) error {
	if errors.Is(cause, fs.ErrNotExist) {
		return fmt.Errorf("%q, or the interpreter that it names: %w", name, ErrNotFound)
	}
	return fmt.Errorf("%q: %w: %w", name, ErrNotExecutable, cause)
}

// abortedBy judges a client by its own exit status, which is 0 or 1 when an apply ends in
// good order, and by the number of signals that it had.
func abortedBy(status, signals int) bool { return status > 1 || status == 1 && signals > 1 }

func killNotice(grace time.Duration) string {
	return fmt.Sprintf("the command did not stop within %s; killing it", grace)
}
