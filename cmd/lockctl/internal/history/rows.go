package history

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/statelock/statelock/cmd/lockctl/internal/cli"
	"github.com/statelock/statelock/cmd/lockctl/internal/console"
	"github.com/statelock/statelock/internal/ops/history"
	"github.com/statelock/statelock/internal/text"
)

// A row is history's JSON for a hold, or for a write under no lockfile.
type row struct {
	Bucket string `json:"bucket"`
	Key    string `json:"key"`
	// Dir is set with -r.
	Dir       string          `json:"dir,omitempty"`
	ID        string          `json:"id"`
	Who       string          `json:"who"`
	Operation string          `json:"operation"`
	Info      string          `json:"info"`
	Started   time.Time       `json:"started"`
	Ended     time.Time       `json:"ended,omitzero"`
	Outcome   history.Outcome `json:"outcome"`
	Reason    string          `json:"reason"`
	// BrokenBy and BrokenInfo are the Who and the Info of whoever broke the lock.
	BrokenBy   string    `json:"broken_by,omitempty"`
	BrokenInfo string    `json:"broken_info,omitempty"`
	Doubt      string    `json:"doubt,omitempty"`
	Versions   []version `json:"versions"`
	Destroy    bool      `json:"destroy,omitempty"`
	Emptied    bool      `json:"emptied,omitempty"`
	// Changes is set with --changes, if the row has versions and ChangesUnknown is empty.
	*history.Changes
	ChangesUnknown string `json:"changes_unknown,omitempty"`

	// started is Started before it was rounded, and orders the rows.
	started time.Time
}

type version struct {
	ID         string    `json:"id"`
	Time       time.Time `json:"time"`
	Size       int64     `json:"size"`
	Deleted    bool      `json:"deleted,omitempty"`
	SerialOnly bool      `json:"serial_only,omitempty"`
	Doubt      string    `json:"doubt,omitempty"`
}

func rowOf(bucket string, r history.Row) row {
	out := row{
		Bucket: bucket, Key: r.Key, Destroy: r.Destroy(), Emptied: r.Emptied, Changes: r.Changes, started: r.Started,
		ID: r.Holder.ID, Who: r.Holder.Who, Operation: r.Holder.Operation, Info: r.Holder.Info,
		Started: inSeconds(r.Started), Ended: inSeconds(r.Ended), Outcome: r.Outcome, Versions: []version{},
	}
	if r.Note != nil {
		out.Reason, out.BrokenBy, out.BrokenInfo = r.Note.Reason, r.Note.Who, r.Note.Info
	}
	if r.Unknown != nil {
		out.ChangesUnknown = r.Unknown.Error()
	}
	switch unlocked := r.Outcome == history.NoLockfile; {
	case r.Gap && unlocked:
		out.Doubt = "no lockfile is on record, but there may have been one whose versions were not kept"
	case r.Gap:
		out.Doubt = "versioning was suspended, so this hold may have ended sooner or otherwise, and later ones may be missing"
	case r.Archived:
		out.Doubt = "the lock's record is archived, so its holder is not known, and this may be part of the next hold; " +
			"to keep the history readable, let no lifecycle rule archive lockfiles"
	case r.Holder.ID == "" && !unlocked:
		out.Doubt = "the lock's record is unreadable, and names no holder"
	}
	for _, w := range r.Writes {
		v := version{ID: w.ID, Time: inSeconds(w.Modified), Size: w.Size, Deleted: w.Marker, SerialOnly: w.SerialOnly}
		var others []string
		for _, holder := range w.OtherHolders {
			others = append(others, holder.Who+" ("+holder.ID+")")
		}
		if len(others) > 0 {
			v.Doubt = "the writer may instead be " + strings.Join(others, " or ") + ", who held the lock in the same second"
		}
		out.Versions = append(out.Versions, v)
	}
	return out
}

func inSeconds(t time.Time) time.Time { return t.UTC().Truncate(time.Second) }

// printRows adds a column for the state if the rows may be of many states.
func printRows(env *cli.Env, rows []row, many bool) error {
	if env.JSON {
		return console.JSON(env.Console, rows)
	}
	if len(rows) == 0 {
		return nil
	}
	table := [][]console.Cell{console.Cells("STARTED (UTC)", "ENDED", "OUTCOME", "WHO", "OPERATION")}
	for _, r := range rows {
		table = append(table, r.cells())
	}
	if many {
		table[0] = slices.Insert(table[0], 2, console.Cell{Text: "STATE"})
		oneBucket := !slices.ContainsFunc(rows, func(r row) bool { return r.Bucket != rows[0].Bucket })
		for i, r := range rows {
			name := r.Key
			if !oneBucket {
				name = "s3://" + r.Bucket + "/" + r.Key
			}
			table[i+1] = slices.Insert(table[i+1], 2, console.Cell{Text: name})
		}
	}
	lines := slices.Collect(strings.Lines(env.Console.Table(table)))
	for i, r := range rows {
		for _, detail := range r.details() {
			lines[i+1] += "  " + text.Escape(detail) + "\n"
		}
	}
	return env.Console.Print(strings.Join(lines, ""))
}

var tones = map[history.Outcome]console.Tone{
	history.Held: console.Caution, history.Released: console.Plain,
	history.TakenOver: console.Bad, history.Broken: console.Bad, history.NoLockfile: console.Bad,
}

func (r row) cells() []console.Cell {
	ended := "-"
	if r.Outcome != history.NoLockfile && r.Outcome != history.Held {
		ended = r.clock(r.Ended)
	}
	operation := console.Cell{Text: cmp.Or(r.Operation, "-")}
	if r.Destroy {
		operation.Tone = console.Bad
		if !strings.Contains(r.Operation, " destroy") {
			operation.Text += " (destroy)"
		}
	}
	return []console.Cell{
		{Text: r.Started.Format(time.DateTime)}, {Text: ended}, {Text: strings.ReplaceAll(string(r.Outcome), "_", " "), Tone: tones[r.Outcome]},
		{Text: cmp.Or(r.Who, "-")}, operation,
	}
}

// clock leaves out the date of a time on the day that the row started.
func (r row) clock(t time.Time) string {
	return strings.TrimPrefix(t.Format(time.DateTime), r.Started.Format(time.DateOnly)+" ")
}

// details returns the lines that go below a row, unescaped.
func (r row) details() []string {
	lines := []string{strings.TrimSpace(r.ID + "  " + r.Info), r.Doubt}
	if r.Outcome == history.Broken {
		lines = append(lines, "broken by "+r.BrokenBy+": "+r.Reason, r.BrokenInfo)
	}
	for _, v := range r.Versions {
		line := fmt.Sprintf("wrote version %s at %s, %d bytes", v.ID, r.clock(v.Time), v.Size)
		if v.Deleted {
			line = "deleted the state at " + r.clock(v.Time)
		} else if v.SerialOnly {
			line = fmt.Sprintf("changed nothing but the serial in version %s at %s, which makes earlier plans stale", v.ID, r.clock(v.Time))
		}
		lines = append(lines, line, v.Doubt)
	}
	if r.Emptied {
		lines = append(lines, "left the state with no resources")
	}
	if r.ChangesUnknown != "" {
		lines = append(lines, "what changed is not known: "+r.ChangesUnknown)
	} else if r.Changes != nil {
		lines = append(lines, fmt.Sprintf("%d added, %d removed, %d changed", len(r.Added), len(r.Removed), len(r.Changed)))
		lines = append(lines, r.Lines("  ")...)
	}
	return slices.DeleteFunc(lines, func(line string) bool { return line == "" })
}
