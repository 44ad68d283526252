package view

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/statelock/statelock/cmd/lockctl/internal/console"
	"github.com/statelock/statelock/internal/record"
	"github.com/statelock/statelock/lock"
)

const (
	// gap stands between columns, and before a lock's further lines.
	gap = "  "
	// narrowest is the least width that a list is fitted to. A narrower terminal wraps the lines.
	narrowest = 64
	// whoReserve is how much of a line is kept for the holder, however long the keys are.
	whoReserve = 24
)

// A List is locks for people to read.
type List struct {
	Items []Item
	// WithBucket puts the bucket before each key, for entries of several buckets.
	WithBucket bool
	Now        time.Time
}

// An Item is one state of a List.
type Item struct {
	lock.Entry
	// Dir is the directory that declares the state, if it was found through a tree.
	Dir    string
	Copies []Copy
}

// A listedLock is one lock's fields, unescaped.
type listedLock struct {
	key                                        string
	status                                     console.Cell
	age, who, operation, stores, info, dir, id string
}

// JSON returns the locks for scripts. It is never nil, so that none print as [].
func (l List) JSON() []Entry {
	out := make([]Entry, len(l.Items))
	for i, item := range l.Items {
		out[i] = JSON(item.Entry, l.Now)
		out[i].Dir, out[i].Unrecovered = item.Dir, item.Copies
	}
	return out
}

// Text returns a heading and the locks, escaped. Each lock has one line if they all
// fit in columns, or if columns is 0. Otherwise each has several.
func (l List) Text(c *console.Console, columns int) string {
	locks := []listedLock{{"KEY", console.Cell{Text: "STATUS"}, "AGE", "WHO", "OPERATION", "STORES", "INFO", "DIRECTORY", "ID"}}
	for _, item := range l.Items {
		locks = append(locks, l.fields(item))
	}
	if rows := singleLines(locks); columns == 0 || console.TableWidth(rows) <= columns {
		return c.Table(rows)
	}
	return stacked(c, locks, max(columns, narrowest))
}

func (l List) fields(item Item) listedLock {
	e := item.Entry
	r, key, age := Principal(e), e.Key, "-"
	if l.WithBucket {
		key = e.Bucket + "/" + key
	}
	if d, known := record.Age(r, l.Now); known {
		age = Duration(d)
	}
	who, id := r.Info.Who, r.Info.ID
	if e.Status() == lock.StatusConflict {
		who, id = who+", "+e.Records[1].Info.Who, id+", "+e.Records[1].Info.ID
	}
	remark := ""
	if _, frozen := record.FrozenUntil(r); frozen && e.Status() == lock.StatusHeld {
		remark = " (frozen)"
	} else if e.Status() == lock.StatusHeld && r.Lease > 0 {
		remark = " (live)"
	}
	status := statusCell(e, remark)
	if len(item.Copies) > 0 {
		status = console.Cell{Text: status.Text + " (unrecovered)", Tone: console.Bad}
	}
	return listedLock{
		key: key, status: status, age: age, who: cmp.Or(who, "-"), operation: cmp.Or(r.Info.Operation, "-"),
		stores: cmp.Or(stores(e), "-"), info: r.Info.Info, dir: item.Dir, id: cmp.Or(id, "-"),
	}
}

// singleLines returns a row for each lock. The key is first and the ID last, where
// scripts find them.
func singleLines(locks []listedLock) (rows [][]console.Cell) {
	withInfo := slices.ContainsFunc(locks[1:], func(l listedLock) bool { return l.info != "" })
	withDir := slices.ContainsFunc(locks[1:], func(l listedLock) bool { return l.dir != "" })
	for _, l := range locks {
		row := append([]console.Cell{{Text: l.key}, l.status}, console.Cells(l.age, l.who, l.operation, l.stores)...)
		if withInfo {
			row = append(row, console.Cell{Text: cmp.Or(l.info, "-")})
		}
		if withDir {
			row = append(row, console.Cell{Text: l.dir})
		}
		rows = append(rows, append(row, console.Cell{Text: l.id}))
	}
	return rows
}

// stacked gives each lock several lines: key, status, age and holder in columns, and the
// other fields below them. A key that does not fit its column goes above, and a holder
// below, so that a field is cut only if it is wider than a whole line.
func stacked(c *console.Console, locks []listedLock, columns int) string {
	keyWidth, whoWidth := stackedWidths(locks, columns)
	rows := make([][]console.Cell, len(locks))
	above, below := make([]string, len(locks)), make([]string, len(locks))
	for i, l := range locks {
		rest := []string{l.id, l.operation, l.stores, l.dir, l.info}
		if console.Width(l.key) > keyWidth {
			above[i], l.key = console.CutMiddle(l.key, columns)+"\n", ""
		}
		if console.Width(l.who) > whoWidth {
			rest, l.who = slices.Insert(rest, 0, l.who), ""
		}
		if i > 0 { // The first is the heading.
			below[i] = fillLines(rest, columns)
		}
		rows[i] = append([]console.Cell{{Text: l.key}, l.status}, console.Cells(l.age, l.who)...)
	}
	var out strings.Builder
	for i, line := range slices.Collect(strings.Lines(c.Table(rows))) {
		out.WriteString(above[i] + line + below[i])
	}
	return out.String()
}

// stackedWidths shares what status and age leave of a line between key and holder.
func stackedWidths(locks []listedLock, columns int) (keyWidth, whoWidth int) {
	var statusWidth, ageWidth, reserved int
	for _, l := range locks {
		statusWidth, ageWidth = max(statusWidth, len(l.status.Text)), max(ageWidth, len(l.age))
		reserved = max(reserved, min(console.Width(l.who), whoReserve))
	}
	room := columns - statusWidth - ageWidth - 3*len(gap)
	for _, l := range locks {
		if width := console.Width(l.key); width <= min(room-reserved, console.WidestAligned) {
			keyWidth = max(keyWidth, width)
		}
	}
	return keyWidth, room - keyWidth
}

// fillLines returns the fields that have a value, indented, on as few lines as hold them.
func fillLines(fields []string, columns int) string {
	var done, line string
	for _, field := range fields {
		switch field = console.Cut(field, columns-len(gap)); {
		case field == "" || field == "-":
		case console.Width(line+gap+field) > columns:
			done, line = done+line+"\n", gap+field
		default:
			line += gap + field
		}
	}
	return done + line + "\n"
}
