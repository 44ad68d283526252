package probe

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/statelock/statelock/internal/parallel"
	"github.com/statelock/statelock/internal/retry"
	"github.com/statelock/statelock/internal/store/ddbstore"
	"github.com/statelock/statelock/internal/store/s3store"
)

const (
	cleanTimeout      = 30 * time.Second
	concurrentDeletes = 16
)

// Clean removes what was written, with its versions, whether or not ctx has ended. Call it once
// all writes have ended. It returns a sentence for each thing that is left, or may be, and never nil.
func (s *Scratch) Clean(ctx context.Context) (left []string) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanTimeout)
	defer cancel()
	left = []string{}
	locations := slices.Collect(maps.Keys(s.written))
	errs := parallel.Each(concurrentDeletes, locations, func(_ int, at location) error { return s.remove(ctx, at) })
	for i, at := range locations {
		if errs[i] != nil {
			left = append(left, fmt.Sprintf("%s may remain: %v", s.name(at), errs[i]))
		} else if s.written[at] {
			left = append(left, s.name(at)+" may still appear: a write to it got no answer")
		}
	}
	slices.Sort(left)
	if !s.backend.Bucket().Directory() && slices.ContainsFunc(locations, func(at location) bool { return at.place != Item }) {
		if err := s.removeVersions(ctx); err != nil && s.keepsVersions(ctx) {
			left = append(left, fmt.Sprintf("old versions and delete markers of %s remain: %v", s.URL(), err))
		}
	}
	return left
}

func (s *Scratch) name(at location) string {
	if at.place == Item {
		return "item " + s.backend.Bucket().Name() + "/" + at.key + " of table " + s.backend.Table().Name()
	}
	return "s3://" + s.backend.Bucket().Name() + "/" + at.object()
}

func (s *Scratch) remove(ctx context.Context, at location) error {
	return retry.Run(ctx, s.backend.Retry(), func() error {
		err := s.delete(ctx, at)
		if !Denied(err) {
			return err
		}
		// A bucket's policy may allow only deletes that carry a condition.
		store := s.Store(at.place)
		found, readErr := store.Read(ctx, at.key)
		switch {
		case readErr != nil:
			return err
		case !found.Exists():
			return nil
		}
		return store.Delete(ctx, at.key, found.Revision)
	})
}

// delete has no condition, since the key is ours alone.
func (s *Scratch) delete(ctx context.Context, at location) error {
	b := s.backend.Bucket()
	if at.place == Item {
		ctx, cancel := context.WithTimeout(ctx, requestTimeout)
		defer cancel()
		return s.backend.Table().DeleteItem(ctx, ddbstore.ID(b.Name(), at.key), ddbstore.Condition{})
	}
	marker, err := b.Remove(ctx, s3store.Version{Key: at.object()})
	if marker {
		s.versioned.Store(true)
	}
	return err
}

// keepsVersions reports whether the bucket is versioned. It asks the store, since MinIO 2025.01 does not always say that a delete left a marker.
func (s *Scratch) keepsVersions(ctx context.Context) bool {
	if s.versioned.Load() {
		return true
	}
	status, err := s.backend.Bucket().Versioning(ctx)
	return err == nil && status != s3store.VersioningOff // With no sign of versions, there is nothing to warn of.
}

// removeVersions takes the markers last, and only once no version is left behind
// them: without its marker a version is a lockfile again.
func (s *Scratch) removeVersions(ctx context.Context) error {
	b := s.backend.Bucket()
	var versions, markers []s3store.Version
	for page, err := range b.VersionPages(ctx, s.keyPrefix) {
		if err != nil {
			return err
		}
		for _, v := range page {
			if v.Marker {
				markers = append(markers, v)
			} else {
				versions = append(versions, v)
			}
		}
	}
	for _, batch := range [][]s3store.Version{versions, markers} {
		errs := parallel.Each(concurrentDeletes, batch, func(_ int, v s3store.Version) error {
			return retry.Run(ctx, s.backend.Retry(), func() error {
				_, err := b.Remove(ctx, v)
				return err
			})
		})
		if err := cmp.Or(errs...); err != nil {
			return err
		}
	}
	return nil
}
