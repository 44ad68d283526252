// Package backendtest gives tests a [backend.Backend] over memory. It runs the real
// protocol, with no server, network or credentials. Inside a [testing/synctest] bubble its
// waits and leases take no time.
//
// A test sets the scene through the Backend itself, as the examples show:
//
//   - To seed a state, Lock, Write and Unlock. [backend.Backend.Read] reads it back.
//   - To plant another holder, Lock with that holder's name. With a lease and
//     [backend.State.Detach], it is a holder that has died.
//   - To make a lock be lost, force-unlock it through [backend.Backend.Locker].
//   - To make a call fail, use [FailNext].
package backendtest

import (
	"cmp"
	"testing"

	"github.com/statelock/statelock/backend"
	"github.com/statelock/statelock/internal/engine"
	"github.com/statelock/statelock/internal/engine/handle"
	"github.com/statelock/statelock/internal/protocol"
	"github.com/statelock/statelock/internal/state"
	"github.com/statelock/statelock/internal/store/ddbstore"
	"github.com/statelock/statelock/internal/store/memstore"
	"github.com/statelock/statelock/internal/store/s3store"
	"github.com/statelock/statelock/lock"
)

// New returns a Backend on an empty bucket and table of its own, which enforce every
// condition as AWS does. The bucket has versioning. It is closed when the test ends.
//
// Of cfg it reads Bucket, Key, WorkspaceKeyPrefix, UseLockfile, DynamoDBTable, Logger and
// Observer, and fails the test if [backend.OpenBucket] would refuse one of them. The rest
// is ignored, so the Config that a program deploys with will do.
//
// For a bubble, call New inside it, and unlock or detach every lease before it ends.
func New(t testing.TB, cfg backend.Config) *backend.Backend {
	t.Helper()
	b, err := open(cfg)
	if err != nil {
		t.Fatalf("backendtest.New: %v", err)
	}
	t.Cleanup(b.Close)
	return b
}

func open(cfg backend.Config) (*backend.Backend, error) {
	mode := cmp.Or(protocol.ModeOf(cfg.UseLockfile, cfg.DynamoDBTable), protocol.ModeS3)
	f := &faults{bucket: cfg.Bucket, table: cfg.DynamoDBTable, tableOnly: mode == protocol.ModeDynamoDB, next: map[Call]Fault{}}
	objects := &bucket{faults: f, versions: map[string][]version{}}
	lockfiles := memstore.NewLocks(protocol.Traits{Kind: lock.StoreS3, Bucket: cfg.Bucket, Trusted: true})
	opts := engine.Options{
		Mode: mode, Layout: state.NewLayout(cfg.Key, cfg.WorkspaceKeyPrefix),
		Lockfiles: faultyLocks{versionedLocks{lockfiles, objects}, f, &unreadable{}, "s3:PutObject", "s3:DeleteObject"},
		Objects:   objects, Versions: objects, Queues: memstore.NewQueues(), Logger: cfg.Logger, Observer: cfg.Observer,
	}
	if err := cmp.Or(s3store.CheckBucketName(cfg.Bucket), opts.Layout.CheckPrefix()); err != nil {
		return nil, err
	}
	if opts.Mode != protocol.ModeS3 {
		if err := ddbstore.CheckName(cfg.DynamoDBTable); err != nil {
			return nil, err
		}
		items := memstore.NewLocks(protocol.Traits{Kind: lock.StoreDynamoDB, Bucket: cfg.Bucket, Table: cfg.DynamoDBTable, Trusted: true})
		opts.Items = faultyLocks{items, f, &unreadable{}, "dynamodb:PutItem", "dynamodb:DeleteItem"}
		opts.Digests = &digests{stored: map[string]digestItem{}}
	}
	inner, err := engine.New(opts)
	b := handle.Wrap[backend.Backend](inner)
	if err == nil && cfg.Key != "" {
		_, err = b.WithKey(cfg.Key) // This checks the key as Open does.
	}
	return b, err
}
