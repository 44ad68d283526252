package lock

import (
	"time"

	"github.com/statelock/statelock/cmd/lockctl/internal/cli"
	"github.com/statelock/statelock/cmd/lockctl/internal/console"
	"github.com/statelock/statelock/cmd/lockctl/internal/view"
	"github.com/statelock/statelock/lock"
)

// printLock prints the lock's ID alone, so that a script can capture it.
func printLock(env *cli.Env, entry lock.Entry) error {
	if env.JSON {
		return console.JSON(env.Console, view.JSON(entry, time.Now()))
	}
	return env.Console.Print(view.Principal(entry).Info.ID + "\n")
}

// printFreeze is printLock for many locks that have one ID.
func printFreeze(env *cli.Env, locks []view.Item) error {
	if env.JSON {
		return console.JSON(env.Console, view.List{Items: locks, Now: time.Now()}.JSON())
	}
	return printLock(env, locks[0].Entry)
}
