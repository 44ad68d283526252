package migrate

import (
	"cmp"
	"context"

	"github.com/statelock/statelock/internal/engine"
	"github.com/statelock/statelock/internal/migration/cutover"
	"github.com/statelock/statelock/internal/protocol"
	"github.com/statelock/statelock/internal/retry"
	"github.com/statelock/statelock/internal/state"
)

// maxRereads bounds the readings of a state that keeps changing.
const maxRereads = 3

// migrator is the cutover.Migrator. This file has the methods that only read, and
// change.go those that write.
type migrator struct {
	inBucket, inTable      *engine.Locker
	lockfiles, items, dual *protocol.Locker
	objects                engine.Objects
	states                 *state.Store
}

func newMigrator(inBucket, inTable *engine.Locker) (*migrator, error) {
	dual, err := protocol.Dual(inBucket.Protocol(), inTable.Protocol())
	if err != nil {
		return nil, err
	}
	return &migrator{
		inBucket: inBucket, inTable: inTable, lockfiles: inBucket.Protocol(), items: inTable.Protocol(), dual: dual,
		objects: inBucket.Parts().Objects, states: engine.States(inBucket, inTable),
	}, nil
}

// ReadLock implements cutover.Migrator.
func (m *migrator) ReadLock(ctx context.Context, s *cutover.Status) error {
	err := m.inspect(ctx, s)
	if err == nil && !s.Exists() {
		s.ETag, err = m.etag(ctx, s.Key)
	}
	return err
}

func (m *migrator) inspect(ctx context.Context, s *cutover.Status) error {
	m, err := m.spelt(s)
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

// ReadDigest implements cutover.Migrator.
func (m *migrator) ReadDigest(ctx context.Context, s *cutover.Status) (err error) {
	s.Recorded, err = m.recordedDigest(ctx, cmp.Or(s.Spelling, s.Key))
	return err
}

// Verify implements cutover.Migrator. It reads the state, its locks, its digest and the
// state's ETag, in that order. A writer unlocks only after writing the digest. So if the
// state did not change and was free in between, the digest that was read is its final one.
func (m *migrator) Verify(ctx context.Context, s *cutover.Status, pause func() error) error {
	for range maxRereads {
		etag, sum, err := m.checksum(ctx, s.Key)
		if err == nil && etag != "" && sum == "" {
			sum, err = m.states.Hash(ctx, s.Key)
		}
		if err != nil {
			return err
		}
		s.ETag = etag
		if s.Digest = cutover.Compare(s.Recorded, sum); s.Digest.Sound() {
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
		if s.Digest = cutover.Compare(s.Recorded, sum); s.Digest.Sound() {
			return nil
		}
		if after, err := m.etag(ctx, s.Key); err != nil || after == etag {
			return err
		}
	}
	s.Changing = true
	return nil
}

// checksum returns the state's ETag, and its MD5 if that is known without a download.
func (m *migrator) checksum(ctx context.Context, key string) (etag, sum string, err error) {
	err = retry.Run(ctx, m.states.Retry, func() (err error) {
		etag, sum, err = m.objects.Checksum(ctx, key)
		return err
	})
	return etag, sum, err
}

func (m *migrator) etag(ctx context.Context, key string) (string, error) {
	return retry.Do(ctx, m.states.Retry, func() (string, error) { return m.objects.ETag(ctx, key) })
}

func (m *migrator) recordedDigest(ctx context.Context, key string) (string, error) {
	return retry.Do(ctx, m.states.Retry, func() (string, error) { return m.states.Digests.Get(ctx, key) })
}
