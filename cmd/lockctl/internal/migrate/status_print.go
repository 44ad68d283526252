package migrate

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/statelock/statelock/cmd/lockctl/internal/console"
	"github.com/statelock/statelock/cmd/lockctl/internal/view"
	"github.com/statelock/statelock/internal/migration/cutover"
	"github.com/statelock/statelock/internal/migration/fleet"
	"github.com/statelock/statelock/internal/protocol"
	"github.com/statelock/statelock/internal/tf/scan"
	"github.com/statelock/statelock/lock"
)

// placesShown is how many declarations a row names. JSON has them all.
const placesShown = 4

// A stateStatus is one element of migrate status's JSON.
type stateStatus struct {
	Bucket       string              `json:"bucket"`
	Key          string              `json:"key"`
	Dir          string              `json:"dir,omitempty"`
	Aliases      []string            `json:"spellings,omitempty"`
	Exists       bool                `json:"exists"`
	Digest       cutover.Digest      `json:"digest"`
	Sealed       bool                `json:"sealed"`
	Lock         *view.Entry         `json:"lock,omitempty"`
	Declarations []declarationStatus `json:"declarations"`
	Hazards      []fleet.Hazard      `json:"hazards"`
	Next         fleet.Step          `json:"next"`
	Advice       string              `json:"advice"`
	Error        string              `json:"error,omitempty"`
}

type declarationStatus struct {
	Kind  scan.Kind     `json:"kind"`
	File  string        `json:"file"`
	Line  int           `json:"line,omitempty"`
	Mode  protocol.Mode `json:"mode"`
	Table string        `json:"table,omitempty"`
}

func (m *migration) printStatus() error {
	findings := m.findings()
	switch {
	case m.JSON:
		defer m.Console.Say(m.totals())
		return console.JSON(m.Console, m.statusJSON(findings))
	case len(findings) == 0:
		return nil
	}
	rows := [][]console.Cell{append(m.keyCells("BUCKET", "KEY", "DIRECTORY"), console.Cells("DIGEST", "LOCK", "DECLARED", "HAZARD", "NEXT")...)}
	for _, f := range findings {
		key := f.Key
		if others := f.Aliases(); len(others) > 0 {
			key += " (also " + strings.Join(others, ", ") + ")"
		}
		rows = append(rows, append(m.keyCells(f.Bucket, key, f.Dir()), statusCells(f)...))
	}
	return m.Console.Print(m.Console.Table(rows) + "\n" + m.legend(findings) + m.totals() + "\n")
}

func statusCells(s finding) []console.Cell {
	digest, hazard, next := string(s.Digest), console.Cell{Text: "-"}, string(s.step)
	if !s.Exists() && s.Digest == cutover.DigestNone {
		digest += " (no state)"
	}
	var hazards, locks, modes []string
	for _, h := range s.Hazards() {
		hazards = append(hazards, string(h))
		hazard = console.Cell{Text: strings.Join(hazards, ","), Tone: console.Bad}
	}
	if s.Sealed {
		locks = append(locks, string(lock.StatusSealed))
	}
	if s.Locked() {
		locks = append(locks, string(s.Lock.Status())+" ("+cmp.Or(view.Principal(s.Lock).Info.Who, "no holder")+")")
	}
	for _, d := range s.Declarations {
		switch {
		case d.Writes():
			modes = append(modes, string(d.Mode()))
		case d.DynamoDBTable != "":
			modes = append(modes, "table-reader")
		}
	}
	slices.Sort(modes)
	places := s.places()
	if more := len(places) - placesShown; more > 0 {
		places = append(places[:placesShown], fmt.Sprintf("%d more", more))
	}
	if len(places) > 0 {
		next += " (" + strings.Join(places, ", ") + ")"
	}
	list := func(items []string) string { return cmp.Or(strings.Join(items, ","), "-") }
	return append(console.Cells(digest, list(locks), list(slices.Compact(modes))), hazard, console.Cell{Text: next})
}

func (m *migration) statusJSON(findings []finding) []stateStatus {
	now := time.Now()
	out := make([]stateStatus, len(findings))
	for i, s := range findings {
		out[i] = stateStatus{
			Bucket: s.Bucket, Key: s.Key, Dir: m.dir(s.State), Aliases: s.Aliases(), Exists: s.Exists(), Digest: s.Digest, Sealed: s.Sealed,
			Declarations: make([]declarationStatus, len(s.Declarations)), Hazards: s.Hazards(), Next: s.step,
			Advice: m.advise(s),
		}
		for j, d := range s.Declarations {
			out[i].Declarations[j] = declarationStatus{Kind: d.Kind, File: d.File, Line: d.Line, Mode: d.Mode(), Table: d.DynamoDBTable}
		}
		if s.Locked() {
			out[i].Lock = new(view.JSON(s.Lock, now))
			out[i].Lock.Sealed = s.Sealed
		}
		if s.Err != nil {
			out[i].Error = s.Err.Error()
		}
	}
	return out
}

func (m *migration) totals() string {
	digests := map[cutover.Digest]int{}
	states := m.states()
	for _, s := range states {
		digests[s.Digest]++
	}
	sealed := count(states, func(s *fleet.State) bool { return s.Sealed })
	label := "Total"
	if m.isIncomplete() {
		label = "Part of the tree was not checked. In the rest"
	}
	return fmt.Sprintf("%s: %s, %d sealed, %d locked, %d with a hazard. Digests: %d matching, %d stale, %d orphan, %d none.",
		label, console.Count(len(states), "state"), sealed, count(states, (*fleet.State).Locked), count(states, hasHazard),
		digests[cutover.DigestMatches], digests[cutover.DigestStale], digests[cutover.DigestOrphan], digests[cutover.DigestNone])
}
