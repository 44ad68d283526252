package ddbstore

import (
	"context"
	"errors"

	"github.com/statelock/statelock/internal/protocol"
)

const (
	digestSuffix    = "-md5"
	digestAttribute = "Digest"
	ticketAttribute = "StatelockTicket"
)

// Digests is the state.Digests of one bucket's states in a Table.
type Digests struct {
	table  *Table
	bucket string
}

// Digests returns the table as a store of this bucket's digests.
func (t *Table) Digests(bucket string) Digests { return Digests{table: t, bucket: bucket} }

func (d Digests) id(key string) string { return ID(d.bucket, key) + digestSuffix }

// Get implements state.Digests.
func (d Digests) Get(ctx context.Context, key string) (string, error) {
	it, err := d.table.get(ctx, d.id(key))
	digest, _ := stringOf(it, digestAttribute)
	return digest, err
}

// Reserve implements state.Digests. Terraform and OpenTofu take an item without a
// Digest attribute for no digest.
func (d Digests) Reserve(ctx context.Context, key, ticket string) error {
	return d.table.put(ctx, item{KeyAttribute: str(d.id(key)), ticketAttribute: str(ticket)},
		condition("attribute_not_exists("+digestAttribute+") AND attribute_not_exists("+infoAttribute+")", nil))
}

// Fill implements state.Digests.
func (d Digests) Fill(ctx context.Context, key, ticket, digest string) error {
	return d.table.put(ctx, item{KeyAttribute: str(d.id(key)), digestAttribute: str(digest)},
		condition(ticketAttribute+" = :ticket OR "+digestAttribute+" = :digest", item{":ticket": str(ticket), ":digest": str(digest)}))
}

// Delete implements state.Digests. It spares the lock of a state named KEY-md5,
// which has the same item.
func (d Digests) Delete(ctx context.Context, key string) error {
	err := d.table.DeleteItem(ctx, d.id(key), condition("attribute_not_exists("+infoAttribute+")", nil))
	if errors.Is(err, protocol.ErrRefused) {
		return nil
	}
	return err
}
