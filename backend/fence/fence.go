// Package fence lets a program run Terraform or OpenTofu under a lock of its own, as
// "lockctl wrap" does.
//
// Terraform writes its state with no condition, even after the lock has passed to someone
// else. A fence is a proxy on loopback that lets Terraform reach the bucket and the table
// only while the lock is confirmed. A Terraform that is shut out saves to errored.tfstate,
// which [Fence.Keep] then stores. The fence does not stop calls to any other API.
package fence

import (
	"context"
	"errors"
	"fmt"

	"github.com/statelock/statelock/backend"
	"github.com/statelock/statelock/internal/engine"
	"github.com/statelock/statelock/internal/engine/handle"
	"github.com/statelock/statelock/internal/ops/recovery"
	proxy "github.com/statelock/statelock/internal/run/fence"
	"github.com/statelock/statelock/internal/run/unfinished"
	"github.com/statelock/statelock/internal/text"
	"github.com/statelock/statelock/lock"
)

// ErrNeedsRecovery means that an earlier run's work is in a recovery copy and not in the
// state, so that an apply would repeat it. "lockctl recover" merges the copy.
var ErrNeedsRecovery = errors.New("an earlier run's work has not been recovered")

// A Fence guards one state for as long as its lock is held. It is safe for concurrent use.
type Fence struct{ *parts }

// parts are two pointers away from a Fence, where fmt does not print the password or the state.
type parts struct {
	state *engine.State
	proxy *proxy.Fence
	base  *recovery.Base
}

// Start starts a fence for s. Call it once, before the plan, and run each command that
// follows with [Fence.Environ] and -lock=false.
//
// If s took the lock over from a holder that may have been applying, Start raises the state's
// serial, unless [backend.Backend.Lock] has done so. Every plan saved before is then stale. That fails
// for an encrypted state. After a failure, call Detach and not Unlock on such an s, so that the next
// holder hears of the dead one. Where no state is stored yet, Start has no serial to raise.
//
// Start fails with [lock.ErrInvalid] where a client would bypass the fence: if a store is at
// localhost or a loopback address, if the Config has proxy settings, or if ALL_PROXY is set
// and HTTPS_PROXY is not. It fails with [ErrNeedsRecovery] while the state has a recovery copy.
func Start(s *backend.State) (*Fence, error) {
	f, ctx := &Fence{&parts{state: handle.Unwrap(s), base: new(recovery.Base)}}, s.Context()
	err := f.state.Hold.Err()
	if err != nil {
		return nil, err
	}
	b := f.state.Backend
	say := func(message string) { b.States().Logger.WarnContext(ctx, message) }
	if f.proxy, err = proxy.Guard(ctx, b, proxy.Options{Lock: f.state.Hold, Say: say}); err != nil {
		return nil, fmt.Errorf("%w: no fence can stand, since %w", lock.ErrInvalid, err)
	}
	if err := f.prepare(ctx); err != nil {
		f.Close()
		return nil, err
	}
	return f, nil
}

// prepare cleans up after earlier runs, and notes the state that the client starts from.
func (f *Fence) prepare(ctx context.Context) (err error) {
	b, key, hold := f.state.Backend, f.state.Key, f.state.Hold
	if *f.base, err = recovery.NoteBase(ctx, b, key); err != nil {
		return err
	}
	// Where there is no state, we cannot know whether the client would accept one in plain text.
	if dead, replaced := hold.Replaced(); replaced && !f.state.SerialRaised && (f.base.Data() != nil || unfinished.RanTerraform(dead)) {
		if _, err := unfinished.AfterTakeOver(b, key, hold); err != nil {
			return fmt.Errorf("the run of %q did not finish, and earlier plans could not be made stale: %w", dead.Who, err)
		}
		if *f.base, err = recovery.NoteBase(ctx, b, key); err != nil {
			return err
		}
	}
	switch copies, err := recovery.Waiting(ctx, b, key); {
	case len(copies) > 0:
		return fmt.Errorf("%w: it is in %s; run lockctl recover in the state's directory", ErrNeedsRecovery, text.Escape(copies[0].Key))
	case errors.Is(err, lock.ErrAccessDenied): // A role that may not look is not refused.
		return nil
	default:
		return err
	}
}

// Environ returns the NAME=VALUE items that send a client through the fence. Append them to
// its environment. They hold the fence's password. The fence itself connects through any
// proxy that this process's variables name.
func (f *Fence) Environ() []string { return f.proxy.Environment() }

// Keep stores the content of the errored.tfstate that a client has left. Call it once the
// client has exited, and before Unlock.
//
// If the lock is still ours, the content becomes the state, and copyKey is empty. Otherwise it
// becomes a recovery copy at copyKey, beside the state, for "lockctl recover" to merge.
//
// Keep goes on after ctx has ended, and through 30 s of outage. After an error the file is
// the only record of the run's work, so do not delete it.
func (f *Fence) Keep(ctx context.Context, errored []byte) (copyKey string, err error) {
	kept, err := recovery.Keep(ctx, f.state.Backend, f.state.Key, f.state.Hold, *f.base, errored)
	return kept.CopyKey, err
}

// Close cuts the client's connections and stops the proxy. It releases no lock.
func (f *Fence) Close() { f.proxy.Close() }
