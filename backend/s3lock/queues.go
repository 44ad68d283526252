package s3lock

import (
	"context"
	"io"

	"github.com/statelock/statelock/internal/record"
	"github.com/statelock/statelock/internal/store/s3store"
	"github.com/statelock/statelock/internal/text"
)

// queues is a bucket as a protocol.QueueStore. A queue is the object KEY.tflock.queue, with
// the encryption, ACL and tags of the lockfile.
type queues struct{ bucket *s3store.Bucket }

// ReadQueue implements protocol.QueueStore.
func (q queues) ReadQueue(ctx context.Context, key string) (body []byte, etag string, err error) {
	err = q.bucket.Get(ctx, key+s3store.QueueSuffix, func(object s3store.Download) (err error) {
		etag = object.ETag
		body, err = io.ReadAll(io.LimitReader(object.Body, record.MaxRead+1))
		return err
	})
	return body, etag, err
}

// PutQueue implements protocol.QueueStore.
func (q queues) PutQueue(ctx context.Context, key string, body []byte, ifETag string) (string, error) {
	return q.bucket.Put(ctx, onCondition(key+s3store.QueueSuffix, body, q.bucket.LockTags(), ifETag))
}

// DeleteQueue implements protocol.QueueStore.
func (q queues) DeleteQueue(ctx context.Context, key, etag string) error {
	return q.bucket.Delete(ctx, key+s3store.QueueSuffix, etag)
}

// QueueURL implements protocol.QueueStore.
func (q queues) QueueURL(key string) string {
	return text.Escape("s3://" + q.bucket.Name() + "/" + key + s3store.QueueSuffix)
}
