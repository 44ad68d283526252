package history

import (
	"context"
	"errors"
	"slices"
	"sort"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/statelock/statelock/internal/record"
	"github.com/statelock/statelock/internal/store/s3store"
	"github.com/statelock/statelock/lock"
)

// A holdReader turns a lockfile's versions into holds, newest first.
//
// Delete markers cut the versions into runs. A run is one hold and its renewals, unless the
// lock was taken over. A hold's versions are next to each other, so a run whose two ends
// name one holder is that holder's throughout, and any other is bisected.
type holdReader struct {
	bucket   s3store.VersionReader
	versions *versionList
	// next is the index of the first entry that no hold has been made of.
	next int

	mu sync.Mutex
	// holders has what each version that was read says, by its index.
	holders map[int]lock.Info
	// archived has the indexes of the versions that could not be read for that reason.
	archived map[int]bool
	err      error
}

// sameHolder compares what a Lock call keeps through its renewals, and through a resumption.
// Two callers may choose one ID, but not one instant.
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
		if _, known := r.holders[r.next]; !known {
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
	var group errgroup.Group
	group.SetLimit(requests)
	for i := r.next; runs > 0 && i < len(r.versions.listed) && r.endedSince(i, since); i++ {
		if r.versions.listed[i].Marker {
			continue
		}
		oldest := r.runEnd(i)
		for _, end := range slices.Compact([]int{i, oldest}) {
			group.Go(func() error { r.holder(ctx, end); return nil })
		}
		i, runs = oldest, runs-1
	}
	_ = group.Wait() // A failure is in r.err.
}

// holder returns whom the version at index i names. A failure is left in r.err, and ends all reading.
func (r *holdReader) holder(ctx context.Context, i int) lock.Info {
	r.mu.Lock()
	info, known := r.holders[i]
	failed := r.err != nil
	r.mu.Unlock()
	if known || failed {
		return info
	}
	body, err := r.bucket.ReadVersion(ctx, r.versions.listed[i], record.MaxRead+1)
	info = record.DecodeInfo(body).Info
	r.mu.Lock()
	defer r.mu.Unlock()
	r.holders[i], r.archived[i] = info, errors.Is(err, s3store.ErrArchived)
	// A version that was pruned since the listing names no one, like one that is damaged.
	if r.err == nil && !errors.Is(err, s3store.ErrNoVersion) && !r.archived[i] {
		r.err = err
	}
	return info
}

// nextHold returns the hold whose newest version is at r.next, and moves past its oldest.
func (r *holdReader) nextHold(ctx context.Context) Row {
	newest := r.next
	row := Row{Holder: r.holder(ctx, newest), Outcome: Held}
	row.Archived = r.archived[newest]
	another := func(i int) bool { return !sameHolder(r.holder(ctx, i), row.Holder) }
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
		if row.Gap = successor.ID == s3store.NullVersion; successor.Marker || row.Gap {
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
