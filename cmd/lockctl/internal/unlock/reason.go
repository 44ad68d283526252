package unlock

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/statelock/statelock/cmd/lockctl/internal/view"
	"github.com/statelock/statelock/internal/ops/history"
	"github.com/statelock/statelock/internal/ops/sweep"
	"github.com/statelock/statelock/internal/text"
	"github.com/statelock/statelock/lock"
)

// notesAtOnce is how many notes a bulk unlock stores at a time.
const notesAtOnce = 16

func addReasonFlag(cmd *cobra.Command, o *options) {
	cmd.Flags().Func("reason", "`TEXT` that lockctl history shows, with your name, as why the lock was broken", func(reason string) error {
		switch o.reason = reason; {
		case text.Trim(reason) == "":
			return errors.New("it is empty")
		case len(reason) > history.MaxReason:
			return fmt.Errorf("it has %d bytes, and the limit is %d", len(reason), history.MaxReason)
		}
		return nil
	})
}

// findGone reports which of the locks have gone since they were read, if a note is to be left.
// Breaking such a lock succeeds, and a note would then blame this user for its holder's release.
func findGone(ctx context.Context, o *options, locks []sweep.Lock) []bool {
	gone := make([]bool, len(locks))
	if o.reason == "" {
		return gone
	}
	var group errgroup.Group
	group.SetLimit(notesAtOnce)
	for i, l := range locks {
		group.Go(func() error {
			now, err := l.Backend.Locker().Inspect(ctx, l.Key)
			gone[i] = err == nil && !slices.ContainsFunc(now.Holders(), func(r lock.Record) bool {
				return slices.ContainsFunc(l.Records, func(seen lock.Record) bool { return seen.Info.ID == r.Info.ID })
			})
			return nil
		})
	}
	_ = group.Wait() // A lock that could not be read again counts as still there.
	return gone
}

// leaveNotes stores the reason, if one was given, for each lock that was not gone already and
// whose outcome is nil. The locks are removed by now, so a failure is only a warning.
func leaveNotes(ctx context.Context, o *options, locks []sweep.Lock, gone []bool, outcomes []error) {
	var group errgroup.Group
	group.SetLimit(notesAtOnce)
	for i, l := range locks {
		if o.reason == "" || outcomes[i] != nil {
			continue
		}
		if gone[i] {
			o.Console.Say("the lock of " + view.URL(l.Entry) + " had gone by then, so no note was left")
			continue
		}
		group.Go(func() error {
			if err := history.LeaveNote(ctx, l.Backend, l.Entry, o.reason); err != nil {
				o.Console.Warn(view.URL(l.Entry) + " is unlocked, but the note with the reason could not be stored: " + err.Error())
			}
			return nil
		})
	}
	_ = group.Wait() // Each failure has been printed.
}
