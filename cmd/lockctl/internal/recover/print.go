package recovercmd

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/statelock/statelock/cmd/lockctl/internal/console"
	"github.com/statelock/statelock/internal/ops/recovery"
	"github.com/statelock/statelock/internal/text"
)

// A result is recover's JSON.
type result struct {
	Bucket string      `json:"bucket"`
	Key    string      `json:"key"`
	Runs   []runResult `json:"runs"`
	// Unfinished is set if something is left to settle or, in a dry run, would be.
	Unfinished bool `json:"unfinished"`
}

// A runResult is what became of one failed run's state.
type runResult struct {
	Copy string    `json:"copy,omitempty"`
	File string    `json:"file,omitempty"`
	Time time.Time `json:"time,omitzero"`
	Who  string    `json:"who,omitempty"`
	Info string    `json:"info,omitempty"`
	// The fields down to Serial are absent if nothing was merged.
	BaseKnown   *bool              `json:"base_known,omitempty"`
	BaseVersion string             `json:"base_version,omitempty"`
	Encrypted   bool               `json:"encrypted,omitempty"`
	Instances   []recovery.Finding `json:"instances,omitzero"`
	Outputs     []string           `json:"outputs,omitzero"`
	Serial      uint64             `json:"serial,omitempty"`
	Stored      bool               `json:"stored"`
	// Replaced is the version that was current, if the bucket keeps it.
	Replaced    string `json:"replaced,omitempty"`
	Undo        string `json:"undo,omitempty"`
	Output      string `json:"output,omitempty"`
	CopyDeleted bool   `json:"copy_deleted"`

	// changes is set if the merge changes the state.
	changes bool
}

func resultOf(from source) runResult {
	r := runResult{File: from.file, Who: from.run.Who, Info: from.run.Info, BaseVersion: from.baseVersion}
	if from.waiting != nil {
		r.Copy, r.Time = from.waiting.Key, from.waiting.Time
	}
	return r
}

func (r runResult) with(merge recovery.Merge) runResult {
	r.BaseKnown, r.Encrypted, r.Serial, r.changes = &merge.BaseKnown, merge.Encrypted, merge.Serial, merge.Content != nil
	r.Instances, r.Outputs = append([]recovery.Finding{}, merge.Findings...), append([]string{}, merge.Outputs...)
	return r
}

func (r runResult) has(action recovery.Action) bool {
	return slices.ContainsFunc(r.Instances, func(f recovery.Finding) bool { return f.Action == action })
}

// show prints what the user decides on: above the question if there is one, and otherwise as the result.
func (j *job) show(r runResult) error {
	switch report := r.text(j.Console, j.Target.URL()); {
	case !j.yes && !j.dryRun:
		j.Console.Aside(report + "\n")
	case !j.JSON:
		return j.Console.Print(report)
	}
	return nil
}

func (r runResult) text(c *console.Console, stateURL string) string {
	var rows [][]console.Cell
	row := func(label, value string, wanted bool) {
		if wanted {
			rows = append(rows, console.Cells(label, value))
		}
	}
	row("State:", stateURL, true)
	row("File:", r.File, r.File != "")
	row("Copy:", r.Copy, r.Copy != "")
	row("Kept:", r.Time.Format(time.DateTime)+" UTC by "+cmp.Or(r.Who, "someone unknown"), r.Copy != "")
	row("Job:", r.Info, r.Info != "")
	if r.BaseKnown != nil {
		row("Base:", "version "+r.BaseVersion, r.BaseVersion != "")
		row("Base:", "not known, so objects are only added", !*r.BaseKnown && !r.Encrypted)
		row("Result:", fmt.Sprint("serial ", r.Serial), r.changes && !r.Encrypted)
		row("Result:", "the failed run's whole state, which is encrypted", r.changes && r.Encrypted)
		row("Result:", "no change to the state", !r.changes)
	}
	var out strings.Builder
	out.WriteString(c.Table(rows))
	for _, i := range r.Instances {
		fmt.Fprintf(&out, "  %-9s  %s\n", i.Action, text.Escape(i.Address+detailOf(i)))
	}
	for _, name := range r.Outputs {
		fmt.Fprintf(&out, "  %-9s  %s\n", "output", text.Escape(name))
	}
	return out.String()
}

func detailOf(i recovery.Finding) string {
	var parts []string
	part := func(label, value string) {
		if value != "" {
			parts = append(parts, label+value)
		}
	}
	part("stored as ", i.StoredAddress)
	part("the failed run's ID: ", i.ID)
	part("stored ID: ", i.StoredID)
	if i.Action == recovery.Skip {
		parts = append(parts, "the stored state has its own record of this object")
	}
	part("", i.Reason)
	if len(parts) == 0 {
		return ""
	}
	return " (" + strings.Join(parts, "; ") + ")"
}

// sayWhatIsNext names the commands that settle what a merge leaves.
func (j *job) sayWhatIsNext(r runResult, from source) {
	next := func(sentence string, flags ...string) {
		j.Console.Aside(text.Escape(sentence+j.Target.Command("recover", flags...)) + "\n")
	}
	if r.CopyDeleted {
		j.Console.Say("recovered, and deleted the copy")
	}
	if r.has(recovery.Depose) && r.Stored {
		j.Console.Say("the next apply destroys the deposed objects; read its plan first, and plan once more after it")
	}
	if r.has(recovery.Duplicate) {
		flags := []string{"--depose"}
		if from.file != "" {
			flags = append(flags, "--file", from.file)
		}
		next("Both objects of a duplicate exist. To have the next apply destroy the failed run's: ", flags...)
	}
	switch {
	case !r.has(recovery.Undecided):
	case from.waiting != nil:
		next("What is undecided needs settling by hand. First take the copy out of the bucket, since it stops wrapped commands: ",
			"--output", "failed.tfstate", "--discard")
	default:
		j.Console.Aside("What is undecided needs settling by hand, so keep the file.\n")
	}
}
