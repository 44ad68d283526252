package cli

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/statelock/statelock/cmd/lockctl/internal/target"
	"github.com/statelock/statelock/cmd/lockctl/internal/view"
	"github.com/statelock/statelock/internal/engine"
	"github.com/statelock/statelock/internal/protocol"
	"github.com/statelock/statelock/internal/record"
	"github.com/statelock/statelock/internal/text"
	"github.com/statelock/statelock/lock"
)

// Acquire takes the target's lock, or says what to do about its holder.
func (env *Env) Acquire(ctx context.Context, t *target.Target, s *engine.Backend, req lock.Request, terms protocol.Terms) (*protocol.Hold, error) {
	SurviveClosedPipes()
	req.Version = "lockctl " + env.Version
	hold, err := s.Locker().LockOn(ctx, t.Key, req, terms)
	if err != nil {
		return nil, AdviseOnHolder(ctx, WithOwnFlags(err, t), t)
	}
	if previous, ok := hold.Replaced(); ok && !record.IsManual(previous) {
		about := []string{previous.Operation, view.Duration(time.Since(previous.Created)) + " old"}
		if previous.Info != "" {
			about = append(about, previous.Info)
		}
		env.Console.Warn("took over the expired lock " + previous.ID + " of " + previous.Who + " (" + strings.Join(about, ", ") +
			"); their work may be half done, so check the state against what exists")
	}
	return hold, nil
}

// AdviseOnHolder adds the next step to an error that says that the lock is held. It
// returns any other error as it is.
func AdviseOnHolder(ctx context.Context, err error, t *target.Target) error {
	held, ok := errors.AsType[*lock.HeldError](err)
	switch {
	case !ok || ctx.Err() != nil || len(held.Entry.Records) == 0:
		return err
	case held.Entry.Sealed():
		return AdvisedError{err, "To lock it by its lockfile alone, pass --mode s3."}
	}
	holder, unlock := view.Principal(held.Entry), UnlockLine(t, held.Entry)
	if end, frozen := record.FrozenUntil(holder); frozen {
		return AdvisedError{err, "It is frozen until " + view.Time(end) + ". To end that early, ask its holder to run: " + unlock}
	}
	switch sign := view.SignOfLife(holder, time.Now()); {
	case sign != "":
		return AdvisedError{err, sign + " Pass a --wait longer than the lease: if the holder dies, the lock is then taken over."}
	case record.IsManual(holder.Info):
		return AdvisedError{err, "Pass --wait to wait for it or, if its holder no longer needs it: " + unlock}
	case holder.Lease > 0:
		return AdvisedError{err, "Pass a --wait longer than its lease: the lock is then taken over if its holder is dead."}
	}
	return AdvisedError{err, "Pass --wait to wait for it or, if its holder is dead: " + unlock}
}

// WithOwnFlags completes the command in a message about a lock that may remain.
// The library does not know the endpoint or the profile that it was reached by.
func WithOwnFlags(err error, t *target.Target) error {
	unknown, ok := errors.AsType[*lock.UnknownOutcomeError](err)
	if !ok {
		return err
	}
	return text.Reword(err, "%s", strings.ReplaceAll(err.Error(), unknown.Command, t.Command("unlock", "--id", unknown.ID)))
}
