package supervise

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/statelock/statelock/internal/protocol"
	"github.com/statelock/statelock/internal/record"
	"github.com/statelock/statelock/internal/run/child"
	"github.com/statelock/statelock/internal/run/unfinished"
	"github.com/statelock/statelock/lock"
)

// longestWatch is the longest lease that is waited out when no wait was asked for.
const longestWatch = 10 * time.Minute

// The reasons to leave a dead holder's lock as it is.
var (
	errLeftToAHuman = refusal{reason: "--on-expired is fail"}
	errOldPlan      = refusal{
		reason: "an apply that did not finish may have changed infrastructure since this plan was saved",
		advice: "Make a new plan, and check it against what exists.",
	}
)

// A holding is a lock that this process has taken.
type holding struct {
	*guard
	hold *protocol.Hold
	// endLiveness unlocks the liveness file.
	endLiveness func()
}

// take locks a state for a command. Client is nil unless the command is one.
func (s *Supervisor) take(ctx context.Context, st *State, client *Client, op record.Operation, scratch scratch) (*holding, error) {
	req := s.Request
	req.Operation, req.Wait = op.String(), s.waitOf(client)
	var dead lock.Record
	terms := s.terms(ctx, op, &dead, st, client)
	if !s.WaitGiven && (op.Command == "wrap" || req.Wait > 0) {
		terms.OutlastDead = s.outlastDead
	}
	hold, err := st.Acquire(ctx, req, terms)
	switch {
	case errors.Is(err, errLeftToAHuman):
		return nil, expiredError(st, dead.Info, errLeftToAHuman.reason, "Check the state against what exists, then: "+st.Command("unlock", "--id", dead.Info.ID))
	case errors.Is(err, errOldPlan):
		return nil, expiredError(st, dead.Info, errOldPlan.reason, errOldPlan.advice)
	case err != nil:
		return nil, err
	}
	h := s.newHolding(st, hold, scratch)
	h.cleanUpAfter(ctx, dead, client)
	return h, nil
}

// waitOf returns how long to wait for a lock: as --wait says, or else as the client's -lock-timeout does.
func (s *Supervisor) waitOf(client *Client) time.Duration {
	if s.WaitGiven || client == nil {
		return s.Request.Wait
	}
	return max(client.LockTimeout, 0)
}

// operation names a command for those whom its lock blocks. The rest of a command line may hold secrets.
func operation(command, program string, client *Client) record.Operation {
	op := record.Operation{Command: command, Program: filepath.Base(program)}
	if client != nil && client.Destroy {
		op.Subcommand = "destroy"
	} else if client != nil {
		op.Subcommand = client.Subcommand
	}
	return op
}

// terms are those of a supervised lock, on which a lapse is no loss until the store says so.
// Each dead holder that is met is noted in dead: for a lock of lockctl lock, the guest that died under it, if any.
func (s *Supervisor) terms(ctx context.Context, op record.Operation, dead *lock.Record, st *State, client *Client) protocol.Terms {
	return protocol.Terms{
		Supervised: true,
		Abandoned:  func(r lock.Record) bool { return r.Lease == 0 && child.Dead(livenessPath(r.Nonce)) },
		TakeOver: func(r lock.Record) (string, error) {
			r = unfinished.Behind(ctx, st.Backend, st.Key, r)
			switch *dead = r; {
			case s.OnExpired == Fail:
				return "", errLeftToAHuman
			case s.OnExpired == Replan && client.savedPlanBy(unfinished.KnownSince(r.Info)):
				return "", errOldPlan // Only that record has the time which tells old plans from new ones.
			case s.OnExpired == Replan && unfinished.Suspect(r.Info):
				op.AfterUnfinished = true
				return op.String(), nil
			}
			return "", nil
		},
	}
}

// outlastDead extends a wait until a leased holder has either renewed or expired. So a job
// that starts just after another was killed goes ahead, however short its -lock-timeout.
func (s *Supervisor) outlastDead(holder lock.Record) bool {
	if holder.Lease > longestWatch || record.IsTimed(holder.Info) {
		return false
	}
	s.Say(holder.Info.Who + " holds the lock under a lease; waiting until that is renewed, which ends this run, or expires")
	return true
}

func (s *Supervisor) newHolding(st *State, hold *protocol.Hold, scratch scratch) *holding {
	h := &holding{hold: hold, endLiveness: func() {}, guard: &guard{
		Supervisor: s, state: st, lock: hold, lease: hold,
		shared: outerHold{ID: hold.Info().ID, Created: hold.Info().Created, Dir: scratch.dir},
	}}
	// Without this file, a lock that has no lease stays after a kill, as Terraform's does.
	if release, err := child.NewLiveness(livenessPath(hold.Nonce())); err == nil {
		h.shared.Liveness, h.endLiveness = livenessPath(hold.Nonce()), release
	}
	return h
}

