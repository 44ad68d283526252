package supervise

import (
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/statelock/statelock/backend"
	"github.com/statelock/statelock/backend/backendtest"
	"github.com/statelock/statelock/internal/engine/handle"
	"github.com/statelock/statelock/internal/protocol"
	"github.com/statelock/statelock/internal/record"
	"github.com/statelock/statelock/internal/testbed"
	"github.com/statelock/statelock/internal/tf/tfargs"
	"github.com/statelock/statelock/lock"
)

func TestAGuestThatCannotStartLeavesWordOfTheApplyThatDiedBeforeIt(t *testing.T) {
	t.Setenv("TMPDIR", t.TempDir())
	for deadOperation, wantLeft := range map[string]bool{"lockctl wrap tofu apply": true, "lockctl wrap tofu import": false} {
		synctest.Test(t, func(t *testing.T) {
			ctx, b := t.Context(), handle.Unwrap(backendtest.New(t, backend.Config{Bucket: "tfstate", Key: "k", UseLockfile: true}))
			freeze, err := b.Locker().LockOn(ctx, "k", lock.Request{Operation: record.ManualOperation}, protocol.Terms{})
			testbed.Must(t, err)
			dead, err := b.Locker().LockOn(ctx, "k"+record.JoinedSuffix, lock.Request{Operation: deadOperation, Lease: time.Minute}, protocol.Terms{})
			testbed.Must(t, err)
			testbed.Must(t, dead.Detach())
			// The lock goes while the guest waits for the dead one's turn to expire.
			time.AfterFunc(time.Second, func() { _ = freeze.Unlock(ctx) })

			command := []string{"tofu", "apply"}
			invocation, _ := tfargs.Parse(command)
			s := &Supervisor{Options: Options{Request: lock.Request{Lease: time.Minute}, OnExpired: Replan}, Messages: logged{t}, Busy: new(atomic.Int32)}
			j := &job{Supervisor: s, client: &Client{Invocation: invocation, args: command}, state: &State{Backend: b, Key: "k"}}
			testbed.WantError(t, j.join(ctx, outerHolds{{ID: freeze.Info().ID}}, true).Err, protocol.ErrNotThatLock)

			turn, err := b.Locker().Inspect(ctx, "k"+record.JoinedSuffix)
			testbed.Must(t, err)
			testbed.Equal(t, "that a turn is left after "+deadOperation, len(turn.Records) > 0, wantLeft)
			for _, left := range turn.Records {
				if left.Lease == 0 || !record.ParseOperation(left.Info.Operation).AfterUnfinished {
					t.Errorf("the turn that is left is %+v", left)
				}
			}
		})
	}
}
