// Package state reads and writes states and their digests, over two small interfaces.
// docs/internals/protocol.md gives the steps of a write.
package state

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"

	"github.com/statelock/statelock/internal/retry"
	"github.com/statelock/statelock/internal/text"
	"github.com/statelock/statelock/lock"
)

// MaxSize is the size of the largest state.
const MaxSize = 1 << 30

// The errors that package backend exports.
var (
	ErrConflict       = errors.New("the state has changed")
	ErrStale          = errors.New("the new state does not follow the stored one")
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

func (s *Store) checkSize(key string, size int64) error {
	if size > MaxSize {
		return fmt.Errorf("%w: the state for %s has %d bytes, and the limit is 1 GiB", lock.ErrInvalid, s.url(key), size)
	}
	return nil
}
