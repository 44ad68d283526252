package recovery

import (
	"context"

	"github.com/statelock/statelock/internal/state"
	"github.com/statelock/statelock/internal/store/s3store"
)

// maxVersions is how many versions FindBase downloads before it gives up.
const maxVersions = 50

// FindBase looks among the versions of the state at key for one that a failed run descends
// from, and returns it with its version's ID. If there is none, it returns the zero Base.
//
// A lower serial does not show descent: a client counts its failed saves too, so a later run
// may have written a serial below the failed run's. So the failed run's state must also have all
// the changes that the version made, or the version must have begun their lineage. Even that can
// be chance, so a merge with this Base drops no stored object.
func FindBase(ctx context.Context, bucket s3store.VersionReader, key string, errored []byte) (base Base, version string, err error) {
	failed, err := Run{Errored: errored}.parse()
	if err != nil || failed.encrypted || failed.lineage == "" {
		return Base{}, "", err
	}
	versions, err := newestVersions(ctx, bucket, key)
	if err != nil {
		return Base{}, "", err
	}
	inFailed := fingerprints(failed)
	var (
		candidate   *document
		inCandidate map[uint64]bool
	)
	base = Base{known: true, inferred: true, doubtful: map[string]bool{}}
	for _, v := range versions {
		data, err := bucket.ReadVersion(ctx, v, state.MaxSize)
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

// newestVersions lists at most maxVersions versions of an object, back to its last deletion.
func newestVersions(ctx context.Context, bucket s3store.VersionReader, key string) (versions []s3store.Version, err error) {
	for page, err := range bucket.KeyVersionPages(ctx, key) {
		if err != nil {
			return nil, err
		}
		for _, v := range page {
			if v.Key != key || v.Marker || len(versions) == maxVersions {
				return versions, nil
			}
			versions = append(versions, v)
		}
	}
	return versions, nil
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
				if failed[object] != after[object] {
					return false
				}
				changed = true
			}
		}
	}
	return changed
}
