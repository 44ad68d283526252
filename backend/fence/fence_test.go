package fence_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/statelock/statelock/backend"
	"github.com/statelock/statelock/backend/fence"
	"github.com/statelock/statelock/internal/testbed"
	"github.com/statelock/statelock/lock"
)

// The tests with real Terraform are those of examples/runner.

func TestATakeOverMakesEarlierPlansStaleAndAHeldLockKeepsTheErroredState(t *testing.T) {
	ctx, b := t.Context(), openInMemory()
	dead := must(b.Lock(ctx, "default", lock.Request{Operation: "apply", Lease: lock.MinLease}))
	testbed.Must(t, dead.Write(ctx, backend.EmptyState()))
	testbed.Must(t, dead.Detach())
	_, err := fence.Start(dead)
	testbed.WantError(t, err, lock.ErrLost)

	s := must(b.Lock(ctx, "default", lock.Request{Wait: time.Minute}))
	f := must(fence.Start(s))
	defer f.Close()
	stored := string(must(b.Read(ctx, "default")))
	testbed.WantText(t, stored, `"serial":1,`)

	password := strings.Split(strings.Split(f.Environ()[0], "@")[0], ":")[2]
	if shown := fmt.Sprintf("%+v %#v %s", f, f, []any{f}); strings.Contains(shown, password) || strings.Contains(shown, "lineage") {
		t.Errorf("the fence is printed as %s", shown)
	}

	errored := strings.Replace(stored, "{}", `{"a":{"value":1,"type":"number"}}`, 1)
	testbed.Equal(t, "the copy's key", must(f.Keep(ctx, []byte(errored))), "")
	testbed.WantText(t, string(must(b.Read(ctx, "default"))), `"serial":2,`, `"a":`)
}

func TestATakeOverRaisesTheSerialOnce(t *testing.T) {
	for _, operation := range []string{"apply", "lockctl wrap terraform apply"} {
		t.Run(operation, func(t *testing.T) {
			t.Parallel()
			ctx, b := t.Context(), openInMemory()
			dead := must(b.Lock(ctx, "default", lock.Request{Operation: operation, Lease: lock.MinLease}))
			testbed.Must(t, dead.Write(ctx, backend.EmptyState()))
			testbed.Must(t, dead.Detach())

			f := must(fence.Start(must(b.Lock(ctx, "default", lock.Request{Wait: time.Minute}))))
			defer f.Close()
			testbed.WantText(t, string(must(b.Read(ctx, "default"))), `"serial":1,`)
		})
	}
}

// Lock finds no state, and so no serial. A plan that was made from no state has serial 0, like the new one.
func TestAStateThatIsCreatedAfterATakeOverStillHasItsSerialRaised(t *testing.T) {
	t.Parallel()
	ctx, b := t.Context(), openInMemory()
	dead := must(b.Lock(ctx, "default", lock.Request{Operation: "lockctl run deploy.sh", Lease: lock.MinLease}))
	testbed.Must(t, dead.Detach())

	s := must(b.Lock(ctx, "default", lock.Request{Wait: time.Minute}))
	testbed.Must(t, s.Write(ctx, backend.EmptyState()))
	defer must(fence.Start(s)).Close()
	testbed.WantText(t, string(must(b.Read(ctx, "default"))), `"serial":1,`)
}
