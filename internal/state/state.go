// Package state reads and writes states and their digests, over two small interfaces.
// A state is opaque bytes. docs/internals/protocol.md gives the steps of a write.
package state

import (
	"context"
	"crypto/md5"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"io"
	"log/slog"
	"strings"
	"time"

	"github.com/statelock/statelock/internal/retry"
	"github.com/statelock/statelock/internal/text"
	"github.com/statelock/statelock/lock"
)

// MaxSize is the size of the largest state.
const MaxSize = 1 << 30

// A mismatch is final only after this many more looks, this far apart: Terraform
// writes a state first and its digest second.
const (
	mismatchRetries = 4
	mismatchPause   = 500 * time.Millisecond
)

// The errors that package backend exports.
var (
	ErrConflict       = errors.New("the state has changed")
	ErrDigestMismatch = errors.New("the state does not match its digest")
)

// Objects keeps states. Each method sends one request, with a time-out of its own.
// A passing failure is a *retry.Fault, and a false condition protocol.ErrRefused.
// The empty ETag stands for no state.
type Objects interface {
	// Trusted reports whether the store is known to enforce conditions.
	Trusted() bool
	// Get copies the state, if any, to the writer that into returns for its size.
	Get(ctx context.Context, key string, into func(size int64) (io.Writer, error)) (etag string, err error)
	ETag(ctx context.Context, key string) (string, error)
	// Put stores data if the current ETag is ifETag.
	Put(ctx context.Context, key string, data []byte, ifETag string) (etag string, err error)
	// Overwrite is Put for a store that rejects conditions.
	Overwrite(ctx context.Context, key string, data []byte) (etag string, err error)
	Delete(ctx context.Context, key, etag string) error
}

// Digests keeps the hex MD5 of states, on the same terms as Objects.
type Digests interface {
	// Get returns "" when there is none.
	Get(ctx context.Context, key string) (string, error)
	// Reserve puts a ticket, which reads as no digest, in the digest's place. It
	// replaces any other ticket, and is refused if a digest is there.
	Reserve(ctx context.Context, key, ticket string) error
	// Fill replaces this ticket by the digest. It is refused unless one of the two is there.
	Fill(ctx context.Context, key, ticket, digest string) error
	// Delete removes a digest or a ticket.
	Delete(ctx context.Context, key string) error
}

// A Store is the states of one bucket.
type Store struct {
	Objects Objects
	// Digests is nil, and Table empty, without a table.
	Digests       Digests
	Bucket, Table string
	// TableOnly allows Objects to be a store without conditional writes.
	TableOnly bool
	// Retry must have its defaults filled in.
	Retry  retry.Policy
	Logger *slog.Logger
}

func (s *Store) url(key string) string { return text.Escape("s3://" + s.Bucket + "/" + key) }

// Digest returns Terraform's digest of a state.
func Digest(data []byte) string {
	sum := md5.Sum(data)
	return hex.EncodeToString(sum[:])
}

// Read returns the state, or nil if there is none, checked against any digest.
func (s *Store) Read(ctx context.Context, key string) ([]byte, error) {
	data, _, err := s.read(ctx, key)
	return data, err
}

// ReadUnchecked is Read without the check of the digest.
func (s *Store) ReadUnchecked(ctx context.Context, key string) ([]byte, error) {
	data, _, err := s.download(ctx, key)
	return data, err
}

func (s *Store) read(ctx context.Context, key string) (data []byte, etag string, err error) {
	if data, etag, err = s.download(ctx, key); err != nil || s.Digests == nil {
		return data, etag, err
	}
	for retries := 0; ; retries++ {
		want, err := retry.Do(ctx, s.Retry, func() (string, error) { return s.Digests.Get(ctx, key) })
		if err != nil {
			return nil, "", err
		}
		if want == "" || etag != "" && strings.EqualFold(want, Digest(data)) {
			return data, etag, nil
		}
		if retries == mismatchRetries {
			return nil, "", s.mismatch(key, etag != "")
		}
		if err := s.Retry.Clock.Sleep(ctx, mismatchPause); err != nil {
			return nil, "", err
		}
		now, err := s.etag(ctx, key)
		if err == nil && now != etag {
			data, etag, err = s.download(ctx, key)
		}
		if err != nil {
			return nil, "", err
		}
	}
}

func (s *Store) mismatch(key string, exists bool) error {
	if !exists {
		return fmt.Errorf("%w: %s is gone, but table %s has a digest for it; restore the state or, if it was deleted on purpose, run: %s --orphans",
			ErrDigestMismatch, s.url(key), s.Table, s.repairCommand(key))
	}
	return fmt.Errorf("%w: %s was last written without updating table %s, as a lockfile-only client does; if the state is right, run: %s",
		ErrDigestMismatch, s.url(key), s.Table, s.repairCommand(key))
}

func (s *Store) repairCommand(key string) string {
	return text.Command("lockctl", "migrate", "repair", "s3://"+s.Bucket+"/"+key, "--table", s.Table)
}

func (s *Store) download(ctx context.Context, key string) ([]byte, string, error) {
	var body buffer
	etag, err := retry.Do(ctx, s.Retry, func() (string, error) {
		return s.Objects.Get(ctx, key, func(size int64) (io.Writer, error) {
			if err := s.checkSize(key, size); err != nil {
				return nil, err
			}
			body.reset(size)
			return &body, nil
		})
	})
	if err == nil {
		err = s.checkSize(key, body.size)
	}
	if err != nil || etag == "" {
		return nil, "", err
	}
	return body.bytes(), etag, nil
}

func (s *Store) checkSize(key string, size int64) error {
	if size > MaxSize {
		return fmt.Errorf("%w: the state for %s has %d bytes, and the limit is 1 GiB", lock.ErrInvalid, s.url(key), size)
	}
	return nil
}

func (s *Store) etag(ctx context.Context, key string) (string, error) {
	return retry.Do(ctx, s.Retry, func() (string, error) { return s.Objects.ETag(ctx, key) })
}

// hashInto streams the state through h, and returns its ETag.
func (s *Store) hashInto(ctx context.Context, key string, h hash.Hash) (string, error) {
	return retry.Do(ctx, s.Retry, func() (string, error) {
		h.Reset()
		return s.Objects.Get(ctx, key, func(size int64) (io.Writer, error) { return h, s.checkSize(key, size) })
	})
}
