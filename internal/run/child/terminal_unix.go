//go:build linux || darwin

package child

import (
	"errors"
	"os/signal"
	"syscall"

	"golang.org/x/sys/unix"
)

// guardTerminal returns a function that takes the terminal back from a command
// that made itself the foreground, as an interactive shell does, and died there.
func guardTerminal() (reclaim func()) {
	tty, err := unix.Open("/dev/tty", unix.O_RDONLY|unix.O_CLOEXEC|unix.O_NONBLOCK, 0)
	if err != nil {
		return func() {}
	}
	return func() {
		defer func() { _ = unix.Close(tty) }()
		foreground, err := unix.IoctlGetInt(tty, unix.TIOCGPGRP)
		if err == nil && foreground > 1 && errors.Is(syscall.Kill(-foreground, 0), syscall.ESRCH) {
			signal.Ignore(syscall.SIGTTOU) // Or the background may not ask.
			_ = unix.IoctlSetPointerInt(tty, unix.TIOCSPGRP, syscall.Getpgrp())
		}
	}
}
