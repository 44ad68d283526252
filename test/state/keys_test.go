package state_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/statelock/statelock/internal/testbed"
	"github.com/statelock/statelock/internal/testbed/clients"
	"github.com/statelock/statelock/lock"
)

func (b *sandbox) states(prefix string) (string, error) {
	var keys []string
	for key, err := range b.open().States(b.Context(), prefix) {
		if err != nil {
			return "", err
		}
		keys = append(keys, key)
	}
	slices.Sort(keys)
	return strings.Join(keys, " "), nil
}

func TestWithKeyHasItsOwnStateLockAndWorkspaces(t *testing.T) {
	onServersAndInMemory(t, func(t *testing.T, b *sandbox) {
		const key = "spaces/dev/team/db.tfstate"
		b.cfg.WorkspaceKeyPrefix = new("spaces")
		first := b.hold("dev")
		db, err := b.open().WithKey("team/db.tfstate")
		testbed.Must(t, err)
		s, err := db.Lock(t.Context(), "dev", lock.Request{})
		testbed.Must(t, err)
		testbed.Must(t, s.Overwrite(t.Context(), []byte("db")))
		testbed.Equal(t, "the state", b.Object(key), "db")
		testbed.Equal(t, "that it has a digest", b.digest(key) == md5Of("db"), b.Table != "")
		_, err = b.open().Locker().Lock(t.Context(), key, lock.Request{})
		testbed.WantError(t, err, lock.ErrHeld)

		names, err := db.Workspaces(t.Context())
		testbed.Must(t, err)
		testbed.Equal(t, "its workspaces", strings.Join(names, " "), "default dev")
		testbed.Equal(t, "the first key's workspaces", b.workspaces(), "default")
		testbed.Must(t, first.Check(t.Context()))

		for key, cause := range map[string]string{
			"": "empty", "/a": `"/"`, "s3://bucket/a": `"//"`, "a.tflock": "lockfile", "\xff": "UTF-8", strings.Repeat("k", 1018): "limit",
		} {
			_, err := db.WithKey(key)
			testbed.WantError(t, err, lock.ErrInvalid, cause)
		}
	})
}

func TestWithKeySharesTheProofOfTheStore(t *testing.T) {
	t.Parallel()
	b := newSandbox(t, clients.Lockfile)
	store, _ := b.proxies()
	opened := b.open()
	var requests []int
	for _, key := range []string{"a", "b", "c"} {
		store.ResetLog()
		other, err := opened.WithKey(key)
		testbed.Must(t, err)
		s, err := other.Lock(t.Context(), "default", lock.Request{})
		testbed.Must(t, err)
		testbed.Must(t, s.Unlock(t.Context()))
		requests = append(requests, len(store.Log()))
	}
	if requests[0] <= 3 || requests[1] != 3 || requests[2] != 3 {
		t.Errorf("the keys took %v requests, want a proof and then 3 each", requests)
	}
}

func TestStatesYieldsOnlyWhatCanBeAState(t *testing.T) {
	onServersAndInMemory(t, func(t *testing.T, b *sandbox) {
		for _, key := range []string{
			"team/a.tfstate", "team/b/state", "teams/ü+.tfstate", "env:/dev/team/a.tfstate",
			"team/c.tflock", "team/a.tfstate.tflock.queue", "team/a.tfstate.tflock.note",
		} {
			testbed.Must(t, b.PutObject(key, "{}"))
		}
		testbed.Must(t, b.PutObject("team/empty.tfstate", ""))
		for prefix, want := range map[string]string{
			"": "env:/dev/team/a.tfstate team/a.tfstate team/b/state teams/ü+.tfstate", "team/": "team/a.tfstate team/b/state", "none": "",
		} {
			got, err := b.states(prefix)
			testbed.Must(t, err)
			testbed.Equal(t, "the states under "+prefix, got, want)
		}
		for range b.open().States(t.Context(), "") {
			break // An iterator that went on would panic.
		}
		for prefix, cause := range map[string]string{"/team": `"/"`, "s3://bucket/": `"//"`, "\xff": "UTF-8", strings.Repeat("p", 1025): "1025 bytes"} {
			_, err := b.states(prefix)
			testbed.WantError(t, err, lock.ErrInvalid, cause)
		}
	})
}

func TestStatesOfAMissingBucketAreAnError(t *testing.T) {
	t.Parallel()
	b := newSandbox(t, clients.Lockfile)
	b.cfg.Bucket += "-gone"
	_, err := b.states("")
	testbed.WantError(t, err, lock.ErrNoBucket)
}
