// Package supervise runs commands under locks, for lockctl wrap and lockctl run. It turns
// off the locking of terraform and tofu, the clients, and must never leave one worse off
// than it would be alone. Four rules see to that:
//
//   - Locking goes off only on proof that the client uses our lock (proof.go).
//   - A lock that guards a write expires by time only behind a fence (barrier.go).
//   - The fence refuses what it cannot pass, and what the client could not save is kept (ending.go).
//   - An apply that did not finish makes every earlier plan stale (stale_plans.go).
//
// Start at wrap.go or run.go. Each finds a client and its state, which together are a job (client.go).
// It then takes the lock (holding.go), or joins another process's as a guest (join.go). Either way the
// result is a guard, under which the job runs (guard.go).
package supervise

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/statelock/statelock/internal/engine"
	"github.com/statelock/statelock/internal/protocol"
	"github.com/statelock/statelock/internal/retry"
	"github.com/statelock/statelock/internal/run/child"
	"github.com/statelock/statelock/internal/tf/tfdir"
	"github.com/statelock/statelock/lock"
)

const (
	commandGrace = 30 * time.Second
	// clientGrace is longer, because a client that is shut out of its store retries for
	// up to a minute or so before it writes errored.tfstate.
	clientGrace = 2 * time.Minute
	// echoTime is how long after a command's end a signal is still taken to be meant for it.
	echoTime = time.Second
)

// OnExpired says what to do about a lock whose holder is dead.
type OnExpired string

const (
	// Replan takes the lock over, and makes earlier plans stale if its holder may have been applying one.
	Replan OnExpired = "replan"
	// Take takes the lock over, and leaves earlier plans valid.
	Take OnExpired = "take"
	// Fail leaves the lock to a human.
	Fail OnExpired = "fail"
)

// Options are the user's choices.
type Options struct {
	Request lock.Request
	// WaitGiven is set if Request.Wait is from --wait. Otherwise the client's -lock-timeout applies.
	WaitGiven bool
	// Grace is how long a command has to stop before it is killed. Nil chooses by the command.
	Grace     *time.Duration
	OnExpired OnExpired
	NoFence   bool
	// Speculative lets a plan run with no lock.
	Speculative bool
	TrustStore  bool
	// ShimEnv has the variables that pass these options on to the shims.
	ShimEnv []string
}

// Messages takes what the user is to be told. It must be safe for concurrent use.
type Messages interface {
	Say(message string)
	Warn(message string)
}

// A State is one state, opened.
type State struct {
	*engine.Backend
	Key, URL string
	// Command words a lockctl command on this state.
	Command func(command string, args ...string) string
	// Acquire takes the state's lock.
	Acquire func(context.Context, lock.Request, protocol.Terms) (*protocol.Hold, error)
	// Explain adds to an error about the state's lock what the user can do about it.
	Explain func(error) error
}

// etag returns the stored state's ETag, or "" if there is no state.
func (st *State) etag(ctx context.Context) (string, error) {
	return retry.Do(ctx, st.Retry(), func() (string, error) { return st.Objects().ETag(ctx, st.Key) })
}

// A Supervisor is one run of wrap or run.
type Supervisor struct {
	Options
	Messages
	// Open opens the state of a client that works in dir, with the client's own endpoints and credentials.
	Open func(ctx context.Context, dir string, used tfdir.Backend) (*State, error)
	// Busy is above zero while a second signal must not end the process, because a command runs or its work is being stored.
	Busy *atomic.Int32
}

// A Result is how a command ended.
type Result struct {
	// Status is the command's exit status, or 128+N for signal N.
	Status int
	// Err is lockctl's own failure, which outweighs Status. It matches lock.ErrHeld if the
	// command was refused for now, and lock.ErrLost if the lock was lost under it.
	Err error
	// Advice says what to do next, on one line for each state. It is shown last.
	Advice string

	// unsaved is set if Advice says where the work is that a client could not save.
	unsaved bool
}

// failed is the result of err, with the advice of any refusal in it.
func failed(err error) Result {
	refused, _ := errors.AsType[refusal](err)
	return Result{Err: err, Advice: refused.advice}
}

// A refusal is a reason not to start a command for now. It matches lock.ErrHeld.
type refusal struct{ reason, advice string }

func (r refusal) Error() string { return r.reason }

func (refusal) Unwrap() error { return lock.ErrHeld }

// asHolder calls work in the process that is to hold leases, which outlives the one
// that the user started. That one waits, and exits as the holder does. If it is killed,
// work's context ends as at a signal, so that no one goes on waiting for a lock.
func (s *Supervisor) asHolder(ctx context.Context, work func(context.Context) Result) Result {
	if !child.IsHolder() {
		s.Busy.Add(1)
		status, err := child.Front(ctx)
		result := Result{Status: status, Err: err}
		if errors.Is(err, child.ErrHolderKilled) {
			result.Advice = "Its command is being stopped. If a client leaves errored.tfstate, run: lockctl recover --file errored.tfstate"
		}
		return result
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	go func() {
		select {
		case <-child.FrontDied():
			cancel(errors.New("lockctl was killed"))
		case <-ctx.Done():
		}
	}()
	return work(ctx)
}

// stayBusy raises Busy until shortly after done is called.
func (s *Supervisor) stayBusy() (done func()) {
	s.Busy.Add(1)
	return func() { time.AfterFunc(echoTime, func() { s.Busy.Add(-1) }) }
}

// runCommand runs a command to its end. Signals go to the command, which is stopped when
// stop ends. If ctx has ended, it starts nothing.
func (s *Supervisor) runCommand(ctx, stop context.Context, command child.Command) (child.Result, error) {
	defer s.stayBusy()()
	if ctx.Err() != nil {
		return child.Result{}, context.Cause(ctx)
	}
	switch command.Notify = s.Say; {
	case s.Grace != nil:
		command.Grace = *s.Grace
	case command.Client:
		command.Grace = clientGrace
	default:
		command.Grace = commandGrace
	}
	return child.Run(stop, command)
}

// runToEnd runs a command that no lock of ours can end.
func (s *Supervisor) runToEnd(ctx context.Context, command child.Command) Result {
	ended, err := s.runCommand(ctx, context.WithoutCancel(ctx), command)
	return Result{Status: ended.Status, Err: err}
}

// sleep reports whether it slept for all of d.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}
