package backend_test

import (
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/statelock/statelock/backend"
	"github.com/statelock/statelock/backend/backendtest"
	"github.com/statelock/statelock/internal/testbed"
	"github.com/statelock/statelock/lock"
)

func versionOf(lineage string, serial int) []byte {
	return fmt.Appendf(nil, `{"version":4,"serial":%d,"lineage":%q}`, serial, lineage)
}

func entriesOf(t *testing.T, b *backend.Backend) (entries []backend.HistoryEntry) {
	t.Helper()
	for entry, err := range b.History(t.Context(), backend.DefaultWorkspace) {
		testbed.Must(t, err)
		entries = append(entries, entry)
	}
	return entries
}

func TestHistoryInMemoryTellsHoldsApartWhileTheClockStandsStill(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, b := t.Context(), backendtest.New(t, backend.Config{Bucket: "b", Key: "k", UseLockfile: true, DynamoDBTable: "locks"})
		take := func(who string, lease time.Duration) *backend.State {
			s, err := b.Lock(ctx, backend.DefaultWorkspace, lock.Request{Who: who, Lease: lease, Wait: time.Hour})
			testbed.Must(t, err)
			_, err = s.Read(ctx)
			testbed.Must(t, err)
			return s
		}
		for serial, who := range []string{"first", "second"} {
			s := take(who, 0)
			testbed.Must(t, s.Write(ctx, versionOf("a", serial)))
			testbed.Must(t, s.Unlock(ctx))
		}
		dead := take("dead", time.Minute)
		time.Sleep(time.Hour)
		testbed.Must(t, dead.Detach())
		testbed.Must(t, take("last", 0).Delete(ctx))

		var got []string
		entries := entriesOf(t, b)
		for _, e := range entries {
			got = append(got, fmt.Sprint(e.Info.Who, " ", e.Outcome, " ", len(e.Versions), " ", e.Uncertain))
		}
		testbed.Equal(t, "the history", strings.Join(got, ", "), "last held 1 false, dead taken_over 0 false, second released 1 false, first released 1 false")
		deletion := entries[0].Versions[0]
		data, err := b.ReadVersion(ctx, backend.DefaultWorkspace, deletion.ID)
		testbed.Equal(t, "the deletion", fmt.Sprint(deletion.Deleted, data == nil, err), "true true <nil>")
	})
}

func TestRestoreRefusesWhatLockctlNeedsForceFor(t *testing.T) {
	ctx, b := t.Context(), backendtest.New(t, backend.Config{Bucket: "b", Key: "k"})
	s, err := b.Lock(ctx, backend.DefaultWorkspace, lock.Request{})
	testbed.Must(t, err)
	store := func(data []byte) (id string) {
		testbed.Must(t, s.Delete(ctx))
		testbed.Must(t, s.Write(ctx, data))
		return entriesOf(t, b)[0].Versions[0].ID
	}
	junk, foreign, plain := store([]byte("junk")), store(versionOf("other", 1)), store(versionOf("a", 1))
	store([]byte(`{"serial":7,"lineage":"a","encrypted_data":"AAAA"}`))
	for id, cause := range map[string]string{junk: "not a state", foreign: "lineage", plain: "plain text"} {
		testbed.WantError(t, s.Restore(ctx, id), lock.ErrInvalid, cause)
	}
	testbed.WantError(t, s.Restore(ctx, ""), backend.ErrNoVersion)
	data, err := b.ReadVersion(ctx, backend.DefaultWorkspace, junk)
	testbed.Equal(t, "a version that is no state", fmt.Sprint(string(data), err), "junk<nil>")

	testbed.Must(t, s.Delete(ctx))
	testbed.Must(t, s.Restore(ctx, plain))
	data, err = s.Read(ctx)
	testbed.Must(t, err)
	testbed.Equal(t, "the restored state", string(data), string(versionOf("a", 8)))
	testbed.Must(t, s.Unlock(ctx))
	testbed.WantError(t, s.Restore(ctx, plain), lock.ErrLost)
}
