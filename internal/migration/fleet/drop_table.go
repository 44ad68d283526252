package fleet

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/statelock/statelock/internal/ops/scope"
	"github.com/statelock/statelock/internal/retry"
	"github.com/statelock/statelock/internal/store/ddbstore"
	"github.com/statelock/statelock/lock"
)

const (
	firstDropPoll = 200 * time.Millisecond
	lastDropPoll  = 3 * time.Second
)

// ErrInUse means that a table has a lock or an unsealed digest.
var ErrInUse = errors.New("the table is still in use")

// Contents is what a table holds, for every bucket.
type Contents struct {
	Seals int
	// Locks and Unsealed, the BUCKET/KEY of each digest without a seal, are sorted.
	Locks    []lock.Entry
	Unsealed []string
}

// InUse reports whether anything stands in the way of dropping the table.
func (c Contents) InUse() bool { return len(c.Locks)+len(c.Unsealed) > 0 }

// A Drop removes one table.
type Drop struct {
	// Contents is the latest, and empty for a table that was already being deleted.
	Contents Contents

	table   *ddbstore.Table
	created time.Time
	// asked is set once DeleteTable has been sent, and underWay once the table is known to be going.
	asked, underWay bool
}

// PlanDrop makes sure that the table is a lock table, and reads its contents. It never writes.
func PlanDrop(ctx context.Context, t *ddbstore.Table, scanned func(n int)) (*Drop, error) {
	d := &Drop{table: t}
	table, err := d.describe(ctx)
	if err != nil {
		return nil, err
	}
	d.created, d.underWay = table.Created, table.Status == ddbstore.Deleting
	switch name := t.Name(); {
	case d.underWay:
		return d, nil
	case table.WrongSchema != nil:
		return nil, fmt.Errorf("%s is not a lock table, whose only key is %s; check the name", name, ddbstore.KeyAttribute)
	case table.Protected:
		return nil, fmt.Errorf("table %s has deletion protection; turn that off first", name)
	}
	return d, d.count(ctx, scanned)
}

func (d *Drop) count(ctx context.Context, scanned func(n int)) error {
	var c Contents
	sealed := map[string]bool{}
	for item, err := range d.table.Scan(ctx, "", scanned) {
		switch {
		case err != nil:
			return err
		case item.Lock == nil:
			c.Unsealed = append(c.Unsealed, item.Path)
		case item.Lock.Seal:
			sealed[item.Path] = true
		default:
			c.Locks = append(c.Locks, entryOf(item))
		}
	}
	c.Seals = len(sealed)
	c.Unsealed = slices.DeleteFunc(c.Unsealed, func(path string) bool { return sealed[path] })
	slices.Sort(c.Unsealed)
	slices.SortFunc(c.Locks, scope.ByState)
	if !c.InUse() && d.asked {
		// A table that is going may be scanned as empty.
		c.Seals = max(c.Seals, d.Contents.Seals)
	}
	d.Contents = c
	return nil
}

// entryOf passes no verdict on a lease: dead or alive, the lock is in the way.
func entryOf(item ddbstore.Item) lock.Entry {
	entry := scope.TableEntry(item)
	if r := &entry.Records[0]; r.Status == lock.StatusExpired {
		r.Status, r.Presumed = lock.StatusHeld, false
	}
	return entry
}

// Run deletes the table, and waits up to wait for it to be gone. It reads the
// contents again before each attempt, and returns ErrInUse if they forbid it.
func (d *Drop) Run(ctx context.Context, wait time.Duration) error {
	clock := d.table.Retry().Clock
	started := clock.Now()
	for pause := firstDropPoll; ; pause = min(2*pause, lastDropPoll) {
		gone, trouble := d.advance(ctx)
		if gone {
			return nil
		}
		if trouble != nil && !retry.Transient(trouble) && !errors.Is(trouble, ddbstore.ErrBusy) {
			return trouble
		}
		left := wait - clock.Now().AtLeastSince(started)
		if left <= 0 {
			return d.timeOut(wait, trouble)
		}
		if err := clock.Sleep(ctx, min(pause, left)); err != nil {
			return err
		}
	}
}

// advance asks for the deletion unless it is under way, and then looks at the table,
// since a request that failed may have been applied.
func (d *Drop) advance(ctx context.Context) (gone bool, trouble error) {
	if !d.underWay {
		trouble = d.request(ctx)
		d.underWay = trouble == nil
	}
	table, err := d.describe(ctx)
	switch {
	case errors.Is(err, lock.ErrNoTable):
		return true, nil
	case err != nil && trouble == nil:
		return false, err
	case err != nil:
	case !table.Created.Equal(d.created):
		return true, nil // This is a new table of the same name, and not ours to delete.
	case table.Status == ddbstore.Deleting:
		d.underWay = true
		return false, nil
	}
	if errors.Is(trouble, lock.ErrNoTable) {
		return false, ddbstore.ErrBusy // A table in transition is described, but does not serve.
	}
	return false, trouble
}

func (d *Drop) request(ctx context.Context) error {
	if err := d.count(ctx, func(int) {}); err != nil {
		return err
	}
	if d.Contents.InUse() {
		return ErrInUse
	}
	d.asked = true
	return retry.Run(ctx, d.table.Retry(), func() error { return d.table.Drop(ctx) })
}

func (d *Drop) describe(ctx context.Context) (*ddbstore.Description, error) {
	return retry.Do(ctx, d.table.Retry(), func() (*ddbstore.Description, error) { return d.table.Describe(ctx) })
}

func (d *Drop) timeOut(wait time.Duration, trouble error) error {
	name := d.table.Name()
	if trouble != nil {
		return fmt.Errorf("table %s was not seen to go within %v: %w; run this again", name, wait, trouble)
	}
	return fmt.Errorf("table %s is still being deleted after %v; run this again to go on waiting", name, wait)
}
