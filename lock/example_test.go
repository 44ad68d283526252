package lock_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"testing"
	"time"

	"github.com/statelock/statelock/backend"
	"github.com/statelock/statelock/backend/backendtest"
	"github.com/statelock/statelock/lock"
	"github.com/statelock/statelock/lock/locktest"
)

// A printer prints where a server would count events, and record their durations.
type printer struct{}

func (printer) Observe(_ context.Context, e lock.Event) { fmt.Println(e.Key, e.ID, e.Kind) }

func ExampleObserver() {
	ctx, cfg := context.Background(), backend.Config{Bucket: "acme-state", Key: "app.tfstate", Observer: printer{}}
	b := backendtest.New(new(testing.T), cfg) // A program calls backend.Open.
	s, err := b.Lock(ctx, backend.DefaultWorkspace, lock.Request{ID: "run-42"})
	if err == nil {
		err = errors.Join(s.Write(ctx, []byte("{}")), s.Unlock(ctx))
	}
	b.Close() // This waits for the observer.
	if err != nil {
		log.Fatal(err)
	}
	// Output:
	// app.tfstate run-42 acquired
	// app.tfstate run-42 state written
	// app.tfstate run-42 released
}

// Pick out the events that deserve an alert.
func ExampleEvent() {
	observe := func(e lock.Event) {
		switch e.Kind {
		case lock.EventLost:
			fmt.Printf("%s: lost after %v: %v\n", e.Key, e.Duration, e.Err)
		case lock.EventTakenOver:
			fmt.Printf("%s: the work of %s may be half done\n", e.Key, e.Other.Who)
		default: // Later releases may add kinds.
		}
	}
	observe(lock.Event{Kind: lock.EventRenewed, Key: "app.tfstate"})
	observe(lock.Event{Kind: lock.EventTakenOver, Key: "app.tfstate", Other: lock.Info{Who: "ci@build-1"}})
	// Output: app.tfstate: the work of ci@build-1 may be half done
}

// A kind is text that suits a metric's label.
func ExampleEventKind() {
	fmt.Printf("statelock_events_total{kind=%q}\n", lock.EventStateWritten)
	// Output: statelock_events_total{kind="state written"}
}

// Leave a lock in place on shutdown, and continue it after the restart.
func ExampleResumer() {
	ctx, locker := context.Background(), locktest.NewMemory().(lock.Resumer) // Or s3lock.New, for one.
	earlier, err := locker.Lock(ctx, "app.tfstate", lock.Request{ID: "run-42", Who: "the earlier process", Lease: time.Minute})
	if err == nil {
		err = locker.Detach(earlier)
	}
	if err != nil {
		log.Fatal(err)
	}

	hold, err := locker.Resume(ctx, "app.tfstate", lock.Request{ID: "run-42", Lease: time.Minute})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("taken by", hold.Info().Who, hold.Unlock(ctx))
	// Output: taken by the earlier process <nil>
}
