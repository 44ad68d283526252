package ddblock_test

import (
	"github.com/statelock/statelock/backend/ddblock"
	"github.com/statelock/statelock/internal/engine/handle"
	"github.com/statelock/statelock/internal/engine/locker"
	"github.com/statelock/statelock/internal/protocol"
	"github.com/statelock/statelock/internal/store/memstore"
	"github.com/statelock/statelock/lock"
)

// lockerInMemory lets an example run with no server.
func lockerInMemory() *ddblock.Locker {
	return handle.Wrap[ddblock.Locker](locker.New(locker.Options{Locks: memstore.NewLocks(protocol.Traits{Kind: lock.StoreDynamoDB, Bucket: "acme-state", Trusted: true})}))
}
