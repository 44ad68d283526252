// Package unfinished cleans up after a run that died under its lock.
//
// Terraform refuses a saved plan only if the state's serial has changed. An apply that died
// before it saved has changed infrastructure and not the serial, so its plan could run twice.
// Raising the serial makes every client refuse all earlier plans. Such a run may also have
// died between its writes of the state and of the digest, which stops every later one.
package unfinished

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/statelock/statelock/internal/engine"
	"github.com/statelock/statelock/internal/protocol"
	"github.com/statelock/statelock/internal/record"
	"github.com/statelock/statelock/internal/state"
	"github.com/statelock/statelock/lock"
)

// harmless are the subcommands that change no infrastructure, by their first word.
var harmless = []string{"console", "graph", "import", "init", "output", "plan", "providers", "refresh", "show", "state", "taint", "untaint", "workspace"}

// Suspect reports whether a dead holder may have changed infrastructure without saving that.
// Only lockctl's own operations, such as "lockctl wrap tofu plan", can show that it has not.
func Suspect(dead lock.Info) bool {
	op := record.ParseOperation(dead.Operation)
	return op.AfterUnfinished || mayApply(op)
}

func mayApply(op record.Operation) bool {
	firstWord, _, _ := strings.Cut(op.Subcommand, " ")
	return op.Command == "" || op.RunsProgram() && !slices.Contains(harmless, firstWord)
}

// KnownSince returns the time from which plans have seen all that an unfinished apply did. It
// is known if dead came after that apply and changed nothing itself, and is zero otherwise.
func KnownSince(dead lock.Info) time.Time {
	if op := record.ParseOperation(dead.Operation); !op.AfterUnfinished || mayApply(op) {
		return time.Time{}
	}
	return dead.Created
}

// RanTerraform reports whether lockctl held the lock for Terraform, which never encrypts a state.
func RanTerraform(holder lock.Info) bool {
	op := record.ParseOperation(holder.Operation)
	return op.Subcommand != "" && strings.HasPrefix(op.Program, "terraform")
}

// AfterTakeOver mends the digest and raises the serial, as far as the holder that hold
// replaced calls for that. If it replaced none, no request is sent. Raised may be unset with
// no error, as where there is no state yet.
//
// The dead holder's record is gone by now, and nobody else will hear of it. So a caller cannot
// cancel this, and only the end of the hold cuts it short. Each request has its own time limit.
func AfterTakeOver(b *engine.Backend, key string, hold *protocol.Hold) (raised bool, err error) {
	dead, replaced := hold.ReplacedRecord()
	if !replaced {
		return false, nil
	}
	ctx := hold.Context()
	dead = Behind(ctx, b, key, dead)
	err = MendDigest(ctx, b, key, dead)
	if err == nil && Suspect(dead.Info) {
		err = RaiseSerial(ctx, b, key, hold, RanTerraform(dead.Info))
		raised = err == nil
	}
	if NoSignOfTerraform(dead.Info, err) {
		err = nil
	}
	if err == nil {
		RemoveGuest(ctx, b, key, dead)
	}
	return raised, err
}

var errNoState = errors.New("there is no state yet, and OpenTofu may expect an encrypted one")

// NoSignOfTerraform reports whether RaiseSerial failed with err only for want of a state, after a
// holder that is not known to have run a client. A key that is used as a plain mutex looks like
// that, and no apply would ever come to end its guard.
func NoSignOfTerraform(dead lock.Info, err error) bool {
	op := record.ParseOperation(dead.Operation)
	return errors.Is(err, errNoState) && op.Subcommand == "" && !op.AfterUnfinished
}

// PassOn exchanges hold for a lease that soon expires, and that tells its next holder of an unfinished apply.
// It does so even if ctx has ended.
func PassOn(ctx context.Context, b *engine.Backend, key string, hold *protocol.Hold) error {
	ctx = context.WithoutCancel(ctx)
	if err := hold.Unlock(ctx); err != nil {
		return err
	}
	op := record.Operation{Command: "take-over", AfterUnfinished: true}
	req := lock.Request{Operation: op.String(), Who: hold.Info().Who, Lease: lock.MinLease}
	left, err := b.Locker().LockOn(ctx, key, req, protocol.Terms{Supervised: true})
	if err != nil {
		return err
	}
	return left.Detach()
}

// Behind returns the record of the run that worked under an expired lock. That is dead itself,
// unless it is from lockctl lock and a client that had joined it has left its turn in place.
func Behind(ctx context.Context, b *engine.Backend, key string, dead lock.Record) lock.Record {
	if record.IsManual(dead.Info) {
		// A role that may not read the turn could not have taken it.
		if turn, _ := b.Locker().Inspect(ctx, key+record.JoinedSuffix); len(turn.Records) > 0 {
			return turn.Records[0]
		}
	}
	return dead
}

// RemoveGuest removes the record that Behind returned, if that is the turn of a client that had joined.
func RemoveGuest(ctx context.Context, b *engine.Backend, key string, dead lock.Record) {
	if !strings.HasSuffix(dead.Info.Path, key+record.JoinedSuffix) {
		return
	}
	// A turn that stays only makes the next guest raise the serial once more.
	if turn, _ := b.Locker().Inspect(ctx, key+record.JoinedSuffix); len(turn.Records) > 0 && turn.Records[0].Nonce == dead.Nonce {
		_ = b.Locker().ForceUnlock(ctx, turn)
	}
}

// RaiseSerial makes every saved plan of the state stale, and changes nothing else. Where there is
// no state it stores an empty one, but only if plainText says that its clients encrypt none.
func RaiseSerial(ctx context.Context, b *engine.Backend, key string, held state.Lock, plainText bool) error {
	session := b.States().Session(key, held)
	data, err := session.Read(ctx)
	switch {
	case err != nil:
		return err
	case len(data) > 0:
		var header state.Header
		if header, err = state.ParseHeader(data); err != nil {
			return nil // No plan can have been made from these bytes.
		}
		data, err = state.WithSerial(data, header.Serial+1)
	case plainText:
		data, err = state.WithSerial(state.Empty(), 1)
	default:
		err = errNoState
	}
	if err != nil {
		return err
	}
	if err := session.Inherit(ctx, ""); err != nil {
		return err
	}
	return session.Write(ctx, data)
}

// MendDigest replaces a digest that does not match the state, if the state was last written
// while dead held its lock. Any other mismatch is a warning that someone must look into.
// The caller holds the lock.
func MendDigest(ctx context.Context, b *engine.Backend, key string, dead lock.Record) error {
	states := b.States()
	if states.Digests == nil || b.Bucket() == nil {
		return nil
	}
	stored, err := states.StoredDigest(ctx, key)
	if err != nil || stored == "" {
		return err
	}
	actual, err := states.Hash(ctx, key)
	if err != nil || actual == "" || strings.EqualFold(actual, stored) {
		return err
	}
	written, err := b.Bucket().Modified(ctx, key)
	if err != nil {
		return err
	}
	// The store counts whole seconds.
	if written.Before(dead.Info.Created.Truncate(time.Second)) || dead.Lease > 0 && written.After(dead.Written.Add(dead.Lease)) {
		return nil
	}
	if err := states.DeleteDigest(ctx, key); err != nil {
		return err
	}
	_, err = states.AddDigest(ctx, key, actual)
	return err
}
