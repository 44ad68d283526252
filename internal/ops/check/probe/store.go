package probe

import (
	"bytes"
	"context"
	"io"
	"time"

	"github.com/google/uuid"

	"github.com/statelock/statelock/internal/protocol"
	"github.com/statelock/statelock/internal/record"
	"github.com/statelock/statelock/internal/state"
	"github.com/statelock/statelock/lock"
)

const (
	// writeTimeout is long, since a write that is given up may land after the clean-up,
	// and some stores serve the writers of one key in turn.
	writeTimeout = time.Minute
	// writeGrace is how long a write may go on after an interrupt.
	writeGrace = 5 * time.Second
)

// records is the part of protocol.Store that states can offer too.
type records interface {
	Read(ctx context.Context, key string) (protocol.Object, error)
	Put(ctx context.Context, key string, r record.Record, ifRevision string) (string, error)
	Delete(ctx context.Context, key, revision string) error
}

// A Store sends single requests to one place, with the target's own encryption,
// ACL and tags. The Scratch learns of its writes.
type Store struct {
	scratch *Scratch
	place   Place
	records records
}

// Store returns the Store of a place.
func (s *Scratch) Store(place Place) Store {
	store := Store{scratch: s, place: place}
	switch place {
	case Lockfile:
		store.records = s.backend.Lockfiles()
	case State:
		store.records = stateRecords{s.backend.Objects()}
	case Item:
		store.records = s.backend.Items()
	}
	return store
}

// Record returns a lock record unlike any other.
func Record() record.Record {
	id := uuid.NewString()
	return record.Record{Nonce: id, Serial: 1, Info: lock.Info{
		ID: id, Operation: "lockctl doctor", Info: "a scratch lock, safe to remove", Created: time.Now().UTC(),
	}}
}

// Read returns the record at key, as a protocol.Store does.
func (s Store) Read(ctx context.Context, key string) (protocol.Object, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	return s.records.Read(ctx, key)
}

// Put writes a record if the key has this revision, or is missing when ifRevision is empty.
func (s Store) Put(ctx context.Context, key string, r record.Record, ifRevision string) (revision string, err error) {
	err = s.write(ctx, key, func(ctx context.Context) error {
		revision, err = s.records.Put(ctx, key, r, ifRevision)
		return err
	})
	return revision, err
}

// Overwrite writes a state with no condition.
func (s *Scratch) Overwrite(ctx context.Context, key string, r record.Record) error {
	body, err := record.EncodeLockfile(r)
	if err != nil {
		return err
	}
	return s.Store(State).write(ctx, key, func(ctx context.Context) error {
		_, err := s.backend.Objects().Overwrite(ctx, key, body)
		return err
	})
}

func (s Store) write(ctx context.Context, key string, send func(context.Context) error) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	ctx, stop := WithGrace(ctx, writeGrace)
	defer stop()
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	err := send(ctx)
	s.scratch.noteWrite(s.place, key, err)
	return err
}

// Delete removes the record if it has this revision.
func (s Store) Delete(ctx context.Context, key, revision string) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	return s.records.Delete(ctx, key, revision)
}

// stateRecords keeps records where states go.
type stateRecords struct{ state.Objects }

func (s stateRecords) Read(ctx context.Context, key string) (protocol.Object, error) {
	var body bytes.Buffer
	etag, err := s.Get(ctx, key, func(int64) (io.Writer, error) { return &body, nil })
	return protocol.Object{Record: record.DecodeLockfile(body.Bytes()), Revision: etag}, err
}

func (s stateRecords) Put(ctx context.Context, key string, r record.Record, ifRevision string) (string, error) {
	body, err := record.EncodeLockfile(r)
	if err != nil {
		return "", err
	}
	return s.Objects.Put(ctx, key, body, ifRevision)
}
