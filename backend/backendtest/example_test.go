package backendtest_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"testing"

	"github.com/statelock/statelock/backend"
	"github.com/statelock/statelock/backend/backendtest"
	"github.com/statelock/statelock/lock"
)

// t stands for the test's own.
var t = new(testing.T)

// Seed a state, and read it back.
func ExampleNew() {
	ctx, b := context.Background(), backendtest.New(t, backend.Config{Bucket: "acme-state", Key: "app.tfstate"})
	s, err := b.Lock(ctx, "staging", lock.Request{})
	if err == nil {
		err = errors.Join(s.Write(ctx, []byte(`{"serial":1}`)), s.Unlock(ctx))
	}
	if err != nil {
		log.Fatal(err)
	}
	state, err := b.Read(ctx, "staging")
	fmt.Println(string(state), err)
	// Output: {"serial":1} <nil>
}

// Plant another holder.
func ExampleNew_anotherHolder() {
	ctx, b := context.Background(), backendtest.New(t, backend.Config{Bucket: "acme-state", Key: "app.tfstate"})
	if _, err := b.Lock(ctx, "staging", lock.Request{Who: "ci@build-1"}); err != nil {
		log.Fatal(err)
	}

	_, err := b.Lock(ctx, "staging", lock.Request{}) // The code under test.
	if held, ok := errors.AsType[*lock.HeldError](err); ok {
		fmt.Println("held by", held.Entry.Records[0].Info.Who)
	}
	// Output: held by ci@build-1
}

// Make a lock be lost. Its holder finds out as on a real store: at its next renewal, Check or Write.
func ExampleNew_lostLock() {
	ctx, b := context.Background(), backendtest.New(t, backend.Config{Bucket: "acme-state", Key: "app.tfstate"})
	s, err := b.Lock(ctx, backend.DefaultWorkspace, lock.Request{}) // The code under test.
	if err != nil {
		log.Fatal(err)
	}

	entry, err := b.Locker().Inspect(ctx, "app.tfstate")
	if err == nil {
		err = b.Locker().ForceUnlock(ctx, entry)
	}
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(s.Write(ctx, []byte("{}")))
	// Output: the lock was lost on s3://acme-state/app.tfstate: its record in s3 was removed
}

// Lose the reply to a write.
func ExampleFailNext() {
	ctx, b := context.Background(), backendtest.New(t, backend.Config{Bucket: "acme-state", Key: "app.tfstate"})
	backendtest.FailNext(b, backendtest.Write, backendtest.LostReply)

	s, err := b.Lock(ctx, backend.DefaultWorkspace, lock.Request{}) // The code under test.
	if err != nil {
		log.Fatal(err)
	}
	state := backend.EmptyState()
	fmt.Println("in doubt:", errors.Is(s.Write(ctx, state), lock.ErrUnknownOutcome))
	fmt.Println("again:", s.Write(ctx, state))
	// Output:
	// in doubt: true
	// again: <nil>
}
