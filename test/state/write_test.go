package state_test

import (
	"context"
	"errors"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/statelock/statelock/backend"
	"github.com/statelock/statelock/internal/testbed"
	"github.com/statelock/statelock/internal/testbed/clients"
	"github.com/statelock/statelock/internal/testbed/faultproxy"
	"github.com/statelock/statelock/lock"
)

var serverError = faultproxy.Error(http.StatusInternalServerError, "InternalError")

func TestStateIsOpaqueBytes(t *testing.T) {
	onServersAndInMemory(t, func(t *testing.T, b *sandbox) {
		s := b.hold("default")
		for _, data := range []string{"\x00\xff not JSON\r\n", "\x1f\x8b\x08", "\x1f\x8b\x08"} {
			testbed.Must(t, s.Overwrite(t.Context(), []byte(data)))
			b.wantStored(data)
			testbed.Equal(t, "a read beside the holder", b.read("default"), data)
		}
		testbed.WantError(t, s.Overwrite(t.Context(), nil), lock.ErrInvalid)
		testbed.Must(t, s.Delete(t.Context()))
		testbed.Equal(t, "what is left", b.Object(stateKey)+b.digest(stateKey), "")
		testbed.Must(t, s.Overwrite(t.Context(), []byte("anew")))
		b.wantStored("anew")
	})
}

func TestNoStateAndAnEmptyObjectBothReadAsNil(t *testing.T) {
	onServersAndInMemory(t, func(t *testing.T, b *sandbox) {
		s := b.hold("default")
		for range 2 {
			unlocked, err := b.open().Read(t.Context(), "default")
			testbed.Must(t, err)
			locked, err := s.Read(t.Context())
			testbed.Must(t, err)
			testbed.Equal(t, "that both are nil", unlocked == nil && locked == nil, true)
			testbed.Must(t, b.PutObject(stateKey, ""))
		}
		testbed.Must(t, s.Overwrite(t.Context(), []byte("first")))
		b.wantStored("first")
	})
}

func TestWriteNeverReplacesStateThatWasNotRead(t *testing.T) {
	onServersAndInMemory(t, func(t *testing.T, b *sandbox) {
		b.write("default", "old")
		s, err := b.open().Lock(t.Context(), "default", lock.Request{})
		testbed.Must(t, err)
		testbed.WantError(t, s.Overwrite(t.Context(), []byte("blind")), backend.ErrConflict, "not read")
		testbed.WantError(t, s.Delete(t.Context()), backend.ErrConflict)
		testbed.Must(t, s.Unlock(t.Context()))
		testbed.WantError(t, s.Overwrite(t.Context(), []byte("unlocked")), lock.ErrLost)
		b.wantReadable("old")
	})
}

func TestDeposedHolderCannotWriteEvenBeforeItsSuccessorHas(t *testing.T) {
	onServersAndInMemory(t, func(t *testing.T, b *sandbox) {
		b.write("default", "old")
		deposed := b.hold("default")
		b.forceUnlock()
		successor := b.hold("default")

		testbed.WantError(t, deposed.Overwrite(t.Context(), []byte("deposed")), lock.ErrLost)
		testbed.WantError(t, deposed.Delete(t.Context()), lock.ErrLost)
		testbed.WantError(t, deposed.Check(t.Context()), lock.ErrLost)
		testbed.WantError(t, context.Cause(deposed.Context()), lock.ErrLost)
		b.wantStored("old")
		testbed.Must(t, successor.Overwrite(t.Context(), []byte("successor")))
		testbed.WantError(t, deposed.Unlock(t.Context()), lock.ErrLost)
	})
}

func TestHolderWhoseLeaseWasTakenOverCannotWrite(t *testing.T) {
	t.Parallel()
	inModes(t, clients.Modes, func(t *testing.T, b *sandbox) {
		b.write("default", "old")
		direct := b.open()
		store, table := b.proxies()
		cutOff, err := b.open().Lock(t.Context(), "default", lock.Request{Who: "cut off", Lease: 6 * time.Second})
		testbed.Must(t, err)
		_, err = cutOff.Read(t.Context())
		testbed.Must(t, err)
		for _, proxy := range []*faultproxy.Proxy{store, table} {
			proxy.Add(faultproxy.Rule{Times: faultproxy.Always, Do: faultproxy.Answer(serverError)})
		}
		successor, err := direct.Lock(t.Context(), "default", lock.Request{Wait: time.Minute})
		testbed.Must(t, err)
		replaced, _ := successor.Replaced()
		testbed.Equal(t, "the holder that was replaced", replaced.Who, "cut off")

		store.Clear()
		table.Clear()
		testbed.WantError(t, cutOff.Overwrite(t.Context(), []byte("late")), lock.ErrLost)
		testbed.WantError(t, cutOff.Unlock(t.Context()), lock.ErrLost)
		b.wantStored("old")
		testbed.Must(t, successor.Unlock(t.Context()))
	})
}

