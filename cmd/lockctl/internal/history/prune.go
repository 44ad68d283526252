package history

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/statelock/statelock/cmd/lockctl/internal/cli"
	"github.com/statelock/statelock/cmd/lockctl/internal/console"
	"github.com/statelock/statelock/cmd/lockctl/internal/target"
	"github.com/statelock/statelock/internal/engine"
	"github.com/statelock/statelock/internal/ops/history"
	"github.com/statelock/statelock/internal/protocol"
	"github.com/statelock/statelock/internal/store/s3store"
)

// A batch is what is old in one target's scope.
type batch struct {
	backend *engine.Backend
	objects []history.Object
}

func runPrune(ctx context.Context, o *options) error {
	batches, gaps, err := findBatches(ctx, o)
	for _, b := range batches {
		if b.backend != nil {
			defer b.backend.Close()
		}
	}
	if err != nil {
		return err
	}
	if o.dryRun || !o.yes {
		planned := prune(ctx, o.Console, batches, true)
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		if o.dryRun || planned.total().Removed == 0 {
			planned.dryRun = o.dryRun
			return cmp.Or(planned.print(ctx, o.Env), gaps)
		}
		o.Console.Aside(planned.table(o.Console) + "\n")
		question := "The history that they record is lost for good. Remove " + console.Count(planned.total().Removed, "old version") + "?"
		if err := o.Console.Confirm(ctx, false, question); err != nil {
			return err
		}
	}
	return cmp.Or(prune(ctx, o.Console, batches, false).print(ctx, o.Env), gaps)
}

// findBatches looks through the target, or through each of a tree's. If it could not look
// through all of a tree, it says so, and gaps is the command's error. The caller closes the backends.
func findBatches(ctx context.Context, o *options) (batches []batch, gaps, err error) {
	cutoff := time.Now().Add(-o.olderThan)
	if !o.tree.Given() {
		t, err := o.Resolve(ctx, o.args)
		if err != nil {
			return nil, nil, err
		}
		progress := o.Console.Progress("Versions scanned", 0)
		defer progress.Done()
		b, err := findBatch(ctx, o.Env, t, cutoff, progress.Add)
		if err == nil && len(b.objects) == 0 {
			if err = t.CheckScope(ctx, b.backend, nil); err == nil {
				o.WarnIfEmpty(ctx, t, b.backend)
			}
		}
		return []batch{b}, nil, err
	}
	tree, err := o.ResolveBackends(ctx, o.tree)
	if err != nil {
		return nil, nil, err
	}
	batches = make([]batch, len(tree.Targets))
	progress := o.Console.Progress("Versions scanned", 0)
	outcomes := o.EachTarget(ctx, tree, func(i int, t *target.Target) (err error) {
		batches[i], err = findBatch(ctx, o.Env, t, cutoff, progress.Add)
		return err
	})
	progress.Done()
	return batches, o.TreeError(ctx, tree, outcomes), context.Cause(ctx)
}

func findBatch(ctx context.Context, env *cli.Env, t *target.Target, cutoff time.Time, scanned func(n int)) (b batch, err error) {
	t.Mode = protocol.ModeS3 // Whatever the backend says, only the bucket has versions.
	if b.backend, err = t.Open(ctx, env.Console.Logger(slog.LevelInfo)); err != nil {
		return b, err
	}
	b.objects, err = history.FindOld(ctx, b.backend.Bucket(), t.Scope(), cutoff, scanned)
	if errors.Is(err, s3store.ErrNoVersions) {
		return b, nil
	}
	return b, err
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
		if len(b.objects) == 0 {
			continue
		}
		bucket := b.backend.Bucket()
		pruner := history.Pruner{Bucket: bucket, Retry: b.backend.Retry(), DryRun: dryRun, Done: progress.Add}
		for i, tally := range pruner.Prune(ctx, b.objects) {
			r.add(bucket.Name(), b.objects[i].State, tally)
		}
	}
	return r
}
