package supervise

import (
	"context"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/statelock/statelock/backend"
	"github.com/statelock/statelock/backend/backendtest"
	"github.com/statelock/statelock/internal/engine/handle"
	"github.com/statelock/statelock/internal/protocol"
	"github.com/statelock/statelock/internal/testbed"
	"github.com/statelock/statelock/lock"
)

type logged struct{ t *testing.T }

func (l logged) Say(message string)  { l.t.Log(message) }
func (l logged) Warn(message string) { l.t.Log(message) }

// afterDeath stores a state under a lease whose holder then dies. It returns the state's
// serial and its lock after a run that took that lease over and ended well.
func afterDeath(t *testing.T, deadOperation, stored string, policy OnExpired) (uint64, lock.Entry) {
	ctx, public := t.Context(), backendtest.New(t, backend.Config{Bucket: "tfstate", Key: "k", UseLockfile: true, DynamoDBTable: "locks"})
	dead, err := public.Lock(ctx, "default", lock.Request{Operation: deadOperation, Lease: time.Minute})
	testbed.Must(t, err)
	if stored != "" {
		testbed.Must(t, dead.Write(ctx, []byte(stored)))
	}
	testbed.Must(t, dead.Detach())

	b := handle.Unwrap(public)
	st := &State{
		Backend: b, Key: "k", Command: func(command string, _ ...string) string { return command }, Explain: func(err error) error { return err },
		Acquire: func(ctx context.Context, req lock.Request, terms protocol.Terms) (*protocol.Hold, error) {
			return b.Locker().LockOn(ctx, "k", req, terms)
		},
	}
	s := &Supervisor{Options: Options{Request: lock.Request{Lease: time.Minute}, OnExpired: policy}, Messages: logged{t}, Busy: new(atomic.Int32)}
	h, err := s.take(ctx, st, nil, operation("wrap", "make", nil), scratch{})
	testbed.Must(t, err)
	testbed.Must(t, h.release(ctx, Result{}).Err)

	data, err := public.Read(ctx, "default")
	testbed.Must(t, err)
	entry, err := b.Locker().Inspect(ctx, "k")
	testbed.Must(t, err)
	return serialOf(data), entry
}

func TestATakeOverRaisesTheSerialOrLeavesWordForTheNextRun(t *testing.T) {
	t.Setenv("TMPDIR", t.TempDir())
	const (
		suffix    = " (after an unfinished apply)"
		plain     = `{"version": 4, "serial": 7, "lineage": "l"}`
		encrypted = `{"serial": 7, "lineage": "l", "encrypted_data": "AAAA"}`
	)
	for name, c := range map[string]struct {
		operation, stored string
		policy            OnExpired
		serial            uint64
		left              bool
	}{
		"an apply":                        {"lockctl wrap tofu apply", plain, Replan, 8, false},
		"a plan":                          {"lockctl wrap tofu plan", plain, Replan, 7, false},
		"a plan after an apply":           {"lockctl wrap tofu plan" + suffix, plain, Replan, 8, false},
		"an apply, with take":             {"lockctl wrap tofu apply", plain, Take, 7, false},
		"a script on a key with no state": {"lockctl run make", "", Replan, 0, false},
		"bytes that are no state":         {"deploy", "opaque", Replan, 0, false},
		"an encrypted state":              {"lockctl wrap tofu apply", encrypted, Replan, 7, true},
		"Terraform's first apply":         {"lockctl wrap terraform apply", "", Replan, 1, false},
		"one that may have encrypted":     {"lockctl wrap tofu apply", "", Replan, 0, true},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				serial, entry := afterDeath(t, c.operation, c.stored, c.policy)
				testbed.Equal(t, "the serial", serial, c.serial)
				testbed.Equal(t, "that a lock is left", len(entry.Records) > 0, c.left)
				if c.left && (entry.Records[0].Lease == 0 || !strings.HasSuffix(entry.Records[0].Info.Operation, suffix)) {
					t.Errorf("the lock that is left is %+v", entry.Records[0])
				}
			})
		})
	}
}
