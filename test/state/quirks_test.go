package state_test

import (
	"context"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/statelock/statelock/backend"
	"github.com/statelock/statelock/internal/testbed"
	"github.com/statelock/statelock/internal/testbed/clients"
	"github.com/statelock/statelock/internal/testbed/faultproxy"
	"github.com/statelock/statelock/lock"
)

// imitate gives the store these quirks, for backends that are opened later.
func (b *sandbox) imitate(profiles ...faultproxy.Profile) *faultproxy.Proxy {
	store, _ := b.proxies()
	for _, profile := range profiles {
		store.Imitate(profile)
	}
	return store
}

// ignoresBareETags refuses a quoted If-Match, and drops any other.
func (b *sandbox) ignoresBareETags() faultproxy.Profile {
	return append(faultproxy.BareETags(http.MethodPut), faultproxy.Rule{
		Match: faultproxy.HasHeader("If-Match"), Times: faultproxy.Always,
		Rewrite: faultproxy.Resign(b.Servers.S3.Credentials(), testbed.Region, "If-Match"),
	})
}

// With only a table, or with trust, no proof comes ahead of the first overwrite.
func TestABareETagWritesStateAndIsStillRefusedWhenFalse(t *testing.T) {
	inEveryMode(t, func(t *testing.T, b *sandbox) {
		store := b.imitate(faultproxy.BareETags(http.MethodPut))
		b.write("default", "first")
		s := b.hold("default")
		testbed.Must(t, s.Overwrite(t.Context(), []byte("second")))
		b.wantStored("second")

		// This change comes too late for any read to see it.
		store.Add(faultproxy.Rule{Match: putState, Before: func(faultproxy.Request) {
			if err := b.PutObject(stateKey, "unlocked"); err != nil {
				t.Error(err)
			}
		}})
		testbed.WantError(t, s.Overwrite(t.Context(), []byte("blind")), backend.ErrConflict)
		testbed.Equal(t, "the state", b.Object(stateKey), "unlocked")
	})
}

func TestAnExpiredLeaseIsTakenOverWithABareETag(t *testing.T) {
	t.Parallel()
	b := newSandbox(t, clients.Lockfile)
	dying := b.imitate()
	first, err := b.open().Locker().Lock(t.Context(), stateKey, lock.Request{Lease: 3 * time.Second})
	testbed.Must(t, err)
	dying.Close()

	b.imitate(faultproxy.BareETags(http.MethodPut))
	second, err := b.open().Locker().Lock(t.Context(), stateKey, lock.Request{Wait: time.Minute})
	testbed.Must(t, err)
	testbed.WantError(t, context.Cause(first.Context()), lock.ErrLost)
	testbed.Must(t, second.Unlock(t.Context()))
}

func TestNoWorkStartsWhereNoFormOfIfMatchWorks(t *testing.T) {
	t.Parallel()
	for cause, profile := range map[string]func(*sandbox) faultproxy.Profile{
		"ignores one without quotes": (*sandbox).ignoresBareETags,
		"even when it is true": func(*sandbox) faultproxy.Profile {
			return faultproxy.Profile{{
				Match: faultproxy.All(faultproxy.S3(http.MethodPut, ""), faultproxy.HasHeader("If-Match")), Times: faultproxy.Always,
				Do: faultproxy.Answer(faultproxy.Error(http.StatusPreconditionFailed, "PreconditionFailed")),
			}}
		},
	} {
		b := newSandbox(t, clients.Lockfile)
		b.imitate(profile(b))
		opened := b.open()
		for range 2 {
			_, err := opened.Locker().Lock(t.Context(), stateKey, lock.Request{Lease: time.Hour, Wait: time.Hour})
			testbed.WantError(t, err, lock.ErrUnsafeStore, cause)
			testbed.Equal(t, "the lockfile", b.Object(stateKey+".tflock"), "")
		}
	}
}

func TestTheTableAloneStillWritesWhereBareETagsAreIgnored(t *testing.T) {
	t.Parallel()
	b := newSandbox(t, clients.Table)
	b.imitate(b.ignoresBareETags())
	tableOnlyStillComparesBeforeItWrites(t, b)
}

