package state

import (
	"context"
	"crypto/md5"
	"encoding/hex"
	"errors"
	"fmt"

	"github.com/google/uuid"

	"github.com/statelock/statelock/internal/protocol"
	"github.com/statelock/statelock/internal/retry"
	"github.com/statelock/statelock/internal/text"
)

// Digest returns Terraform's digest of a state.
func Digest(data []byte) string {
	sum := md5.Sum(data)
	return hex.EncodeToString(sum[:])
}

// StoredDigest returns the digest that the table has for a state, or "". There must be a table.
func (s *Store) StoredDigest(ctx context.Context, key string) (string, error) {
	return retry.Do(ctx, s.Retry, func() (string, error) { return s.Digests.Get(ctx, key) })
}

// Hash returns the digest that the stored state should have, or "" if there is no
// state. It downloads the state without keeping it.
func (s *Store) Hash(ctx context.Context, key string) (string, error) {
	h := md5.New()
	if etag, err := s.hashInto(ctx, key, h); err != nil || etag == "" {
		return "", err
	}
	return hex.EncodeToString(h.Sum(nil)), nil
}

// DeleteDigest removes the digest, if there is one. Both Terraform and OpenTofu
// accept a state that has none.
func (s *Store) DeleteDigest(ctx context.Context, key string) error {
	if s.Digests == nil {
		return nil
	}
	return retry.Run(ctx, s.Retry, func() error { return s.Digests.Delete(ctx, key) })
}

// AddDigest stores the digest that Hash returned, after DeleteDigest. It returns false, and
// adds nothing, if another writer got in between. The ticket guards only against writers
// that come after it, so the state is hashed again to catch one that came before.
func (s *Store) AddDigest(ctx context.Context, key, digest string) (bool, error) {
	ticket, err := s.reserve(ctx, key)
	if err != nil && !errors.Is(err, protocol.ErrRefused) {
		return false, err
	}
	if stored, err := s.Hash(ctx, key); err != nil || stored != digest {
		return false, err
	}
	return s.fill(ctx, key, ticket, digest)
}

// noTicket is in no table, so a fill with it adds nothing.
const noTicket = "none"

// reserve puts a ticket in the digest's place, and returns it. A digest is stored only on
// condition of its ticket, and every writer deletes the ticket before it changes the state,
// so a digest that arrives late is refused. Each try uses a new ticket, since a try that
// arrived late could otherwise bring back one that was deleted.
func (s *Store) reserve(ctx context.Context, key string) (string, error) {
	if s.Digests == nil {
		return noTicket, nil
	}
	return retry.Do(ctx, s.Retry, func() (string, error) {
		ticket := uuid.NewString()
		if err := s.Digests.Reserve(ctx, key, ticket); err != nil {
			return noTicket, err
		}
		return ticket, nil
	})
}

// fill stores the digest. If the ticket is gone, another digest may be in its place. One
// of the two is stale and there is no telling which, so it removes that and returns false.
func (s *Store) fill(ctx context.Context, key, ticket, digest string) (bool, error) {
	err := retry.Run(ctx, s.Retry, func() error { return s.Digests.Fill(ctx, key, ticket, digest) })
	if !errors.Is(err, protocol.ErrRefused) {
		return err == nil, err
	}
	if err := s.DeleteDigest(ctx, key); err != nil {
		return false, fmt.Errorf("%w: %s has another writer's digest, which could not be removed: %w; run: %s",
			ErrDigestMismatch, s.url(key), err, s.repairCommand(key))
	}
	return false, nil
}

func (s *Store) repairCommand(key string) string {
	return text.Command("lockctl", "migrate", "repair", "s3://"+s.Bucket+"/"+key, "--table", s.Table)
}
