package state_test

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/statelock/statelock/backend"
	"github.com/statelock/statelock/internal/testbed"
	"github.com/statelock/statelock/internal/testbed/clients"
	"github.com/statelock/statelock/internal/testbed/faultproxy"
	"github.com/statelock/statelock/lock"
)

func TestStaleDigestFailsAReadAndNamesTheRepair(t *testing.T) {
	t.Parallel()
	test := func(t *testing.T, b *sandbox) {
		b.write("default", "old")
		testbed.Must(t, b.PutObject(stateKey, "by a lockfile-only client"))
		s, err := b.open().Lock(t.Context(), "default", lock.Request{})
		testbed.Must(t, err)
		_, err = s.Read(t.Context())
		testbed.WantError(t, err, backend.ErrDigestMismatch, "lockctl migrate repair s3://"+b.Bucket+"/"+stateKey, b.Table)
		testbed.WantError(t, s.Overwrite(t.Context(), []byte("blind")), backend.ErrConflict)
		testbed.Must(t, s.Unlock(t.Context()))
		testbed.Equal(t, "the digest", b.digest(stateKey), md5Of("old"))
	}
	inModes(t, withTable, test)
	inMemory(t, withTable, test)
}

func TestOrphanDigestIsNotTakenForNoState(t *testing.T) {
	t.Parallel()
	inModes(t, withTable, func(t *testing.T, b *sandbox) {
		testbed.Must(t, b.putDigest("deleted by hand"))
		_, err := b.open().Read(t.Context(), "default")
		testbed.WantError(t, err, backend.ErrDigestMismatch, "--orphans")
	})
}

func TestReadWaitsForTheDigestThatTerraformWritesSecond(t *testing.T) {
	t.Parallel()
	inModes(t, withTable, func(t *testing.T, b *sandbox) {
		b.write("default", "old")
		testbed.Must(t, b.PutObject(stateKey, "new"))
		_, table := b.proxies()
		table.Add(faultproxy.Rule{Match: onDigest, After: func(faultproxy.Request, int) {
			if err := b.putDigest("new"); err != nil {
				t.Error(err)
			}
		}})
		testbed.Equal(t, "the state", b.read("default"), "new")
	})
}

func TestFailingDigestNeverLeavesAStaleOne(t *testing.T) {
	t.Parallel()
	inModes(t, withTable, func(t *testing.T, b *sandbox) {
		b.write("default", "old")
		_, table := b.proxies()
		b.cfg.MaxRetries = 2
		s := b.hold("default")

		table.Add(faultproxy.Rule{Match: deleteDigest, Times: faultproxy.Always, Do: faultproxy.Answer(serverError)})
		if s.Overwrite(t.Context(), []byte("refused")) == nil {
			t.Error("the write succeeded though the old digest stayed")
		}
		b.wantStored("old")

		table.Clear()
		for name, put := range map[string]faultproxy.Matcher{"no ticket": putTicket, "no digest": putDigest} {
			table.Add(faultproxy.Rule{Match: put, Times: faultproxy.Always, Do: faultproxy.Answer(serverError)})
			testbed.Must(t, s.Overwrite(t.Context(), []byte(name)))
			b.wantReadable(name)
			table.Clear()
		}

		table.Add(faultproxy.Rule{Match: putTicket, Do: faultproxy.ForwardThenCut()})
		table.Add(faultproxy.Rule{Match: deleteDigest, Do: faultproxy.ForwardThenCut()})
		table.Add(faultproxy.Rule{Match: putDigest, Do: faultproxy.ForwardThenCut()})
		testbed.Must(t, s.Overwrite(t.Context(), []byte("with lost replies")))
		b.wantStored("with lost replies")
	})
}

func TestDigestThatArrivesLateDoesNotReplaceANewerOne(t *testing.T) {
	t.Parallel()
	inModes(t, withTable, func(t *testing.T, b *sandbox) {
		_, table := b.proxies()
		s := b.hold("default")
		late := table.Add(faultproxy.Rule{Match: putDigest, Do: faultproxy.HoldBack()})
		testbed.Must(t, s.Overwrite(t.Context(), []byte("first")))
		testbed.Must(t, s.Overwrite(t.Context(), []byte("second")))
		_, err := late.Deliver()
		testbed.Must(t, err)
		b.wantStored("second")
	})
}

