package history

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/statelock/statelock/internal/parallel"
	"github.com/statelock/statelock/internal/record"
	"github.com/statelock/statelock/internal/retry"
	"github.com/statelock/statelock/internal/store/s3store"
)

// Pruning takes no lock, and may be killed after any request. It is safe because no delete
// changes what a client reads, whatever clients have done since the listing:
//
//	Entry                        Deleted                       Because
//	───────────────────────────  ────────────────────────────  ─────────────────────────────────────────────
//	not current                  if old                        clients only add newer ones, so it stays hidden
//	a current lockfile or queue  never                         it is in use
//	a current marker or note     if old, and a fresh listing   an entry behind it would become current
//	                             shows nothing behind it
//	an archived version          only if one of its size was   it may be a state whose key ends as a lockfile's does
//	                             read, and is a record
//	the null version             never                         with versioning suspended, the next lock gets
//	                                                           that ID, and a delete would remove that lock
//
// Two more rules keep what remains a true history. A key's entries are deleted oldest first. And the
// marker that ended a hold stays for as long as any version of that hold does.
//
// Each delete is a request of its own, since a batch has no order.

// An Object is a lockfile, a queue or a note that has old versions.
type Object struct {
	Key string
	// State is the key of the state that it belongs to.
	State string
	// Old are its old versions and markers, oldest first.
	Old []s3store.Version
}

// A Tally counts what became of old versions and markers.
type Tally struct {
	Removed int
	// Retained are those that Object Lock refused to give up.
	Retained int
	// Kept are null and archived versions, and what must stay in front of those or of retained ones.
	Kept int
	// Err is the failure that left the rest untouched.
	Err error
}

// owner returns the state in the scope that a lockfile, a queue or a note belongs to, or "".
// The lock that has [record.JoinedSuffix] after a state's key belongs to that state.
func (in Scope) owner(key string) string {
	state := stateOf(key)
	for _, candidate := range []string{strings.TrimSuffix(state, record.JoinedSuffix), state} {
		if candidate != "" && in.Contains(candidate) {
			return candidate
		}
	}
	return ""
}

// FindOld returns the scope's objects that have entries from before the cutoff, sorted by key.
// It calls scanned with the size of each page that it goes through.
func FindOld(ctx context.Context, b Bucket, in Scope, cutoff time.Time, scanned func(n int)) ([]Object, error) {
	prefixes := in.Prefixes
	if in.Only != "" {
		prefixes = []string{in.Only + s3store.LockSuffix, in.Only + record.JoinedSuffix + s3store.LockSuffix}
	}
	entries := map[string][]s3store.Version{}
	for _, prefix := range prefixes {
		for page, err := range b.VersionPages(ctx, prefix) {
			if err != nil {
				return nil, err
			}
			for _, v := range page {
				if in.owner(v.Key) != "" {
					entries[v.Key] = append(entries[v.Key], v)
				}
			}
			scanned(len(page))
		}
	}
	var objects []Object
	for _, key := range slices.Sorted(maps.Keys(entries)) {
		if old := oldEntries(entries[key], cutoff); len(old) > 0 {
			objects = append(objects, Object{Key: key, State: in.owner(key), Old: old})
		}
	}
	return objects, nil
}

// oldEntries takes one key's entries newest first, and returns the old ones oldest first.
// A lockfile's version ages from when it was replaced, so a long hold is not forgotten as it ends.
func oldEntries(entries []s3store.Version, cutoff time.Time) (old []s3store.Version) {
	// Whatever a store says, its first entry is treated as current.
	entries[0].Current = true
	for i, v := range slices.Backward(entries) {
		ended := v.Modified
		if !v.Marker && !strings.HasSuffix(v.Key, s3store.NoteSuffix) {
			if v.Current {
				break
			}
			ended = entries[i-1].Modified
		}
		if ended.IsZero() || !ended.Before(cutoff) {
			break
		}
		old = append(old, v)
	}
	return old
}

// A Pruner removes what FindOld found.
type Pruner struct {
	Bucket Bucket
	Retry  retry.Policy
	// DryRun counts as removed what would be, if Object Lock let it. Nothing is deleted.
	DryRun bool
	// Done is called for each entry that has been dealt with, from several goroutines.
	Done func(n int)
}

// Prune returns a Tally for each object. A failure stops the pruning of one object only.
func (p Pruner) Prune(ctx context.Context, objects []Object) []Tally {
	tallies := make([]Tally, len(objects))
	parallel.Each(requests, objects, func(i int, o Object) error {
		tallies[i].Err = p.prune(ctx, o, &tallies[i])
		return nil
	})
	return tallies
}

func (p Pruner) prune(ctx context.Context, o Object, tally *Tally) error {
	isState, archived, err := p.inspect(ctx, o)
	if err != nil || isState {
		return err
	}
	holdRemains := false // Whether a version since the last marker has stayed.
	for _, v := range o.Old {
		hidesOther := v.Marker && holdRemains || v.Current && tally.Retained+tally.Kept > 0
		keep := v.ID == s3store.NullVersion || archived[v.ID] || hidesOther
		var err error
		if !keep && !p.DryRun {
			keep, err = p.remove(ctx, v)
		}
		switch {
		case keep:
			tally.Kept++
		case errors.Is(err, s3store.ErrRetained):
			tally.Retained++
		case err != nil:
			return err
		default:
			tally.Removed++
		}
		holdRemains = !v.Marker && (holdRemains || keep || err != nil)
		p.Done(1)
	}
	return nil
}

// stateMark is in every state, ahead of its resources, and in nothing that is kept beside one.
var stateMark = regexp.MustCompile(`"lineage"\s*:`)

// inspect reads an object's old versions to find out whether it is really a state, since clients
// accept a state's key that ends in .tflock. One version would not do: a state may have been
// overwritten by something damaged, or by another state's lock. To avoid reading every renewal,
// it skips the versions that have the size of a valid record that it has read.
// It also returns the IDs of the versions that are archived, which could be anything.
func (p Pruner) inspect(ctx context.Context, o Object) (isState bool, archived map[string]bool, err error) {
	recordSizes, archived := map[int64]bool{}, map[string]bool{}
	for _, v := range slices.Backward(o.Old) {
		if v.Marker || recordSizes[v.Size] {
			continue
		}
		switch start, err := p.Bucket.ReadVersion(ctx, v, record.MaxRead); {
		case errors.Is(err, s3store.ErrNoVersion): // Another pruning took it.
		case errors.Is(err, s3store.ErrArchived):
			archived[v.ID] = true
		case err != nil:
			return false, nil, err
		case stateMark.Match(start):
			return true, nil, nil
		default:
			recordSizes[v.Size] = json.Valid(start)
		}
	}
	return false, archived, nil
}

// remove deletes an entry. It keeps a current one unless a fresh listing shows nothing behind it.
func (p Pruner) remove(ctx context.Context, v s3store.Version) (kept bool, err error) {
	if v.Current {
		now := listVersions(ctx, p.Bucket, v.Key)
		defer now.close()
		i, found := now.find(v.ID)
		alone := found && !now.has(i+1)
		if now.err != nil {
			return false, now.err
		} else if !alone {
			return true, nil
		}
	}
	return false, retry.Run(ctx, p.Retry, func() error {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		_, err := p.Bucket.Remove(ctx, v)
		return err
	})
}
