package backendtest

import (
	"bytes"
	"context"
	"io"
	"iter"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/statelock/statelock/internal/protocol"
	"github.com/statelock/statelock/internal/record"
	"github.com/statelock/statelock/internal/state"
	"github.com/statelock/statelock/internal/store/s3store"
)

// A bucket keeps every version of every object. It is a locker.Objects and an s3store.VersionReader.
type bucket struct {
	faults *faults
	// unreadable has the states whose next read fails.
	unreadable

	mu sync.Mutex
	// versions has each key's, oldest first. count is how many there are in all, and latest is the time of the last.
	versions map[string][]version
	count    int
	latest   time.Time
}

// A version never changes. Its ETag is its MD5, as in S3, and is empty for a deletion.
type version struct {
	s3store.Version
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

// current returns the zero version for a key that was never written. The caller holds mu.
func (b *bucket) current(key string) version {
	if all := b.versions[key]; len(all) > 0 {
		return all[len(all)-1]
	}
	return version{}
}

// add stores a new version of key, or its deletion for nil data, unless allow returns an error.
func (b *bucket) add(ctx context.Context, key string, data []byte, allow func() error) (string, error) {
	v := version{Version: s3store.Version{Key: key, Marker: data == nil, Size: int64(len(data))}, data: bytes.Clone(data)}
	if !v.Marker {
		v.etag = state.Digest(data)
	}
	return v.etag, request(ctx, &b.mu, func() error {
		if err := allow(); err != nil {
			return err
		}
		// History goes by the times, and the clock stands still in a synctest bubble.
		if b.latest = b.latest.Add(time.Nanosecond); time.Now().After(b.latest) {
			b.latest = time.Now().Round(0)
		}
		b.count++
		v.ID, v.Modified = "v"+strconv.Itoa(b.count), b.latest
		b.versions[key] = append(b.versions[key], v)
		return nil
	})
}

// change is add on condition of an ETag, unless FailNext has asked for a Write to fail.
func (b *bucket) change(ctx context.Context, action, key string, data []byte, ifETag string) (etag string, err error) {
	err = b.faults.send(Write, action, key, func() error {
		etag, err = b.add(ctx, key, data, func() error {
			if b.current(key).etag != ifETag {
				return protocol.ErrRefused
			}
			return nil
		})
		return err
	}, b.loseReply(key))
	return etag, err
}

func (*bucket) Trusted() bool { return true }

func (b *bucket) Put(ctx context.Context, key string, data []byte, ifETag string) (string, error) {
	return b.change(ctx, "s3:PutObject", key, data, ifETag)
}

func (b *bucket) Overwrite(ctx context.Context, key string, data []byte) (string, error) {
	return b.add(ctx, key, append([]byte{}, data...), func() error { return nil })
}

func (b *bucket) Delete(ctx context.Context, key, etag string) error {
	_, err := b.change(ctx, "s3:DeleteObject", key, nil, etag)
	return err
}

func (b *bucket) find(ctx context.Context, key string) (found version, err error) {
	if b.fails(key) {
		return found, errOutage
	}
	err = request(ctx, &b.mu, func() error {
		found = b.current(key)
		return nil
	})
	return found, err
}

func (b *bucket) Get(ctx context.Context, key string, into func(size int64) (io.Writer, error)) (string, error) {
	found, err := b.find(ctx, key)
	if err == nil {
		err = b.faults.send(Read, "s3:GetObject", key, func() error { return nil }, func() error { return errOutage })
	}
	if err != nil || found.etag == "" {
		return "", err
	}
	w, err := into(found.Size)
	if err == nil {
		_, err = w.Write(found.data)
	}
	return found.etag, err
}

func (b *bucket) ETag(ctx context.Context, key string) (string, error) {
	found, err := b.find(ctx, key)
	return found.etag, err
}

func (b *bucket) Checksum(ctx context.Context, key string) (etag, md5 string, err error) {
	etag, err = b.ETag(ctx, key)
	return etag, etag, err
}

func (b *bucket) Pages(ctx context.Context, prefix string) iter.Seq2[[]s3store.Summary, error] {
	return func(yield func([]s3store.Summary, error) bool) {
		var page []s3store.Summary
		err := request(ctx, &b.mu, func() error {
			for _, key := range slices.Sorted(maps.Keys(b.versions)) {
				if found := b.current(key); !found.Marker && strings.HasPrefix(key, prefix) {
					page = append(page, s3store.Summary{Key: key, ETag: found.etag, Size: found.Size})
				}
			}
			return nil
		})
		yield(page, err)
	}
}

func (b *bucket) KeyVersionPages(ctx context.Context, key string) iter.Seq2[[]s3store.Version, error] {
	return func(yield func([]s3store.Version, error) bool) {
		var page []s3store.Version
		err := request(ctx, &b.mu, func() error {
			for _, v := range slices.Backward(b.versions[key]) {
				page = append(page, v.Version)
			}
			return nil
		})
		yield(page, err)
	}
}

func (b *bucket) ReadVersion(ctx context.Context, wanted s3store.Version, limit int64) (data []byte, err error) {
	err = request(ctx, &b.mu, func() error {
		for _, v := range b.versions[wanted.Key] {
			if v.ID == wanted.ID {
				data = bytes.Clone(v.data[:min(v.Size, limit)])
				return nil
			}
		}
		return s3store.ErrNoVersion
	})
	return data, err
}

// versionedLocks also writes each lockfile to the bucket, where History finds it.
type versionedLocks struct {
	protocol.Store
	bucket *bucket
}

func (s versionedLocks) Put(ctx context.Context, key string, r record.Record, ifRevision string) (revision string, err error) {
	body, err := record.EncodeLockfile(r)
	if err != nil {
		return "", err
	}
	_, err = s.bucket.add(context.WithoutCancel(ctx), key+s3store.LockSuffix, body, func() (err error) {
		revision, err = s.Store.Put(ctx, key, r, ifRevision)
		return err
	})
	return revision, err
}

func (s versionedLocks) Delete(ctx context.Context, key, revision string) error {
	_, err := s.bucket.add(context.WithoutCancel(ctx), key+s3store.LockSuffix, nil, func() error { return s.Store.Delete(ctx, key, revision) })
	return err
}
