package ddblock_test

import (
	"github.com/statelock/statelock/backend/ddblock"
	"github.com/statelock/statelock/internal/engine"
	"github.com/statelock/statelock/internal/protocol"
	"github.com/statelock/statelock/internal/store/memstore"
	"github.com/statelock/statelock/lock"
)

// lockerInMemory lets an example run with no server.
func lockerInMemory() *ddblock.Locker {
	locker := engine.NewLocker(engine.Parts{Locks: memstore.NewLocks(protocol.Traits{Kind: lock.StoreDynamoDB, Bucket: "acme-state", Trusted: true})})
	return (*ddblock.Locker)(locker)
}
