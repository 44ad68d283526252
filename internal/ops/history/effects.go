package history

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"sync"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"github.com/statelock/statelock/internal/record"
	"github.com/statelock/statelock/internal/state"
	"github.com/statelock/statelock/internal/store/s3store"
)

const (
	// bytesAtOnce bounds the states that are in memory together. A larger state is read alone.
	bytesAtOnce = 64 << 20
	// largestUnasked is the size of the largest state that is read unless the caller asks for changes.
	largestUnasked = 16 << 20
	// largestEmpty is ample for a state with no resources, which may still have the results of checks.
	largestEmpty = 16 << 10
)

// These say why a row's changes cannot be known.
var (
	errOpaque     = errors.New("the state is encrypted or in an unknown format")
	errNoPrevious = errors.New("the bucket has no version before it")
)

// An Effect is what a row's writes did to the state.
type Effect struct {
	// Emptied is set if the state had resources before the row, and none after it.
	Emptied bool
	// Changes is set if they were asked for and the row has writes, unless Unknown says why they cannot be known.
	Changes *Changes
	Unknown error
}

// Destroy reports whether the row is a destroy. A client records its own as an apply, and so does
// lockctl for a saved plan. Such a destroy is known by the empty state that it left.
func (r Row) Destroy() bool {
	op := record.ParseOperation(r.Holder.Operation)
	return op.Subcommand == "destroy" || r.Emptied && (op.Subcommand == "apply" || op.ClientType == "Apply")
}

// FindEffects reads versions of the states to fill in each row's Effect, and each write's SerialOnly.
//
// With changes it reads the versions before and after each row, and fails if the store does.
// Without, it reads only those whose sizes suggest an emptied state or a raised serial, and
// ignores failures, since a role that reads the history need not have the right to read states.
func FindEffects(ctx context.Context, b s3store.VersionReader, rows []Row, changes bool) error {
	group, groupCtx := errgroup.WithContext(ctx)
	group.SetLimit(requests)
	r := &contentReader{bucket: b, memory: semaphore.NewWeighted(bytesAtOnce), changes: changes, started: map[s3store.Version]func() (content, error){}}
	for i := range rows {
		group.Go(func() error {
			if err := r.findEffect(groupCtx, &rows[i]); changes {
				return err
			}
			return nil
		})
	}
	if err := group.Wait(); ctx.Err() == nil {
		return err
	}
	return context.Cause(ctx)
}

// A content is what is kept of one version of a state. It has none of the state's values.
type content struct {
	serial uint64
	// rest is a hash of all but the serial.
	rest      fingerprint
	instances map[string]fingerprint
	// unknown is why the other fields are empty.
	unknown error
}

// A contentReader reads each version only once, although two rows need it: it is the state after one, and before the next.
type contentReader struct {
	bucket  s3store.VersionReader
	memory  *semaphore.Weighted
	changes bool

	mu      sync.Mutex
	started map[s3store.Version]func() (content, error)
}

func (r *contentReader) findEffect(ctx context.Context, row *Row) error {
	if len(row.Writes) == 0 {
		return nil
	}
	first, last := &row.Writes[len(row.Writes)-1], &row.Writes[0]
	// lockctl raises a serial as it takes a lock over, or after its own client has died.
	for _, w := range []*Write{first, last} {
		if err := r.findSerialOnly(ctx, w); err != nil {
			return err
		}
	}
	// Without changes, the only question left is whether the state was emptied. Its size often rules that out.
	if !r.changes && (last.Marker || last.Size > largestEmpty || last.Size >= first.Previous.Size) {
		return nil
	}
	after, err := r.read(ctx, last.Version)
	if err != nil || !r.changes && (after.unknown != nil || len(after.instances) > 0) {
		return err
	}
	before, err := r.readPrevious(ctx, *first)
	if err != nil {
		return err
	}
	row.Emptied = !last.Marker && after.unknown == nil && len(after.instances) == 0 && len(before.instances) > 0
	if !r.changes {
		return nil
	}
	row.Unknown = cmp.Or(after.unknown, before.unknown)
	if row.Unknown == nil {
		row.Changes = difference(before.instances, after.instances)
	}
	return nil
}

func (r *contentReader) findSerialOnly(ctx context.Context, w *Write) error {
	// Where there is no state, lockctl raises the serial by storing an empty one, which is shorter than a client's.
	if w.Previous.Size == 0 && w.Size == int64(len(state.Empty())) {
		written, err := r.read(ctx, w.Version)
		w.SerialOnly = written.serial == 1 && len(written.instances) == 0
		return err
	}
	// A serial that is raised may gain a digit.
	growth := w.Size - w.Previous.Size
	if w.Previous.Size == 0 || growth < 0 || growth > 1 || !r.changes && w.Size > largestUnasked {
		return nil
	}
	after, err := r.read(ctx, w.Version)
	if err != nil || after.unknown != nil {
		return err
	}
	before, err := r.read(ctx, w.Previous)
	w.SerialOnly = err == nil && after.rest == before.rest && after.serial > before.serial
	return err
}

// readPrevious returns what w replaced. If the bucket has no earlier version, either w is the
// state's first or a lifecycle rule has removed the others. Only the serial tells which.
func (r *contentReader) readPrevious(ctx context.Context, w Write) (content, error) {
	if w.Previous.ID != "" {
		return r.read(ctx, w.Previous)
	}
	written, err := r.read(ctx, w.Version)
	if written.serial > 1 || w.Marker {
		return content{unknown: errNoPrevious}, err
	}
	return content{unknown: written.unknown}, err
}

func (r *contentReader) read(ctx context.Context, v s3store.Version) (content, error) {
	r.mu.Lock()
	once, started := r.started[v]
	if !started {
		once = sync.OnceValues(func() (content, error) { return r.download(ctx, v) })
		r.started[v] = once
	}
	r.mu.Unlock()
	return once()
}

func (r *contentReader) download(ctx context.Context, v s3store.Version) (content, error) {
	if v.Size == 0 {
		return content{}, nil // Clients take an empty object for no state, like a deleted one.
	}
	weight := min(v.Size, bytesAtOnce)
	if err := r.memory.Acquire(ctx, weight); err != nil {
		return content{}, err
	}
	defer r.memory.Release(weight)
	s, err := download(ctx, r.bucket, v)
	switch {
	case errors.Is(err, state.ErrNotState):
		return content{unknown: errOpaque}, nil
	case errors.Is(err, s3store.ErrNoVersion) || errors.Is(err, s3store.ErrArchived):
		return content{unknown: err}, nil
	case err != nil:
		return content{}, err
	}
	found, readable := instances(s.data)
	rest, err := state.WithSerial(s.data, 0)
	if !readable || err != nil {
		return content{unknown: errOpaque}, nil //nolint:nilerr // It fails only for an encrypted state.
	}
	return content{serial: s.Serial, rest: sha256.Sum256(rest), instances: found}, nil
}
