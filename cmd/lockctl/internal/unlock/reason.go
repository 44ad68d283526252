package unlock

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/statelock/statelock/cmd/lockctl/internal/view"
	"github.com/statelock/statelock/internal/ops/history"
	"github.com/statelock/statelock/internal/ops/sweep"
	"github.com/statelock/statelock/internal/parallel"
	"github.com/statelock/statelock/internal/text"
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

// leaveNotes stores the reason, if one was given, for each lock that this command removed.
// A note for one that had gone already would blame this user for its holder's release. The locks
// are removed by now, so a failure is only a warning.
func leaveNotes(ctx context.Context, o *options, locks []sweep.Lock, outcomes []sweep.Outcome) {
	if o.reason == "" {
		return
	}
	parallel.Each(notesAtOnce, locks, func(i int, l sweep.Lock) error {
		switch {
		case outcomes[i].Err != nil:
		case !outcomes[i].Removed:
			o.Console.Say("the lock of " + view.URL(l.Entry) + " had gone by then, so no note was left")
		default:
			if err := history.LeaveNote(ctx, l.Backend.Bucket(), l.Entry, o.reason); err != nil {
				o.Console.Warn(view.URL(l.Entry) + " is unlocked, but the note with the reason could not be stored: " + err.Error())
			}
		}
		return nil
	})
}
