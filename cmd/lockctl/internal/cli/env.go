// Package cli is what lockctl's commands share: the streams, the global flags, the way
// from a target to its stores, and the exit codes.
package cli

import (
	"sync/atomic"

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