func TestHolderDeposedAfterItsLastCheckDoesNotOverwriteItsSuccessor(t *testing.T) {
	inEveryMode(t, func(t *testing.T, b *sandbox) {
		b.write("default", "old")
		store, _ := b.proxies()
		deposed := b.hold("default")
		paused, resume := make(chan struct{}), make(chan struct{})
		store.Add(faultproxy.Rule{Match: putState, Before: func(faultproxy.Request) {
			close(paused)
			select {
			case <-resume:
			case <-t.Context().Done():
			}
		}})
		result := make(chan error, 1)
		go func() { result <- deposed.Overwrite(t.Context(), []byte("deposed")) }()
		<-paused
		b.forceUnlock()
		b.write("default", "successor")
		close(resume)

		if err := <-result; !errors.Is(err, backend.ErrConflict) && !errors.Is(err, lock.ErrLost) {
			t.Errorf("the write gave %v", err)
		}
		b.wantStored("successor")
	})
}

func TestWriteSucceedsOnceThroughAFault(t *testing.T) {
	t.Parallel()
	for name, action := range map[string]faultproxy.Action{
		"reply lost":     faultproxy.ForwardThenCut(),
		"landed and 500": faultproxy.ForwardThenAnswer(serverError),
		"landed and 504": faultproxy.ForwardThenAnswer(faultproxy.Error(http.StatusGatewayTimeout, "GatewayTimeout")),
		"request lost":   faultproxy.Cut(),
		"500":            faultproxy.Answer(serverError),
		"409":            faultproxy.Answer(faultproxy.Error(http.StatusConflict, "ConditionalRequestConflict")),
		"throttled":      faultproxy.Answer(faultproxy.Error(http.StatusServiceUnavailable, "SlowDown")),
	} {
		t.Run(name, func(t *testing.T) {
			inEveryMode(t, func(t *testing.T, b *sandbox) {
				store, _ := b.proxies()
				s := b.hold("default")
				for _, data := range []string{"created", "replaced"} {
					store.ResetLog()
					fault := store.Add(faultproxy.Rule{Match: putState, Do: action})
					testbed.Must(t, s.Overwrite(t.Context(), []byte(data)))
					testbed.Equal(t, "the faults", fault.Fired(), 1)
					landed := 0
					for _, entry := range store.Log(putState) {
						if entry.UpstreamStatus == http.StatusOK {
							landed++
						}
					}
					testbed.Equal(t, "the puts that landed", landed, 1)
					b.wantStored(data)
				}
			})
		})
	}
}

func TestWriteThatArrivesLateDoesNotUndoANewerOne(t *testing.T) {
	inEveryMode(t, func(t *testing.T, b *sandbox) {
		store, _ := b.proxies()
		s := b.hold("default")
		for _, kind := range []string{"create", "swap"} {
			late := store.Add(faultproxy.Rule{Match: putState, Do: faultproxy.HoldBack()})
			testbed.Must(t, s.Overwrite(t.Context(), []byte(kind)))
			testbed.Must(t, s.Overwrite(t.Context(), []byte("after the "+kind)))
			status, err := late.Deliver()
			testbed.Must(t, err)
			testbed.Equal(t, "the answer to the late "+kind, status, http.StatusPreconditionFailed)
			b.wantStored("after the " + kind)
		}
	})
}

func TestWriteOfUnknownOutcomeSaysSoAndCanBeRepeatedAfterItLands(t *testing.T) {
	inEveryMode(t, func(t *testing.T, b *sandbox) {
		b.write("default", "old")
		store, _ := b.proxies()
		b.cfg.MaxRetries = 2
		s := b.hold("default")
		late := store.Add(faultproxy.Rule{Match: putState, Times: faultproxy.Always, Do: faultproxy.HoldBack()})
		testbed.WantError(t, s.Overwrite(t.Context(), []byte("late")), lock.ErrUnknownOutcome)
		b.wantReadable("old")

		late.Remove()
		_, err := late.Deliver()
		testbed.Must(t, err)
		b.wantReadable("late")
		testbed.Must(t, s.Overwrite(t.Context(), []byte("newer")))
		b.wantStored("newer")
	})
}

