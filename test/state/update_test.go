package state_test

import (
	"bytes"
	"errors"
	"strings"
	"sync"
	"testing"

	"github.com/statelock/statelock/backend"
	"github.com/statelock/statelock/internal/testbed"
	"github.com/statelock/statelock/internal/testbed/clients"
	"github.com/statelock/statelock/lock"
)

func replaceBy(data string) func([]byte) ([]byte, error) {
	return func([]byte) ([]byte, error) { return []byte(data), nil }
}

func TestRealClientsRefuseAPlanThatWasSavedBeforeAnUpdate(t *testing.T) {
	withEveryClientIn(t, []clients.Mode{clients.Dual}, func(t *testing.T, b *sandbox, c *clients.Client) {
		c.Apply(t, "applied")
		c.MustRun(t, "plan", "-input=false", "-var=value=planned", "-out=older.tfplan")
		before := b.read("default")
		s := b.hold("default")
		testbed.Must(t, s.Update(t.Context(), replaceBy(strings.ReplaceAll(before, `"applied"`, `"edited"`))))
		testbed.Must(t, s.Unlock(t.Context()))

		testbed.WantText(t, clients.WantExit(t, 1, c.Run(t, "apply", "older.tfplan")).Output, "Saved plan is stale")
		wantCleanPlan(t, c, "edited")

		// The same edit by Overwrite leaves the serial, and the plan then applies over it.
		b.write("default", strings.ReplaceAll(before, `"applied"`, `"edited"`))
		c.MustRun(t, "apply", "older.tfplan")
	})
}

func TestUpdateChangesOnlyTheSerialOfWhatTheFunctionReturned(t *testing.T) {
	onServersAndInMemory(t, func(t *testing.T, b *sandbox) {
		const layout = "{\"version\":4,\r\n\t\"x\": {\"serial\": 7, \"big\": 1e400}, \"lineage\" : \"L\",\r\n\t\"serial\" :  SERIAL , \"<\": \"a\"\r\n}\r\n"
		withSerial := func(serial string) string { return strings.Replace(layout, "SERIAL", serial, 1) }
		s := b.hold("default")
		testbed.Must(t, s.Update(t.Context(), func(state []byte) ([]byte, error) {
			testbed.Equal(t, "that there is no state", state == nil, true)
			return []byte(withSerial("0")), nil
		}))
		b.wantStored(withSerial("1"))

		testbed.Must(t, s.Overwrite(t.Context(), []byte(withSerial("99"))))
		testbed.Must(t, s.Update(t.Context(), replaceBy(withSerial("5000"))))
		b.wantStored(withSerial("100"))
		testbed.Must(t, s.Update(t.Context(), func(state []byte) ([]byte, error) {
			state[bytes.Index(state, []byte(`"a"`))+1] = 'b' // In place.
			return state, nil
		}))
		b.wantStored(strings.Replace(withSerial("101"), `"a"`, `"b"`, 1))
	})
}

func TestUpdateThatIsRefusedOrChangesNothingWritesNothing(t *testing.T) {
	onServersAndInMemory(t, func(t *testing.T, b *sandbox) {
		const encrypted = `{"serial":1,"lineage":"statelock-test","encrypted_data":"c2VjcmV0"}`
		ctx, stored, s := t.Context(), stateWith("kept"), b.hold("default")
		testbed.Must(t, s.Update(ctx, replaceBy("")))
		testbed.Must(t, s.Overwrite(ctx, []byte(stored)))
		testbed.Must(t, s.Update(ctx, replaceBy(stored)))
		for result, cause := range map[string]string{
			"": "empty", stored[:40]: "JSON", "\ufeff" + stored: "JSON", `{"version":4}`: "lacks a serial", encrypted: "encrypted",
			strings.Replace(stored, "statelock-test", "another", 1): `lineage "statelock-test"`,
		} {
			testbed.WantError(t, s.Update(ctx, replaceBy(result)), lock.ErrInvalid, cause)
		}
		testbed.WantError(t, s.Update(ctx, nil), lock.ErrInvalid, "function")
		own := errors.New("the function's own")
		testbed.WantError(t, s.Update(ctx, func([]byte) ([]byte, error) { return []byte(stateWith("failed")), own }), own)
		b.wantStored(stored)
		testbed.Must(t, s.Unlock(ctx))

		for stored, cause := range map[string]string{encrypted: "encrypted", "not a state": "JSON"} {
			b.write("default", stored)
			s, err := b.open().Lock(ctx, "default", lock.Request{})
			testbed.Must(t, err)
			testbed.WantError(t, s.Update(ctx, replaceBy(stateWith("new"))), lock.ErrInvalid, "the stored object", cause)
			testbed.WantError(t, s.Overwrite(ctx, []byte("the caller has seen nothing")), backend.ErrConflict)
			testbed.Must(t, s.Unlock(ctx))
			b.wantStored(stored)
		}
	})
}

func TestUpdateReplacesNothingThatChangedWhileItsFunctionRan(t *testing.T) {
	onServersAndInMemory(t, func(t *testing.T, b *sandbox) {
		s := b.hold("default")
		testbed.WantError(t, s.Update(t.Context(), func([]byte) ([]byte, error) {
			return []byte(stateWith("ours")), b.PutObject(stateKey, stateWith("theirs"))
		}), backend.ErrConflict)
		testbed.WantError(t, s.Update(t.Context(), func([]byte) ([]byte, error) {
			b.forceUnlock()
			return []byte(stateWith("deposed")), nil
		}), lock.ErrLost)
		b.wantReadable(stateWith("theirs"))
	})
}

func TestUpdatesFromManyGoroutinesAllCount(t *testing.T) {
	onServersAndInMemory(t, func(t *testing.T, b *sandbox) {
		b.write("default", stateWith("+"))
		s := b.hold("default")
		var all sync.WaitGroup
		for range 4 {
			all.Go(func() {
				if err := s.Update(t.Context(), func(state []byte) ([]byte, error) {
					return bytes.Replace(state, []byte("+"), []byte("++"), 1), nil
				}); err != nil {
					t.Error(err)
				}
			})
		}
		all.Wait()
		b.wantStored(strings.Replace(stateWith("+++++"), `"serial":1`, `"serial":5`, 1))
	})
}
