package s3store

import (
	"context"
	"io"

	"github.com/statelock/statelock/internal/protocol"
	"github.com/statelock/statelock/internal/record"
	"github.com/statelock/statelock/lock"
)

// LockSuffix turns a state's key into its lockfile's.
const LockSuffix = ".tflock"

// lockfiles is a bucket as a protocol.Store. A record is the object KEY.tflock, and
// its revision is the object's ETag.
type lockfiles struct{ bucket *Bucket }

// Lockfiles returns the bucket as a store of locks.
func (b *Bucket) Lockfiles() protocol.Store { return lockfiles{b} }

// Traits implements protocol.Store.
func (l lockfiles) Traits() protocol.Traits {
	traits := protocol.Traits{Kind: lock.StoreS3, Bucket: l.bucket.Name(), Trusted: l.bucket.Trusted()}
	if l.bucket.MultiRegion() {
		traits.Warning = MultiRegionWarning
	}
	return traits
}

// Read implements protocol.Store.
func (l lockfiles) Read(ctx context.Context, key string) (protocol.Object, error) {
	var found protocol.Object
	err := l.bucket.get(ctx, key+LockSuffix, func(object Download) error {
		body, err := io.ReadAll(io.LimitReader(object.Body, record.MaxRead+1))
		if err == nil {
			found = protocol.Object{Record: record.DecodeLockfile(body), Revision: object.ETag, Modified: object.Modified, ReadAt: object.ReadAt}
		}
		return err
	})
	return found, err
}

// Put implements protocol.Store. "If-None-Match: *" is what lets only one client take a
// free lock. Renewals and take-overs replace a record by If-Match.
func (l lockfiles) Put(ctx context.Context, key string, r record.Record, ifETag string) (string, error) {
	body, err := record.EncodeLockfile(r)
	if err != nil {
		return "", err
	}
	return l.bucket.Put(ctx, onCondition(key+LockSuffix, body, l.bucket.LockTags(), ifETag))
}

// Delete implements protocol.Store, by If-Match on a store that takes it.
func (l lockfiles) Delete(ctx context.Context, key, etag string) error {
	return l.bucket.Delete(ctx, key+LockSuffix, etag)
}
