package recovery

import (
	"context"
	"iter"

	"github.com/statelock/statelock/internal/state"
	"github.com/statelock/statelock/internal/store/s3store"
)

// maxVersions is how many versions FindBase downloads before it gives up.
const maxVersions = 50

// Versions is a bucket that may keep the earlier versions of its objects.
type Versions interface {
	KeyVersionPages(ctx context.Context, key string) iter.Seq2[[]s3store.Version, error]
	ReadVersion(ctx context.Context, v s3store.Version, limit int64) ([]byte, error)
}

// FindBase looks among the versions of the state at key for one that a failed run descends
// from, and returns it with its version's ID. If there is none, it returns the zero Base.
//
// A lower serial does not show descent: a client counts its failed saves too, so a later run
// may have written a serial below the failed run's. So the failed run's state must also have all
// the changes that the version made, or the version must have begun their lineage. Even that can
// be chance, so a merge with this Base drops no stored object.
func FindBase(ctx context.Context, bucket Versions, key string, errored []byte) (base Base, version string, err error) {
	failed, err := Run{Errored: errored}.parse()
	if err != nil || failed.encrypted || failed.lineage == "" {
		return Base{}, "", err
	}
	inFailed := fingerprints(failed)
	var (
		candidate   *document
		inCandidate map[uint64]bool
	)
	base = Base{known: true, inferred: true, doubtful: map[string]bool{}}
	for v, err := range versionsOf(ctx, bucket, key) {
		var data []byte
		if err == nil {
			data, err = bucket.ReadVersion(ctx, v, state.MaxSize)
		}
		if err != nil {
			return Base{}, "", err
		}
		d, err := parse(data)
		if err != nil || d.encrypted || d.lineage != failed.lineage {
			break
		}
		if d.serial >= failed.serial && candidate == nil {
			continue
		}
		inVersion := fingerprints(d)
		if candidate != nil {
			if hasAllChanges(inFailed, inVersion, inCandidate) {
				return base, version, nil
			}
			for _, o := range candidate.objects {
				base.doubtful[o.id] = true
			}
		}
		base.data, version, candidate, inCandidate = data, v.ID, d, inVersion
		if d.serial <= 1 {
			return base, version, nil
		}
	}
	return Base{}, "", nil
}

// versionsOf yields the newest versions of an object, back to its last deletion.
func versionsOf(ctx context.Context, bucket Versions, key string) iter.Seq2[s3store.Version, error] {
	return func(yield func(s3store.Version, error) bool) {
		count := 0
		for page, err := range bucket.KeyVersionPages(ctx, key) {
			if err != nil {
				yield(s3store.Version{}, err)
				return
			}
			for _, v := range page {
				if count++; v.Key != key || v.Marker || count > maxVersions || !yield(v, nil) {
					return
				}
			}
		}
	}
}

func fingerprints(d *document) map[uint64]bool {
	set := make(map[uint64]bool, len(d.objects))
	for _, o := range d.objects {
		if !o.resource.isData {
			set[o.fingerprint()] = true
		}
	}
	return set
}

// hasAllChanges reports whether before and after differ, and failed agrees with after wherever they do.
func hasAllChanges(failed, before, after map[uint64]bool) (changed bool) {
	for _, set := range []map[uint64]bool{before, after} {
		for object := range set {
			if before[object] != after[object] {
				if changed = true; failed[object] != after[object] {
					return false
				}
			}
		}
	}
	return changed
}
