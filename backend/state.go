package backend

import (
	"context"

	"github.com/statelock/statelock/internal/engine"
	"github.com/statelock/statelock/internal/engine/handle"
	"github.com/statelock/statelock/internal/protocol"
	"github.com/statelock/statelock/internal/state"
	"github.com/statelock/statelock/lock"
)

// A State is a workspace's state while its lock is held. Get one from [Backend.Lock] or
// [Backend.Resume]. It is a [lock.Hold], so it must be unlocked or detached. It is safe for
// concurrent use. A state of over 1 GiB is neither read nor written.
type State struct{ stateCore }

type stateCore = handle.Of[*engine.State]

func (s *State) hold() *protocol.Hold    { return handle.Unwrap(&s.stateCore).Hold }
func (s *State) session() *state.Session { return handle.Unwrap(&s.stateCore).Session }

var _ lock.Hold = (*State)(nil)

// Read returns the state, or nil if there is none yet.
func (s *State) Read(ctx context.Context) ([]byte, error) { return nilIfEmpty(s.session().Read(ctx)) }

// nilIfEmpty takes an empty object for no state, as Terraform does.
func nilIfEmpty(data []byte, err error) ([]byte, error) {
	if len(data) == 0 {
		return nil, err
	}
	return data, err
}

// Write replaces the state that Read last returned or Write last stored. So call Read first,
// unless there is no state yet. Empty data is refused. To edit a state, use [State.Update],
// which raises the serial.
//
// Where data and the stored object are both Terraform states, Write fails with [ErrStale] if data
// has a lower serial, another lineage, or the same serial with other resources or outputs. Of an
// encrypted state it compares only the serial and the lineage. Other bytes are opaque.
//
// It fails with [lock.ErrLost] if the lock is no longer held, and with
// [ErrConflict] if the stored state is another. After [lock.ErrUnknownOutcome] the
// data may or may not be stored, and it is safe to call Write again.
func (s *State) Write(ctx context.Context, data []byte) error {
	return s.session().WriteUnlessStale(ctx, data)
}

// Overwrite is [State.Write] without [ErrStale], to replace one state by another on purpose.
// Unless data has a higher serial, Terraform may then apply a plan that was saved before.
func (s *State) Overwrite(ctx context.Context, data []byte) error {
	return s.session().Write(ctx, data)
}

// EmptyState returns a Terraform state with no resources, no outputs and a new lineage.
func EmptyState() []byte { return state.Empty() }

// Update reads the state, calls change, and writes its result with a serial one higher than the
// stored one, so that Terraform and OpenTofu refuse every plan that was saved before. All other
// bytes are stored as change returned them. Where there is no state, change gets nil, and may
// start from [EmptyState]. If change returns the bytes that it got, or an error, nothing is written.
//
// It fails with [lock.ErrInvalid] if the stored state or the result is encrypted or is not a
// state, if their lineages differ, or if the result has lost the form that Terraform needs, such
// as its version. Its other errors are those of change, Read and Write.
// After [lock.ErrUnknownOutcome], a second Update may find the change already made.
//
// change may edit its argument. It must not read or change the state through s, since those
// methods wait for it.
func (s *State) Update(ctx context.Context, change func(state []byte) ([]byte, error)) error {
	return s.session().Update(ctx, change)
}

// Delete removes the state that was read or written, and its digest, on the same
// conditions as Write. That ends a workspace, and leaves the default one empty.
func (s *State) Delete(ctx context.Context) error { return s.session().Delete(ctx) }

// Unlock releases the lock, even if ctx is already cancelled. Its errors are those of [lock.Hold].
func (s *State) Unlock(ctx context.Context) error { return s.hold().Unlock(ctx) }

// Detach stops renewing the lock and leaves it in place, for [Backend.Resume] to continue. A lease
// then runs out unless it is resumed in time. Detach cuts short a Write that is under way.
// Afterwards Unlock does nothing, and Write fails.
//
// It fails with [lock.ErrLost] if the lock is known to be lost or released. Unlock then works as usual.
func (s *State) Detach() error { return s.hold().Detach() }

// Context is cancelled by Unlock and Detach, and with a cause that wraps [lock.ErrLost] when the
// lock is found lost. Without a lease, only Check and the methods that change the state find a loss.
//
// Do not give it to exec.CommandContext for Terraform, which a loss would then kill
// before it can save its state. Use package backend/fence, or "lockctl wrap".
func (s *State) Context() context.Context { return s.hold().Context() }

// Check asks the store whether the lock is still ours. The methods that change the state do so themselves.
func (s *State) Check(ctx context.Context) error { return s.hold().Check(ctx) }

// Info is what other clients see of this lock.
func (s *State) Info() lock.Info { return s.hold().Info() }

// Replaced returns the holder whose expired lease this lock took over, if any.
func (s *State) Replaced() (lock.Info, bool) { return s.hold().Replaced() }