func TestADeleteKeepsItsConditionWhereABareETagWorks(t *testing.T) {
	t.Parallel()
	b := newSandbox(t, clients.Lockfile)
	isFalse := func(r faultproxy.Request) bool { return strings.HasPrefix(r.Header.Get("If-Match"), "0000000000") }
	store := b.imitate(faultproxy.BareETags(http.MethodDelete), faultproxy.Profile{{
		// MinIO would ignore it.
		Match: faultproxy.All(faultproxy.S3(http.MethodDelete, ""), isFalse), Times: faultproxy.Always,
		Do: faultproxy.Answer(faultproxy.Error(http.StatusPreconditionFailed, "PreconditionFailed")),
	}})
	locker := b.open().Locker()
	for range 2 {
		store.ResetLog()
		hold, err := locker.Lock(t.Context(), stateKey, lock.Request{})
		testbed.Must(t, err)
		testbed.Must(t, hold.Unlock(t.Context()))
	}
	deletes := store.Log(faultproxy.S3(http.MethodDelete, ""))
	testbed.Equal(t, "the number of deletes", len(deletes), 1)
	testbed.Equal(t, "the length of its ETag", len(deletes[0].Header.Get("If-Match")), 32)
}

func TestARightlyRefusedDeleteTeachesNothing(t *testing.T) {
	t.Parallel()
	b := newSandbox(t, clients.Lockfile)
	store := b.imitate()
	locker := b.open().Locker()
	hold, err := locker.Lock(t.Context(), stateKey, lock.Request{})
	testbed.Must(t, err)
	store.Add(faultproxy.Rule{
		Match: faultproxy.S3(http.MethodDelete, ""), Do: faultproxy.Answer(faultproxy.Error(http.StatusPreconditionFailed, "PreconditionFailed")),
		Before: func(faultproxy.Request) {
			if err := b.PutObject(stateKey+".tflock", `{"ID":"successor"}`); err != nil {
				t.Error(err)
			}
		},
	})
	testbed.WantError(t, hold.Unlock(t.Context()), lock.ErrLost)
	testbed.Equal(t, "the lockfile", b.Object(stateKey+".tflock"), `{"ID":"successor"}`)

	entry, err := locker.Inspect(t.Context(), stateKey)
	testbed.Must(t, err)
	testbed.Must(t, locker.ForceUnlock(t.Context(), entry))
	deletes := store.Log(faultproxy.S3(http.MethodDelete, ""))
	testbed.Equal(t, "the number of deletes", len(deletes), 2)
	testbed.Equal(t, "the last one's condition", deletes[1].Header.Get("If-Match"), entry.Records[0].Revision)
}

func TestAnUploadKeepsOneIntegrityHeaderAndIsRefusedOnlyOnce(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		profile  faultproxy.Profile
		kept     string
		refusals int
	}{
		"one at a time":  {faultproxy.OneIntegrityHeader(), "Content-Md5", 1},
		"no checksums":   {faultproxy.NoChecksums(), "Content-Md5", 1},
		"no Content-MD5": {faultproxy.NoContentMD5(), "X-Amz-Checksum-Sha256", 2},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			b := newSandboxOn(t, testbed.Shared(t).S3, clients.Lockfile, testbed.ObjectLock)
			store := b.imitate(c.profile)
			b.write("default", "retained")
			b.wantStored("retained")
			for i, put := range store.Log(faultproxy.S3(http.MethodPut, "")) {
				testbed.Equal(t, "that the put was refused", put.Faulted, i < c.refusals)
				testbed.Equal(t, "that it has "+c.kept, put.Faulted || put.Header.Get(c.kept) != "", true)
			}
		})
	}
}

func TestATrustedStoreWithQuirksKeepsItsTwoRequests(t *testing.T) {
	t.Parallel()
	b := newSandbox(t, clients.Lockfile)
	b.cfg.TrustStore = true
	store := b.imitate(faultproxy.OneIntegrityHeader(), faultproxy.BareETags(http.MethodPut))
	locker := b.open().Locker()
	for range 2 {
		store.ResetLog()
		hold, err := locker.Lock(t.Context(), stateKey, lock.Request{Lease: time.Hour})
		testbed.Must(t, err)
		testbed.Must(t, hold.Unlock(t.Context()))
	}
	testbed.Equal(t, "the number of requests", len(store.Log()), 2)
}
