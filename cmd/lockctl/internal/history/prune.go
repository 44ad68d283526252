package history

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/statelock/statelock/cmd/lockctl/internal/cli"
	"github.com/statelock/statelock/cmd/lockctl/internal/console"
	"github.com/statelock/statelock/cmd/lockctl/internal/target"
	"github.com/statelock/statelock/internal/engine"
	"github.com/statelock/statelock/internal/ops/history"
	"github.com/statelock/statelock/internal/ops/scope"
	"github.com/statelock/statelock/internal/store/s3store"
)

// A batch is what is old in one target's scope.
type batch struct {
	bucket  *s3store.Bucket
	objects []history.Object
}

func runPrune(ctx context.Context, o *options) error {
	cutoff := time.Now().Add(-o.olderThan)
	batches, incomplete, err := eachTarget(ctx, o, func(t *target.Target, b *engine.Backend, scanned func(n int)) (batch, error) {
		found := batch{bucket: b.Bucket()}
		err := t.ListScope(func(in scope.Scope) (err error) {
			found.objects, err = history.FindOld(ctx, found.bucket, scopeOf(in), cutoff, scanned)
			return err
		})
		if len(found.objects) == 0 && (err == nil || errors.Is(err, s3store.ErrNoVersions)) {
			err = o.explainEmptyScope(ctx, t, b)
		}
		return found, err
	})
	if err != nil {
		return err
	}
	batches = slices.DeleteFunc(batches, func(b batch) bool { return len(b.objects) == 0 })
	slices.SortFunc(batches, func(a, b batch) int {
		return cmp.Or(cmp.Compare(a.bucket.Name(), b.bucket.Name()), cmp.Compare(a.objects[0].Key, b.objects[0].Key))
	})
	if o.dryRun || !o.yes {
		planned := prune(ctx, o.Console, batches, true)
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		if o.dryRun || planned.total().Removed == 0 {
			planned.dryRun = o.dryRun
			return cmp.Or(planned.print(ctx, o.Env), incomplete)
		}
		o.Console.Aside(planned.table(o.Console) + "\n")
		question := "The history that they record is lost for good. Remove " + console.Count(planned.total().Removed, "old version") + "?"
		if err := o.Console.Confirm(ctx, false, question); err != nil {
			return err
		}
	}
	return cmp.Or(prune(ctx, o.Console, batches, false).print(ctx, o.Env), incomplete)
}

// prune goes through the batches, and sums up each state's objects.
func prune(ctx context.Context, c *console.Console, batches []batch, dryRun bool) report {
	total := 0
	for _, b := range batches {
		for _, object := range b.objects {
			total += len(object.Old)
		}
	}
	progress := c.Progress("Old versions", total)
	defer progress.Done()
	r := report{dryRun: dryRun, states: []pruned{}}
	for _, b := range batches {
		pruner := history.Pruner{Bucket: b.bucket, Retry: b.bucket.Retry(), DryRun: dryRun, Done: progress.Add}
		for i, tally := range pruner.Prune(ctx, b.objects) {
			r.add(b.bucket.Name(), b.objects[i].State, tally)
		}
	}
	return r
}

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
