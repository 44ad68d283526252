package history

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/statelock/statelock/cmd/lockctl/internal/cli"
	"github.com/statelock/statelock/cmd/lockctl/internal/target"
	"github.com/statelock/statelock/internal/engine"
	"github.com/statelock/statelock/internal/ops/check/probe"
	"github.com/statelock/statelock/internal/ops/history"
	"github.com/statelock/statelock/internal/ops/scope"
	"github.com/statelock/statelock/internal/protocol"
	"github.com/statelock/statelock/internal/store/s3store"
	"github.com/statelock/statelock/internal/tf/scan"
)

// A timeline is the rows of one target, or of all of a tree's.
type timeline struct {
	rows []row
	// more is set if there are older rows.
	more bool
	// warnings say what the rows cannot show.
	warnings []string
	// state is the target, if that is one state.
	state *target.Target
}

func runTimeline(ctx context.Context, o *options) error {
	query := history.Query{Limit: o.limit}
	if o.since > 0 {
		query.Since = time.Now().Add(-o.since)
	}
	parts, incomplete, err := eachTarget(ctx, o, func(t *target.Target, b *engine.Backend, scanned func(n int)) (timeline, error) {
		return o.readTimeline(ctx, t, b, query, scanned)
	})
	if err != nil {
		return err
	}
	all := timeline{rows: []row{}}
	for _, part := range parts {
		all.add(part, o.limit)
	}
	return cmp.Or(all.print(o.Env, incomplete == nil), incomplete)
}

func (o *options) readTimeline(ctx context.Context, t *target.Target, b *engine.Backend, query history.Query, scanned func(n int)) (part timeline, err error) {
	versioning := make(chan s3store.Versioning, 1)
	go func() {
		status, _ := b.Bucket().Versioning(ctx) // If this fails, gapsOf goes by the versions themselves.
		versioning <- status
	}()
	var log history.Log
	if t.Key == "" {
		err = t.ListScope(func(in scope.Scope) (err error) {
			log, err = history.ReadAll(ctx, b.Bucket(), scopeOf(in), query, scanned)
			return err
		})
	} else if err = t.CheckKey(ctx, b); err == nil {
		part.state = t
		log, err = history.Read(ctx, b.Bucket(), t.Key, query)
	}
	if errors.Is(err, s3store.ErrNoVersions) {
		return part, cli.AdvisedError{
			Err:    fmt.Errorf("who held %s cannot be known: %w", t.URL(), err),
			Advice: "A history needs a bucket with versioning. For the present holders: " + t.Command("list"),
		}
	}
	if err == nil {
		err = history.FindEffects(ctx, b.Bucket(), log.Rows, o.changes)
	}
	if err == nil && len(log.Rows) == 0 && !log.More {
		err = o.explainEmptyScope(ctx, t, b)
	}
	if err != nil {
		return part, err
	}
	part.more, part.warnings = log.More, gapsOf(t, b.Bucket(), log, <-versioning)
	for _, r := range log.Rows {
		out := rowOf(t.Config.Bucket, r)
		if o.tree.Given() {
			out.Dir = t.Scope().Declaring(r.Key)[0].Dir
		}
		part.rows = append(part.rows, out)
	}
	return part, nil
}

// gapsOf says what the history cannot show, and how to get it from now on.
func gapsOf(t *target.Target, b *s3store.Bucket, log history.Log, versioning s3store.Versioning) (warnings []string) {
	if versioning == "" && log.Unversioned {
		versioning = "off or suspended"
	}
	if versioning != "" && versioning != s3store.VersioningEnabled {
		warnings = append(warnings, "the bucket's versioning is "+string(versioning)+", so past holders and past states are not kept; to keep them from now on: "+
			probe.VersioningCommand(b))
	}
	tableOnly := func(d scan.Declaration) bool { return t.ModeFor(d) == protocol.ModeDynamoDB }
	if t.Mode == protocol.ModeDynamoDB || slices.ContainsFunc(t.Declarations, tableOnly) {
		warnings = append(warnings, "a table keeps no history, so who held a state that is locked only there, and who wrote each version, cannot be known; "+
			"to record that from now on, add use_lockfile = true to the backend")
	}
	if log.NotesErr != nil {
		warnings = append(warnings, "a lock that was broken may show as released, since the notes could not be read: "+log.NotesErr.Error())
	}
	return warnings
}

// add merges a target's timeline into l, and keeps the newest rows unless limit is zero.
func (l *timeline) add(part timeline, limit int) {
	// Two backends with different credentials may declare one state.
	known := map[[2]string]bool{}
	for _, r := range l.rows {
		known[[2]string{r.Bucket, r.Key}] = true
	}
	l.rows = append(l.rows, slices.DeleteFunc(part.rows, func(r row) bool { return known[[2]string{r.Bucket, r.Key}] })...)
	slices.SortStableFunc(l.rows, func(a, b row) int {
		return cmp.Or(b.started.Compare(a.started), cmp.Compare(a.Bucket, b.Bucket), cmp.Compare(a.Key, b.Key))
	})
	l.more, l.state, l.warnings = l.more || part.more, part.state, append(l.warnings, part.warnings...)
	if limit > 0 && len(l.rows) > limit {
		l.rows, l.more = l.rows[:limit], true
	}
}

// print also explains an empty or a shortened history, and tells people how to use a version.
// It does not claim that nothing happened unless the timeline is complete.
func (l timeline) print(env *cli.Env, complete bool) error {
	if err := printRows(env, l.rows, l.state == nil); err != nil {
		return err
	}
	for _, warning := range slices.Compact(slices.Sorted(slices.Values(l.warnings))) {
		env.Console.Warn(warning)
	}
	switch {
	case !complete:
	case len(l.rows) == 0 && l.more:
		env.Console.Say("nothing happened in that time; there is older history")
	case len(l.rows) == 0 && l.state != nil:
		env.Console.Say(l.state.URL() + " has no history")
	case len(l.rows) == 0:
		env.Console.Say("there is no history")
	case l.more && !env.JSON:
		env.Console.Say("there is older history; --limit 0 shows all")
	}
	if version := beforeLastChange(l.rows); version != "" && l.state != nil && !env.JSON {
		env.Console.Aside("To go back to before the last change: " + l.state.Command("restore", "--version", version) + "\n")
		if l.state.CheckLockIsKnown() != nil {
			env.Console.Aside("Add --table TABLE if the state's backend has a dynamodb_table, and --mode s3 if it has none.\n")
		}
	}
	return nil
}

// beforeLastChange returns the ID of the version that the last row to change the state found
// there, or "" if the rows do not show it.
func beforeLastChange(rows []row) string {
	passedChange := false
	for _, r := range rows {
		if passedChange && len(r.Versions) > 0 {
			if r.Versions[0].Deleted {
				return ""
			}
			return r.Versions[0].ID
		}
		passedChange = passedChange || slices.ContainsFunc(r.Versions, func(v version) bool { return !v.SerialOnly })
	}
	return ""
}
