package state

import (
	"context"
	"crypto/sha256"
	"fmt"
	"log/slog"

	"github.com/statelock/statelock/lock"
)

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
	known glimpse
	// unsure has the fingerprint of each change that failed but may have been applied since
	// etag was known.
	unsure map[fingerprint]bool
	// changesInFlight are the changes that got no answer.
	changesInFlight []changeInFlight
	// ticket was reserved for the digest before the latest put.
	ticket string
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

// An Inheritor is Objects whose states have encryption and tags of their own.
type Inheritor interface {
	// Inherit returns Objects that store everything with the encryption and the tags that the state
	// at key has now. Encryption or tags that are configured take the place of the state's. Unless
	// it is empty, fallbackVersion names a version of the state that supplies the encryption if the
	// current one has none, and the tags if there is no current one.
	Inherit(ctx context.Context, key, fallbackVersion string, logger *slog.Logger) (Objects, error)
}

// Inherit returns Objects as [Inheritor] describes them. Use them to store a copy of the state at key.
func (s *Store) Inherit(ctx context.Context, key, fallbackVersion string) (Objects, error) {
	if objects, ok := s.Objects.(Inheritor); ok {
		return objects.Inherit(ctx, key, fallbackVersion, s.Logger)
	}
	return s.Objects, nil
}

// Inherit makes the session's writes keep the encryption and tags of the stored state, as
// [Inheritor] describes. Call it before writing a state that belongs to someone else's
// configuration, whose settings may be missing from ours.
func (s *Session) Inherit(ctx context.Context, fallbackVersion string) error {
	return s.exclusively(ctx, func(ctx context.Context) error {
		objects, err := s.store.Inherit(ctx, s.key, fallbackVersion)
		if err == nil {
			s.store.Objects = objects
		}
		return err
	})
}
