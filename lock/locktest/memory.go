package locktest

import (
	"context"

	"github.com/statelock/statelock/internal/protocol"
	"github.com/statelock/statelock/internal/store/memstore"
	"github.com/statelock/statelock/lock"
)

// NewMemory returns a Locker that runs the real protocol, waits, queues and leases
// included, on a store in memory. Its bucket and its store are both named
// "memory". It works inside a [testing/synctest] bubble. It is also a [lock.Resumer].
func NewMemory() lock.Locker {
	locks := memstore.NewLocks(protocol.Traits{Kind: "memory", Bucket: "memory", Trusted: true})
	l := protocol.New(locks, protocol.Options{Queues: memstore.NewQueues()})
	return memory{Locker: l, protocol: l}
}

// memory hides the protocol's methods that lock.Resumer does not have.
type memory struct {
	lock.Locker
	protocol *protocol.Locker
}

func (m memory) Resume(ctx context.Context, key string, req lock.Request) (lock.Hold, error) {
	return m.protocol.ResumeHold(ctx, key, req)
}

func (m memory) Detach(hold lock.Hold) error { return m.protocol.Detach(hold) }
