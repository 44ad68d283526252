package cutover

import (
	"cmp"
	"context"
	"slices"

	"github.com/statelock/statelock/internal/engine/locker"
	"github.com/statelock/statelock/internal/protocol"
	"github.com/statelock/statelock/internal/record"
	"github.com/statelock/statelock/internal/state"
	"github.com/statelock/statelock/internal/store/s3store"
)

func (m *Migrator) checkAndLocate(ctx context.Context, key string) (Status, error) {
	if err := cmp.Or(protocol.CheckKey(key, m.states.Bucket, true), protocol.CheckNewKey(state.CleanKey(key), m.states.Bucket, true)); err != nil {
		return Status{}, err
	}
	return m.Locate(ctx, key)
}

// Locate returns the Key and Spelling of the state that a backend with this key has. They
// differ for a key with "./" or the like. It asks by a listing, because some stores refuse to
// read such a key, and others answer for the cleaned one.
func (m *Migrator) Locate(ctx context.Context, key string) (Status, error) {
	cleaned := state.CleanKey(key)
	if cleaned == key || protocol.CheckNewKey(cleaned, m.states.Bucket, true) != nil {
		return Status{Key: key}, nil
	}
	for page, err := range m.objects.Pages(ctx, key) {
		if err != nil || slices.ContainsFunc(page, func(o s3store.Summary) bool { return o.Key == key || o.Key == key+s3store.LockSuffix }) {
			return Status{Key: key}, err
		}
	}
	return Status{Key: cleaned, Spelling: key}, nil
}

// spelt returns a Migrator that finds the state and its lockfile at s.Key, and its item and
// digest under s.Spelling. So every spelling is sealed by the same steps, under one lockfile.
func (m *Migrator) spelt(s *Status) (*Migrator, error) {
	if s.Spelling == "" {
		return m, nil
	}
	parts := m.inTable.Options
	parts.Locks, parts.Digests = speltItem{parts.Locks, s.Spelling}, speltDigest{parts.Digests, s.Spelling}
	inTable := locker.New(parts)
	dual, err := protocol.Dual(m.lockfiles, inTable.Protocol)
	return New(dual, m.inBucket, inTable), err
}

// A speltItem sends every request for a lock to the item of one key.
type speltItem struct {
	protocol.Store
	key string
}

func (s speltItem) Read(ctx context.Context, _ string) (protocol.Object, error) {
	return s.Store.Read(ctx, s.key)
}

func (s speltItem) Put(ctx context.Context, _ string, r record.Record, ifRevision string) (string, error) {
	return s.Store.Put(ctx, s.key, r, ifRevision)
}

func (s speltItem) Delete(ctx context.Context, _, revision string) error {
	return s.Store.Delete(ctx, s.key, revision)
}

// A speltDigest sends every request for a digest to that of one key.
type speltDigest struct {
	digests state.Digests
	key     string
}

func (d speltDigest) Get(ctx context.Context, _ string) (string, error) {
	return d.digests.Get(ctx, d.key)
}

func (d speltDigest) Reserve(ctx context.Context, _, ticket string) error {
	return d.digests.Reserve(ctx, d.key, ticket)
}

func (d speltDigest) Fill(ctx context.Context, _, ticket, digest string) error {
	return d.digests.Fill(ctx, d.key, ticket, digest)
}

func (d speltDigest) Delete(ctx context.Context, _ string) error { return d.digests.Delete(ctx, d.key) }
