// Package recovery keeps the state that a client could not save, and merges it back later.
//
// A run notes the stored state, its base, before the client starts. If the client leaves an
// errored.tfstate, [Keep] stores that as the state or, with the base, as a copy beside it.
package recovery

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/statelock/statelock/internal/engine"
	"github.com/statelock/statelock/internal/protocol"
	"github.com/statelock/statelock/internal/retry"
	"github.com/statelock/statelock/internal/store/s3store"
)

// maxKey is the length of S3's longest key.
const maxKey = 1024

// A Copy is a failed run's state that waits in the bucket to be merged.
type Copy struct {
	Key string
	// Time is when it was kept, by the clock of the machine that kept it.
	Time time.Time
}

// Waiting returns the copies of the state at key, oldest first, with one listing. Its error
// wraps lock.ErrAccessDenied if the role may not list the bucket.
func Waiting(ctx context.Context, b *engine.Backend, key string) ([]Copy, error) {
	prefix := key + s3store.CopyInfix
	if len(prefix) > maxKey {
		return nil, nil
	}
	var copies []Copy
	for page, err := range b.Objects().Pages(ctx, prefix) {
		if err != nil {
			return nil, err
		}
		for _, object := range page {
			if stateKey, at, isCopy := s3store.ParseCopyKey(object.Key); isCopy && stateKey == key {
				copies = append(copies, Copy{Key: object.Key, Time: at})
			}
		}
	}
	slices.SortFunc(copies, func(a, b Copy) int { return strings.Compare(a.Key, b.Key) })
	return copies, nil
}

// The errors of Copy.Load, besides the store's.
var (
	ErrCopyGone   = errors.New("someone else has just recovered or discarded it")
	ErrUnreadable = errors.New("the copy cannot be read")
)

// Load downloads the copy.
func (c Copy) Load(ctx context.Context, b *engine.Backend) (Run, error) {
	content, err := b.States().ReadUnchecked(ctx, c.Key)
	if err != nil {
		return Run{}, err
	} else if content == nil {
		return Run{}, ErrCopyGone
	}
	run, err := unpack(content)
	if err != nil {
		return Run{}, fmt.Errorf("%w, because %w", ErrUnreadable, err)
	}
	return run, nil
}

// Delete removes the copy, if it is still there.
func (c Copy) Delete(ctx context.Context, b *engine.Backend) error {
	return retry.Run(ctx, b.Retry(), func() error {
		etag, err := b.Objects().ETag(ctx, c.Key)
		if err == nil && etag != "" {
			err = b.Objects().Delete(ctx, c.Key, etag)
		}
		if errors.Is(err, protocol.ErrRefused) { // The next try finds out whether it is gone.
			return &retry.Fault{Effect: retry.NotApplied, Err: err}
		}
		return err
	})
}
