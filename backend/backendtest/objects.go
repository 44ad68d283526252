package backendtest

import (
	"bytes"
	"context"
	"io"
	"iter"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/statelock/statelock/internal/protocol"
	"github.com/statelock/statelock/internal/state"
	"github.com/statelock/statelock/internal/store/s3store"
)

// objects is a bucket's states, as a locker.Objects.
type objects struct {
	mu     sync.Mutex
	stored map[string]object
}

// An object never changes. Its ETag is its MD5, as in S3, and the zero object stands for none.
type object struct {
	data []byte
	etag string
}

// request runs do with mu held, unless ctx has ended.
func request(ctx context.Context, mu *sync.Mutex, do func() error) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	mu.Lock()
	defer mu.Unlock()
	return do()
}

func (*objects) Trusted() bool { return true }

func (o *objects) find(ctx context.Context, key string) (found object, err error) {
	err = request(ctx, &o.mu, func() error {
		found = o.stored[key]
		return nil
	})
	return found, err
}

func (o *objects) Get(ctx context.Context, key string, into func(size int64) (io.Writer, error)) (string, error) {
	found, err := o.find(ctx, key)
	if found.etag == "" {
		return "", err
	}
	w, err := into(int64(len(found.data)))
	if err == nil {
		_, err = w.Write(found.data)
	}
	return found.etag, err
}

func (o *objects) ETag(ctx context.Context, key string) (string, error) {
	found, err := o.find(ctx, key)
	return found.etag, err
}

func (o *objects) Checksum(ctx context.Context, key string) (etag, md5 string, err error) {
	etag, err = o.ETag(ctx, key)
	return etag, etag, err
}

func (o *objects) Put(ctx context.Context, key string, data []byte, ifETag string) (string, error) {
	return o.put(ctx, key, data, func(etag string) bool { return etag == ifETag })
}

func (o *objects) Overwrite(ctx context.Context, key string, data []byte) (string, error) {
	return o.put(ctx, key, data, func(string) bool { return true })
}

func (o *objects) put(ctx context.Context, key string, data []byte, mayReplace func(etag string) bool) (string, error) {
	next := object{bytes.Clone(data), state.Digest(data)}
	return next.etag, request(ctx, &o.mu, func() error {
		if !mayReplace(o.stored[key].etag) {
			return protocol.ErrRefused
		}
		o.stored[key] = next
		return nil
	})
}

func (o *objects) Delete(ctx context.Context, key, etag string) error {
	return request(ctx, &o.mu, func() error {
		if o.stored[key].etag != etag {
			return protocol.ErrRefused
		}
		delete(o.stored, key)
		return nil
	})
}

func (o *objects) Pages(ctx context.Context, prefix string) iter.Seq2[[]s3store.Summary, error] {
	return func(yield func([]s3store.Summary, error) bool) {
		var page []s3store.Summary
		err := request(ctx, &o.mu, func() error {
			for _, key := range slices.Sorted(maps.Keys(o.stored)) {
				if found := o.stored[key]; strings.HasPrefix(key, prefix) {
					page = append(page, s3store.Summary{Key: key, ETag: found.etag, Size: int64(len(found.data))})
				}
			}
			return nil
		})
		yield(page, err)
	}
}
