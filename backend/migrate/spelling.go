package migrate

import (
	"context"
	"slices"

	"github.com/statelock/statelock/internal/engine"
	"github.com/statelock/statelock/internal/migration/cutover"
	"github.com/statelock/statelock/internal/protocol"
	"github.com/statelock/statelock/internal/record"
	"github.com/statelock/statelock/internal/state"
	"github.com/statelock/statelock/internal/store/s3store"
)

// Locate implements cutover.Migrator. It asks by a listing, because some stores refuse to
// read such a key, and others answer for the cleaned one.
func (m *migrator) Locate(ctx context.Context, key string) (cutover.Status, error) {
	cleaned := state.CleanKey(key)
	if cleaned == key || protocol.CheckNewKey(cleaned, m.states.Bucket, true) != nil {
		return cutover.Status{Key: key}, nil
	}
	for page, err := range m.objects.Pages(ctx, key) {
		if err != nil || slices.ContainsFunc(page, func(o s3store.Summary) bool { return o.Key == key || o.Key == key+s3store.LockSuffix }) {
			return cutover.Status{Key: key}, err
		}
	}
	return cutover.Status{Key: cleaned, Spelling: key}, nil
}

// spelt returns a migrator that finds the state and its lockfile at s.Key, and its item and
// digest under s.Spelling. So every spelling is sealed by the same steps, under one lockfile.
func (m *migrator) spelt(s *cutover.Status) (*migrator, error) {
	if s.Spelling == "" {
		return m, nil
	}
	parts := m.inTable.Parts()
	parts.Locks, parts.Digests = speltItem{parts.Locks, s.Spelling}, speltDigest{parts.Digests, s.Spelling}
	return newMigrator(m.inBucket, engine.NewLocker(parts))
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