func TestDigestThatArrivesDuringTheNextWriteIsRefused(t *testing.T) {
	t.Parallel()
	inModes(t, withTable, func(t *testing.T, b *sandbox) {
		store, table := b.proxies()
		s := b.hold("default")
		late := table.Add(faultproxy.Rule{Match: putDigest, Do: faultproxy.HoldBack()})
		testbed.Must(t, s.Overwrite(t.Context(), []byte("first")))
		store.Add(faultproxy.Rule{Match: putState, After: func(faultproxy.Request, int) {
			if status, err := late.Deliver(); err != nil || status != http.StatusBadRequest {
				t.Errorf("the late digest got %d, %v", status, err)
			}
		}})
		testbed.Must(t, s.Overwrite(t.Context(), []byte("second")))
		b.wantStored("second")
	})
}

func TestRealClientsPlanAndApplyOverATicketThatWasLeft(t *testing.T) {
	withEveryClientIn(t, withTable, func(t *testing.T, b *sandbox, c *clients.Client) {
		c.Apply(t, "before")
		store, table := b.proxies()
		store.Add(faultproxy.Rule{Match: putState, Do: faultproxy.Answer(faultproxy.Error(http.StatusForbidden, "AccessDenied"))})
		s := b.hold("default")
		testbed.WantError(t, s.Overwrite(t.Context(), []byte("denied")), lock.ErrAccessDenied)
		testbed.Must(t, s.Unlock(t.Context()))
		requests := table.Log(onDigest)
		testbed.Equal(t, "that the ticket came last", putTicket(requests[len(requests)-1].Request), true)

		wantCleanPlan(t, c, "before")
		c.Apply(t, "after")
		b.wantStored(b.read("default"))
	})
}

func TestRefusedWriteLeavesTheDigestThatShowsAReplacedState(t *testing.T) {
	onServersAndInMemory(t, func(t *testing.T, b *sandbox) {
		b.write("default", "old")
		s := b.hold("default")
		before := b.digest(stateKey)
		testbed.Must(t, b.PutObject(stateKey, "replaced"))
		testbed.WantError(t, s.Overwrite(t.Context(), []byte("ours")), backend.ErrConflict)
		testbed.Equal(t, "the digest", b.digest(stateKey), before)
	})
}

func TestDigestThatArrivesBeforeTheTicketIsGoneBeforeTheStateChanges(t *testing.T) {
	t.Parallel()
	inModes(t, withTable, func(t *testing.T, b *sandbox) {
		b.write("default", "old")
		_, table := b.proxies()
		s := b.hold("default")
		table.Add(faultproxy.Rule{Match: putTicket, Before: func(faultproxy.Request) {
			if err := b.putDigest("old"); err != nil {
				t.Error(err)
			}
		}})
		table.Add(faultproxy.Rule{Match: putDigest, Times: faultproxy.Always, Do: faultproxy.Answer(serverError)})
		testbed.Must(t, s.Overwrite(t.Context(), []byte("new")))
		b.wantReadable("new")
	})
}

// Lock's context does not bound its cleaning up after a dead holder, so each request needs a limit of its own.
func TestATakeOverMendsTheDigestWhicheverReadOfTheStateHangs(t *testing.T) {
	testbed.OnlyLong(t)
	t.Parallel()
	for skip := range 3 {
		t.Run(fmt.Sprint("read ", skip+1), func(t *testing.T) {
			t.Parallel()
			b := newSandbox(t, clients.Dual)
			b.write("default", "old")
			dead, err := b.open().Lock(t.Context(), "default", lock.Request{Operation: "lockctl wrap terraform apply", Lease: 15 * time.Second})
			testbed.Must(t, err)
			testbed.Must(t, b.PutObject(stateKey, "saved without its digest"))
			testbed.Must(t, dead.Detach())

			store, _ := b.proxies()
			hang := store.Add(faultproxy.Rule{Match: getState, Skip: skip, Do: faultproxy.Hang()})
			successor, ended := b.open(), make(chan error, 1)
			go func() {
				_, err := successor.Lock(t.Context(), "default", lock.Request{Wait: 2 * time.Minute})
				ended <- err
			}()
			hang.Wait(t)
			testbed.Eventually(t, "the end of Lock", func() bool { return len(ended) > 0 })
			testbed.Must(t, <-ended)
			testbed.Equal(t, "the digest", b.digest(stateKey), md5Of("saved without its digest"))
		})
	}
}
