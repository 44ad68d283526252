package history

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/statelock/statelock/cmd/lockctl/internal/console"
	"github.com/statelock/statelock/cmd/lockctl/internal/target"
	"github.com/statelock/statelock/internal/engine"
	"github.com/statelock/statelock/internal/ops/history"
	"github.com/statelock/statelock/internal/store/s3store"
)

// A batch is what is old in one target's scope.
type batch struct {
	bucket  *s3store.Bucket
	objects []history.Object
}

func runPrune(ctx context.Context, o *options) error {
	var (
		mu      sync.Mutex
		batches []batch
	)
	cutoff := time.Now().Add(-o.olderThan)
	incomplete, err := o.eachTarget(ctx, func(t *target.Target, b *engine.Backend, scanned func(n int)) error {
		found := batch{bucket: b.Bucket()}
		err := inScope(t, func(in history.Scope) (err error) {
			found.objects, err = history.FindOld(ctx, found.bucket, in, cutoff, scanned)
			return err
		})
		switch {
		case err != nil && !errors.Is(err, s3store.ErrNoVersions):
			return err
		case len(found.objects) == 0:
			return o.explainEmptyScope(ctx, t, b)
		}
		mu.Lock()
		defer mu.Unlock()
		batches = append(batches, found)
		return nil
	})
	if err != nil {
		return err
	}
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

// explainEmptyScope looks for a mistake in a target that gave no result. A tree's keys were not typed.
func (o *options) explainEmptyScope(ctx context.Context, t *target.Target, b *engine.Backend) error {
	if o.tree.Given() {
		return nil
	}
	err := t.CheckScope(ctx, b, nil)
	if err == nil {
		o.WarnIfEmpty(ctx, t, b)
	}
	return err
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
