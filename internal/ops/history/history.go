// Package history reads a bucket's versions as a log of who held a state and what they wrote.
// It also restores a version of a state, and prunes the versions of lockfiles.
//
// Nothing extra is stored for the log. Each version of a lockfile names a holder, each delete
// marker is a release, and a version of the state belongs to the hold during which it was
// written. Only the reason for breaking a lock needs an object of its own: the note.
package history

import (
	"context"
	"errors"
	"iter"
	"slices"
	"sync"
	"time"

	"github.com/statelock/statelock/internal/record"
	"github.com/statelock/statelock/internal/store/s3store"
	"github.com/statelock/statelock/lock"
)

// An Outcome is how a hold ended. History's JSON has these words.
type Outcome string

const (
	// Held means that it has not ended.
	Held Outcome = "held"
	// Released means that its lockfile was deleted, and that there is no note of why.
	Released Outcome = "released"
	// TakenOver means that another holder's lockfile replaced it.
	TakenOver Outcome = "taken_over"
	// Broken means that someone removed it, and left a note.
	Broken Outcome = "broken"
	// NoLockfile is for a row that is not a hold, but one write outside every hold.
	NoLockfile Outcome = "no_lockfile"
)

// A Row is one hold, or one write under no lockfile.
type Row struct {
	// Key is the state's.
	Key string
	// Holder is empty for an unreadable lockfile, and for NoLockfile.
	Holder lock.Info
	// Started and Ended are by the store's clock, except that a hold which is known only by
	// its note starts by its holder's. Ended is zero while it is Held.
	Started, Ended time.Time
	Outcome        Outcome
	// Note is set if it was Broken.
	Note *record.Note
	// Writes are the state's versions, newest first.
	Writes []Write
	// Gap is set if versions of the lockfile may be missing. On NoLockfile, there may have been
	// a holder. On a hold, its end is not on record, and Ended is only the latest that it can be.
	Gap bool
	// Archived is set if the lockfile's version is archived, so that Holder is not known. The row may then stand
	// for several holds, or be the older part of the next row's.
	Archived bool
	// Effect is filled in by [FindEffects].
	Effect
}

// A Write is a version of a state, or the delete marker of one.
type Write struct {
	s3store.Version
	// OtherHolders had the lock in the same instant of the store's clock, so one of them may have written it.
	OtherHolders []lock.Info
	// Previous is the version or marker that it replaced, and is zero if the bucket does not have that.
	Previous s3store.Version
	// SerialOnly is set by [FindEffects] if it differs from Previous in nothing but a higher serial.
	SerialOnly bool
}

// A Query picks rows. The zero value picks all.
type Query struct {
	// Since leaves out what had ended by then.
	Since time.Time
	// Limit keeps only so many of the newest.
	Limit int
}

// A Log is a state's history.
type Log struct {
	// Rows are newest first.
	Rows []Row
	// More is set if the query left rows out.
	More bool
	// Unversioned is set if the newest state or lockfile was written without versioning.
	Unversioned bool
	// NotesErr is why some notes could not be read. A hold that was broken may then show as released.
	NotesErr error
}

// keepNewest sorts the rows, and cuts them to the limit unless that is zero.
func (l *Log) keepNewest(limit int) {
	slices.SortStableFunc(l.Rows, func(a, b Row) int { return b.Started.Compare(a.Started) })
	if limit > 0 && len(l.Rows) > limit {
		l.Rows, l.More = l.Rows[:limit], true
	}
}

// Read returns the history of the state at key. It lists and reads no further back than q needs.
func Read(ctx context.Context, b s3store.VersionReader, key string, q Query) (Log, error) {
	r := newLogReader(ctx, b, key)
	defer r.close()
	return r.read(ctx, q)
}

// firstRows is how many rows Rows reads before it yields any.
const firstRows = 20

// Rows yields the whole history of the state at key, newest first, and reads on only as its
// caller does. An error is the last thing it yields. Notes that cannot be read are an error too,
// unless they are archived.
func Rows(ctx context.Context, b s3store.VersionReader, key string) iter.Seq2[Row, error] {
	return func(yield func(Row, error) bool) {
		r := newLogReader(ctx, b, key)
		defer r.close()
		for done, limit := 0, firstRows; ; done, limit = limit, 2*limit {
			log, err := r.read(ctx, Query{Limit: limit})
			if err == nil && !errors.Is(log.NotesErr, s3store.ErrArchived) {
				err = log.NotesErr
			}
			if err != nil {
				yield(Row{}, err)
				return
			}
			for _, row := range log.Rows[min(done, len(log.Rows)):] {
				if !yield(row, nil) {
					return
				}
			}
			if !log.More {
				return
			}
		}
	}
}

