//go:build !linux && !darwin && !windows

package child

import (
	"context"
	"fmt"
	"runtime"
)

func run(context.Context, string, Command) (Result, error) {
	return Result{}, fmt.Errorf("running a command under a lock needs Linux, macOS or Windows, not %s", runtime.GOOS)
}
