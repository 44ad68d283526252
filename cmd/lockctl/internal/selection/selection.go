// Package selection finds the locks that a target and some filters name. Both list and
// bulk unlock use it, so that one shows whatever the other would remove.
package selection

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/statelock/statelock/cmd/lockctl/internal/cli"
	"github.com/statelock/statelock/cmd/lockctl/internal/console"
	"github.com/statelock/statelock/cmd/lockctl/internal/target"
	"github.com/statelock/statelock/cmd/lockctl/internal/view"
	"github.com/statelock/statelock/internal/engine"
	"github.com/statelock/statelock/internal/ops/scope"
	"github.com/statelock/statelock/internal/ops/sweep"
	"github.com/statelock/statelock/internal/record"
	"github.com/statelock/statelock/internal/text"
	"github.com/statelock/statelock/internal/tf/tfdir"
	"github.com/statelock/statelock/lock"
)

// FilterFlags are the names of the filters.
var FilterFlags = []string{"older-than", "who", "expired"}

// Options say which locks to select, besides the target.
type Options struct {
	Tree target.TreeFlags
	// ID selects the locks that have it, live or not. It takes the place of the filters.
	ID string
	// ToRemove leaves out the live leases that the filters match, and looks for no recovery copies.
	ToRemove bool

	filter sweep.Filter
	cmd    *cobra.Command
}

// AddFlags gives cmd the filters, and -r with the flags that go with it.
func (o *Options) AddFlags(cmd *cobra.Command) {
	o.cmd = cmd
	f := cmd.Flags()
	f.Var((*cli.Duration)(&o.filter.OlderThan), "older-than", "filter: locks taken longer ago than this, such as 2h or 7d")
	f.StringVar(&o.filter.Who, "who", "", "filter: holders that match this `GLOB`")
	f.BoolVar(&o.filter.Expired, "expired", false, "filter: leases that their holder has stopped renewing")
	cli.AddRecursiveFlag(cmd, &o.Tree)
	cli.AddScanFlags(cmd, &o.Tree)
}

// Filtered reports whether a filter or an ID was given.
func (o *Options) Filtered() bool {
	return o.ID != "" || slices.ContainsFunc(FilterFlags, o.cmd.Flags().Changed)
}

// A Selection is the locks that were found. With a filter it has no seal.
type Selection struct {
	// Locks is sorted by bucket and key.
	Locks []sweep.Lock
	// WholeTable is set if the locks are a table's, of every bucket.
	WholeTable bool
	// Unrecovered has the states for which a recovery copy waits, whatever the filters.
	Unrecovered []Unrecovered
	// CopiesErr is why some of those may be missing. A role that may not list the bucket gives none.
	CopiesErr error

	env        *cli.Env
	withCopies bool
	lookedIn   string
	// target is set if one target was named, and tree if -r was given.
	target *target.Target
	tree   *target.Tree
	// outcomes has the error of each of the tree's targets.
	outcomes []error
	// opened has nil for a target that could not be opened.
	opened []*engine.Backend
}

// Find selects the locks of -r, of the target in args, or of a whole table, and says so if there
// are none. It never writes. The caller closes the selection, and ends with its Incomplete.
func Find(ctx context.Context, env *cli.Env, args []string, o *Options) (*Selection, error) {
	if o.filter.ID = o.ID; o.Filtered() {
		if err := o.filter.Check(); err != nil {
			return nil, err
		}
	}
	s := &Selection{env: env, withCopies: !o.ToRemove}
	err := s.survey(ctx, args, o)
	found := len(s.Locks)
	if err == nil && o.Filtered() {
		err = s.narrow(ctx, o)
	}
	if err != nil {
		s.Close()
		return nil, err
	}
	if found == 0 && len(s.Unrecovered) == 0 && !o.Filtered() && !env.JSON && s.isComplete() {
		env.Console.Say("no locks (looked in " + s.lookedIn + ")")
	}
	if found == 0 && len(s.Unrecovered) == 0 && s.target != nil {
		env.WarnIfEmpty(ctx, s.target, s.opened[0])
	}
	return s, nil
}