// A logReader keeps what it has listed and read of one state. So a second query sees the same
// past as the first, whatever clients have done in between.
type logReader struct {
	writes, notes *versionList
	holds         *holdReader
}

func newLogReader(ctx context.Context, b s3store.VersionReader, key string) logReader {
	holds := &holdReader{bucket: b, versions: listVersions(ctx, b, key+s3store.LockSuffix), holders: map[int]holder{}}
	return logReader{writes: listVersions(ctx, b, key), notes: listVersions(ctx, b, key+s3store.NoteSuffix), holds: holds}
}

func (r logReader) close() {
	r.writes.close()
	r.notes.close()
	r.holds.versions.close()
}

func (r logReader) read(ctx context.Context, q Query) (Log, error) {
	writes, notes := r.writes, r.notes
	// The state is listed ahead of the lockfile, so that the hold of every listed write is listed too.
	if writes.has(0); writes.err != nil {
		return Log{}, writes.err
	}
	var listingNotes sync.WaitGroup
	listingNotes.Go(func() { notes.has(0) })
	holds, more, err := r.holds.read(ctx, q.Since, q.Limit)
	listingNotes.Wait()
	if err != nil {
		return Log{}, err
	}

	// Writes and notes from before the horizon are left out. Either they are older than the
	// query asks for, or they may belong to holds that were not read.
	horizon := q.Since
	if len(holds) > 0 {
		if oldest := holds[len(holds)-1].Started; oldest.Before(horizon) || more && q.Limit > 0 && len(holds) >= q.Limit {
			horizon = oldest
		}
	}
	unlocked, moreWrites := assignWrites(writes, holds, horizon, q.Limit)
	if writes.err != nil {
		return Log{}, writes.err
	}
	for i, row := range unlocked {
		unlocked[i].Gap = row.Writes[0].ID == s3store.NullVersion || r.holds.hasGapAt(row.Started)
	}
	stored, notesErr := readNotes(ctx, r.holds.bucket, notes, horizon, q.Limit)
	if ctx.Err() != nil {
		return Log{}, context.Cause(ctx)
	}

	onlyNoted := applyNotes(stored, holds)
	log := Log{
		Rows: slices.Concat(holds, onlyNoted, unlocked), More: more || moreWrites,
		Unversioned: unversioned(writes) || unversioned(r.holds.versions), NotesErr: notesErr,
	}
	for i := range log.Rows {
		log.Rows[i].Key = writes.key
	}
	log.keepNewest(q.Limit)
	return log, nil
}

func unversioned(l *versionList) bool { return l.has(0) && l.listed[0].ID == s3store.NullVersion }

// assignWrites gives each write since the horizon to its hold, and returns a row for each
// that has none. It stops at limit such rows, and reports whether it left writes out.
func assignWrites(writes *versionList, holds []Row, horizon time.Time, limit int) (unlocked []Row, more bool) {
	for i := 0; writes.has(i); i++ {
		w := Write{Version: writes.listed[i]}
		if w.Modified.Before(horizon) || limit > 0 && len(unlocked) == limit {
			return unlocked, true
		}
		// A null version may have replaced any number of others.
		if writes.has(i+1) && w.ID != s3store.NullVersion {
			w.Previous = writes.listed[i+1]
		}
		// A null version was written while versioning was suspended, so such a hold may have been over.
		during := slices.DeleteFunc(holdsAt(holds, w.Modified), func(h *Row) bool { return h.Gap && w.ID == s3store.NullVersion })
		if len(during) == 0 {
			unlocked = append(unlocked, Row{Started: w.Modified, Ended: w.Modified, Outcome: NoLockfile, Writes: []Write{w}})
			continue
		}
		for _, other := range during[1:] {
			w.OtherHolders = append(w.OtherHolders, other.Holder)
		}
		during[0].Writes = append(during[0].Writes, w)
	}
	return unlocked, false
}

// holdsAt returns the holds that had the lock at t, the likeliest writer first. That is the oldest
// that is not a plan, since a client writes just before it releases, and a plan seldom writes at all.
func holdsAt(holds []Row, t time.Time) (during []*Row) {
	for i := range slices.Backward(holds) {
		if h := &holds[i]; !t.Before(h.Started) && (h.Outcome == Held || !t.After(h.Ended)) {
			during = append(during, h)
		}
	}
	if i := slices.IndexFunc(during, func(h *Row) bool { return !record.ParseOperation(h.Holder.Operation).IsPlan() }); i > 0 {
		during[0], during[i] = during[i], during[0]
	}
	return during
}
