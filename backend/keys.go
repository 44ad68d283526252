package backend

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"strings"
	"unicode/utf8"

	"github.com/statelock/statelock/internal/engine/handle"
	"github.com/statelock/statelock/internal/protocol"
	"github.com/statelock/statelock/internal/store/s3store"
)

// maxPrefix is the length of S3's longest key.
const maxPrefix = 1024

// WithKey returns the Backend of another state in the same bucket, as if [Config.Key] had
// been key. It sends no request. The two share their clients, credentials and Locker, so
// the result is cheap enough to make for each use. It needs no Close.
func (b *Backend) WithKey(key string) (*Backend, error) {
	if err := b.checkKey(key); err != nil {
		return nil, err
	}
	return handle.Wrap[Backend](b.inner().WithKey(key)), nil
}

func (b *Backend) checkKey(key string) error {
	return checkStateKey(key, b.inner().States().Bucket, b.inner().Mode() != protocol.ModeS3)
}

func checkStateKey(key, bucket string, withTable bool) error {
	return cmp.Or(
		protocol.CheckNewKey(key, bucket, withTable),
		refuse(strings.HasSuffix(key, s3store.LockSuffix),
			fmt.Sprintf("the key %q names a lockfile; give the state's key, without %s", key, s3store.LockSuffix)),
	)
}

// States yields the keys of the bucket's states that start with prefix, each of which suits
// [Backend.WithKey]. A workspace's state is there under its own key, such as
// "env:/staging/app.tfstate". An error is the last thing it yields.
//
// It lists the bucket a page at a time, in the store's order, and reads no object. So it
// takes any object for a state, except an empty one, a lockfile, and statelock's own queues,
// notes and recovery copies.
func (b *Backend) States(ctx context.Context, prefix string) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		if err := checkPrefix(prefix); err != nil {
			yield("", err)
			return
		}
		for page, err := range b.inner().Objects().Pages(ctx, prefix) {
			if err != nil {
				yield("", err)
				return
			}
			for _, object := range page {
				isState := object.Size > 0 && !s3store.IsCompanion(object.Key) && b.checkKey(object.Key) == nil
				if isState && !yield(object.Key, nil) {
					return
				}
			}
		}
	}
}

// checkPrefix refuses a prefix that no state's key can have, such as an s3:// address. It
// would otherwise give an empty list.
func checkPrefix(prefix string) error {
	return cmp.Or(
		refuse(len(prefix) > maxPrefix, fmt.Sprintf("the prefix has %d bytes, and no key has over %d", len(prefix), maxPrefix)),
		refuse(!utf8.ValidString(prefix), fmt.Sprintf("the prefix %q is not UTF-8", prefix)),
		refuse(strings.Contains("/"+prefix, "//"), fmt.Sprintf(`the prefix %q starts with "/" or contains "//", which no state's key does`, prefix)),
	)
}