func (s *Selection) survey(ctx context.Context, args []string, o *Options) error {
	flags := s.env.Flags
	onlyTable := len(args) == 0 && flags.Table != ""
	switch {
	case o.Tree.Given():
		return s.surveyTree(ctx, o.Tree)
	case onlyTable && !o.Filtered():
		return s.surveyTable(ctx, nil)
	}
	// In a stack's directory, filters have always meant that stack. To reach further would break other people's locks.
	t, err := s.env.Resolve(ctx, args)
	switch {
	case onlyTable && flags.Workspace == "" && errors.Is(err, tfdir.ErrNotAStack):
		return s.surveyTable(ctx, &o.filter)
	case err != nil:
		return err
	case onlyTable:
		s.env.Console.Say("this directory has a backend, so only its states are searched; for the whole table, run this outside any stack")
	case t.Dir == "" && t.Key != "" && !o.Filtered():
		prefix := text.Command(strings.TrimSuffix(text.Trim(t.URL()), "/") + "/")
		return target.Usage(`list takes a prefix, which ends in "/": try ` + prefix + ", or lockctl show for one state")
	}
	return s.surveyTarget(ctx, t)
}

func (s *Selection) surveyTarget(ctx context.Context, t *target.Target) error {
	b, err := s.env.Open(ctx, t)
	if err != nil {
		return err
	}
	s.target, s.opened, s.lookedIn = t, []*engine.Backend{b}, cli.LookedIn(t)
	progress := s.env.Console.Progress("Keys scanned", 0)
	found, err := s.search(ctx, t, b, progress.Add)
	progress.Done()
	s.Locks, s.Unrecovered, s.CopiesErr = found.locks, found.unrecovered, found.copiesErr
	return err
}

// narrow keeps the locks that match the filters.
func (s *Selection) narrow(ctx context.Context, o *Options) (err error) {
	c, found, live := s.env.Console, s.Locks, 0
	s.Locks = o.filter.Match(found, time.Now())
	if o.ID == "" && (o.ToRemove || o.filter.Expired) {
		if live, err = s.dropLive(ctx); err != nil {
			return err
		}
	}
	other := slices.IndexFunc(found, func(l sweep.Lock) bool { return record.IsManual(view.Principal(l.Entry).Info) })
	switch t := s.target; {
	case o.ID != "" && len(s.Locks) == 0 && other >= 0:
		// With a mistyped ID, success would leave a freeze in place unnoticed.
		return fmt.Errorf("no lock has the ID %s: %w", o.ID, &lock.HeldError{Entry: found[other].Entry})
	case live > 0:
		c.Say("skipped " + console.Count(live, "live lease"))
	case len(found) == 0 && t != nil && t.Dir == "" && t.Key != "":
		c.Say(t.URL() + ` is free; for the states under it, end the target with "/"`)
	case len(s.Locks) == 0 && s.isComplete():
		c.Say("no lock matches, of " + console.Count(len(found), "lock") + " in " + s.lookedIn)
	}
	return nil
}

// dropLive leaves out the locks with a live lease, and counts them.
func (s *Selection) dropLive(ctx context.Context) (live int, err error) {
	if longest := sweep.WatchTime(s.Locks); longest > 0 {
		s.env.Console.Say(fmt.Sprintf("the table has no clock, so its leases are watched for up to %v", longest))
	}
	var failed map[*engine.Backend]error
	s.Locks, live, failed = sweep.Verify(ctx, s.Locks)
	for i, b := range s.opened {
		if err := failed[b]; err != nil && s.tree == nil {
			return 0, err
		} else if err != nil {
			s.outcomes[i] = err
		}
	}
	return live, nil
}

func (s *Selection) isComplete() bool {
	return s.tree == nil || len(s.tree.Unresolved) == 0 && errors.Join(s.outcomes...) == nil
}

// Incomplete prints what a tree's selection has left out, and returns an error if it has left out anything.
func (s *Selection) Incomplete(ctx context.Context) error {
	if s.tree == nil {
		return nil
	}
	return s.env.TreeError(ctx, s.tree, s.outcomes)
}

// List returns some of the selection's locks for printing, and its unrecovered states among them.
func (s *Selection) List(locks []sweep.Lock) view.List {
	list := view.List{WithBucket: s.target == nil, Now: time.Now()}
	for _, l := range locks {
		list.Items = append(list.Items, view.Item{Entry: l.Entry, Dir: l.Dir})
	}
	for _, u := range s.Unrecovered {
		i, locked := slices.BinarySearchFunc(list.Items, u.Entry, func(item view.Item, e lock.Entry) int { return scope.ByState(item.Entry, e) })
		if !locked {
			list.Items = slices.Insert(list.Items, i, u.Item)
		}
		list.Items[i].Copies = u.Copies
	}
	return list
}

// Close frees the connections.
func (s *Selection) Close() {
	for _, b := range s.opened {
		if b != nil {
			b.Close()
		}
	}
}
