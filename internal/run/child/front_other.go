//go:build !linux && !darwin

package child

import (
	"context"
	"errors"
)

// IsHolder is always true: on this system the process that the user started holds the lease.
func IsHolder() bool { return true }

// Front is not called where IsHolder is true.
func Front(context.Context) (int, error) { return 0, errors.ErrUnsupported }

// FrontDied returns a channel that never closes.
func FrontDied() <-chan struct{} { return nil }

// Become runs the command, since this system cannot replace a process by another.
func Become(ctx context.Context, c Command) (Result, error) {
	return Run(context.WithoutCancel(ctx), c)
}

// NewLiveness fails, since only the keeper can tell whether a client has outlived its holder.
func NewLiveness(string) (release func(), err error) { return nil, errors.ErrUnsupported }

// Dead is never sure on this system.
func Dead(string) bool { return false }
