package recovery_test

import (
	"context"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/statelock/statelock/backend"
	"github.com/statelock/statelock/backend/backendtest"
	"github.com/statelock/statelock/internal/engine"
	"github.com/statelock/statelock/internal/engine/handle"
	"github.com/statelock/statelock/internal/ops/recovery"
	"github.com/statelock/statelock/internal/protocol"
	"github.com/statelock/statelock/internal/state"
	"github.com/statelock/statelock/internal/store/s3store"
	"github.com/statelock/statelock/internal/testbed"
	"github.com/statelock/statelock/lock"
)

const key = "app.tfstate"

// A scene is a run that has locked a state in memory, and noted its base.
type scene struct {
	*testing.T
	public *backend.Backend
	b      *engine.Backend
	hold   *protocol.Hold
	base   recovery.Base
}

func newScene(t *testing.T, stored []byte) *scene {
	public := backendtest.New(t, backend.Config{Bucket: "b", Key: key, UseLockfile: true, DynamoDBTable: "locks"})
	s := &scene{T: t, public: public, b: handle.Unwrap(public)}
	if stored != nil {
		s.put(key, stored)
	}
	var err error
	s.hold, err = s.b.Locker().LockOn(t.Context(), key, lock.Request{}, protocol.Terms{})
	testbed.Must(t, err)
	s.base, err = recovery.NoteBase(t.Context(), s.b, key)
	testbed.Must(t, err)
	return s
}

func (s *scene) put(key string, data []byte) {
	_, err := s.b.Objects().Overwrite(s.Context(), key, data)
	testbed.Must(s, err)
}

func (s *scene) keep(held state.Lock, errored []byte) recovery.Kept {
	s.Helper()
	// By the time that a client has failed, a signal or the loss of the lock may have ended the context.
	ctx, cancel := context.WithCancel(s.Context())
	cancel()
	kept, err := recovery.Keep(ctx, s.b, key, held, s.base, errored)
	testbed.Must(s, err)
	return kept
}

func (s *scene) stored() []byte {
	s.Helper()
	data, err := s.b.States().Read(s.Context(), key)
	testbed.Must(s, err)
	return data
}

func (s *scene) waiting() []recovery.Copy {
	s.Helper()
	copies, err := recovery.Waiting(s.Context(), s.b, key)
	testbed.Must(s, err)
	return copies
}

func TestUnderItsLockARunsStateIsStoredWithItsDigestAndAHigherSerial(t *testing.T) {
	s := newScene(t, stateOf(5, things("a=1")))
	s.put(key, stateOf(8, things("a=1 b=2"))) // The run saved part way.
	testbed.Equal(t, "kept", s.keep(s.hold, stateOf(6, things("b=2 c=3"))), recovery.Kept{AsState: true})
	want := stateOf(9, things("b=2 c=3"))
	testbed.Equal(t, "the state", string(s.stored()), string(want))
	digest, err := s.b.States().Digests.Get(t.Context(), key)
	testbed.Must(t, err)
	testbed.Equal(t, "the digest", digest, state.Digest(want))
	testbed.Equal(t, "copies", len(s.waiting()), 0)
}

func TestAFirstApplyIsGivenALineageAndAnEncryptedStateKeepsItsSerial(t *testing.T) {
	s := newScene(t, nil)
	s.keep(s.hold, replace(stateOf(0, things("a=1")), `"one"`, `""`))
	header, err := state.ParseHeader(s.stored())
	testbed.Must(t, err)
	testbed.Equal(t, "the serial", header.Serial, 1)

	s = newScene(t, encrypted(7, "base"))
	s.keep(s.hold, encrypted(6, "failed"))
	testbed.Equal(t, "the state", string(s.stored()), string(encrypted(6, "failed")))
}

