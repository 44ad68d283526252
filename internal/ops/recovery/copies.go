// Package recovery keeps the state that a client could not save, and merges it back later.
//
// A run notes the stored state, its base, before the client starts. If the client leaves an
// errored.tfstate, [Keep] stores that as the state or, with the base, as a copy beside it.
package recovery

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/statelock/statelock/internal/engine"
	"github.com/statelock/statelock/internal/store/s3store"
)

// maxKey is the length of S3's longest key.
const maxKey = 1024

// A Copy is a failed run's state that waits in the bucket to be merged.
type Copy struct {
	// Key is the copy's own key, and StateKey that of the state that it belongs to.
	Key, StateKey string
	// Time is when it was kept, by the clock of the machine that kept it.
	Time time.Time

	etag string
}

// CopyOf returns the copy that an object of a listing is, if it is one.
func CopyOf(object s3store.Summary) (c Copy, isCopy bool) {
	stateKey, at, isCopy := s3store.ParseCopyKey(object.Key)
	return Copy{Key: object.Key, StateKey: stateKey, Time: at, etag: object.ETag}, isCopy
}

// StateOf returns the key of the state whose copy is at objectKey, if that is a copy's key.
func StateOf(objectKey string) (stateKey string, isCopy bool) {
	stateKey, _, isCopy = s3store.ParseCopyKey(objectKey)
	return stateKey, isCopy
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
			if c, isCopy := CopyOf(object); isCopy && c.StateKey == key {
				copies = append(copies, c)
			}
		}
	}
	slices.SortFunc(copies, func(a, b Copy) int { return strings.Compare(a.Key, b.Key) })
	return copies, nil
}