// cleanUpAfter cleans up after any holder that this one has replaced. Met is what terms noted.
// Unlike [unfinished.AfterTakeOver] it sets a mark, since the serial may have to be raised later.
func (h *holding) cleanUpAfter(ctx context.Context, met lock.Record, client *Client) {
	dead, replaced := h.hold.ReplacedRecord()
	if !replaced {
		return
	} else if record.IsManual(dead.Info) {
		dead = met
	}
	defer unfinished.RemoveGuest(ctx, h.state.Backend, h.state.Key, dead) // Our own record now says what that one did.
	_ = os.Remove(livenessPath(dead.Nonce))                               // Only one that died on this machine has left it.
	if err := unfinished.MendDigest(ctx, h.state.Backend, h.state.Key, dead); err != nil {
		h.Warn("could not check the digest that the dead holder left: " + err.Error())
	}
	if record.ParseOperation(h.hold.Info().Operation).AfterUnfinished {
		h.shared.Dead = &lock.Info{ID: dead.Info.ID, Who: dead.Info.Who, Operation: dead.Info.Operation}
		h.setMark(mark{At: cmp.Or(unfinished.KnownSince(dead.Info), time.Now())})
		// A saved plan may be from after the unfinished apply: see refusePlan. And Terraform
		// would refuse to push the dead run's errored.tfstate over a raised serial.
		if h.lastClient = client; client == nil || client.PlanFile == "" && client.Subcommand != "state push" {
			_ = h.makePlansStale(ctx, client) // The release tries again, and explains a failure.
		}
	}
}

// release ends the holding, and weighs how that went against the command's result. While
// plans from before an unfinished apply are still valid, it leaves the lock to expire instead.
func (h *holding) release(ctx context.Context, result Result) Result {
	defer h.endLiveness()
	if h.hold.Err() == nil {
		err := h.makePlansStaleAtEnd(ctx)
		harmless := h.shared.Dead != nil && h.lastClient == nil && unfinished.NoSignOfTerraform(*h.shared.Dead, err)
		if err != nil && !harmless && !errors.Is(err, lock.ErrLost) {
			h.Warn("the lock on " + h.state.URL + " is left to expire, so that the next run hears that an apply did not finish: " + err.Error() +
				". It blocks plain Terraform until an apply has changed the state, or you run: " + h.state.Command("unlock", "--id", h.hold.Info().ID))
			if _, inDoubt := errors.AsType[doubt](result.Err); inDoubt {
				result.Err = refusal{reason: result.Err.Error()} // The client would be blocked by that lock.
			}
			return h.leave(ctx, result)
		}
	}
	switch err := h.state.Explain(h.hold.Unlock(ctx)); {
	case errors.Is(err, lock.ErrLost):
		result = lost(result, err)
	case leftLock(err) && result.Err == nil && result.Status == 0:
		result.Err = fmt.Errorf("the release failed: %w", err)
		return result
	case leftLock(err):
		h.Say("the release failed: " + err.Error())
		return result
	case err != nil:
		h.Warn(err.Error())
	}
	_ = os.Remove(h.shared.Liveness)
	return result
}

// leave stops renewing, so that the next holder takes the lock over as from a dead one.
func (h *holding) leave(ctx context.Context, result Result) Result {
	defer h.endLiveness()
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), leaseChangeTimeout)
	defer cancel()
	if h.hold.RestoreLease(ctx) == nil { // Otherwise only the liveness file can show that we are gone.
		_ = os.Remove(h.shared.Liveness)
	}
	_ = h.hold.Detach()
	return result
}

// leftLock reports whether err says that a lock of ours could not be removed.
func leftLock(err error) bool {
	unknown, ok := errors.AsType[*lock.UnknownOutcomeError](err)
	return ok && !unknown.InFlight
}

// lost is the result of a command whose lock was lost under it.
func lost(result Result, err error) Result {
	result.Err, result.Advice = err, cmp.Or(result.Advice, "Another client may have run at the same time: check the state against what exists.")
	return result
}

func expiredError(st *State, dead lock.Info, reason, advice string) error {
	return refusal{fmt.Sprintf("the lock %s of %s (%s) on %s has expired, and %s", dead.ID, dead.Who, dead.Operation, st.URL, reason), advice}
}
