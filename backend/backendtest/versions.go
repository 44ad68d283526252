package backendtest

import (
	"bytes"
	"context"
	"iter"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/statelock/statelock/internal/engine"
	"github.com/statelock/statelock/internal/engine/locker"
	"github.com/statelock/statelock/internal/protocol"
	"github.com/statelock/statelock/internal/record"
	"github.com/statelock/statelock/internal/store/s3store"
)

// withVersions returns the same stores, with versioning turned on for lockfiles and states.
func withVersions(opts engine.Options) engine.Options {
	v := &versions{listed: map[string][]s3store.Version{}, bodies: map[string][]byte{}}
	opts.Versions, opts.Lockfiles, opts.Objects = v, versionedLocks{opts.Lockfiles, v}, versionedObjects{opts.Objects, v}
	return opts
}

// versions is everything that was ever written to the bucket, as an s3store.VersionReader.
type versions struct {
	mu sync.Mutex
	// listed has each key's versions, oldest first, and bodies their contents by ID.
	listed map[string][]s3store.Version
	bodies map[string][]byte
	latest time.Time
}

// add runs write and, if that succeeds, keeps body as the key's newest version. A nil body is a deletion.
func (v *versions) add(key string, body []byte, write func() error) error {
	v.mu.Lock()
	defer v.mu.Unlock()
	if err := write(); err != nil {
		return err
	}
	// History goes by the times, and the clock stands still in a synctest bubble.
	if v.latest = v.latest.Add(time.Nanosecond); time.Now().After(v.latest) {
		v.latest = time.Now().Round(0)
	}
	id := "v" + strconv.Itoa(len(v.bodies)+1)
	v.bodies[id] = bytes.Clone(body)
	v.listed[key] = append(v.listed[key], s3store.Version{Key: key, ID: id, Marker: body == nil, Modified: v.latest, Size: int64(len(body))})
	return nil
}

func (v *versions) KeyVersionPages(ctx context.Context, key string) iter.Seq2[[]s3store.Version, error] {
	return func(yield func([]s3store.Version, error) bool) {
		v.mu.Lock()
		page := slices.Clone(v.listed[key])
		v.mu.Unlock()
		slices.Reverse(page)
		yield(page, context.Cause(ctx))
	}
}

func (v *versions) ReadVersion(ctx context.Context, wanted s3store.Version, limit int64) ([]byte, error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	return bytes.Clone(v.bodies[wanted.ID][:min(wanted.Size, limit)]), context.Cause(ctx)
}

type versionedLocks struct {
	protocol.Store
	versions *versions
}

func (s versionedLocks) Put(ctx context.Context, key string, r record.Record, ifRevision string) (revision string, err error) {
	body, err := record.EncodeLockfile(r)
	if err != nil {
		return "", err
	}
	err = s.versions.add(key+s3store.LockSuffix, body, func() (err error) {
		revision, err = s.Store.Put(ctx, key, r, ifRevision)
		return err
	})
	return revision, err
}

func (s versionedLocks) Delete(ctx context.Context, key, revision string) error {
	return s.versions.add(key+s3store.LockSuffix, nil, func() error { return s.Store.Delete(ctx, key, revision) })
}

// versionedObjects leaves out Overwrite, which is only for stores that reject conditions.
type versionedObjects struct {
	locker.Objects
	versions *versions
}

func (o versionedObjects) Put(ctx context.Context, key string, data []byte, ifETag string) (etag string, err error) {
	err = o.versions.add(key, data, func() (err error) {
		etag, err = o.Objects.Put(ctx, key, data, ifETag)
		return err
	})
	return etag, err
}

func (o versionedObjects) Delete(ctx context.Context, key, etag string) error {
	return o.versions.add(key, nil, func() error { return o.Objects.Delete(ctx, key, etag) })
}
