package view

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/statelock/statelock/cmd/lockctl/internal/console"
	"github.com/statelock/statelock/internal/record"
	"github.com/statelock/statelock/lock"
)

// URL returns s3://BUCKET/KEY.
func URL(e lock.Entry) string { return "s3://" + e.Bucket + "/" + e.Key }

// StatusRow is the place of the status among the rows of Details.
const StatusRow = 1

// Details returns an entry as rows of name and value. If dual is set, both stores were
// read, and a record in only one of them gets a remark.
func Details(e lock.Entry, dual bool, now time.Time) [][]console.Cell {
	rows := [][]console.Cell{console.Cells("State:", URL(e)), {{Text: "Status:"}, statusCell(e, statusMeaning(e))}}
	if len(e.Records) == 0 {
		return rows
	}
	if oneHolder(e) {
		where := stores(e)
		if dual && len(e.Records) == 1 && !e.Sealed() {
			where += " only: half of a dual lock, or the lock of a client that uses only this store"
		}
		return append(append(rows, console.Cells("Stores:", where)), recordRows(e.Records[0], now)...)
	}
	for _, r := range e.Records {
		rows = append(rows, nil, console.Cells("Store:", fmt.Sprintf("%s (%s)", r.Store, r.Status)))
		rows = append(rows, recordRows(r, now)...)
	}
	return rows
}

func statusMeaning(e lock.Entry) string {
	switch e.Status() {
	case lock.StatusExpired:
		if record.IsManual(Principal(e).Info) {
			return ": its --for has run out, and plain Terraform stays blocked until it is unlocked"
		}
		if Principal(e).Presumed {
			return ": by this machine's clock, the holder has stopped renewing its lease"
		}
		return ": the holder has stopped renewing its lease"
	case lock.StatusUnreadable:
		return ": a record names no holder, and still blocks every client"
	case lock.StatusConflict:
		return ": the stores name different holders"
	case lock.StatusSealed:
		return ": moved to lockfiles, and closed to clients that use the table"
	default:
		return ""
	}
}

func recordRows(r lock.Record, now time.Time) (rows [][]console.Cell) {
	add := func(name, value string) {
		if value != "" {
			rows = append(rows, console.Cells(name, value))
		}
	}
	if r.Status == lock.StatusUnreadable {
		add("Content:", cmp.Or(r.Raw, "(empty)"))
		add("Written:", timeAndAge(r.Written, now))
		return rows
	}
	add("ID:", r.Info.ID)
	add("Who:", r.Info.Who)
	add("Operation:", r.Info.Operation)
	add("Info:", r.Info.Info)
	add("Version:", r.Info.Version)
	add("Created:", timeAndAge(r.Info.Created, now))
	switch {
	case r.Lease > 0 && record.IsManual(r.Info):
		add("Lease:", fmt.Sprintf("%v, not renewed: its end is %s", r.Lease, Time(r.Written.Add(r.Lease))))
	case r.Lease > 0:
		add("Lease:", fmt.Sprintf("%v, last renewed %s", r.Lease, cmp.Or(timeAndAge(r.Written, now), "at an unknown time")))
	case r.Status != lock.StatusSealed:
		add("Lease:", "none: it stays until it is unlocked, whether or not its holder lives")
	}
	return rows
}

// SignOfLife returns a sentence if r's holder is renewing its lease, and otherwise "".
func SignOfLife(r lock.Record, now time.Time) string {
	age := now.Sub(r.Written)
	if r.Status != lock.StatusHeld || r.Lease == 0 || age > r.Lease || record.IsManual(r.Info) {
		return ""
	}
	return "Its holder is alive, or was " + Duration(age) + " ago, when it renewed its lease."
}

// Time returns t in UTC, to the second.
func Time(t time.Time) string { return t.UTC().Format("2006-01-02 15:04:05 UTC") }

func timeAndAge(t, now time.Time) string {
	if t.IsZero() {
		return ""
	}
	stamp := Time(t)
	if t.Sub(now) > time.Minute {
		return stamp + " (in the future: one of the clocks is wrong)"
	}
	return stamp + " (" + Duration(now.Sub(t)) + " ago)"
}

// Duration returns d in its two largest units, such as "3h05m".
func Duration(d time.Duration) string {
	switch s := int64(max(d, 0).Seconds()); {
	case d < time.Minute:
		return fmt.Sprintf("%ds", s)
	case d < time.Hour:
		return fmt.Sprintf("%dm%02ds", s/60, s%60)
	case d < 24*time.Hour:
		return fmt.Sprintf("%dh%02dm", s/3600, s%3600/60)
	default:
		return fmt.Sprintf("%dd%02dh", s/86400, s%86400/3600)
	}
}

func statusCell(e lock.Entry, remark string) console.Cell {
	cell := console.Cell{Text: string(e.Status()) + remark, Tone: console.Bad}
	switch e.Status() {
	case lock.StatusFree, lock.StatusSealed:
		cell.Tone = console.Good
	case lock.StatusHeld:
		cell.Tone = console.Caution
	default:
	}
	return cell
}

func stores(e lock.Entry) string {
	names := make([]string, len(e.Records))
	for i, r := range e.Records {
		names[i] = string(r.Store)
	}
	return strings.Join(names, ",")
}

// WaitingRows returns the waiters as rows to follow those of Details.
func WaitingRows(waiting []Waiter) (rows [][]console.Cell) {
	name := "Waiting:"
	for i, w := range waiting {
		line := fmt.Sprintf("%d. %s", i+1, w.Who)
		if w.Operation != "" {
			line += " (" + w.Operation + ")"
		}
		if w.AgeSeconds != nil {
			line += ", for " + Duration(time.Duration(*w.AgeSeconds)*time.Second)
		}
		rows, name = append(rows, console.Cells(name, line)), ""
	}
	return rows
}

// DescribeCopies words at least one copy, oldest first, as what a state lacks.
func DescribeCopies(copies []Copy) string {
	return "the work of " + console.Count(len(copies), "failed run") + ", kept since " + Time(copies[0].Time)
}
