package backend_test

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

// withPast stands in for backend.Open, with a state that alice and then bob have written.
// It also returns the ID of alice's version.
func withPast() (b *backend.Backend, alices string) {
	ctx, b := context.Background(), backendtest.New(new(testing.T), backend.Config{Bucket: "acme-state", Key: "app.tfstate"})
	for _, who := range []string{"alice", "bob"} {
		s, err := b.Lock(ctx, "prod", lock.Request{Who: who, Operation: "apply"})
		if err == nil {
			err = errors.Join(s.Update(ctx, func([]byte) ([]byte, error) {
				return fmt.Appendf(nil, `{"version":4,"serial":0,"lineage":"4f1c","by":%q}`, who), nil
			}), s.Unlock(ctx))
		}
		if err != nil {
			log.Fatal(err)
		}
	}
	for entry, err := range b.History(ctx, "prod") {
		if err != nil {
			log.Fatal(err)
		}
		alices = entry.Versions[0].ID
	}
	return b, alices
}

func ExampleBackend_History() {
	b, _ := withPast()
	for entry, err := range b.History(context.Background(), "prod") {
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(entry.Info.Who, entry.Info.Operation, entry.Outcome, len(entry.Versions))
	}
	// Output:
	// bob apply released 1
	// alice apply released 1
}

func ExampleBackend_ReadVersion() {
	b, id := withPast()
	data, err := b.ReadVersion(context.Background(), "prod", id)
	fmt.Println(string(data), err)

	_, err = b.ReadVersion(context.Background(), "staging", id)
	fmt.Println(errors.Is(err, backend.ErrNoVersion))
	// Output:
	// {"version":4,"serial":1,"lineage":"4f1c","by":"alice"} <nil>
	// true
}

// Undo the last change. The serial still goes up.
func ExampleState_Restore() {
	ctx := context.Background()
	b, id := withPast()
	s, err := b.Lock(ctx, "prod", lock.Request{Operation: "restore"})
	if err == nil {
		err = errors.Join(s.Restore(ctx, id), s.Unlock(ctx))
	}
	if err != nil {
		log.Fatal(err)
	}
	data, err := b.Read(ctx, "prod")
	fmt.Println(string(data), err)
	// Output: {"version":4,"serial":3,"lineage":"4f1c","by":"alice"} <nil>
}
