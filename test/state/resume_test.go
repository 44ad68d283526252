package state_test

import (
	"context"
	"errors"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/statelock/statelock/backend"
	"github.com/statelock/statelock/internal/engine/handle"
	"github.com/statelock/statelock/internal/testbed"
	"github.com/statelock/statelock/internal/testbed/clients"
	"github.com/statelock/statelock/lock"
)

func (b *sandbox) inspect() lock.Entry {
	b.Helper()
	entry, err := b.open().Locker().Inspect(b.Context(), stateKey)
	testbed.Must(b, err)
	return entry
}

func (b *sandbox) resume(req lock.Request) *backend.State {
	b.Helper()
	s, err := b.open().Resume(b.Context(), "default", req)
	testbed.Must(b, err)
	b.Cleanup(func() { _ = s.Unlock(context.WithoutCancel(b.Context())) })
	return s
}

func TestADetachedLockStaysAndIsResumedAsItWas(t *testing.T) {
	onServersAndInMemory(t, func(t *testing.T, b *sandbox) {
		ctx := t.Context()
		earlier, err := b.open().Lock(ctx, "default", lock.Request{Who: "before", Operation: "apply", Lease: time.Hour})
		testbed.Must(t, err)
		testbed.Must(t, earlier.Overwrite(ctx, []byte("old")))
		for range 2 {
			testbed.Must(t, earlier.Detach())
			testbed.Must(t, earlier.Unlock(ctx))
		}
		testbed.WantError(t, context.Cause(earlier.Context()), context.Canceled)
		testbed.WantError(t, earlier.Overwrite(ctx, []byte("detached")), lock.ErrLost, "detached")
		testbed.Equal(t, "the lock", b.inspect().Status(), lock.StatusHeld)

		s := b.resume(lock.Request{ID: earlier.Info().ID, Who: "after", Lease: time.Minute})
		testbed.Equal(t, "the holder", s.Info(), earlier.Info())
		_, tookOver := s.Replaced()
		testbed.Equal(t, "that it counts as a take-over", tookOver, false)
		for _, r := range b.inspect().Records {
			testbed.Equal(t, "the stored holder", r.Info, earlier.Info())
			testbed.Equal(t, "the stored lease", r.Lease, time.Minute)
		}
		testbed.WantError(t, s.Overwrite(ctx, []byte("blind")), backend.ErrConflict)
		_, err = s.Read(ctx)
		testbed.Must(t, err)
		testbed.Must(t, s.Overwrite(ctx, []byte("new")))
		b.wantStored("new")
		testbed.Must(t, s.Unlock(ctx))
		testbed.WantError(t, s.Detach(), lock.ErrLost, "released")
		testbed.Equal(t, "the lock", b.inspect().Status(), lock.StatusFree)
	})
}

func TestResumeDeposesAHolderThatIsStillAtWork(t *testing.T) {
	onServersAndInMemory(t, func(t *testing.T, b *sandbox) {
		earlier := b.hold("default")
		s := b.resume(lock.Request{ID: earlier.Info().ID})
		testbed.WantError(t, earlier.Overwrite(t.Context(), []byte("deposed")), lock.ErrLost)
		testbed.WantError(t, earlier.Detach(), lock.ErrLost)
		if !b.cfg.TrustStore { // MinIO would let a trusting Unlock delete the successor's lockfile.
			testbed.WantError(t, earlier.Unlock(t.Context()), lock.ErrLost)
		}
		testbed.Must(t, s.Overwrite(t.Context(), []byte("resumed")))
	})
}

func TestOfManyThatResumeAtOnceOneKeepsTheLock(t *testing.T) {
	onServersAndInMemory(t, func(t *testing.T, b *sandbox) {
		id := b.hold("default").Info().ID
		states, errs := make([]*backend.State, 4), make([]error, 4)
		var all sync.WaitGroup
		for i := range states {
			opened := b.open()
			all.Go(func() { states[i], errs[i] = opened.Resume(t.Context(), "default", lock.Request{ID: id}) })
		}
		all.Wait()
		live := 0
		for i, err := range errs {
			if err == nil {
				err = states[i].Check(t.Context())
			}
			if err == nil {
				live++
			} else if !errors.Is(err, lock.ErrLost) {
				t.Error(err)
			}
		}
		testbed.Equal(t, "the live holds", live, 1)
	})
}

