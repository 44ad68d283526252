package protocol

import (
	"testing"
	"time"

	"github.com/statelock/statelock/internal/record"
	"github.com/statelock/statelock/internal/retry"
)

// The protocol as a whole is tested in test/sim. These are the edges that chance does not hit.

func TestALeaseExpiresOnlyWhenAWholeOneHasSurelyPassed(t *testing.T) {
	const s = time.Second
	type read struct {
		revision        string
		asked, answered time.Duration
		// age is by the store's clock, and zero for a store without one.
		age time.Duration
	}
	for name, c := range map[string]struct {
		lease   time.Duration
		reads   []read
		expired bool
	}{
		"watched for a lease":             {10 * s, []read{{"a", 0, s, 0}, {"a", 11 * s, 12 * s, 0}}, true},
		"watched for a moment less":       {10 * s, []read{{"a", 0, s, 0}, {"a", 11*s - 1, 12 * s, 0}}, false},
		"slow replies do not count":       {10 * s, []read{{"a", 0, 20 * s, 0}, {"a", 21 * s, 40 * s, 0}}, false},
		"renewed meanwhile":               {10 * s, []read{{"a", 0, s, 0}, {"b", 60 * s, 61 * s, 0}}, false},
		"old by the store's clock":        {10 * s, []read{{"a", 0, s, 11 * s}}, true},
		"within that clock's rounding":    {10 * s, []read{{"a", 0, s, 10 * s}}, false},
		"old by that clock, but just new": {10 * s, []read{{"a", 0, s, s}, {"b", 2 * s, 3 * s, time.Hour}}, false},
		"no lease":                        {0, []read{{"a", 0, s, time.Hour}, {"a", time.Hour, time.Hour, 2 * time.Hour}}, false},
	} {
		var seen sighting
		for _, r := range c.reads {
			found := Object{Record: record.Record{Lease: c.lease}, Revision: r.revision}
			if r.age > 0 {
				found.Modified = time.Unix(1e9, 0)
				found.ReadAt = found.Modified.Add(r.age)
			}
			seen = seen.next(found, retry.Instant{Mono: r.asked}, retry.Instant{Mono: r.answered})
		}
		if seen.expired != c.expired {
			t.Errorf("%s: expired is %v", name, seen.expired)
		}
	}
}

func TestATableRecordExpiresWithTheLockfileOfItsOwnAttemptOnly(t *testing.T) {
	l := &Locker{clock: retry.SystemClock(), stores: []*checkedStore{{Traits: Traits{Kind: "s3"}}, {Traits: Traits{Kind: "dynamodb"}}}}
	now := time.Now()
	item := Object{Record: record.Record{Nonce: "n", Lease: time.Hour, Written: now}, Revision: "item"}
	item.Info.Created = now
	for created, want := range map[time.Time]bool{now: true, now.Add(-time.Second): false} {
		lockfile := Object{Record: item.Record, Revision: "lockfile", Modified: now.Add(-2 * time.Hour), ReadAt: now}
		lockfile.Info.Created = created.UTC()
		entry := l.entryOf("key", []Object{lockfile, item})
		if r := entry.Records[1]; (r.Status == "expired") != want || Unverified(entry, r) == want {
			t.Errorf("same attempt %v: the item is %s, unverified %v", want, r.Status, Unverified(entry, r))
		}
	}
}
