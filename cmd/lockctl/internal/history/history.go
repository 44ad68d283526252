// Package history is the command that shows who held a state, and prunes that record.
package history

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/statelock/statelock/cmd/lockctl/internal/cli"
	"github.com/statelock/statelock/cmd/lockctl/internal/target"
	"github.com/statelock/statelock/internal/engine"
	"github.com/statelock/statelock/internal/ops/history"
	"github.com/statelock/statelock/internal/ops/scope"
	"github.com/statelock/statelock/internal/protocol"
)

const defaultLimit = 20

type options struct {
	*cli.Env
	args    []string
	since   time.Duration
	limit   int
	changes bool
	tree    target.TreeFlags

	prune       bool
	olderThan   time.Duration
	yes, dryRun bool
}

// NewCommand returns lockctl history.
func NewCommand(env *cli.Env) *cobra.Command { return newCommand(env, run) }

func newCommand(env *cli.Env, run func(context.Context, *options) error) *cobra.Command {
	o := &options{Env: env}
	cmd := cli.WithTarget(&cobra.Command{
		Use:   "history [TARGET | PREFIX | -r DIR]",
		Short: "Show who held a state or many, and what they changed",
		Long: `Show who held a state, newest first: Terraform's own runs too. Each hold has its
job, its times, how it ended, and the versions of the state that it wrote. A PREFIX
or -r gives one timeline of all their states. This is read from the bucket's
versions, so it needs versioning and lockfiles.

With --prune, remove the old versions of lockfiles, and so that part of the
history. It never removes a held lock or a version of a state, and is safe beside
running clients.`,
		Example: `  lockctl history
  lockctl history -r production --since 1d --changes
  lockctl history s3://tfstate/app/terraform.tfstate --since 7d --json
  lockctl history s3://tfstate --prune --older-than 90d --dry-run`,
		RunE: func(cmd *cobra.Command, args []string) error {
			o.args = args
			if err := o.check(cmd.Flags().Changed); err != nil {
				return err
			}
			return run(cmd.Context(), o)
		},
	})
	f := cmd.Flags()
	f.Var((*cli.Duration)(&o.since), "since", "show the holds of this last stretch of time, such as 2h or 7d")
	f.IntVar(&o.limit, "limit", 0, fmt.Sprintf("show at most `N` rows, or all for 0 (default: %d, or all with --since)", defaultLimit))
	f.BoolVar(&o.changes, "changes", false, "list the addresses of the resources that each run added, removed and changed")
	f.BoolVar(&o.prune, "prune", false, "remove old versions of lockfiles")
	f.Var((*cli.Duration)(&o.olderThan), "older-than", "with --prune: remove what is older than this, such as 90d")
	f.BoolVar(&o.dryRun, "dry-run", false, "with --prune: show what would be removed")
	f.BoolVarP(&o.yes, "yes", "y", false, "with --prune: do not ask")
	cli.AddRecursiveFlag(cmd, &o.tree)
	cli.AddScanFlags(cmd, &o.tree)
	cmd.MarkFlagsMutuallyExclusive("prune", "since")
	cmd.MarkFlagsMutuallyExclusive("prune", "limit")
	cmd.MarkFlagsMutuallyExclusive("prune", "changes")
	return cmd
}

// check refuses flags that would have no effect, and fills in the default limit.
func (o *options) check(given func(flag string) bool) error {
	pruneOnly := []string{"older-than", "dry-run", "yes"}
	switch i := slices.IndexFunc(pruneOnly, given); {
	case !o.prune && i >= 0:
		return target.Usage("--" + pruneOnly[i] + " needs --prune")
	case o.prune && !given("older-than"):
		return target.Usage("--prune needs --older-than, such as --older-than 90d")
	case o.limit < 0:
		return target.Usage("--limit is negative; give 0 for all rows")
	case given("since") && o.since == 0:
		return target.Usage("--since must be above 0; for all rows, give --limit 0")
	case !given("limit") && !given("since"):
		o.limit = defaultLimit
	}
	return nil
}

func run(ctx context.Context, o *options) error {
	if o.prune {
		return runPrune(ctx, o)
	}
	return runTimeline(ctx, o)
}

// eachTarget opens the bucket of the command's target, or of each of the tree's, and calls do, for several
// at once. It returns the results of the calls that succeeded. A tree is worked on as far as it can be: what
// was left out is printed, and incomplete is then the command's error.
func eachTarget[Result any](ctx context.Context, o *options,
	do func(t *target.Target, b *engine.Backend, scanned func(n int)) (Result, error),
) (results []Result, incomplete, err error) {
	var (
		one  *target.Target
		tree *target.Tree
	)
	if o.tree.Given() {
		tree, err = o.ResolveBackends(ctx, o.tree)
	} else {
		one, err = o.Resolve(ctx, o.args)
	}
	if err != nil {
		return nil, nil, err
	}
	progress := o.Console.Progress("Versions scanned", 0)
	defer progress.Done()
	var mu sync.Mutex
	visit := func(_ int, t *target.Target) error {
		// Whatever the backend says, only the bucket has versions.
		b, err := t.OpenIn(ctx, protocol.ModeS3, o.Console.Logger())
		if err != nil {
			return err
		}
		defer b.Close() // This only frees idle connections, so the bucket stays usable.
		result, err := do(t, b, progress.Add)
		if err == nil {
			mu.Lock()
			defer mu.Unlock()
			results = append(results, result)
		}
		return err
	}
	if one != nil {
		err = visit(0, one)
		return results, nil, err
	}
	outcomes := o.EachTarget(ctx, tree, visit)
	progress.Done()
	return results, o.TreeError(ctx, tree, outcomes), context.Cause(ctx)
}

func scopeOf(s scope.Scope) history.Scope {
	return history.Scope{Prefixes: s.Prefixes, Contains: s.Contains, Only: s.Only}
}

// explainEmptyScope looks for a typo in a target that gave no result. A tree's keys come from its files, so it skips those.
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