func TestAStateThatMayNotBeStoredIsKeptAsACopyWithItsBase(t *testing.T) {
	base, good := stateOf(5, things("a=1")), stateOf(6, things("a=1 b=2"))
	for name, prepare := range map[string]func(*scene) (state.Lock, []byte){
		"no lock": func(*scene) (state.Lock, []byte) { return nil, good }, //nolint:unparam // The table fixes the signature.
		"a loss that is not yet noticed": func(s *scene) (state.Lock, []byte) {
			entry, err := s.public.Locker().Inspect(s.Context(), key)
			testbed.Must(s, err)
			testbed.Must(s, s.public.Locker().ForceUnlock(s.Context(), entry))
			return s.hold, good
		},
		"a write without the lock": func(s *scene) (state.Lock, []byte) {
			s.put(key, stateOf(6, things("a=1 c=3")))
			return s.hold, good
		},
		"another lineage": func(s *scene) (state.Lock, []byte) { return s.hold, replace(good, `"one"`, `"two"`) },
		"a cut-off file":  func(s *scene) (state.Lock, []byte) { return s.hold, good[:100] },
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t, base)
			held, errored := prepare(s)
			before := s.stored()
			kept := s.keep(held, errored)
			testbed.Equal(t, "the state", string(s.stored()), string(before))
			testbed.Equal(t, "kept", kept, recovery.Kept{CopyKey: s.waiting()[0].Key})
			run, err := s.waiting()[0].Load(t.Context(), s.b)
			testbed.Must(t, err)
			testbed.Equal(t, "the copy", [2]string{string(run.Errored), string(run.Base.Data())}, [2]string{string(errored), string(base)})
		})
	}
}

func TestACopyReplacesNoOtherAndIsNoState(t *testing.T) {
	s := newScene(t, stateOf(5, nil))
	own := []string{key + ".errored", key + ".errored.20260102T030405Z.zip", key + ".errored.tfstate"}
	for _, other := range own {
		s.put(other, stateOf(1, nil))
	}
	_, err := recovery.Keep(t.Context(), s.b, own[2], nil, s.base, stateOf(6, nil))
	testbed.Must(t, err)
	first, second := s.keep(nil, stateOf(6, things("a=1"))), s.keep(nil, stateOf(6, things("a=2")))
	testbed.Equal(t, "copies", len(s.waiting()), 2)
	for _, kept := range []recovery.Kept{first, second} {
		of, _, _ := s3store.ParseCopyKey(kept.CopyKey)
		testbed.Equal(t, "its state", of, key)
	}
	var states []string
	for found, err := range s.public.States(t.Context(), "") {
		testbed.Must(t, err)
		states = append(states, found)
	}
	testbed.Equal(t, "the states", strings.Join(states, " "), key+" "+strings.Join(own, " "))

	deleted := s.waiting()[0]
	for range 2 {
		testbed.Must(t, deleted.Delete(t.Context(), s.b))
	}
	testbed.Equal(t, "copies", len(s.waiting()), 1)
	_, err = deleted.Load(t.Context(), s.b)
	testbed.WantError(t, err, recovery.ErrCopyGone)
}

func TestWhatCannotBeKeptIsAnError(t *testing.T) {
	s := newScene(t, nil)
	_, err := recovery.Keep(t.Context(), s.b, key, s.hold, s.base, nil)
	testbed.WantError(t, err, lock.ErrInvalid, "0 bytes")
	_, err = recovery.Keep(t.Context(), s.b, strings.Repeat("k", 979), nil, s.base, stateOf(1, nil))
	testbed.WantError(t, err, lock.ErrInvalid, "46 bytes longer")
	_, err = recovery.Keep(t.Context(), s.b, strings.Repeat("k", 978), nil, s.base, stateOf(1, nil))
	testbed.Must(t, err)
}

func TestACopyInFormat1OpensAndADamagedOneIsRefused(t *testing.T) {
	const sampleKey = key + ".errored.20260102T030405Z-0123456789abcdef.zip"
	sample, err := os.ReadFile("testdata/copy-format-1.zip")
	testbed.Must(t, err)
	s := newScene(t, nil)
	s.put(sampleKey, sample)
	c := s.waiting()[0]
	testbed.Equal(t, "the copy", c, recovery.Copy{Key: sampleKey, Time: time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC)})
	run, err := c.Load(t.Context(), s.b)
	testbed.Must(t, err)
	testbed.Equal(t, "the run", run.Who+" "+run.Info, "ci@runner https://ci.example.com/jobs/7")
	m, err := run.Merge(run.Base.Data(), false)
	testbed.Must(t, err)
	testbed.Equal(t, "the findings", findings(m), "replace:a")

	// Whichever byte is damaged, the copy is refused or its states are whole.
	for i := range sample {
		damaged := append([]byte{}, sample...)
		damaged[i] ^= 0x10
		for _, content := range [][]byte{damaged, sample[:i]} {
			s.put(sampleKey, content)
			if got, err := c.Load(t.Context(), s.b); err != nil {
				testbed.WantError(t, err, recovery.ErrUnreadable)
			} else if string(got.Errored) != string(run.Errored) || got.Base.Data() != nil && string(got.Base.Data()) != string(run.Base.Data()) {
				t.Fatalf("damage at byte %d went unnoticed", i)
			}
		}
	}
}
