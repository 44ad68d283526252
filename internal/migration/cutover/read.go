package cutover

import (
	"cmp"
	"context"

	"github.com/statelock/statelock/internal/engine"
	"github.com/statelock/statelock/internal/engine/locker"
	"github.com/statelock/statelock/internal/protocol"
	"github.com/statelock/statelock/internal/retry"
	"github.com/statelock/statelock/internal/state"
)

// maxRereads bounds the readings of a state that keeps changing.
const maxRereads = 3

// A Migrator reads and changes how far states have moved. It is safe for concurrent use.
// This file has the methods that only read. They are separate so that a survey can leave out
// what a listing has told it.
type Migrator struct {
	inBucket, inTable      *locker.Locker
	lockfiles, items, dual *protocol.Locker
	objects                locker.Objects
	states                 *state.Store
}

// New returns the Migrator of two Lockers. dual must be the two together.
func New(dual *protocol.Locker, inBucket, inTable *locker.Locker) *Migrator {
	return &Migrator{
		inBucket: inBucket, inTable: inTable, lockfiles: inBucket.Protocol, items: inTable.Protocol, dual: dual,
		objects: inBucket.Objects, states: locker.States(inBucket, inTable),
	}
}

// For returns the Migrator of a Backend in ModeDual.
func For(b *engine.Backend) *Migrator {
	inBucket, inTable := b.Halves()
	return New(b.Locker(), inBucket, inTable)
}

// Locker returns the Locker on both stores.
func (m *Migrator) Locker() *protocol.Locker { return m.dual }

// Status reads all that is known of the state that a backend with this key has.
func (m *Migrator) Status(ctx context.Context, key string) (Status, error) {
	s, err := m.checkAndLocate(ctx, key)
	if err == nil {
		err = m.ReadDigest(ctx, &s)
	}
	if err == nil {
		err = m.ReadLock(ctx, &s)
	}
	if s.Digest = DigestNone; err == nil && s.Recorded != "" {
		err = m.Verify(ctx, &s, func() error { return m.states.Retry.Clock.Sleep(ctx, WriterPause) })
	}
	return s, err
}

// ReadLock fills in s.Lock and s.Sealed, and s.ETag if that is empty.
func (m *Migrator) ReadLock(ctx context.Context, s *Status) error {
	err := m.inspect(ctx, s)
	if err == nil && !s.Exists() {
		s.ETag, err = m.states.ETag(ctx, s.Key)
	}
	return err
}

func (m *Migrator) inspect(ctx context.Context, s *Status) error {
	m, err := m.underAlias(s)
	if err != nil {
		return err
	}
	entry, err := m.dual.Inspect(ctx, s.Key)
	if err == nil {
		s.Sealed, s.Lock = entry.Sealed(), entry
		s.Lock.Records = entry.Holders()
	}
	return err
}

// ReadDigest fills in s.Recorded.
func (m *Migrator) ReadDigest(ctx context.Context, s *Status) (err error) {
	s.Recorded, err = m.states.StoredDigest(ctx, cmp.Or(s.Alias, s.Key))
	return err
}

// Verify judges s.Recorded against the state, and sets s.Digest. On a mismatch it calls pause,
// to let a writer finish, and brings the rest of s up to date.
//
// It reads the state, its locks, its digest and the state's ETag, in that order. A writer unlocks
// only after writing the digest. So if the state did not change and was free in between, the
// digest that was read is its final one.
func (m *Migrator) Verify(ctx context.Context, s *Status, pause func() error) error {
	for range maxRereads {
		etag, sum, err := m.checksum(ctx, s.Key)
		if err == nil && etag != "" && sum == "" {
			sum, err = m.states.Hash(ctx, s.Key)
		}
		if err != nil {
			return err
		}
		s.ETag = etag
		if s.Digest = Compare(s.Recorded, sum); s.Digest.Sound() {
			return nil
		}
		if err := pause(); err != nil {
			return err
		}
		if err := m.inspect(ctx, s); err != nil {
			return err
		}
		if err := m.ReadDigest(ctx, s); err != nil {
			return err
		}
		if s.Digest = Compare(s.Recorded, sum); s.Digest.Sound() {
			return nil
		}
		if after, err := m.states.ETag(ctx, s.Key); err != nil || after == etag {
			return err
		}
	}
	s.Changing = true
	return nil
}

// checksum returns the state's ETag, and its MD5 if that is known without a download.
func (m *Migrator) checksum(ctx context.Context, key string) (etag, sum string, err error) {
	err = retry.Run(ctx, m.states.Retry, func() (err error) {
		etag, sum, err = m.objects.Checksum(ctx, key)
		return err
	})
	return etag, sum, err
}
