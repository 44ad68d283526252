package migrate

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/statelock/statelock/cmd/lockctl/internal/console"
	"github.com/statelock/statelock/internal/migration/fleet"
	"github.com/statelock/statelock/internal/text"
	"github.com/statelock/statelock/internal/tf/edit"
	"github.com/statelock/statelock/internal/tf/eval"
)

// An editResult is one element of edit's JSON.
type editResult struct {
	File    string        `json:"file"`
	Line    int           `json:"line,omitempty"`
	Edit    edit.Kind     `json:"edit"`
	Outcome fleet.Outcome `json:"outcome"`
	Reason  string        `json:"reason,omitempty"`
}

var editWords = map[edit.Kind]string{edit.AddLockfile: "add use_lockfile = true", edit.RemoveTable: "remove dynamodb_table"}

// showDiff prints the diff as the result or, with --json, before the question.
func showDiff(o *options, files []*fleet.EditedFile) error {
	var diff strings.Builder
	for _, file := range files {
		for line := range strings.Lines(file.Diff()) {
			pieces := strings.Split(strings.TrimSuffix(line, "\n"), "\t") // A tab is indentation, and harmless.
			for i, piece := range pieces {
				pieces[i] = text.Escape(piece)
			}
			diff.WriteString(strings.Join(pieces, "\t") + "\n")
		}
	}
	if !o.JSON {
		return o.Console.Print(diff.String())
	}
	if !o.yes && !o.dryRun {
		o.Console.Aside(diff.String())
	}
	return nil
}

func printEdits(c *console.Console, edits []*fleet.Edit) error {
	out := make([]editResult, len(edits))
	for i, e := range edits {
		out[i] = editResult{File: e.File, Line: e.Line, Edit: e.Kind, Outcome: e.Outcome, Reason: e.Reason}
	}
	return console.JSON(c, out)
}

// summariseEdits lists what was not edited, counts what was, and gives the next step.
func (m *migration) summariseEdits(edits []*fleet.Edit) {
	var waiting, undone []string
	scriptWaits := 0
	made, inScript := map[edit.Kind]int{}, map[edit.Kind]int{}
	for _, e := range edits {
		place := eval.Place{File: e.File, Line: e.Line}.String()
		switch {
		case e.InScript && e.Outcome == fleet.ByHand:
			inScript[e.Kind]++
		case e.InScript:
			scriptWaits++
		case e.Outcome == fleet.NotYet:
			waiting = append(waiting, place+": not yet safe to "+editWords[e.Kind]+": "+e.Reason)
		case e.Outcome == fleet.ByHand || e.Outcome == fleet.Failed:
			undone = append(undone, place+": cannot "+editWords[e.Kind]+": "+e.Reason)
		default:
			made[e.Kind]++
		}
	}
	for _, kind := range slices.Sorted(maps.Keys(inScript)) {
		undone = append(undone, fmt.Sprintf("the script that calls init must %s for %s of %s; change it there, and print the file again",
			editWords[kind], console.Count(inScript[kind], "line"), m.tree.Stacks))
	}
	if scriptWaits > 0 {
		waiting = append(waiting, "not yet safe to remove dynamodb_table for "+console.Count(scriptWaits, "line")+" of "+m.tree.Stacks+"; --json says why")
	}
	c := m.Console
	saySome(c.Say, waiting, "--json has them all")
	saySome(c.Warn, undone, "--json has them all")
	counts := func(removed string) string {
		var parts []string
		if n := made[edit.AddLockfile]; n > 0 {
			parts = append(parts, "set use_lockfile in "+console.Count(n, "place"))
		}
		if n := made[edit.RemoveTable]; n > 0 {
			parts = append(parts, removed+" dynamodb_table from "+console.Count(n, "place"))
		}
		return strings.Join(parts, ", and ")
	}
	switch {
	case len(edits) == 0 && !m.isIncomplete():
		c.Say("every backend under " + m.tree.Roots() + " has only the lockfile, so there is nothing to edit")
	case len(made) == 0:
		c.Say("no file was changed")
	case m.dryRun:
		c.Say("dry run: would " + counts("remove"))
	default:
		c.Say(counts("removed") + "; each working directory now needs init -reconfigure")
	}
	if len(waiting) > 0 && len(undone) == 0 && !m.dryRun && !m.isIncomplete() && len(m.parts) > 0 {
		c.Say("once every pipeline runs with use_lockfile, see what is left to seal with: " + m.command(m.parts[0].target, "status"))
	}
}
