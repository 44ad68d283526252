package restore

import (
	"fmt"
	"strings"
	"time"

	"github.com/statelock/statelock/cmd/lockctl/internal/cli"
	"github.com/statelock/statelock/cmd/lockctl/internal/console"
	"github.com/statelock/statelock/cmd/lockctl/internal/target"
	"github.com/statelock/statelock/internal/ops/history"
	"github.com/statelock/statelock/internal/text"
)

// A result is restore's JSON.
type result struct {
	Bucket        string    `json:"bucket"`
	Key           string    `json:"key"`
	Version       string    `json:"version"`
	Time          time.Time `json:"time"`
	VersionSerial uint64    `json:"version_serial"`
	// CurrentSerial is absent if there was no state.
	CurrentSerial *uint64 `json:"current_serial,omitempty"`
	NewSerial     uint64  `json:"new_serial"`
	// Changes is absent if the resources cannot be compared.
	*history.Changes
	// Replaced is the version that was current, if the bucket keeps it.
	Replaced string `json:"replaced,omitempty"`
	Restored bool   `json:"restored"`
	Undo     string `json:"undo,omitempty"`
}

func resultOf(t *target.Target, plan history.Restoration) result {
	r := result{
		Bucket: t.Config.Bucket, Key: t.Key, Version: plan.Wanted.ID, Time: plan.Wanted.Modified.UTC().Truncate(time.Second),
		VersionSerial: plan.Wanted.Serial, NewSerial: plan.Serial, Changes: plan.Changes,
	}
	if plan.Current != nil {
		r.CurrentSerial = &plan.Current.Serial
	}
	return r
}

func (r result) print(env *cli.Env) error {
	if env.JSON {
		return console.JSON(env.Console, r)
	}
	return env.Console.Print(r.text(env.Console) + r.undoLine())
}

// text is what the user decides on.
func (r result) text(c *console.Console) string {
	now, resources := "no state", "not known"
	if r.CurrentSerial != nil {
		now = fmt.Sprint("serial ", *r.CurrentSerial)
	}
	var addresses []string
	if r.Changes != nil {
		addresses = r.Lines("  ")
		resources = fmt.Sprintf("%d come back, %d go, %d change", len(r.Added), len(r.Removed), len(r.Changed))
	}
	var out strings.Builder
	out.WriteString(c.Table([][]console.Cell{
		console.Cells("State:", "s3://"+r.Bucket+"/"+r.Key),
		console.Cells("Current:", now),
		console.Cells("Version:", fmt.Sprintf("%s, serial %d, written %s UTC", r.Version, r.VersionSerial, r.Time.Format(time.DateTime))),
		console.Cells("Stored as:", fmt.Sprint("serial ", r.NewSerial)),
		console.Cells("Resources:", resources),
	}))
	for _, line := range addresses {
		out.WriteString(text.Escape(line) + "\n")
	}
	return out.String()
}

func (r result) undoLine() string {
	if r.Undo == "" {
		return ""
	}
	return "To undo: " + r.Undo + "\n"
}
