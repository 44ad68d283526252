package s3lock_test

import (
	"github.com/statelock/statelock/backend/s3lock"
	"github.com/statelock/statelock/internal/engine/handle"
	"github.com/statelock/statelock/internal/engine/locker"
	"github.com/statelock/statelock/internal/protocol"
	"github.com/statelock/statelock/internal/store/memstore"
	"github.com/statelock/statelock/lock"
)

// lockerInMemory lets an example run with no server.
func lockerInMemory() *s3lock.Locker {
	return handle.Wrap[s3lock.Locker](locker.New(locker.Options{Locks: memstore.NewLocks(protocol.Traits{Kind: lock.StoreS3, Bucket: "acme-state", Trusted: true})}))
}
