package locktest

import (
	"github.com/statelock/statelock/internal/protocol"
	"github.com/statelock/statelock/internal/store/memstore"
	"github.com/statelock/statelock/lock"
)

// NewMemory returns a Locker that runs the real protocol, waits, queues and leases
// included, on a store in memory. Its bucket and its store are both named
// "memory". It works inside a [testing/synctest] bubble.
func NewMemory() lock.Locker {
	locks := memstore.NewLocks(protocol.Traits{Kind: "memory", Bucket: "memory", Trusted: true})
	return protocol.New(locks, protocol.Options{Queues: memstore.NewQueues()})
}