func TestResumeTouchesNothingButTheLockThatItNames(t *testing.T) {
	onServersAndInMemory(t, func(t *testing.T, b *sandbox) {
		resume := func(workspace string, req lock.Request) error {
			_, err := b.open().Resume(t.Context(), workspace, req)
			return err
		}
		testbed.WantError(t, resume("default", lock.Request{ID: "gone"}), lock.ErrLost, "ID gone", "has no lock")
		testbed.Equal(t, "the lock", b.inspect().Status(), lock.StatusFree)

		other := b.hold("default")
		id := other.Info().ID
		err := resume("default", lock.Request{ID: "gone"})
		testbed.WantError(t, err, lock.ErrLost, id)
		testbed.Equal(t, "that it is worth waiting for", errors.Is(err, lock.ErrHeld), false)
		testbed.WantError(t, resume("staging", lock.Request{ID: id}), lock.ErrLost)
		testbed.WantError(t, resume("default", lock.Request{}), lock.ErrInvalid, "no ID")
		testbed.WantError(t, resume("default", lock.Request{ID: id + "\n"}), lock.ErrInvalid, "cannot be typed")
		testbed.WantError(t, resume("default", lock.Request{ID: id, Lease: time.Second}), lock.ErrInvalid, "minimum")
		testbed.WantError(t, resume("a/b", lock.Request{ID: id}), lock.ErrInvalid, "workspace")
		testbed.Must(t, other.Check(t.Context()))
	})
}

func TestNeitherHalfALockNorASealIsResumed(t *testing.T) {
	t.Parallel()
	b := newSandbox(t, clients.Dual)
	dual := b.open()
	b.cfg.DynamoDBTable = ""
	half := b.hold("default")
	_, err := dual.Resume(t.Context(), "default", lock.Request{ID: half.Info().ID})
	testbed.WantError(t, err, lock.ErrLost, "dynamodb has no lock", "its half in s3 stays")
	testbed.Must(t, half.Unlock(t.Context()))

	b.cfg.UseLockfile, b.cfg.DynamoDBTable = false, b.Table
	hold, err := handle.Unwrap(dual).Locker().LockToWrite(t.Context(), stateKey, lock.Request{})
	testbed.Must(t, err)
	testbed.Must(t, hold.Seal(t.Context()))
	_, err = b.open().Resume(t.Context(), "default", lock.Request{ID: b.inspect().Records[0].Info.ID})
	testbed.WantError(t, err, lock.ErrLost, "sealed")
	testbed.Equal(t, "the lock", b.inspect().Status(), lock.StatusSealed)
}

func TestADetachedLeaseRunsOutUnlessItIsResumed(t *testing.T) {
	inMemory(t, clients.Modes, func(t *testing.T, b *sandbox) {
		s, err := b.open().Lock(t.Context(), "default", lock.Request{ID: "run", Lease: time.Minute})
		testbed.Must(t, err)
		testbed.Must(t, s.Detach())
		time.Sleep(time.Hour)
		testbed.Equal(t, "the detached lock", b.inspect().Status(), lock.StatusExpired)
		s = b.resume(lock.Request{ID: "run", Lease: time.Minute})
		time.Sleep(time.Hour)
		testbed.Equal(t, "the resumed lock", b.inspect().Status(), lock.StatusHeld)

		testbed.Must(t, s.Detach())
		_, err = b.open().Lock(t.Context(), "default", lock.Request{Wait: time.Hour})
		testbed.Must(t, err)
		_, err = b.open().Resume(t.Context(), "default", lock.Request{ID: "run"})
		testbed.WantError(t, err, lock.ErrLost)
	})
}

// clientsFields returns the seven fields as each store has them, without the lockfile's closing brace.
func (b *sandbox) clientsFields() (fields string) {
	if b.Mode != clients.Table {
		fields, _, _ = strings.Cut(strings.TrimSuffix(b.Object(stateKey+".tflock"), "}"), `,"Statelock":`)
	}
	if b.Table != "" {
		fields += b.Attribute(stateKey, "Info")
	}
	return fields
}

func TestARealClientStillUnlocksItsLockAfterWeResumedIt(t *testing.T) {
	withEveryClientIn(t, clients.Modes, func(t *testing.T, b *sandbox, c *clients.Client) {
		resumeTheirs := func() *backend.State {
			theirs := b.clientsFields()
			s := b.resume(lock.Request{ID: b.inspect().Records[0].Info.ID, Lease: time.Hour})
			testbed.Equal(t, "the client's fields", b.clientsFields(), theirs)
			return s
		}
		apply := c.Hold(t, "applied")
		s := resumeTheirs()
		if result := clients.WantExit(t, 0, apply.Approve(t)); strings.Contains(result.Output, "Error") {
			t.Error(result)
		}
		testbed.Equal(t, "the lock after the apply", b.inspect().Status(), lock.StatusFree)
		testbed.WantError(t, s.Check(t.Context()), lock.ErrLost)

		c.Hold(t, "killed").Kill()
		c.MustRun(t, "force-unlock", "-force", resumeTheirs().Info().ID)
		testbed.Equal(t, "the lock after force-unlock", b.inspect().Status(), lock.StatusFree)
	})
}
