package state

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/statelock/statelock/internal/protocol"
	"github.com/statelock/statelock/internal/retry"
	"github.com/statelock/statelock/lock"
)

// finishTimeout bounds the digest's update, which goes on after the caller has given up.
const finishTimeout = 15 * time.Second

// Write replaces the state that was last read or written. It replaces the digest by a
// ticket, puts the state, and then replaces the ticket by the new digest. Clients take a
// ticket for no digest, so they can read the state even if this process dies in between.
func (s *Session) Write(ctx context.Context, data []byte) error {
	if err := s.checkWritable(data); err != nil {
		return err
	}
	return s.exclusively(ctx, func(ctx context.Context) error { return s.write(ctx, data) })
}

func (s *Session) checkWritable(data []byte) error {
	if len(data) == 0 {
		return fmt.Errorf("%w: an empty state would wipe %s", lock.ErrInvalid, s.store.url(s.key))
	}
	return s.store.checkSize(s.key, int64(len(data)))
}

// write is Write for a caller that holds the mutex.
func (s *Session) write(ctx context.Context, data []byte) error {
	clock := s.store.Retry.Clock
	began, w := clock.Now(), &write{Session: s, data: data}
	if err := w.run(ctx); err != nil {
		return err
	}
	s.known = peek(data, s.etag)
	// The state is stored, whatever the next steps report.
	defer func() {
		s.hold.Notify(ctx, lock.Event{Kind: lock.EventStateWritten, Duration: clock.Now().AtLeastSince(began)})
	}()
	if err := s.checkSettled(data); err != nil {
		return err
	}
	return w.addDigest(ctx)
}

// A write is the puts of one Write call.
type write struct {
	*Session
	data []byte
	// unconditional is set once a table-only store has rejected the condition.
	unconditional bool
	// doubtful is set from a put that may have been applied until a read settles it.
	// inFlight is set once a put got no answer, so that it may still be applied.
	doubtful, inFlight bool
	// acknowledged is set once a put has had its answer, and needed no read-back.
	acknowledged bool
}

// run returns nil once data is the stored state.
func (w *write) run(ctx context.Context) error {
	budget := w.store.Retry.Start()
	for {
		err := w.try(ctx)
		if errors.Is(err, protocol.ErrRefused) || w.doubtful {
			err = w.readBack(ctx, err)
		}
		if err == nil {
			return nil
		}
		if w.doubtful || !budget.Again(ctx, err) {
			return w.failure(retry.WithCause(ctx, err))
		}
	}
}

// try sends at most one put.
func (w *write) try(ctx context.Context) error {
	if err := w.hold.Check(ctx); err != nil {
		return permanent(err)
	}
	if err := w.compare(ctx); err != nil {
		return err
	}
	if err := w.takeTicket(ctx); err != nil {
		return err
	}
	if err := cmp.Or(w.hold.Err(), context.Cause(ctx)); err != nil {
		return err
	}

	etag, err := w.put(ctx)
	switch {
	case err == nil:
		w.setKnown(etag)
		w.acknowledged = true
		if w.mayLandOn(etag) && len(w.stillInFlight()) > 0 {
			w.store.Logger.WarnContext(ctx, "an earlier write or delete got no answer; if it arrives late and this store ignores conditions, it replaces a newer state",
				"state", w.store.url(w.key))
		}
	case retry.Uncertain(err):
		w.noteUnsure(w.data, err)
		w.doubtful, w.inFlight = true, w.inFlight || retry.FaultOf(err).Effect == retry.Unanswered
	case errors.Is(err, lock.ErrUnsafeStore) && w.store.TableOnly && !w.store.Objects.Trusted() && !w.unconditional:
		w.unconditional = true
		return &retry.Fault{Effect: retry.NotApplied, Err: err}
	}
	return err
}

// compare finds a conflict before the put, by reading the ETag. That has two reasons. A
// store that is not trusted may ignore the put's condition. And a write that is going to be
// refused must not remove the digest, which may be the only sign that the state was
// replaced or lost.
func (w *write) compare(ctx context.Context) error {
	trusted := w.store.Objects.Trusted()
	if trusted && w.store.Digests == nil {
		return nil
	}
	switch etag, err := w.store.ETag(ctx, w.key); {
	case trusted && w.etag == "" && errors.Is(err, lock.ErrAccessDenied):
		return nil // Without s3:ListBucket, that is how a missing key reads.
	case err != nil:
		return permanent(err)
	case etag != w.etag:
		return protocol.ErrRefused
	}
	return nil
}

// takeTicket deletes the digest and reserves its place. If the reservation fails, the write
// goes ahead, and leaves the state with no digest.
func (w *write) takeTicket(ctx context.Context) (err error) {
	if err := w.store.DeleteDigest(ctx, w.key); err != nil {
		return permanent(err)
	}
	if w.ticket, err = w.store.reserve(ctx, w.key); !errors.Is(err, protocol.ErrRefused) {
		return nil
	}
	// Refused: someone has added a digest since, so delete that too. The item may instead be
	// the lock of a state named KEY-md5, which DeleteDigest leaves alone.
	return permanent(w.store.DeleteDigest(ctx, w.key))
}

func (w *write) put(ctx context.Context) (string, error) {
	if w.unconditional {
		return w.store.Objects.Overwrite(ctx, w.key, w.data)
	}
	return w.store.Objects.Put(ctx, w.key, w.data, w.etag)
}

func (w *write) addDigest(ctx context.Context) error {
	// After a loss our ticket is no use, and trying it could only remove the next holder's digest.
	if w.store.Digests == nil || w.hold.Err() != nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), finishTimeout)
	defer cancel()
	var err error
	if !w.acknowledged {
		// The put that landed may be an earlier one, sent before this ticket was taken. Another
		// holder may have come since, so make sure that the lock is still ours.
		err = w.hold.Check(ctx)
	}
	if err == nil {
		_, err = w.store.fill(ctx, w.key, w.ticket, Digest(w.data))
	}
	if errors.Is(err, ErrDigestMismatch) {
		return fmt.Errorf("the state was written, but %w", err)
	}
	if err != nil {
		w.store.Logger.WarnContext(ctx, "the state was written without a digest, which every client accepts",
			"state", w.store.url(w.key), "error", err)
	}
	return nil
}

// permanent strips the Fault from the error of a request that has had its own retries.
// Otherwise run would retry it again, and take it for a put that may have been applied.
func permanent(err error) error {
	if fault := retry.FaultOf(err); fault.Effect != 0 {
		return fault.Err
	}
	return err
}
