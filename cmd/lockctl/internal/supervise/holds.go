package supervise

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/gofrs/flock"

	"github.com/statelock/statelock/cmd/lockctl/internal/target"
	"github.com/statelock/statelock/internal/protocol"
	"github.com/statelock/statelock/internal/tf/tfargs"
	"github.com/statelock/statelock/lock"
)

const (
	idVariable    = "LOCKCTL_LOCK_ID"
	holdsVariable = "LOCKCTL_HOLDS"
)

// An OuterHold is a lock that a command runs under. Its clients may join it.
type OuterHold struct {
	ID string
	// Created is zero if only the ID is known, as after lockctl lock.
	Created time.Time `json:",omitzero"`
	// Dir has the files that the holder shares with its guests.
	Dir string `json:",omitempty"`
	// Busy is set for what a client starts, such as a provisioner. That client is still at work.
	Busy bool `json:",omitempty"`
	// Dead is the holder that this one replaced, if plans from before then are to be refused.
	Dead *lock.Info `json:",omitempty"`
}

// OuterHolds are listed from the outermost in.
type OuterHolds []OuterHold

// InheritedHolds returns the locks that this process runs under.
func InheritedHolds() (holds OuterHolds) {
	_ = json.Unmarshal([]byte(os.Getenv(holdsVariable)), &holds) // Mostly there are none.
	if id := os.Getenv(idVariable); id != "" && !slices.ContainsFunc(holds, func(h OuterHold) bool { return h.ID == id }) {
		holds = append(holds, OuterHold{ID: id})
	}
	return holds
}

// Share describes a hold of ours to what runs under it.
func (s *Supervisor) Share(hold *protocol.Hold, scratch Scratch) OuterHold {
	shared := OuterHold{ID: hold.Info().ID, Created: hold.Info().Created, Dir: scratch.dir}
	if dead, ok := hold.Replaced(); ok && s.OnExpired.distrustsPlansAfter(dead) {
		shared.Dead = &lock.Info{ID: dead.ID, Who: dead.Who, Operation: dead.Operation}
	}
	return shared
}

// Is reports whether a record is this hold's.
func (h OuterHold) Is(info lock.Info) bool {
	return h.ID == info.ID && (h.Created.IsZero() || h.Created.Equal(info.Created))
}

// Find returns the innermost description of a lock.
func (holds OuterHolds) Find(info lock.Info) (OuterHold, bool) {
	for _, h := range slices.Backward(holds) {
		if h.Is(info) {
			h.Created = info.Created
			return h, true
		}
	}
	return OuterHold{}, false
}

// include leaves out an expired lease, which is no one's.
func (holds OuterHolds) include(r lock.Record) bool {
	_, found := holds.Find(r.Info)
	return found && r.Status != lock.StatusExpired
}

// Environment returns the variables that tell a command of this hold, and of those further out.
func (h OuterHold) Environment() []string {
	encoded, _ := json.Marshal(append(InheritedHolds(), h)) // It has only text, and times of today.
	return []string{idVariable + "=" + h.ID, holdsVariable + "=" + string(encoded)}
}

// file names one of the files that belong to this hold.
func (h OuterHold) file(kind string) string {
	if h.Dir != "" {
		return filepath.Join(h.Dir, kind)
	}
	digest := sha256.Sum256(fmt.Appendf(nil, "%d %q %d", os.Getuid(), h.ID, h.Created.UnixNano()))
	return filepath.Join(os.TempDir(), fmt.Sprintf("lockctl-%s-%x", kind, digest[:8]))
}

// TakeTurn waits until no other client works under the hold, and keeps them all out
// until done is called or this process ends. If it has to wait, it calls waiting first.
func (h OuterHold) TakeTurn(ctx context.Context, waiting func()) (done func(), err error) {
	turn := flock.New(h.file("turn"))
	taken, err := turn.TryLock()
	if err == nil && !taken {
		waiting()
		_, err = turn.TryLockContext(ctx, 50*time.Millisecond)
	}
	if err != nil {
		return nil, fmt.Errorf("take a turn under lock %s: %w", h.ID, err)
	}
	return func() { _ = turn.Unlock() }, nil
}

// ClientAtWork reports whether a client has the turn.
func (h OuterHold) ClientAtWork() bool {
	turn := flock.New(h.file("turn"))
	defer turn.Close()
	taken, err := turn.TryLock()
	return err == nil && !taken
}

// CheckPlan refuses a plan that was saved before this hold replaced a dead holder,
// under --on-expired replan. It leaves word for the holder.
func (h OuterHold) CheckPlan(t *target.Target, client tfargs.Invocation) error {
	if h.Dead == nil || client.PlanFile == "" {
		return nil
	}
	if plan, err := os.Stat(client.Path(client.PlanFile)); err == nil && plan.ModTime().After(h.Created) {
		return nil
	}
	_ = os.WriteFile(h.file("refused"), nil, 0o600) // Without it the lock is merely released.
	return refusePlan(t, *h.Dead)
}

// PlanRefused reports whether CheckPlan has refused one.
func (h OuterHold) PlanRefused() bool {
	_, err := os.Stat(h.file("refused"))
	return err == nil
}