func TestWriteOrDeleteThatAnUnansweredWriteCouldUndoSaysSo(t *testing.T) {
	inEveryMode(t, func(t *testing.T, b *sandbox) {
		store, _ := b.proxies()
		s := b.hold("default")
		store.Add(faultproxy.Rule{Match: putState, Do: faultproxy.HoldBack()})
		testbed.Must(t, s.Overwrite(t.Context(), []byte("old")))
		testbed.WantError(t, s.Delete(t.Context()), lock.ErrUnknownOutcome, "could undo")
		testbed.Must(t, s.Overwrite(t.Context(), []byte("old")))

		late := store.Add(faultproxy.Rule{Match: putState, Do: faultproxy.HoldBack()})
		testbed.Must(t, s.Overwrite(t.Context(), []byte("new")))
		testbed.WantError(t, s.Overwrite(t.Context(), []byte("old")), lock.ErrUnknownOutcome, "could undo")
		_, err := late.Deliver()
		testbed.Must(t, err)
		b.wantReadable("new")
		// The late bytes are the session's own, so they are no conflict.
		testbed.Must(t, s.Overwrite(t.Context(), []byte("newer")))
		b.wantStored("newer")
	})
}

func TestWriteThatAnUnansweredDeleteCouldUndoSaysSo(t *testing.T) {
	inEveryMode(t, func(t *testing.T, b *sandbox) {
		b.write("default", "old")
		store, _ := b.proxies()
		s := b.hold("default")
		late := store.Add(faultproxy.Rule{Match: faultproxy.S3("DELETE", stateKey), Do: faultproxy.HoldBack()})
		testbed.Must(t, s.Delete(t.Context()))
		testbed.WantError(t, s.Overwrite(t.Context(), []byte("old")), lock.ErrUnknownOutcome, "could undo")
		_, err := late.Deliver()
		testbed.Must(t, err)
		testbed.Equal(t, "what is left", b.Object(stateKey)+b.digest(stateKey), "")
		// Someone else's delete would look the same.
		testbed.WantError(t, s.Overwrite(t.Context(), []byte("new")), backend.ErrConflict, "an earlier delete")
		_, err = s.Read(t.Context())
		testbed.Must(t, err)
		testbed.Must(t, s.Overwrite(t.Context(), []byte("new")))
		b.wantStored("new")
	})
}

func TestAGatewaysNotFoundIsNotTakenForNoState(t *testing.T) {
	notFound := faultproxy.Answer(faultproxy.Reply{Status: http.StatusNotFound, Header: http.Header{"Content-Type": {"text/plain"}}})
	inEveryMode(t, func(t *testing.T, b *sandbox) {
		b.write("default", "old")
		store, _ := b.proxies()
		s := b.hold("default")
		store.Add(faultproxy.Rule{Match: faultproxy.S3("HEAD", stateKey), Times: faultproxy.Always, Do: notFound})
		gone := store.Add(faultproxy.Rule{Match: getState, Times: faultproxy.Always, Do: notFound})
		if err := s.Delete(t.Context()); err == nil || !strings.Contains(err.Error(), "check the endpoint") {
			t.Errorf("a delete with no route to the store gave %v", err)
		}
		b.wantStored("old")

		gone.Remove()
		testbed.Must(t, s.Overwrite(t.Context(), []byte("new")))
		testbed.Must(t, s.Delete(t.Context()))
		testbed.Equal(t, "what is left", b.Object(stateKey)+b.digest(stateKey), "")
		testbed.Must(t, s.Overwrite(t.Context(), []byte("anew")))
	})
}

func TestWriteThatIsCancelledBeforeItsPutHasAKnownOutcome(t *testing.T) {
	t.Parallel()
	inModes(t, withTable, func(t *testing.T, b *sandbox) {
		b.write("default", "old")
		_, table := b.proxies()
		s := b.hold("default")
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		table.Add(faultproxy.Rule{Match: putTicket, Do: faultproxy.ForwardThenHang(), After: func(faultproxy.Request, int) { cancel() }})
		if err := s.Overwrite(ctx, []byte("new")); !errors.Is(err, context.Canceled) || errors.Is(err, lock.ErrUnknownOutcome) {
			t.Errorf("got %v, want a plain cancellation", err)
		}
		b.wantReadable("old")
	})
}

