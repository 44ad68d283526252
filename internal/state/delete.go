package state

import (
	"context"
	"errors"
	"fmt"

	"github.com/statelock/statelock/internal/protocol"
	"github.com/statelock/statelock/internal/retry"
	"github.com/statelock/statelock/lock"
)

// Delete removes the state that was last read or written, and its digest.
func (s *Session) Delete(ctx context.Context) error {
	return s.exclusively(ctx, func(ctx context.Context) error {
		if err := s.delete(ctx); err != nil {
			return err
		}
		return s.checkSettled(nil)
	})
}

func (s *Session) delete(ctx context.Context) (failure error) {
	var sent retry.Effect // The most that any delete so far may have done.
	defer func() {
		switch {
		case failure != nil && sent >= retry.MaybeApplied && !errors.Is(failure, ErrConflict):
			failure = fmt.Errorf("%w: %s may have been deleted, or may be yet: %w", lock.ErrUnknownOutcome, s.store.url(s.key), failure)
		case sent == retry.Unanswered && !s.store.Objects.Trusted():
			s.store.Logger.WarnContext(ctx, "an earlier delete got no answer; if it arrives late, this store may remove a newer state",
				"state", s.store.url(s.key))
		}
	}()
	budget := s.store.Retry.Start()
	for {
		if err := s.hold.Check(ctx); err != nil {
			return err
		}
		etag, err := s.findKnown(ctx)
		if err != nil {
			return err
		}
		if err := s.store.DeleteDigest(ctx, s.key); err != nil {
			return err
		}
		if err := s.hold.Err(); err != nil {
			return err
		}
		if etag != "" {
			err = s.store.Objects.Delete(ctx, s.key, etag)
			if sent = max(sent, retry.FaultOf(err).Effect); retry.Uncertain(err) {
				s.noteUnsure(nil, err)
			}
		}
		switch {
		case err == nil:
			s.setKnown("")
			return nil
		case errors.Is(err, protocol.ErrRefused):
			err = &retry.Fault{Effect: retry.NotApplied, Err: s.conflict()} // The next try finds out whether it is gone or changed.
		}
		if !budget.Again(ctx, err) {
			return retry.WithCause(ctx, err)
		}
	}
}
