// Package history is the command that shows who held a state, and prunes that record.
package history

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/statelock/statelock/cmd/lockctl/internal/cli"
	"github.com/statelock/statelock/cmd/lockctl/internal/target"
	"github.com/statelock/statelock/internal/engine"
	"github.com/statelock/statelock/internal/ops/history"
	"github.com/statelock/statelock/internal/protocol"
	"github.com/statelock/statelock/internal/store/s3store"
)

const defaultLimit = 20

type options struct {
	*cli.Env
	args  []string
	since time.Duration
	limit int

	prune       bool
	olderThan   time.Duration
	tree        target.TreeFlags
	yes, dryRun bool
}

// NewCommand returns lockctl history.
func NewCommand(env *cli.Env) *cobra.Command {
	o := &options{Env: env}
	cmd := cli.WithTarget(&cobra.Command{
		Use:   "history [TARGET]",
		Short: "Show who held a state, and which versions they wrote",
		Long: `Show who held a state, newest first: Terraform's own runs too. Each hold has its
job, its times, how it ended, and the versions of the state that it wrote. This is
read from the bucket's versions, so it needs versioning and lockfiles.

With --prune, remove the old versions of lockfiles, and so that part of the
history. It also takes a PREFIX or -r. It never removes a held lock or a version
of a state, and is safe beside running clients.`,
		Example: `  lockctl history
  lockctl history s3://tfstate/app/terraform.tfstate --since 7d --json
  lockctl history s3://tfstate --prune --older-than 90d --dry-run`,
		RunE: func(cmd *cobra.Command, args []string) error {
			o.args = args
			if err := o.check(cmd.Flags().Changed); err != nil {
				return err
			}
			if o.prune {
				return runPrune(cmd.Context(), o)
			}
			return run(cmd.Context(), o)
		},
	})
	f := cmd.Flags()
	f.Var((*cli.Duration)(&o.since), "since", "show the holds of this last stretch of time, such as 2h or 7d")
	f.IntVar(&o.limit, "limit", 0, fmt.Sprintf("show at most `N` rows, or all for 0 (default: %d, or all with --since)", defaultLimit))
	f.BoolVar(&o.prune, "prune", false, "remove old versions of lockfiles")
	f.Var((*cli.Duration)(&o.olderThan), "older-than", "with --prune: remove what is older than this, such as 90d")
	f.BoolVar(&o.dryRun, "dry-run", false, "with --prune: show what would be removed")
	f.BoolVarP(&o.yes, "yes", "y", false, "with --prune: do not ask")
	cli.AddRecursiveFlag(cmd, &o.tree)
	cli.AddScanFlags(cmd, &o.tree)
	cmd.MarkFlagsMutuallyExclusive("prune", "since")
	cmd.MarkFlagsMutuallyExclusive("prune", "limit")
	return cmd
}

// check refuses flags that would have no effect, and fills in the default limit.
func (o *options) check(given func(flag string) bool) error {
	pruneOnly := []string{"older-than", "dry-run", "yes", "recursive"}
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
	t, err := o.Resolve(ctx, o.args)
	if err != nil {
		return err
	}
	s, err := o.OpenState(ctx, t)
	if err != nil {
		return err
	}
	defer s.Close()
	query := history.Query{Limit: o.limit}
	if o.since > 0 {
		query.Since = time.Now().Add(-o.since)
	}
	versioning := make(chan s3store.Versioning, 1)
	go func() {
		status, _ := s.Bucket().Versioning(ctx) // Without it, the versions themselves give a sign.
		versioning <- status
	}()
	log, err := history.Read(ctx, s.Bucket(), t.Key, query)
	if errors.Is(err, s3store.ErrNoVersions) {
		return cli.AdvisedError{
			Err:    fmt.Errorf("who held %s cannot be known: %w", t.URL(), err),
			Advice: "A history needs a bucket with versioning. For the present holder: " + t.Command("show"),
		}
	} else if err != nil {
		return err
	}
	if err := printLog(o.Env, log.Rows); err != nil {
		return err
	}
	warnOfGaps(o.Env, t, log, <-versioning)
	advise(ctx, o.Env, t, s, log)
	return nil
}

// warnOfGaps says what the history cannot show, and how to get it from now on.
func warnOfGaps(env *cli.Env, t *target.Target, log history.Log, versioning s3store.Versioning) {
	if versioning == "" && log.Unversioned {
		versioning = "off or suspended"
	}
	if versioning != "" && versioning != s3store.VersioningEnabled {
		env.Console.Warn(fmt.Sprintf("the bucket's versioning is %s, so past holders and past states are not kept; to keep them from now on: "+
			"aws s3api put-bucket-versioning --bucket %s --versioning-configuration Status=Enabled", versioning, t.Config.Bucket))
	}
	if t.Mode == protocol.ModeDynamoDB {
		env.Console.Warn("a table keeps no history, so who held this state and who wrote each version cannot be known; " +
			"to record that from now on, add use_lockfile = true to the backend")
	}
	if log.NotesErr != nil {
		env.Console.Warn("a lock that was broken may show as released, since the notes could not be read: " + log.NotesErr.Error())
	}
}

// advise explains an empty or a shortened history, and tells people how to use a version.
func advise(ctx context.Context, env *cli.Env, t *target.Target, s *engine.Backend, log history.Log) {
	switch {
	case log.More && len(log.Rows) == 0:
		env.Console.Say("nothing happened in that time; there is older history")
	case len(log.Rows) == 0:
		env.Console.Say(t.URL() + " has no history")
		env.WarnIfMissing(t, t.FindState(ctx, s))
	case env.JSON:
	case log.More:
		env.Console.Say("there is older history; --limit 0 shows all")
	}
	if version := beforeLastChange(log.Rows); version != "" && !env.JSON {
		env.Console.Aside("To go back to before the last change: " + t.Command("restore", "--version", version) + "\n")
		if t.CheckLockIsKnown() != nil {
			env.Console.Aside("Add --table TABLE if the state's backend has a dynamodb_table, and --mode s3 if it has none.\n")
		}
	}
}

// beforeLastChange returns the ID of the version that the newest writer replaced, or "" if the rows do not show it.
func beforeLastChange(rows []history.Row) string {
	writers := slices.DeleteFunc(slices.Clone(rows), func(r history.Row) bool { return len(r.Writes) == 0 })
	if len(writers) < 2 || writers[1].Writes[0].Marker {
		return ""
	}
	return writers[1].Writes[0].ID
}
