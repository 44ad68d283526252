package protocol

import (
	"context"
	"errors"
	"time"

	"github.com/statelock/statelock/internal/record"
	"github.com/statelock/statelock/lock"
)

// ErrRefused is a store's answer to a write or delete whose condition did not hold.
var ErrRefused = errors.New("the condition did not hold")

// A Store keeps at most one record for a key. Its methods do not retry: each but List
// sends one request, or a second if the store needs the first in another form.
// A failure that may pass is a *retry.Fault.
type Store interface {
	Traits() Traits
	// Read returns the zero Object, with no error, when there is no record.
	Read(ctx context.Context, key string) (Object, error)
	// Put stores r if the current revision is ifRevision, and returns the new one. An
	// empty ifRevision asks that there be no record.
	Put(ctx context.Context, key string, r record.Record, ifRevision string) (string, error)
	// Delete removes the record if it has this revision.
	Delete(ctx context.Context, key, revision string) error
	// List returns the records under prefix by key.
	List(ctx context.Context, prefix string, scanned Scanned) (map[string]Object, error)
}

// Scanned is called for each page that a listing goes through, with the page's size. A bucket
// also passes the keys of the recovery copies on the page, which saves listing it again for those.
type Scanned func(n int, copies []string)

// Traits are the fixed facts about a Store.
type Traits struct {
	Kind   lock.Store
	Bucket string
	// Table is empty for a store that is not one.
	Table string
	// Trusted stores enforce every condition. Any other may ignore all of them, or some:
	// MinIO 2025.01 ignores a delete's condition, and lets a swap create an absent record.
	Trusted bool
	// Warning, unless empty, names a danger that lock_prove_store.go cannot detect. Lock refuses
	// such a store unless a table is used too, and then logs the warning at the first lock.
	Warning string
}

// An Object is what a read found.
type Object struct {
	record.Record
	// Revision is opaque, and empty when there is no record.
	Revision string
	// Modified and ReadAt are the store's own clock, in whole seconds, when the
	// record was written and when it was read. A table leaves them zero.
	Modified, ReadAt time.Time
}

// Exists reports whether there was a record.
func (o Object) Exists() bool { return o.Revision != "" }
