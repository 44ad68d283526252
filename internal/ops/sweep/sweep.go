// Package sweep picks the stuck locks out of many, and removes them.
package sweep

import (
	"context"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/statelock/statelock/internal/engine"
	"github.com/statelock/statelock/internal/parallel"
	"github.com/statelock/statelock/internal/protocol"
	"github.com/statelock/statelock/internal/record"
	"github.com/statelock/statelock/internal/text"
	"github.com/statelock/statelock/lock"
)

const (
	// watchers and removers are how many locks are watched, or removed, at a time. There are
	// more watchers, because each sleeps through most of a lease.
	watchers = 256
	removers = 64
)

// A Filter matches the records that meet all its set conditions.
type Filter struct {
	OlderThan time.Duration
	// Who is a glob in which * matches any character.
	Who     string
	Expired bool
	ID      string
}

// Check refuses a filter that is malformed, or that would match every lock.
func (f Filter) Check() error {
	if f == (Filter{}) {
		return fmt.Errorf("%w: the filters match every lock; give --older-than above 0, --who or --expired", lock.ErrInvalid)
	}
	if _, err := matchGlob(f.Who, ""); err != nil {
		return fmt.Errorf("%w: --who %q: %w", lock.ErrInvalid, f.Who, err)
	}
	return nil
}

// matchGlob is path.Match with no special meaning for a slash or, as in
// DOMAIN\user, a backslash.
func matchGlob(glob, s string) (bool, error) {
	plain := strings.NewReplacer("/", "\x00", `\`, "\x01")
	return path.Match(plain.Replace(glob), plain.Replace(s))
}

// matches goes by the record alone. Whether a lease is still being renewed is for Verify to find out.
func (f Filter) matches(r lock.Record, now time.Time) bool {
	age, known := record.Age(r, now)
	who, _ := matchGlob(f.Who, r.Info.Who) // Check has refused a malformed pattern.
	_, frozen := record.FrozenUntil(r)     // A freeze is meant to last, so its age does not make it stuck.
	return r.Status != lock.StatusSealed && (f.ID == "" || text.Trim(r.Info.ID) == text.Trim(f.ID)) &&
		(f.OlderThan == 0 || known && age > f.OlderThan && !frozen) &&
		(f.Who == "" || who && r.Status != lock.StatusUnreadable) && (!f.Expired || r.Lease > 0)
}

// Match returns the locks cut down to their matching records. Verify tells which are stuck.
func (f Filter) Match(locks []Lock, now time.Time) (matched []Lock) {
	for _, l := range locks {
		l.Records = slices.DeleteFunc(slices.Clone(l.Records), func(r lock.Record) bool { return !f.matches(r, now) })
		if f.ID != "" {
			l.Entry = Regardless(l.Entry)
		}
		if len(l.Records) > 0 {
			matched = append(matched, l)
		}
	}
	return matched
}

// Regardless returns the entry in a form that ForceUnlock removes at once, even if its lease
// has been renewed since it was seen to have expired. That suits a lock named by its ID.
func Regardless(e lock.Entry) lock.Entry {
	e.Records = slices.Clone(e.Records)
	for i := range e.Records {
		e.Records[i].Status, e.Records[i].Presumed = lock.StatusHeld, false
	}
	return e
}

// WatchTime returns the longest that Verify watches one of the locks.
func WatchTime(locks []Lock) (longest time.Duration) {
	for _, l := range locks {
		for _, r := range l.Records {
			if protocol.Unverified(l.Entry, r) {
				longest = max(longest, r.Lease)
			}
		}
	}
	return longest
}

// Verify returns the matched locks that are stuck, and counts those with a live lease. A lock
// that could not be watched is neither, and leaves its error under its backend.
func Verify(ctx context.Context, locks []Lock) (stuck []Lock, live int, failed map[*engine.Backend]error) {
	locks, failed = slices.Clone(locks), map[*engine.Backend]error{}
	outcomes := parallel.Each(watchers, locks, func(i int, l Lock) (err error) {
		locks[i].Entry, err = l.Backend.Locker().Verify(ctx, l.Entry)
		return err
	})
	for i, l := range locks {
		switch {
		case outcomes[i] != nil:
			failed[l.Backend] = outcomes[i]
		case slices.ContainsFunc(l.Records, func(r lock.Record) bool { return r.Lease > 0 && r.Status == lock.StatusHeld }):
			live++
		default:
			stuck = append(stuck, l)
		}
	}
	return stuck, live, failed
}

// An Outcome is what became of a lock that was to be removed. It is zero if the lock had gone already.
type Outcome struct {
	Removed bool
	Err     error
}

// Remove force-unlocks every lock, and returns the outcome of each.
func Remove(ctx context.Context, locks []Lock, done func(n int)) []Outcome {
	outcomes := make([]Outcome, len(locks))
	parallel.Each(removers, locks, func(i int, l Lock) error {
		defer done(1)
		o := &outcomes[i]
		if o.Err = context.Cause(ctx); o.Err == nil {
			o.Removed, o.Err = l.Backend.Locker().Break(ctx, l.Entry)
		}
		return nil
	})
	return outcomes
}
