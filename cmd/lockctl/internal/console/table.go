package console

import (
	"fmt"
	"strings"

	"github.com/statelock/statelock/internal/text"
)

// A Tone is a colour with a meaning.
type Tone string

// The tones, as their terminal codes.
const (
	Plain   Tone = ""
	Good    Tone = "32"
	Caution Tone = "33"
	Bad     Tone = "31"
)

// A Cell is unescaped text for a table.
type Cell struct {
	Text string
	Tone Tone
}

// Cells returns a row with no colour.
func Cells(texts ...string) []Cell {
	row := make([]Cell, len(texts))
	for i, t := range texts {
		row[i].Text = t
	}
	return row
}

// WidestAligned is the widest that a column grows. A wider cell pushes the rest of its
// own row to the right, and leaves the other rows alone.
const WidestAligned = 72

const columnGap = 2

// columnWidths leaves out the cells that are too wide to align.
func columnWidths(rows [][]Cell) (widths []int) {
	for _, row := range rows {
		for i, cell := range row {
			if i == len(widths) {
				widths = append(widths, 0)
			}
			if width := Width(cell.Text); width <= WidestAligned {
				widths[i] = max(widths[i], width)
			}
		}
	}
	return widths
}

// TableWidth returns the columns that Table needs for the rows.
func TableWidth(rows [][]Cell) (widest int) {
	widths := columnWidths(rows)
	for _, row := range rows {
		line := -columnGap
		for i, cell := range row {
			line += max(widths[i], Width(cell.Text)) + columnGap
		}
		widest = max(widest, line)
	}
	return widest
}

// Table returns the rows escaped and aligned, in colour if standard output takes it.
func (c *Console) Table(rows [][]Cell) string {
	widths := columnWidths(rows)
	var out strings.Builder
	for _, row := range rows {
		var line strings.Builder
		for i, cell := range row {
			escaped := text.Escape(cell.Text)
			padding := max(0, widths[i]-Width(cell.Text)) + columnGap
			if cell.Tone != Plain && c.OutColumns > 0 && !c.Dumb && !c.NoColour {
				escaped = "\x1b[" + string(cell.Tone) + "m" + escaped + "\x1b[0m"
			}
			line.WriteString(escaped + strings.Repeat(" ", padding))
		}
		out.WriteString(strings.TrimRight(line.String(), " ") + "\n")
	}
	return out.String()
}

// Count returns "1 lock" or "2 locks".
func Count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
