package history

import (
	"context"
	"errors"
	"slices"
	"sort"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/statelock/statelock/internal/record"
	"github.com/statelock/statelock/internal/store/s3store"
	"github.com/statelock/statelock/lock"
)

// A holdReader turns a lockfile's versions into holds, newest first.
//
// Delete markers cut the versions into runs. A run is one hold and its renewals, unless the
// lock was taken over. A hold's versions are next to each other, so if both ends of a run name
// one holder, the versions in between need not be read. Any other run is bisected.
type holdReader struct {
	bucket   s3store.VersionReader
	versions *versionList
	// next is the index of the first entry that is not yet part of a hold.
	next int
	// holders has what each version that was read says, by its index.
	holders map[int]holder
	// err is the first failure to read a version. It ends all reading.
	err error
}

// A holder is whom one version of a lockfile names. Info is empty if the version is
// archived or damaged, or was pruned since the listing.
type holder struct {
	lock.Info
	archived bool
}

// sameHolder compares the fields that stay the same when a lock is renewed or resumed.
// The ID alone would not do, since two callers may choose the same one.
func sameHolder(a, b lock.Info) bool { return a.ID == b.ID && a.Created.Equal(b.Created) }

// read returns the holds that ended at since or later. If limit is not zero it returns only
// that many, and any that ended in the instant when the last of those began. It also
// reports whether there are more.
func (r *holdReader) read(ctx context.Context, since time.Time, limit int) (holds []Row, more bool, err error) {
	r.next = 0
	for r.skipMarkers(); r.versions.has(r.next) && r.err == nil; r.skipMarkers() {
		if limit > 0 && len(holds) == limit {
			since = later(since, holds[limit-1].Started)
		}
		if !r.endedSince(r.next, since) {
			return holds, true, nil
		}
		if !r.isKnown(r.next) {
			runs := requests
			if limit > 0 {
				runs = max(1, limit-len(holds))
			}
			r.readEnds(ctx, runs, since)
		}
		holds = append(holds, r.nextHold(ctx))
	}
	return holds, false, errors.Join(r.err, r.versions.err)
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}

func (r *holdReader) skipMarkers() {
	for r.versions.has(r.next) && r.versions.listed[r.next].Marker {
		r.next++
	}
}

// endedSince reports whether the version at index i was still current at t.
func (r *holdReader) endedSince(i int, t time.Time) bool {
	return i == 0 || !r.versions.listed[i-1].Modified.Before(t)
}

// runEnd returns the index of the oldest listed version in the run of the one at index i.
func (r *holdReader) runEnd(i int) int {
	if length := slices.IndexFunc(r.versions.listed[i:], func(v s3store.Version) bool { return v.Marker }); length >= 0 {
		return i + length - 1
	}
	return len(r.versions.listed) - 1
}

// readEnds reads both ends of the next runs, all at once.
func (r *holdReader) readEnds(ctx context.Context, runs int, since time.Time) {
	var ends []int
	for i := r.next; runs > 0 && i < len(r.versions.listed) && r.endedSince(i, since); i++ {
		if !r.versions.listed[i].Marker {
			oldest := r.runEnd(i)
			ends = append(ends, i, oldest)
			i, runs = oldest, runs-1
		}
	}
	r.readHolders(ctx, slices.Compact(ends)...)
}

func (r *holdReader) isKnown(i int) bool {
	_, known := r.holders[i]
	return known
}

// readHolders fills in r.holders for the versions at these indexes, or sets r.err.
func (r *holdReader) readHolders(ctx context.Context, indexes ...int) {
	if r.err != nil {
		return
	}
	indexes = slices.DeleteFunc(indexes, r.isKnown)
	found := make([]holder, len(indexes))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(requests)
	for n, i := range indexes {
		group.Go(func() error {
			body, err := r.bucket.ReadVersion(ctx, r.versions.listed[i], record.MaxRead+1)
			found[n] = holder{record.DecodeInfo(body).Info, errors.Is(err, s3store.ErrArchived)}
			if found[n].archived || errors.Is(err, s3store.ErrNoVersion) {
				return nil
			}
			return err
		})
	}
	r.err = group.Wait()
	for n, i := range indexes {
		r.holders[i] = found[n]
	}
}

// nextHold returns the hold whose newest version is at r.next, which has been read, and moves past its oldest.
func (r *holdReader) nextHold(ctx context.Context) Row {
	newest := r.next
	row := Row{Holder: r.holders[newest].Info, Archived: r.holders[newest].archived, Outcome: Held}
	another := func(i int) bool {
		r.readHolders(ctx, i)
		return !sameHolder(r.holders[i].Info, row.Holder)
	}
	// A run may go on past the end of a page, so look at each page's share of it in turn.
	for r.versions.has(r.next) && !r.versions.listed[r.next].Marker {
		from, end := r.next, r.runEnd(r.next)
		if another(end) {
			r.next += sort.Search(end-from, func(n int) bool { return another(from + n) })
			break
		}
		r.next = end + 1
	}
	row.Started = r.versions.listed[r.next-1].Modified
	if newest > 0 {
		successor := r.versions.listed[newest-1]
		row.Ended, row.Outcome = successor.Modified, TakenOver
		// While versioning is suspended, each lock and each release replaces the one before.
		// So any number of holds may have come between this one and a null version.
		row.Gap = successor.ID == s3store.NullVersion
		if successor.Marker || row.Gap {
			row.Outcome = Released
		}
	}
	return row
}

// hasGapAt reports whether a hold at t could be missing from the versions: because t is older
// than them all, or lies behind a delete marker whose lock is gone.
func (r *holdReader) hasGapAt(t time.Time) bool {
	listed := r.versions.listed
	older := sort.Search(len(listed), func(i int) bool { return listed[i].Modified.Before(t) })
	return older == len(listed) || older > 0 && listed[older-1].Marker
}
