// Package view is how lockctl shows a lock, to scripts and to people.
package view

import (
	"slices"
	"time"

	"github.com/statelock/statelock/internal/ops/recovery"
	"github.com/statelock/statelock/internal/record"
	"github.com/statelock/statelock/lock"
)

// An Entry is the JSON form of a lock.Entry.
type Entry struct {
	Bucket string       `json:"bucket"`
	Key    string       `json:"key"`
	Status lock.Status  `json:"status"`
	Stores []lock.Store `json:"stores"`
	Sealed bool         `json:"sealed"`
	// Dir is set only with -r. It is the directory that declares the state, or the first of several.
	Dir string `json:"dir,omitempty"`
	// StateExists is set only for a free lock, and only if the store would say.
	StateExists *bool `json:"state_exists,omitempty"`
	// Holder is the first readable record's, and absent for a free lock.
	*Holder
	// Holders has every record, unless they all have the same ID.
	Holders []Record `json:"holders,omitempty"`
	// Waiting is set only by show, and only if the queue could be read.
	Waiting []Waiter `json:"waiting,omitzero"`
	// Unrecovered is set only by show and list.
	Unrecovered []Copy `json:"unrecovered,omitempty"`
}

// A Holder is the fields of one record.
type Holder struct {
	ID           string    `json:"id"`
	Who          string    `json:"who"`
	Operation    string    `json:"operation"`
	Info         string    `json:"info"`
	Version      string    `json:"version"`
	Created      time.Time `json:"created,omitzero"`
	AgeSeconds   *int64    `json:"age_seconds,omitempty"`
	LeaseSeconds float64   `json:"lease_seconds"`
	Renewed      time.Time `json:"renewed,omitzero"`
	Presumed     bool      `json:"presumed,omitempty"`
	Raw          string    `json:"raw,omitempty"`
}

// A Record is a Holder in one store.
type Record struct {
	Store  lock.Store  `json:"store"`
	Status lock.Status `json:"status"`
	*Holder
}

// JSON returns the entry as it stands at now.
func JSON(e lock.Entry, now time.Time) Entry {
	out := Entry{Bucket: e.Bucket, Key: e.Key, Status: e.Status(), Stores: []lock.Store{}, Sealed: e.Sealed()}
	if len(e.Records) == 0 {
		return out
	}
	out.Holder = holder(Principal(e), now)
	for _, r := range e.Records {
		out.Stores = append(out.Stores, r.Store)
		if !oneHolder(e) {
			out.Holders = append(out.Holders, Record{Store: r.Store, Status: r.Status, Holder: holder(r, now)})
		}
	}
	return out
}

func holder(r lock.Record, now time.Time) *Holder {
	h := &Holder{
		ID: r.Info.ID, Who: r.Info.Who, Operation: r.Info.Operation, Info: r.Info.Info, Version: r.Info.Version,
		Created: encodable(r.Info.Created), LeaseSeconds: r.Lease.Seconds(), Presumed: r.Presumed, Raw: r.Raw,
	}
	if age, known := record.Age(r, now); known {
		h.AgeSeconds = new(int64(age.Seconds()))
	}
	if r.Lease > 0 {
		h.Renewed = encodable(r.Written)
	}
	return h
}

// encodable returns t in UTC and whole seconds, or zero if JSON has no form for that.
func encodable(t time.Time) time.Time {
	if t = t.UTC(); t.Year() < 0 || t.Year() > 9999 {
		return time.Time{}
	}
	return t.Truncate(time.Second)
}

// Principal returns the record to show for an entry: the first readable holder's, else an
// unreadable one, else the seal. For a free entry it is the zero Record.
func Principal(e lock.Entry) lock.Record {
	holders := e.Holders()
	switch {
	case len(e.Records) == 0:
		return lock.Record{}
	case len(holders) == 0:
		return e.Records[0]
	}
	readable := slices.IndexFunc(holders, func(r lock.Record) bool { return r.Status != lock.StatusUnreadable })
	return holders[max(readable, 0)]
}

func oneHolder(e lock.Entry) bool {
	return len(e.Records) == 1 || !slices.ContainsFunc(e.Records, func(r lock.Record) bool {
		return r.Info.ID == "" || r.Info.ID != e.Records[0].Info.ID
	})
}

// A Waiter is the JSON form of one call in a lock's queue.
type Waiter struct {
	ID         string    `json:"id"`
	Who        string    `json:"who"`
	Operation  string    `json:"operation"`
	Since      time.Time `json:"since,omitzero"`
	AgeSeconds *int64    `json:"age_seconds,omitempty"`
}

// Waiting returns the JSON form of a lock's queue. The result is never nil.
func Waiting(queue []record.Waiter, now time.Time) []Waiter {
	waiting := []Waiter{}
	for _, w := range queue {
		out := Waiter{ID: w.ID, Who: w.Who, Operation: w.Operation, Since: encodable(w.Since)}
		if !out.Since.IsZero() {
			out.AgeSeconds = new(int64(max(now.Sub(w.Since), 0).Seconds()))
		}
		waiting = append(waiting, out)
	}
	return waiting
}

// A Copy is the JSON form of a failed run's state that waits in the bucket to be recovered.
type Copy struct {
	Key  string    `json:"key"`
	Time time.Time `json:"time"`
}

// Copies returns the copies in their JSON form.
func Copies(waiting []recovery.Copy) (copies []Copy) {
	for _, c := range waiting {
		copies = append(copies, Copy{c.Key, c.Time})
	}
	return copies
}
