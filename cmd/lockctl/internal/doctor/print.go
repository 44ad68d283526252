package doctor

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/statelock/statelock/cmd/lockctl/internal/cli"
	"github.com/statelock/statelock/cmd/lockctl/internal/console"
	"github.com/statelock/statelock/cmd/lockctl/internal/target"
	"github.com/statelock/statelock/internal/ops/check/doctor"
	"github.com/statelock/statelock/internal/text"
)

func printReport(env *cli.Env, t *target.Target, report doctor.Report) error {
	if env.JSON {
		return console.JSON(env.Console, report)
	}
	return env.Console.Print(formatReport(env.Console, t, report))
}

// formatReport returns the report for people. The verdict comes last, where it stays on the screen.
func formatReport(c *console.Console, t *target.Target, report doctor.Report) string {
	promises := [][]console.Cell{console.Cells("PROMISE", "STATUS", "DETAIL")}
	for _, p := range report.Promises {
		promises = append(promises, []console.Cell{{Text: fmt.Sprintf("%d. %s", p.Number, p.Name)}, statusCell(p.Status), {Text: p.Detail}})
	}
	sections := []string{
		c.Table(checkRows(report.Checks)), c.Table(promises),
		adviceOn(report, doctor.Warning, "About the warnings:"),
		adviceOn(report, doctor.NotChecked, "To get a verdict:"),
		adviceOn(report, doctor.Failed, "To make locks work:"),
		c.Table([][]console.Cell{{verdictOn(t, report)}}),
	}
	return strings.Join(slices.DeleteFunc(sections, func(s string) bool { return s == "" }), "\n")
}

var tones = map[string]console.Tone{
	string(doctor.OK): console.Good, string(doctor.Warning): console.Caution, string(doctor.Failed): console.Bad,
	string(doctor.Holds): console.Good, string(doctor.Limited): console.Caution, string(doctor.Broken): console.Bad,
}

func statusCell[Status ~string](status Status) console.Cell {
	return console.Cell{Text: strings.ReplaceAll(string(status), "_", " "), Tone: tones[string(status)]}
}

// checkRows returns a row for each check. Three or more in a row that were skipped
// for the same reason share one.
func checkRows(checks []doctor.Check) [][]console.Cell {
	rows := [][]console.Cell{console.Cells("CHECK", "RESULT", "DETAIL")}
	for len(checks) > 0 {
		first, run := checks[0], 1
		for first.Status == doctor.NotChecked && run < len(checks) && checks[run].Detail == first.Detail {
			run++
		}
		if run > 2 {
			first.ID += fmt.Sprintf(" and %d more", run-1)
		} else {
			run = 1
		}
		rows, checks = append(rows, []console.Cell{{Text: first.ID}, statusCell(first.Status), {Text: first.Detail}}), checks[run:]
	}
	return rows
}

// adviceOn lists each piece of advice once, under the first check that gives it.
func adviceOn(report doctor.Report, status doctor.Status, heading string) string {
	var lines string
	given := map[string]bool{"": true}
	for _, c := range report.Checks {
		if c.Status == status && !given[c.Advice] {
			given[c.Advice] = true
			lines += "- " + c.ID + ": " + text.Escape(c.Advice) + "\n"
		}
	}
	if lines == "" {
		return ""
	}
	return heading + "\n" + lines
}

func verdictOn(t *target.Target, report doctor.Report) console.Cell {
	place := t.URL() + " in mode " + string(report.Mode)
	if report.Table != "" {
		place += ", with table " + report.Table
	}
	switch report.Verdict {
	case doctor.Failed:
		first := report.Checks[slices.IndexFunc(report.Checks, func(c doctor.Check) bool { return c.Status == doctor.Failed })]
		return console.Cell{Text: "Locks DO NOT WORK on " + place + ": " + first.Detail, Tone: console.Bad}
	case doctor.NotChecked:
		return console.Cell{Text: "No verdict on " + place + ": doctor was not allowed to try a lock.", Tone: console.Caution}
	default:
		counts := fmt.Sprintf("%s, %d not checked.", console.Count(report.Count(doctor.Warning), "warning"), report.Count(doctor.NotChecked))
		return console.Cell{Text: "Locks work on " + place + ": " + counts, Tone: tones[string(report.Verdict)]}
	}
}

// printTree prints each finding that needs attention, and then a row for each report.
func printTree(env *cli.Env, reports []treeReport) error {
	if env.JSON {
		return console.JSON(env.Console, reports)
	}
	if len(reports) == 0 {
		return nil
	}
	out, rows := "", [][]console.Cell{console.Cells("BUCKET", "TABLE", "MODE", "VERDICT", "DIRECTORY")}
	for _, r := range reports {
		rows = append(rows, append(console.Cells(r.Bucket, cmp.Or(r.Table, "-"), string(r.Mode)), statusCell(r.Verdict), console.Cell{Text: text.AndMore(r.Dirs)}))
		if findings := findingsOf(r.Report); findings != "" {
			out += text.Escape(cli.Whose(r.target)) + ":\n" + findings + "\n"
		}
	}
	return env.Console.Print(out + env.Console.Table(rows))
}

func findingsOf(report doctor.Report) (lines string) {
	given := map[string]bool{"": true}
	for _, c := range report.Checks {
		if c.Status != doctor.Warning && c.Status != doctor.Failed && given[c.Advice] {
			continue
		}
		lines += "- " + c.ID + " (" + statusCell(c.Status).Text + "): " + text.Escape(c.Detail) + "\n"
		if !given[c.Advice] {
			given[c.Advice] = true
			lines += "  " + text.Escape(c.Advice) + "\n"
		}
	}
	return lines
}
