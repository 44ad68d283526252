package ddbstore

import (
	"context"
	"strings"

	"github.com/statelock/statelock/internal/protocol"
	"github.com/statelock/statelock/internal/record"
	"github.com/statelock/statelock/lock"
)

// items is a table as the protocol.Store of one bucket's locks. A record is the item
// whose LockID is BUCKET/KEY.
type items struct {
	table  *Table
	bucket string
}

// Locks returns the table as a store of this bucket's locks.
func (t *Table) Locks(bucket string) protocol.Store { return items{t, bucket} }

func (s items) id(key string) string { return ID(s.bucket, key) }

// Traits implements protocol.Store.
func (s items) Traits() protocol.Traits {
	return protocol.Traits{Kind: lock.StoreDynamoDB, Bucket: s.bucket, Table: s.table.Name(), Trusted: true}
}

// Read implements protocol.Store.
func (s items) Read(ctx context.Context, key string) (protocol.Object, error) {
	item, err := s.table.GetLock(ctx, s.id(key))
	if err != nil || item == nil {
		return protocol.Object{}, err
	}
	return objectOf(*item), nil
}

// Put implements protocol.Store.
func (s items) Put(ctx context.Context, key string, r record.Record, ifRevision string) (string, error) {
	when, err := conditionOf(ifRevision)
	if err != nil {
		return "", err
	}
	if err := s.table.PutLock(ctx, s.id(key), r, when); err != nil {
		return "", err
	}
	return revisionOf(r), nil
}

// Delete implements protocol.Store.
func (s items) Delete(ctx context.Context, key, revision string) error {
	when, err := conditionOf(revision)
	if err != nil {
		return err
	}
	return s.table.DeleteItem(ctx, s.id(key), when)
}

// List implements protocol.Store.
func (s items) List(ctx context.Context, prefix string, scanned protocol.Scanned) (map[string]protocol.Object, error) {
	found := map[string]protocol.Object{}
	for item, err := range s.table.Scan(ctx, s.id(prefix), func(n int) { scanned(n, nil) }) {
		if err != nil {
			return nil, err
		}
		if item.Lock != nil {
			found[strings.TrimPrefix(item.Path, s.id(""))] = objectOf(*item.Lock)
		}
	}
	return found, nil
}
