package state

import (
	"context"
	"crypto/sha256"
	"fmt"
	"slices"

	"github.com/statelock/statelock/internal/retry"
	"github.com/statelock/statelock/lock"
)

type fingerprint = [sha256.Size]byte

// A Lock is what a Session writes under: a protocol.Hold, or another process's lock that we have joined.
type Lock interface {
	// Context ends when the lock does.
	Context() context.Context
	// Err returns lock.ErrLost if the lock is known to have ended. It sends no request.
	Err() error
	// Check is Err after asking the stores.
	Check(ctx context.Context) error
	// Notify tells the observer, if there is one.
	Notify(ctx context.Context, event lock.Event)
}

// A Session is one state under one hold. It never replaces bytes that it has not
// read or written itself.
type Session struct {
	store *Store
	hold  Lock
	key   string

	// mutex is locked by a send, so that a wait for it can heed a context. It guards the rest.
	mutex chan struct{}
	// etag is the state that the caller knows, or empty for none.
	etag string
	// known is what the state with known.etag says of itself.
	known revision
	// unsure has the fingerprint of each change that failed but may have been applied since
	// etag was known. A delete's fingerprint is that of no bytes.
	unsure map[fingerprint]bool
	// changesInFlight are the changes that got no answer.
	changesInFlight []changeInFlight
	// ticket was reserved for the digest before the latest put.
	ticket string
}

type changeInFlight struct {
	bytes  fingerprint
	ifETag string
	sent   retry.Instant
}

// Session starts on a state whose lock is held.
func (s *Store) Session(key string, hold Lock) *Session {
	own := *s // Inherit replaces its Objects.
	return &Session{store: &own, hold: hold, key: key, mutex: make(chan struct{}, 1), unsure: map[fingerprint]bool{}}
}

// exclusively runs do alone, with a context that also ends with the hold.
func (s *Session) exclusively(ctx context.Context, do func(context.Context) error) error {
	select {
	case s.mutex <- struct{}{}:
		defer func() { <-s.mutex }()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	if err := s.hold.Err(); err != nil {
		return err
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(s.hold.Context(), func() { cancel(s.hold.Err()) })()
	return do(ctx)
}

// Read returns the state, or nil if there is none, and lets Write replace it.
func (s *Session) Read(ctx context.Context) ([]byte, error) { return s.readWith(ctx, s.store.read) }

// ReadUnchecked is Read without the check of the digest, for a caller that replaces the state whatever it is.
func (s *Session) ReadUnchecked(ctx context.Context) ([]byte, error) {
	return s.readWith(ctx, s.store.download)
}

func (s *Session) readWith(ctx context.Context, read func(context.Context, string) ([]byte, string, error)) (data []byte, err error) {
	err = s.exclusively(ctx, func(ctx context.Context) error {
		var etag string
		if data, etag, err = read(ctx, s.key); err == nil {
			s.setKnown(etag)
			s.known = peek(data, etag)
		}
		return err
	})
	return data, err
}

// setKnown makes etag the state that the next write may replace. Of the earlier changes,
// only those in flight that could land on it stay unsure.
func (s *Session) setKnown(etag string) {
	if etag == s.etag {
		return
	}
	s.etag = etag
	clear(s.unsure)
	for _, c := range s.stillInFlight() {
		if s.canLand(c) {
			s.unsure[c.bytes] = true
		}
	}
}

// noteUnsure remembers a put of data, or a delete for nil, that failed with err and may have been applied.
func (s *Session) noteUnsure(data []byte, err error) {
	sum := sha256.Sum256(data)
	s.unsure[sum] = true
	if retry.FaultOf(err).Effect == retry.Unanswered {
		s.changesInFlight = append(s.changesInFlight, changeInFlight{sum, s.etag, s.store.Retry.Clock.Now()})
	}
}

// stillInFlight returns the changes that may still arrive, and forgets the rest.
func (s *Session) stillInFlight() []changeInFlight {
	now := s.store.Retry.Clock.Now()
	s.changesInFlight = slices.DeleteFunc(s.changesInFlight, func(c changeInFlight) bool { return now.AtLeastSince(c.sent) >= retry.MaxInFlight })
	return s.changesInFlight
}

// canLand reports whether the store would accept a change in flight if it arrived now. An
// ETag is a hash, so writing the old bytes again makes an old condition true again. And
// MinIO takes any condition as true when there is no state.
func (s *Session) canLand(c changeInFlight) bool {
	return c.ifETag == s.etag || s.etag == "" && !s.store.Objects.Trusted()
}

// checkSettled follows a write of data, or a delete for nil. It returns an unknown outcome
// if a change in flight could still undo that.
func (s *Session) checkSettled(data []byte) error {
	for _, c := range s.stillInFlight() {
		if s.canLand(c) && c.bytes != sha256.Sum256(data) {
			return fmt.Errorf("%w: %s is as you asked, but an earlier write or delete got no answer and could undo that for up to 15 minutes",
				lock.ErrUnknownOutcome, s.store.url(s.key))
		}
	}
	return nil
}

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

func (s *Session) conflict() error {
	if s.etag == "" {
		return fmt.Errorf("%w: %s exists, and was not read under this lock; it was left as it is", ErrConflict, s.store.url(s.key))
	}
	if s.unsure[sha256.Sum256(nil)] {
		return fmt.Errorf("%w: %s is not as it was read, perhaps because an earlier delete arrived late; it was left as it is",
			ErrConflict, s.store.url(s.key))
	}
	return fmt.Errorf("%w: someone else changed %s since it was read, perhaps with -lock=false; it was left as it is",
		ErrConflict, s.store.url(s.key))
}
