package state

import (
	"bytes"
	"context"
	"fmt"
	"hash"
	"io"
	"strings"
	"time"

	"github.com/statelock/statelock/internal/retry"
)

// A mismatch is final only after this many more looks, this far apart: Terraform
// writes a state first and its digest second.
const (
	mismatchRetries = 4
	mismatchPause   = 500 * time.Millisecond
)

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
		want, err := s.StoredDigest(ctx, key)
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
		now, err := s.ETag(ctx, key)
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

// ETag returns the stored state's ETag, or "" if there is no state.
func (s *Store) ETag(ctx context.Context, key string) (string, error) {
	return retry.Do(ctx, s.Retry, func() (string, error) { return s.Objects.ETag(ctx, key) })
}

// hashInto streams the state through h, and returns its ETag.
func (s *Store) hashInto(ctx context.Context, key string, h hash.Hash) (string, error) {
	return retry.Do(ctx, s.Retry, func() (string, error) {
		h.Reset()
		return s.Objects.Get(ctx, key, func(size int64) (io.Writer, error) { return h, s.checkSize(key, size) })
	})
}

// chunkSize is the step by which a buffer grows past the size that it expected.
const chunkSize = 1 << 20

// A buffer collects a download. It never copies in order to grow, so a reply of
// unknown length that turns out too large has cost no more than its own size.
type buffer struct {
	full [][]byte
	last []byte
	size int64
}

// reset empties b, and makes room for the expected size.
func (b *buffer) reset(expected int64) {
	*b = buffer{last: b.last[:0]}
	if b.last == nil || int64(cap(b.last)) < expected {
		b.last = make([]byte, 0, max(expected, 0))
	}
}

func (b *buffer) Write(p []byte) (int, error) {
	if len(p) > cap(b.last)-len(b.last) {
		b.full, b.last = append(b.full, b.last), make([]byte, 0, max(len(p), chunkSize))
	}
	b.last = append(b.last, p...)
	b.size += int64(len(p))
	return len(p), nil
}

// bytes returns what was written, with no copy if it was no more than expected.
func (b *buffer) bytes() []byte {
	if b.full == nil {
		return b.last
	}
	return bytes.Join(append(b.full, b.last), nil)
}
