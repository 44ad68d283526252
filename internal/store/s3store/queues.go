package s3store

import (
	"context"
	"io"

	"github.com/statelock/statelock/internal/protocol"
	"github.com/statelock/statelock/internal/record"
	"github.com/statelock/statelock/internal/text"
)

// queues is a bucket as a protocol.QueueStore. A queue is the object KEY.tflock.queue, with
// the encryption, ACL and tags of the lockfile.
type queues struct{ bucket *Bucket }

// Queues returns the bucket as a store of queues.
func (b *Bucket) Queues() protocol.QueueStore { return queues{b} }

// ReadQueue implements protocol.QueueStore.
func (q queues) ReadQueue(ctx context.Context, key string) (body []byte, etag string, err error) {
	err = q.bucket.Get(ctx, key+QueueSuffix, func(object Download) (err error) {
		etag = object.ETag
		body, err = io.ReadAll(io.LimitReader(object.Body, record.MaxRead+1))
		return err
	})
	return body, etag, err
}

// PutQueue implements protocol.QueueStore.
func (q queues) PutQueue(ctx context.Context, key string, body []byte, ifETag string) (string, error) {
	return q.bucket.Put(ctx, onCondition(key+QueueSuffix, body, q.bucket.LockTags(), ifETag))
}

// DeleteQueue implements protocol.QueueStore.
func (q queues) DeleteQueue(ctx context.Context, key, etag string) error {
	return q.bucket.Delete(ctx, key+QueueSuffix, etag)
}

// QueueURL implements protocol.QueueStore.
func (q queues) QueueURL(key string) string {
	return text.Escape("s3://" + q.bucket.Name() + "/" + key + QueueSuffix)
}
