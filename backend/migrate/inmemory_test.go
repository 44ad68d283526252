package migrate_test

import (
	"github.com/statelock/statelock/backend/ddblock"
	"github.com/statelock/statelock/backend/migrate"
	"github.com/statelock/statelock/backend/s3lock"
	"github.com/statelock/statelock/internal/engine/handle"
	"github.com/statelock/statelock/internal/engine/locker"
	"github.com/statelock/statelock/internal/protocol"
	"github.com/statelock/statelock/internal/store/memstore"
	"github.com/statelock/statelock/lock"
)

// lockerInMemory lets an example run with no server.
func lockerInMemory() *migrate.Locker {
	lockfiles := locker.New(locker.Options{Locks: memstore.NewLocks(protocol.Traits{Kind: lock.StoreS3, Bucket: "acme-state", Trusted: true})})
	items := locker.New(locker.Options{Locks: memstore.NewLocks(protocol.Traits{Kind: lock.StoreDynamoDB, Bucket: "acme-state", Trusted: true})})
	both, _ := migrate.New(handle.Wrap[s3lock.Locker](lockfiles), handle.Wrap[ddblock.Locker](items)) // They have one bucket.
	return both
}
