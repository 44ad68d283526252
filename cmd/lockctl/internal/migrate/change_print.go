package migrate

import (
	"fmt"
	"slices"
	"strings"

	"github.com/statelock/statelock/cmd/lockctl/internal/console"
	"github.com/statelock/statelock/internal/migration/cutover"
	"github.com/statelock/statelock/internal/migration/fleet"
)

// A changeResult is one element of the JSON of repair, seal and unseal.
type changeResult struct {
	Bucket   string        `json:"bucket"`
	Key      string        `json:"key"`
	Dir      string        `json:"dir,omitempty"`
	Outcome  fleet.Outcome `json:"outcome"`
	Reason   string        `json:"reason,omitempty"`
	Warnings []string      `json:"warnings,omitempty"`
}

// changeRisks open the question that each command asks.
var changeRisks = map[cutover.Verb]string{
	cutover.Repair: "Table clients will accept the states as they now are.",
	cutover.Seal:   "Each backend will be shut out until dynamodb_table is removed from it.",
	cutover.Unseal: "Table-only clients will be let in, and can run beside lockfile-only ones.",
}

func changeQuestion(verb cutover.Verb, plan []fleet.Result) string {
	question := fmt.Sprintf("%s Go on and %s %s", changeRisks[verb], verb, console.Count(count(plan, fleet.Result.Pending), "state"))
	if warned := count(plan, func(r fleet.Result) bool { return len(r.Warnings) > 0 }); warned > 0 {
		question += fmt.Sprintf(", %d with a warning above", warned)
	}
	return question + "?"
}

// outcomeWords returns how an outcome reads to people.
func outcomeWords(verb cutover.Verb, outcome fleet.Outcome, planning bool) console.Cell {
	switch {
	case outcome == fleet.Changed:
		return console.Cell{Text: string(verb) + "ed", Tone: console.Good}
	case outcome == fleet.Planned && planning:
		return console.Cell{Text: "to " + string(verb)}
	case outcome == fleet.Planned:
		return console.Cell{Text: "not reached", Tone: console.Caution}
	case outcome == fleet.Failed:
		return console.Cell{Text: string(outcome), Tone: console.Bad}
	case outcome == fleet.Unchanged:
		return console.Cell{Text: string(outcome)}
	}
	return console.Cell{Text: "skipped (" + string(outcome) + ")", Tone: console.Caution}
}

// changeTable returns each state's outcome. It leaves out the states that need no change.
func changeTable(o *options, results []fleet.Result, planning bool) string {
	verb := o.change.Verb
	rows := [][]console.Cell{append(o.keyCells("BUCKET", "KEY", "DIRECTORY"), console.Cell{Text: "OUTCOME"})}
	for _, r := range results {
		words := outcomeWords(verb, r.Outcome, planning)
		if verb == cutover.Repair && r.Digest == cutover.DigestOrphan && r.Reason == nil {
			words.Text += " (the state is gone)"
		}
		if r.Outcome != fleet.Unchanged {
			rows = append(rows, append(o.keyCells(r.Bucket, r.Key, r.Dir()), words))
		}
	}
	if len(rows) == 1 {
		return ""
	}
	return o.Console.Table(rows)
}

func printChange(o *options, results []fleet.Result, dryRun bool) error {
	if !o.JSON {
		return o.Console.Print(changeTable(o, results, dryRun))
	}
	out := make([]changeResult, len(results))
	for i, r := range results {
		out[i] = changeResult{Bucket: r.Bucket, Key: r.Key, Dir: o.dir(r.State), Outcome: r.Outcome, Warnings: r.Warnings}
		if r.Reason != nil {
			out[i].Reason = r.Reason.Error()
		}
	}
	return console.JSON(o.Console, out)
}

// showPlan prints what would change: as the result of a dry run, or else before the
// question. The warnings come after the table, so that they stay on the screen.
func showPlan(o *options, plan []fleet.Result) (err error) {
	if o.dryRun {
		err = printChange(o, plan, true)
	} else if !o.yes && count(plan, fleet.Result.Pending) > 0 {
		o.Console.Aside(changeTable(o, plan, true) + "\n")
	}
	var warnings []string
	for _, r := range plan {
		for _, warning := range r.Warnings {
			warnings = append(warnings, o.name(r.State)+": "+warning)
		}
	}
	saySome(o.Console.Warn, warnings, "--dry-run --json has them all")
	return err
}

// summariseChange says why states were skipped, and counts the outcomes.
func (m *migration) summariseChange(results []fleet.Result) {
	c, verb, dryRun := m.Console, m.change.Verb, m.dryRun
	counts := countOutcomes(results)
	var failures, orphans []string
	for _, r := range results {
		switch r.Outcome {
		case fleet.Locked:
			c.Say("skipped: " + r.Reason.Error())
		case fleet.Orphaned:
			orphans = append(orphans, r.Key)
		case fleet.Failed:
			failures = append(failures, "could not "+string(verb)+" "+m.name(r.State)+": "+strings.ReplaceAll(r.Reason.Error(), "\n", "; "))
		default:
		}
	}
	saySome(c.Say, failures, "--json has them all")
	outcomes := []fleet.Outcome{fleet.Changed, fleet.Planned, fleet.Unchanged, fleet.Locked, fleet.Orphaned, fleet.Failed}
	var parts []string
	for _, outcome := range slices.DeleteFunc(outcomes, func(o fleet.Outcome) bool { return counts[o] == 0 }) {
		parts = append(parts, fmt.Sprintf("%d %s", counts[outcome], outcomeWords(verb, outcome, dryRun).Text))
	}
	if summary := console.Count(len(results), "state") + ": " + strings.Join(parts, ", "); dryRun && len(parts) > 0 {
		c.Say("dry run of " + summary)
	} else if len(parts) > 0 {
		c.Say(summary)
	}
	if len(orphans) > 0 {
		command := m.command(m.parts[0].target, "repair", "--orphans")
		if verb == cutover.Seal && m.recursive == nil && len(orphans) == 1 {
			command = m.commandOn(m.parts[0], orphans[0], "repair", "--orphans")
		} else if verb == cutover.Seal && m.recursive == nil {
			command = m.commandOn(m.parts[0], anyKey, "repair", "--orphans")
		}
		c.Warn("skipped " + console.Count(len(orphans), "digest") + " whose state is gone; restore the state or, " +
			"if it was deleted on purpose, run: " + command)
	}
}

// adviseAfterSeal leaves the choice of lines to edit, which knows what else each one serves.
func (m *migration) adviseAfterSeal() {
	first := m.parts[0]
	if m.recursive != nil {
		m.Console.Say("next, remove dynamodb_table where that is now safe. Give -r the repository's root, since stacks elsewhere may share a file: " + m.command(first.target, "edit"))
		return
	}
	if first.target.Dir == "" && m.config == "" && first.target.Key+first.target.Prefix != "" {
		m.Console.Say("without --config, no workspace outside the target was sealed, such as one under env:/")
	}
	m.Console.Say("next, remove dynamodb_table where it serves only sealed states, as lockctl migrate edit -r DIR does, and run init -reconfigure there")
}
