package backend_test

import (
	"context"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/statelock/statelock/backend"
	"github.com/statelock/statelock/backend/backendtest"
	"github.com/statelock/statelock/internal/protocol"
	"github.com/statelock/statelock/internal/testbed"
	"github.com/statelock/statelock/lock"
)

// cancelAtTakeOver is a log's writer. The take-over is logged just before Lock cleans up after it.
type cancelAtTakeOver context.CancelFunc

func (cancel cancelAtTakeOver) Write(line []byte) (int, error) {
	if strings.Contains(string(line), protocol.TookOverMessage) {
		cancel()
	}
	return len(line), nil
}

func TestALockThatIsCancelledJustAfterATakeOverStillMakesEarlierPlansStale(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		logger := slog.New(slog.NewTextHandler(cancelAtTakeOver(cancel), nil))
		b := backendtest.New(t, backend.Config{Bucket: "acme-state", Key: "app.tfstate", Logger: logger})
		dead, err := b.Lock(ctx, "default", lock.Request{Operation: "lockctl wrap terraform apply", Lease: lock.MinLease})
		testbed.Must(t, err)
		testbed.Must(t, dead.Write(ctx, backend.EmptyState()))
		testbed.Must(t, dead.Detach())

		s, err := b.Lock(ctx, "default", lock.Request{Wait: time.Minute})
		testbed.Must(t, err)
		testbed.WantError(t, ctx.Err(), context.Canceled)
		testbed.Must(t, s.Unlock(ctx))
		stored, err := b.Read(t.Context(), "default")
		testbed.Must(t, err)
		testbed.WantText(t, string(stored), `"serial":1,`)
	})
}
