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

// Locate returns the Key and Alias of the state that a backend with this key has. They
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
	return Status{Key: cleaned, Alias: key}, nil
}

// underAlias returns a Migrator that finds the state and its lockfile at s.Key, and its item and
// digest under s.Alias. So every alias is sealed by the same steps, under one lockfile.
func (m *Migrator) underAlias(s *Status) (*Migrator, error) {
	if s.Alias == "" {
		return m, nil
	}
	parts := m.inTable.Options
	parts.Locks, parts.Digests = aliasItem{parts.Locks, s.Alias}, aliasDigest{parts.Digests, s.Alias}
	inTable := locker.New(parts)
	dual, err := protocol.Dual(m.lockfiles, inTable.Protocol)
	return New(dual, m.inBucket, inTable), err
}

// An aliasItem sends every request for a lock to the item of one key.
type aliasItem struct {
	protocol.Store
	key string
}

func (s aliasItem) Read(ctx context.Context, _ string) (protocol.Object, error) {
	return s.Store.Read(ctx, s.key)
}

func (s aliasItem) Put(ctx context.Context, _ string, r record.Record, ifRevision string) (string, error) {
	return s.Store.Put(ctx, s.key, r, ifRevision)
}

func (s aliasItem) Delete(ctx context.Context, _, revision string) error {
	return s.Store.Delete(ctx, s.key, revision)
}

// An aliasDigest sends every request for a digest to that of one key.
type aliasDigest struct {
	digests state.Digests
	key     string
}

func (d aliasDigest) Get(ctx context.Context, _ string) (string, error) {
	return d.digests.Get(ctx, d.key)
}

func (d aliasDigest) Reserve(ctx context.Context, _, ticket string) error {
	return d.digests.Reserve(ctx, d.key, ticket)
}

func (d aliasDigest) Fill(ctx context.Context, _, ticket, digest string) error {
	return d.digests.Fill(ctx, d.key, ticket, digest)
}

func (d aliasDigest) Delete(ctx context.Context, _ string) error { return d.digests.Delete(ctx, d.key) }
