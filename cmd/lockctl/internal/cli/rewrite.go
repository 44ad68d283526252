package cli

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/statelock/statelock/cmd/lockctl/internal/target"
	"github.com/statelock/statelock/internal/engine"
	"github.com/statelock/statelock/internal/protocol"
	"github.com/statelock/statelock/internal/run/unfinished"
	"github.com/statelock/statelock/lock"
)

// rewriteLease frees the lock of a command that was killed while it waited for the user's answer.
const rewriteLease = time.Minute

// A Rewrite is the one state that a command such as restore or recover replaces.
type Rewrite struct {
	Target  *target.Target
	Backend *engine.Backend
	env     *Env
}

// OpenRewrite resolves the target in args and connects. The caller closes the Backend.
func (env *Env) OpenRewrite(ctx context.Context, args []string) (Rewrite, error) {
	t, err := env.Resolve(ctx, args)
	if err != nil {
		return Rewrite{}, err
	}
	b, err := env.OpenState(ctx, t)
	return Rewrite{t, b, env}, err
}

// CheckLockIsKnown is the Target's, but only warns in a dry run.
func (r Rewrite) CheckLockIsKnown(dryRun bool) error {
	err := r.Target.CheckLockIsKnown()
	if err != nil && dryRun {
		r.env.Console.Warn(err.Error())
		return nil
	}
	return err
}

// Locked calls do while it holds the state's lock. If it takes a dead run's lock over, it first
// mends the digest and makes earlier plans stale, since nobody else will hear of that run.
func (r Rewrite) Locked(ctx context.Context, req lock.Request, do func(*protocol.Hold) error) error {
	req.Lease = rewriteLease
	hold, err := r.env.Acquire(ctx, r.Target, r.Backend, req, protocol.Terms{})
	if err != nil {
		return err
	}
	if _, err := unfinished.AfterTakeOver(r.Backend, r.Target.Key, hold); err != nil {
		r.env.Console.Warn("do not apply a plan for " + r.Target.URL() + " that was saved before now, since it could not be made stale: " + err.Error())
	}
	err = do(hold)
	unlockErr := WithOwnFlags(hold.Unlock(ctx), r.Target)
	if err != nil && unlockErr != nil && !errors.Is(err, lock.ErrLost) {
		r.env.Console.Say(unlockErr.Error())
	}
	return cmp.Or(err, unlockErr)
}
