package ddbstore

import (
	"context"
	"fmt"
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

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
	it, err := s.table.get(ctx, s.id(key))
	return decode(it), err
}

// Put implements protocol.Store.
func (s items) Put(ctx context.Context, key string, r record.Record, ifRevision string) (string, error) {
	when, err := conditionOf(ifRevision)
	if err != nil {
		return "", err
	}
	it, err := encode(s.id(key), r)
	if err == nil {
		err = s.table.put(ctx, it, when)
	}
	if err != nil {
		return "", err
	}
	return revisionOf(r, it), nil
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
			found[strings.TrimPrefix(item.Path, s.id(""))] = *item.Lock
		}
	}
	return found, nil
}

// An item has no version of its own, so its revision carries whatever a condition needs
// to tell it from any other item. The revision's first word says what follows.
const (
	bySerial = "serial" // our own record: its serial and its nonce follow
	byInfo   = "info"   // another client's record: its Info attribute follows
	noInfo   = "none"   // a damaged item
)

// revisionOf returns the revision of an item, whose record is r.
func revisionOf(r record.Record, it item) string {
	switch info, hasInfo := stringOf(it, infoAttribute); {
	case r.Nonce != "":
		return fmt.Sprintf("%s %d %s", bySerial, r.Serial, r.Nonce)
	case hasInfo:
		return byInfo + " " + info
	}
	return noInfo
}

// conditionOf returns the condition that the item has this revision. The empty revision
// gives the condition that lets only one client take a free lock.
func conditionOf(revision string) (Condition, error) {
	switch kind, rest, _ := strings.Cut(revision, " "); kind {
	case "":
		return condition("attribute_not_exists("+KeyAttribute+")", nil), nil
	case bySerial:
		serial, nonce, _ := strings.Cut(rest, " ")
		return condition(nonceAttribute+" = :nonce AND "+serialAttribute+" = :serial",
			item{":nonce": str(nonce), ":serial": &types.AttributeValueMemberN{Value: serial}}), nil
	case byInfo:
		return condition(infoAttribute+" = :info", item{":info": str(rest)}), nil
	case noInfo:
		return condition("attribute_exists("+KeyAttribute+") AND NOT attribute_type("+infoAttribute+", :string)", item{":string": str("S")}), nil
	}
	return Condition{}, fmt.Errorf("%w: the record's revision did not come from a table", lock.ErrInvalid)
}
