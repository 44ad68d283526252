package migrate_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"testing"

	"github.com/statelock/statelock/backend"
	"github.com/statelock/statelock/backend/backendtest"
	"github.com/statelock/statelock/backend/migrate"
	"github.com/statelock/statelock/internal/engine/handle"
	"github.com/statelock/statelock/lock"
)

// withStates stands for backend.Open. It has a state in two workspaces.
func withStates() *backend.Backend {
	ctx := context.Background()
	b := backendtest.New(new(testing.T), backend.Config{Bucket: "acme-state", Key: "app.tfstate", UseLockfile: true, DynamoDBTable: "locks"})
	for _, workspace := range []string{backend.DefaultWorkspace, "eu"} {
		s, err := b.Lock(ctx, workspace, lock.Request{})
		if err == nil {
			err = errors.Join(s.Write(ctx, []byte(`{"serial":1}`)), s.Unlock(ctx))
		}
		if err != nil {
			log.Fatal(err)
		}
	}
	return b
}

// writtenWithoutDigest is withStates, after a client with only the lockfile has written this to the default workspace.
func writtenWithoutDigest(state string) *migrate.Locker {
	b := withStates()
	if _, err := handle.Unwrap(b).Objects().Overwrite(context.Background(), "app.tfstate", []byte(state)); err != nil {
		log.Fatal(err)
	}
	return b.Locker().(*migrate.Locker)
}

// A Backend with both kinds of lock has a Locker of this package.
func ExampleLocker_Status() {
	locker := withStates().Locker().(*migrate.Locker)
	status, err := locker.Status(context.Background(), "app.tfstate")
	fmt.Println(status.Exists, status.Digest, status.Sealed, err)
	// Output: true matches false <nil>
}

// Terraform 1.5 keeps the state of this key without the "./".
func ExampleStatus() {
	locker := withStates().Locker().(*migrate.Locker)
	status, err := locker.Status(context.Background(), "./app.tfstate")
	fmt.Println(status.Key, status.Exists, err)
	// Output: app.tfstate true <nil>
}

func ExampleDigest() {
	status, err := writtenWithoutDigest(`{"serial":2}`).Status(context.Background(), "app.tfstate")
	if err != nil {
		log.Fatal(err)
	}
	switch status.Digest {
	case migrate.DigestNone, migrate.DigestMatches:
		fmt.Println("clients that use the table accept it")
	case migrate.DigestStale:
		fmt.Println("check the state, and repair")
	case migrate.DigestOrphan:
		fmt.Println("restore the state")
	}
	// Output: check the state, and repair
}

// Seal every workspace before the backend loses its table.
func ExampleLocker_Seal() {
	ctx, b := context.Background(), withStates()
	locker := b.Locker().(*migrate.Locker)
	workspaces, err := b.Workspaces(ctx)
	if err != nil {
		log.Fatal(err)
	}
	for _, workspace := range workspaces {
		key, err := b.StateKey(workspace)
		if err != nil {
			log.Fatal(err)
		}
		changed, err := locker.Seal(ctx, key)
		fmt.Println(key, changed, err)
	}
	// Output:
	// app.tfstate true <nil>
	// env:/eu/app.tfstate true <nil>
}

func ExampleLocker_Unseal() {
	ctx, locker := context.Background(), withStates().Locker().(*migrate.Locker)
	if _, err := locker.Seal(ctx, "app.tfstate"); err != nil {
		log.Fatal(err)
	}
	fmt.Println(locker.Unseal(ctx, "app.tfstate"))
	fmt.Println(locker.Unseal(ctx, "app.tfstate"))
	// Output:
	// true <nil>
	// false <nil>
}

func ExampleLocker_Repair() {
	ctx, locker := context.Background(), writtenWithoutDigest(`{"serial":2}`)
	fmt.Println(locker.Repair(ctx, "app.tfstate", migrate.RepairOptions{}))
	status, err := locker.Status(ctx, "app.tfstate")
	fmt.Println(status.Digest, err)
	// Output:
	// true <nil>
	// matches <nil>
}

// Remove the digest of a state that was emptied on purpose.
func ExampleRepairOptions() {
	fmt.Println(writtenWithoutDigest("").Repair(context.Background(), "app.tfstate", migrate.RepairOptions{Orphans: true}))
	// Output: true <nil>
}

func ExampleErrOrphan() {
	_, err := writtenWithoutDigest("").Seal(context.Background(), "app.tfstate")
	fmt.Println(errors.Is(err, migrate.ErrOrphan))
	// Output: true
}
