package s3store

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"regexp"
	"strings"
	"time"

	"github.com/statelock/statelock/internal/protocol"
	"github.com/statelock/statelock/internal/record"
	"github.com/statelock/statelock/internal/text"
)

// These turn a state's key into the keys of the objects that statelock keeps beside it.
// None of those ends in LockSuffix, so no client takes one for a lock.
const (
	// QueueSuffix is for the list of those who wait for the lock.
	QueueSuffix = LockSuffix + ".queue"
	// NoteSuffix is for the note of who broke a lock, and why.
	NoteSuffix = LockSuffix + ".note"
	// CopyInfix starts the rest of the key of a copy, which holds what a failed run could not save.
	CopyInfix = ".errored."
)

const copyTimeLayout = "20060102T150405Z"

// copyEnding is strict, so that a user's own K.errored or K.errored.tfstate is not taken for a copy.
var copyEnding = regexp.MustCompile(`^(\d{8}T\d{6}Z)-[0-9a-f]{16}\.zip$`)

// CopyKey returns the key for a copy. It depends on the content, so that storing a copy never
// replaces a different one, whether or not the store enforces conditions.
func CopyKey(stateKey string, at time.Time, content []byte) string {
	sum := sha256.Sum256(content)
	return fmt.Sprintf("%s%s%s-%x.zip", stateKey, CopyInfix, at.UTC().Format(copyTimeLayout), sum[:8])
}

// ParseCopyKey undoes CopyKey. It returns false for the key of any other object.
func ParseCopyKey(key string) (stateKey string, at time.Time, isCopy bool) {
	end := strings.LastIndex(key, CopyInfix)
	if end <= 0 {
		return "", time.Time{}, false
	}
	if match := copyEnding.FindStringSubmatch(key[end+len(CopyInfix):]); match != nil {
		if at, err := time.Parse(copyTimeLayout, match[1]); err == nil {
			return key[:end], at, true
		}
	}
	return "", time.Time{}, false
}

// IsCompanion reports whether key is that of a queue, a note or a copy.
func IsCompanion(key string) bool {
	_, _, isCopy := ParseCopyKey(key)
	return isCopy || strings.HasSuffix(key, QueueSuffix) || strings.HasSuffix(key, NoteSuffix)
}

// queues is a bucket as a protocol.QueueStore. A queue is the object KEY.tflock.queue, with
// the encryption, ACL and tags of the lockfile.
type queues struct{ bucket *Bucket }

// Queues returns the bucket as a store of queues.
func (b *Bucket) Queues() protocol.QueueStore { return queues{b} }

// ReadQueue implements protocol.QueueStore.
func (q queues) ReadQueue(ctx context.Context, key string) (body []byte, etag string, err error) {
	err = q.bucket.get(ctx, key+QueueSuffix, func(object Download) (err error) {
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
	return text.Escape(q.bucket.url(key + QueueSuffix))
}
