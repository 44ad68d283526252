package run

import (
	"context"
	"errors"

	"github.com/statelock/statelock/cmd/lockctl/internal/supervise"
	"github.com/statelock/statelock/internal/protocol"
	"github.com/statelock/statelock/internal/tf/tfdir"
)

// runClient turns off the client's own locking if, and only if, our lock is found in
// every place where the client would put its own.
func (o *options) runClient(ctx context.Context, h held, client *supervise.Client) error {
	keepLocking := func(warning string) error {
		if !client.LockOff && ctx.Err() == nil {
			o.Console.Warn(client.Client + warning)
		}
		return o.runCommand(ctx, h, client.Unchanged())
	}
	// With -lock=false from the user, our lock may be all that guards the client's state.
	unfenced := func(obstacle string) error {
		return o.Release(ctx, h.target, h.hold, o.RunUnfenced(ctx, h.hold, h.shared, client, h.shims, obstacle))
	}
	inDoubt := func(err error) error {
		if client.LockOff && !errors.Is(err, tfdir.ErrNotS3) && ctx.Err() == nil {
			return unfenced("its state is in doubt: " + err.Error())
		}
		return keepLocking(" keeps its own locking, and is blocked if it needs the lock on " + h.target.URL() + ": " + err.Error())
	}
	if !client.TakesLockFlag() {
		o.PrepareToRead(ctx, client, h.shared)
		return o.runCommand(ctx, h, client.Unchanged())
	}
	used, err := client.Backend(ctx)
	if err != nil {
		return inDoubt(err)
	}
	state, err := o.Connect(ctx, client, used)
	if err != nil {
		return inDoubt(err)
	}
	defer state.Backend.Close()

	switch _, err := state.Join(ctx, client, h.shared); {
	case errors.Is(err, protocol.ErrNotThatLock) && client.LockOff && state.Target.URL() == h.target.URL():
		return unfenced("the lock is not where " + client.Client + " would look for it")
	case errors.Is(err, protocol.ErrNotThatLock):
		return keepLocking(" works on another state, store or lock than " + h.target.URL() + " (workspace " + used.Workspace +
			" of s3://" + used.Config.Bucket + "/" + used.Config.Key + "), and keeps its own locking")
	case errors.Is(err, protocol.ErrHalfThatLock):
		return o.Release(ctx, h.target, h.hold, supervise.Outcome{Failure: err})
	case err != nil:
		return inDoubt(err)
	}
	return o.Release(ctx, h.target, h.hold, o.RunUnder(ctx, h.hold, h.shared, client, state, h.shims))
}