func TestDeleteKnowsAWriteOfUnknownOutcomeThatLanded(t *testing.T) {
	inEveryMode(t, func(t *testing.T, b *sandbox) {
		b.write("default", "old")
		store, _ := b.proxies()
		b.cfg.MaxRetries = 1
		s := b.hold("default")
		store.Add(faultproxy.Rule{Match: putState, Do: faultproxy.ForwardThenAnswer(serverError)})
		store.Add(faultproxy.Rule{Match: getState, Times: faultproxy.Always, Do: faultproxy.Answer(serverError)})
		testbed.WantError(t, s.Overwrite(t.Context(), []byte("landed")), lock.ErrUnknownOutcome)
		store.Clear()
		testbed.Must(t, s.Delete(t.Context()))
		testbed.Equal(t, "what is left", b.Object(stateKey)+b.digest(stateKey), "")
	})
}

func TestReadBackThatFindsAnotherWritersStateDoesNotLicenseOverwritingIt(t *testing.T) {
	inEveryMode(t, func(t *testing.T, b *sandbox) {
		b.write("default", "old")
		store, _ := b.proxies()
		s := b.hold("default")
		store.Add(faultproxy.Rule{Match: putState, Do: faultproxy.ForwardThenCut(), After: func(faultproxy.Request, int) {
			if err := b.PutObject(stateKey, "intruder"); err != nil {
				t.Error(err)
			}
		}})
		for range 2 {
			testbed.WantError(t, s.Overwrite(t.Context(), []byte("ours")), backend.ErrConflict)
			b.wantReadable("intruder")
		}
	})
}

func TestWriteThatIsDeniedLeavesReadableStateAndNamesTheAction(t *testing.T) {
	inEveryMode(t, func(t *testing.T, b *sandbox) {
		b.write("default", "old")
		store, _ := b.proxies()
		s := b.hold("default")
		store.Add(faultproxy.Rule{Match: putState, Do: faultproxy.Answer(faultproxy.Error(http.StatusForbidden, "AccessDenied"))})
		testbed.WantError(t, s.Overwrite(t.Context(), []byte("new")), lock.ErrAccessDenied, "s3:PutObject")
		b.wantReadable("old")
	})
}

func TestReadThatFailsIsNeverTakenForNoState(t *testing.T) {
	t.Parallel()
	b := newSandbox(t, clients.Lockfile)
	b.write("default", "old")
	store, _ := b.proxies()
	b.cfg.MaxRetries = 1
	for _, reply := range []faultproxy.Reply{
		serverError, faultproxy.Error(http.StatusForbidden, "AccessDenied"),
		{Status: http.StatusNotFound, Body: "<html>no such page</html>"}, {Status: http.StatusOK, Body: "<html>sign in</html>"},
	} {
		fault := store.Add(faultproxy.Rule{Match: getState, Times: faultproxy.Always, Do: faultproxy.Answer(reply)})
		if data, err := b.open().Read(t.Context(), "default"); err == nil {
			t.Errorf("%v reads as %q", reply, data)
		}
		fault.Remove()
	}
}

func TestContendingWritersLoseNoUpdate(t *testing.T) {
	onServersAndInMemory(t, func(t *testing.T, b *sandbox) {
		const writers, rounds = 4, 2
		increment := func(opened *backend.Backend) error {
			s, err := opened.Lock(t.Context(), "default", lock.Request{Wait: 5 * time.Minute, Lease: time.Minute})
			if err != nil {
				return err
			}
			data, err := s.Read(t.Context())
			if err == nil {
				err = s.Overwrite(t.Context(), append(data, '+'))
			}
			return errors.Join(err, s.Unlock(t.Context()))
		}
		var running sync.WaitGroup
		for range writers {
			opened := b.open()
			running.Go(func() {
				for range rounds {
					if err := increment(opened); err != nil {
						t.Error(err)
					}
				}
			})
		}
		running.Wait()
		testbed.Equal(t, "the count", len(b.read("default")), writers*rounds)
	})
}

func TestOneStateTakesWritesFromManyGoroutines(t *testing.T) {
	t.Parallel()
	b := newSandbox(t, clients.Dual)
	s := b.hold("default")
	var running sync.WaitGroup
	for i := range 6 {
		running.Go(func() {
			if err := s.Overwrite(t.Context(), []byte(strconv.Itoa(i))); err != nil {
				t.Error(err)
			}
		})
	}
	running.Wait()
	b.wantStored(b.read("default"))
}
