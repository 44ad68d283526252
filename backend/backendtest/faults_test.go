package backendtest

import (
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/statelock/statelock/backend"
	"github.com/statelock/statelock/internal/testbed"
	"github.com/statelock/statelock/lock"
)

func TestEachFaultFailsOneCallAsARealStoreWould(t *testing.T) {
	for _, cfg := range []backend.Config{{}, {DynamoDBTable: "locks"}, {DynamoDBTable: "locks", UseLockfile: true}} {
		for fault, want := range map[Fault]error{Denied: lock.ErrAccessDenied, Outage: errOutage, LostReply: lock.ErrUnknownOutcome} {
			t.Run(fmt.Sprint(fault, " ", cfg.UseLockfile, cfg.DynamoDBTable), func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					cfg.Bucket, cfg.Key = "bucket", "k"
					failEachCall(t, New(t, cfg), fault, want)
				})
			})
		}
	}
}

func failEachCall(t *testing.T, b *backend.Backend, fault Fault, want error) {
	ctx, applied := t.Context(), fault == LostReply
	wantState := func(stored bool) {
		t.Helper()
		data, err := b.Read(ctx, "default")
		testbed.Must(t, err)
		testbed.Equal(t, "that there is a state", data != nil, stored)
	}
	wantLock := func(locked bool) lock.Entry {
		t.Helper()
		entry, err := b.Locker().Inspect(ctx, "k")
		testbed.Must(t, err)
		testbed.Equal(t, "that there is a lock", len(entry.Records) > 0, locked)
		return entry
	}

	FailNext(b, Lock, fault)
	_, err := b.Lock(ctx, "default", lock.Request{})
	testbed.WantError(t, err, want)
	testbed.Must(t, b.Locker().ForceUnlock(ctx, wantLock(applied)))
	s, err := b.Lock(ctx, "default", lock.Request{Lease: time.Minute})
	testbed.Must(t, err)

	FailNext(b, Lock, fault)
	time.Sleep(time.Hour) // No renewal may take the fault.
	_, err = b.Lock(ctx, "other", lock.Request{})
	testbed.WantError(t, err, want)

	FailNext(b, Write, fault)
	testbed.WantError(t, s.Write(ctx, []byte("state")), want)
	wantState(applied)
	testbed.Must(t, s.Write(ctx, []byte("state")))

	FailNext(b, Read, fault)
	_, err = s.Read(ctx)
	testbed.Equal(t, "that the read failed", errors.Is(err, want) || applied && errors.Is(err, errOutage), true)

	FailNext(b, Write, fault)
	testbed.WantError(t, s.Delete(ctx), want)
	wantState(!applied)

	FailNext(b, Unlock, fault)
	err = s.Unlock(ctx)
	testbed.WantError(t, err, want)
	testbed.WantError(t, err, lock.ErrUnknownOutcome)
	testbed.Must(t, s.Unlock(ctx))
	wantLock(false)
}
