package fence_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"testing"

	"github.com/statelock/statelock/backend"
	"github.com/statelock/statelock/backend/backendtest"
	"github.com/statelock/statelock/backend/fence"
	"github.com/statelock/statelock/lock"
)

// openInMemory stands in for backend.Open.
func openInMemory() *backend.Backend {
	return backendtest.New(new(testing.T), backend.Config{Bucket: "acme-state", Key: "app.tfstate"})
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

// Prepare a command that cannot write the state once the lock is lost.
func ExampleStart() {
	ctx, b := context.Background(), openInMemory()
	s := must(b.Lock(ctx, backend.DefaultWorkspace, lock.Request{Operation: "apply"}))
	f := must(fence.Start(s))

	cmd := exec.Command("terraform", "apply", "-lock=false", "saved.tfplan")
	cmd.Env = append(os.Environ(), f.Environ()...) // Then run it.

	f.Close()
	fmt.Println(s.Unlock(ctx))
	// Output: <nil>
}

// Keep the work of a run whose lock was broken. The next run is refused until that is recovered.
func ExampleFence_Keep() {
	ctx, b := context.Background(), openInMemory()
	f := must(fence.Start(must(b.Lock(ctx, backend.DefaultWorkspace, lock.Request{}))))
	defer f.Close()
	fmt.Println("broken:", b.Locker().ForceUnlock(ctx, must(b.Locker().Inspect(ctx, "app.tfstate"))))

	errored := backend.EmptyState() // A program reads errored.tfstate.
	fmt.Println("kept as a copy:", must(f.Keep(ctx, errored)) != "")

	_, err := fence.Start(must(b.Lock(ctx, backend.DefaultWorkspace, lock.Request{})))
	fmt.Println("the next run must wait:", errors.Is(err, fence.ErrNeedsRecovery))
	// Output:
	// broken: <nil>
	// kept as a copy: true
	// the next run must wait: true
}
