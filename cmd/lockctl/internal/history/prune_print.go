package history

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/statelock/statelock/cmd/lockctl/internal/cli"
	"github.com/statelock/statelock/cmd/lockctl/internal/console"
	"github.com/statelock/statelock/internal/ops/history"
)

// A pruned is the JSON for one state: what became of the old versions of its lockfile, queue and note.
type pruned struct {
	Bucket   string `json:"bucket"`
	Key      string `json:"key"`
	Removed  int    `json:"removed"`
	Retained int    `json:"retained"`
	Kept     int    `json:"kept"`
	Error    string `json:"error,omitempty"`
}

// A report is what a pruning did or, in a dry run, would do.
type report struct {
	dryRun bool
	states []pruned
}

func (r *report) add(bucket, key string, t history.Tally) {
	if t == (history.Tally{}) {
		return
	}
	i := slices.IndexFunc(r.states, func(p pruned) bool { return p.Key == key && p.Bucket == bucket })
	if i < 0 {
		i, r.states = len(r.states), append(r.states, pruned{Bucket: bucket, Key: key})
	}
	p := &r.states[i]
	p.Removed, p.Retained, p.Kept = p.Removed+t.Removed, p.Retained+t.Retained, p.Kept+t.Kept
	if t.Err != nil {
		p.Error = t.Err.Error()
	}
}

func (r report) total() (sum history.Tally) {
	for _, p := range r.states {
		sum.Removed, sum.Retained, sum.Kept = sum.Removed+p.Removed, sum.Retained+p.Retained, sum.Kept+p.Kept
	}
	return sum
}

func (r report) table(c *console.Console) string {
	if len(r.states) == 0 {
		return ""
	}
	rows := [][]console.Cell{console.Cells("STATE", "REMOVED", "RETAINED", "KEPT")}
	if r.dryRun {
		rows[0][1].Text = "TO REMOVE"
	}
	for _, p := range r.states {
		rows = append(rows, console.Cells("s3://"+p.Bucket+"/"+p.Key, strconv.Itoa(p.Removed), strconv.Itoa(p.Retained), strconv.Itoa(p.Kept)))
	}
	return c.Table(rows)
}

// print returns the command's error. Object Lock's refusals are none: the bucket is meant to refuse.
func (r report) print(ctx context.Context, env *cli.Env) (err error) {
	c, total := env.Console, r.total()
	if env.JSON {
		err = console.JSON(c, r.states)
	} else {
		err = c.Print(r.table(c))
	}
	if count := console.Count(total.Removed, "old version"); r.dryRun {
		c.Say("dry run: " + count + " would be removed")
	} else {
		c.Say("removed " + count)
	}
	if total.Retained > 0 {
		c.Warn("Object Lock refused to give up " + console.Count(total.Retained, "version") + "; prune again once their retention or legal hold has ended")
	}
	if total.Kept > 0 {
		c.Say(fmt.Sprintf("kept %d: a version that is archived or was written without versioning is not removed, nor a delete marker that hides one", total.Kept))
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	failed := slices.DeleteFunc(slices.Clone(r.states), func(p pruned) bool { return p.Error == "" })
	for _, p := range failed {
		c.Say("could not prune s3://" + p.Bucket + "/" + p.Key + ": " + p.Error)
	}
	if len(failed) > 0 {
		return errors.New(console.Count(len(failed), "state") + " could not be pruned")
	}
	return err
}
