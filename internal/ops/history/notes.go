package history

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/statelock/statelock/internal/parallel"
	"github.com/statelock/statelock/internal/record"
	"github.com/statelock/statelock/internal/retry"
	"github.com/statelock/statelock/internal/store/s3store"
	"github.com/statelock/statelock/lock"
)

const (
	// MaxReason is the size of the longest reason, in bytes.
	MaxReason = 4 << 10
	// maxNote allows for the largest record from each of two stores.
	maxNote = 3 * record.MaxRead
	// noteTimeout bounds the storing of a note, which goes on after its caller has given up.
	noteTimeout = 15 * time.Second
)

// LeaveNote records that this user has removed the entry's records, and why. Each note is a
// new version of one object, which gets the lockfiles' tags.
func LeaveNote(ctx context.Context, b *s3store.Bucket, removed lock.Entry, reason string) error {
	note := record.Note{Who: record.Who(), Info: record.JobURL(), Reason: reason, Written: time.Now()}
	for _, r := range removed.Holders() {
		note.Locks = append(note.Locks, r.Info)
	}
	note.Locks = slices.CompactFunc(note.Locks, sameHolder)
	body, err := record.EncodeNote(note)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), noteTimeout)
	defer cancel()
	return retry.Run(ctx, b.Retry(), func() error {
		_, err := b.Put(ctx, s3store.Upload{Key: removed.Key + s3store.NoteSuffix, Data: body, Tags: b.LockTags()})
		return err
	})
}

// A storedNote is a note, and when the store got it.
type storedNote struct {
	record.Note
	stored time.Time
}

// applyNotes marks the holds that were broken. It returns a row for each broken lock that is
// not among them, such as one that was only in a table.
func applyNotes(notes []storedNote, holds []Row) (onlyNoted []Row) {
	for _, n := range notes {
		for _, holder := range n.Locks {
			same := func(row Row) bool { return sameHolder(row.Holder, holder) }
			// A note follows the removal, so it is about the last such hold to end before it.
			i := slices.IndexFunc(holds, func(h Row) bool {
				endedFirst := !h.Ended.After(n.stored) || h.Gap && !h.Started.After(n.stored)
				return same(h) && (h.Outcome == Released || h.Outcome == Broken) && endedFirst
			})
			switch {
			case i >= 0:
				holds[i].Outcome, holds[i].Note = Broken, &n.Note
			case !slices.ContainsFunc(onlyNoted, same): // A note whose reply was lost is stored twice.
				row := Row{Holder: holder, Started: holder.Created, Ended: n.stored, Outcome: Broken, Note: &n.Note}
				if row.Started.IsZero() || row.Started.After(row.Ended) {
					row.Started = row.Ended
				}
				onlyNoted = append(onlyNoted, row)
			}
		}
	}
	return onlyNoted
}

// readNotes returns the notes since the horizon, newest first. It reads at most twice the limit,
// since each row's note may have been stored twice. After a failure it still returns what it could read.
func readNotes(ctx context.Context, b s3store.VersionReader, versions *versionList, horizon time.Time, limit int) ([]storedNote, error) {
	var wanted []s3store.Version
	for i := 0; versions.has(i) && !versions.listed[i].Modified.Before(horizon) && (limit == 0 || len(wanted) < 2*limit); i++ {
		if v := versions.listed[i]; !v.Marker {
			wanted = append(wanted, v)
		}
	}
	notes := make([]storedNote, len(wanted))
	errs := parallel.Each(requests, wanted, func(i int, v s3store.Version) error {
		body, err := b.ReadVersion(ctx, v, maxNote)
		notes[i] = storedNote{record.DecodeNote(body), v.Modified}
		if errors.Is(err, s3store.ErrNoVersion) {
			return nil
		}
		return err
	})
	return notes, errors.Join(cmp.Or(errs...), versions.err)
}
