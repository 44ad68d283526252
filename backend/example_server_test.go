package backend_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log"
	"testing"
	"time"

	"github.com/statelock/statelock/backend"
	"github.com/statelock/statelock/backend/backendtest"
	"github.com/statelock/statelock/lock"
)

// openInMemory stands in for backend.Open, with a state at each of the keys.
func openInMemory(keys ...string) *backend.Backend {
	ctx, b := context.Background(), backendtest.New(new(testing.T), backend.Config{Bucket: "acme-state", Key: "app.tfstate"})
	for _, key := range keys {
		other, err := b.WithKey(key)
		if err != nil {
			log.Fatal(err)
		}
		s, err := other.Lock(ctx, backend.DefaultWorkspace, lock.Request{})
		if err == nil {
			err = errors.Join(s.Write(ctx, []byte(`{"serial": 7, "lineage": "4f1c", "module": "old"}`)), s.Unlock(ctx))
		}
		if err != nil {
			log.Fatal(err)
		}
	}
	return b
}

// Open a bucket once, and reach any state in it.
func ExampleBackend_WithKey() {
	b := openInMemory()
	db, err := b.WithKey("team/db.tfstate")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(db.StateKey("staging"))
	// Output: env:/staging/team/db.tfstate <nil>
}

func ExampleBackend_States() {
	b := openInMemory("team/db.tfstate", "team/web.tfstate", "network.tfstate")
	for key, err := range b.States(context.Background(), "team/") {
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(key)
	}
	// Output:
	// team/db.tfstate
	// team/web.tfstate
}

// After a restart, continue the runs whose lock IDs the server had saved.
func ExampleBackend_Resume() {
	ctx, b := context.Background(), openInMemory()
	if _, err := b.Lock(ctx, "prod", lock.Request{ID: "run-42", Operation: "apply"}); err != nil {
		log.Fatal(err)
	}

	for _, id := range []string{"run-41", "run-42"} {
		s, err := b.Resume(ctx, "prod", lock.Request{ID: id, Lease: 5 * time.Minute})
		if errors.Is(err, lock.ErrLost) {
			fmt.Println(id, "no longer has the lock")
			continue
		} else if err != nil {
			log.Fatal(err)
		}
		fmt.Println(id, "goes on with its", s.Info().Operation)
		if err := s.Unlock(ctx); err != nil {
			log.Fatal(err)
		}
	}
	// Output:
	// run-41 no longer has the lock
	// run-42 goes on with its apply
}

// On shutdown, leave the lock for the next process to resume.
func ExampleState_Detach() {
	ctx, b := context.Background(), openInMemory()
	s, err := b.Lock(ctx, "prod", lock.Request{Lease: 5 * time.Minute})
	if err == nil {
		err = s.Detach()
	}
	if err != nil {
		log.Fatal(err)
	}
	_, err = b.Lock(ctx, "prod", lock.Request{})
	fmt.Println("still locked:", errors.Is(err, lock.ErrHeld))
	// Output: still locked: true
}

// Edit a state, so that no plan that was saved before can undo the edit.
func ExampleState_Update() {
	ctx, b := context.Background(), openInMemory("app.tfstate")
	s, err := b.Lock(ctx, backend.DefaultWorkspace, lock.Request{})
	if err != nil {
		log.Fatal(err)
	}
	err = s.Update(ctx, func(state []byte) ([]byte, error) {
		return bytes.ReplaceAll(state, []byte(`"old"`), []byte(`"new"`)), nil
	})
	if err := errors.Join(err, s.Unlock(ctx)); err != nil {
		log.Fatal(err)
	}
	state, err := b.Read(ctx, backend.DefaultWorkspace)
	fmt.Println(string(state), err)
	// Output: {"serial": 8, "lineage": "4f1c", "module": "new"} <nil>
}

// Put an older state back, which Write refuses.
func ExampleState_Overwrite() {
	ctx, b := context.Background(), openInMemory("app.tfstate") // Its serial is 7.
	s, err := b.Lock(ctx, backend.DefaultWorkspace, lock.Request{})
	if err == nil {
		_, err = s.Read(ctx)
	}
	if err != nil {
		log.Fatal(err)
	}
	older := []byte(`{"serial": 6, "lineage": "4f1c"}`)
	fmt.Println("stale:", errors.Is(s.Write(ctx, older), backend.ErrStale))
	fmt.Println(s.Overwrite(ctx, older), s.Unlock(ctx))
	// Output:
	// stale: true
	// <nil> <nil>
}

// Create a workspace.
func ExampleEmptyState() {
	ctx, b := context.Background(), openInMemory()
	s, err := b.Lock(ctx, "staging", lock.Request{})
	if err == nil {
		err = errors.Join(s.Write(ctx, backend.EmptyState()), s.Unlock(ctx))
	}
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(b.Workspaces(ctx))
	// Output: [default staging] <nil>
}

// Show who is next in line.
func ExampleBackend_Waiters() {
	ctx, b := context.Background(), openInMemory()
	ctx, stopWaiting := context.WithCancel(ctx)
	_, err := b.Lock(ctx, "prod", lock.Request{Who: "ada"})
	go func() { _, _ = b.Lock(ctx, "prod", lock.Request{Who: "grace", Queue: true, Wait: time.Hour}) }()

	var waiters []backend.Waiter
	for ; err == nil && len(waiters) == 0; time.Sleep(10 * time.Millisecond) {
		waiters, err = b.Waiters(ctx, "prod")
	}
	stopWaiting()
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(waiters[0].Who)
	// Output: grace
}
