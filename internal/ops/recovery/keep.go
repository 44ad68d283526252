package recovery

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/google/uuid"

	"github.com/statelock/statelock/internal/engine"
	"github.com/statelock/statelock/internal/record"
	"github.com/statelock/statelock/internal/retry"
	"github.com/statelock/statelock/internal/state"
	"github.com/statelock/statelock/internal/store/s3store"
	"github.com/statelock/statelock/lock"
)

// A Base is the stored state from before a client started. The zero Base is one that is not
// known, which leaves a merge less to go by.
type Base struct {
	known bool
	data  []byte
	// inferred is set if data is a version that FindBase chose, which may be a later run's.
	inferred bool
	// doubtful has the IDs of objects that the run may have seen although data lacks them.
	doubtful map[string]bool
}

func knownBase(data []byte) Base {
	if len(data) == 0 { // The clients take an empty object for no state.
		data = nil
	}
	return Base{known: true, data: data}
}

// Data returns the state's bytes, or nil if there was no state.
func (b Base) Data() []byte { return b.data }

// NoteBase reads the state at key, with one request. The bytes are kept in memory, because a
// bucket without versioning loses them at the next write. After an error, Keep still takes the Base.
func NoteBase(ctx context.Context, b *engine.Backend, key string) (Base, error) {
	data, err := b.States().ReadUnchecked(ctx, key)
	if err != nil {
		return Base{}, err
	}
	return knownBase(data), nil
}

// Kept says where a failed run's state was stored.
type Kept struct {
	// AsState is set if it is now the state itself, so that nothing is left to recover.
	AsState bool
	// CopyKey is otherwise the key of its copy.
	CopyKey string
}

// Keep stores the content of a client's errored.tfstate: as the state at key if held is still
// ours, and otherwise, or if that write fails, as a copy. held may be nil or lost.
//
// Like a release, it goes on after ctx has ended, and outlasts [retry.PersistFor] of passing
// failures. After an error the caller must assume that nothing was stored.
func Keep(ctx context.Context, b *engine.Backend, key string, held state.Lock, base Base, errored []byte) (Kept, error) {
	if len(errored) == 0 || len(errored) > state.MaxSize {
		return Kept{}, fmt.Errorf("%w: the file has %d bytes, and a state has between 1 byte and 1 GiB", lock.ErrInvalid, len(errored))
	}
	// Requests under brief get the usual few retries, and those under ctx outlast an outage.
	brief := context.WithoutCancel(ctx)
	ctx = retry.Persist(brief, func(cause error) {
		b.States().Logger.WarnContext(brief, "could not store errored.tfstate; retrying for "+retry.PersistFor.String(), "error", cause)
	})
	run := Run{Who: record.Who(), Info: record.JobURL(), Errored: errored, Base: base}

	var stateErr error
	if held != nil && held.Err() == nil {
		// Check asks two stores at once, which requests under retry.Persist must not do.
		check := func(ctx context.Context) error {
			return retry.Run(ctx, b.Retry(), func() error { return held.Check(brief) })
		}
		if stateErr = run.storeAsState(ctx, b, key, checkedLock{held, check}); stateErr == nil {
			return Kept{AsState: true}, nil
		}
	}
	copyKey, err := run.storeAsCopy(ctx, b, key)
	switch {
	case err == nil:
		return Kept{CopyKey: copyKey}, nil
	case stateErr == nil || errors.Is(stateErr, lock.ErrLost) || stateErr.Error() == err.Error():
		return Kept{}, err
	}
	return Kept{}, fmt.Errorf("as the state: %w; as a copy: %w", stateErr, err)
}

// A checkedLock is a lock with another Check.
type checkedLock struct {
	state.Lock
	check func(context.Context) error
}

func (l checkedLock) Check(ctx context.Context) error { return l.check(ctx) }

// storeAsState replaces the stored state, which under our lock is the base or an earlier save of this run.
func (r *Run) storeAsState(ctx context.Context, b *engine.Backend, key string, held state.Lock) error {
	session := b.States().Session(key, held)
	// The client may have failed between its write of the state and that of the digest.
	stored, err := session.ReadUnchecked(ctx)
	if err != nil {
		return err
	}
	content, err := r.successorOf(stored)
	if err != nil {
		return err
	}
	if r.othersWrote(stored) {
		return errors.New("someone wrote the state without its lock")
	}
	if err := held.Check(ctx); err != nil {
		return err
	}
	// Should the write fail, a merge need only go by what the run did after this save.
	r.Base = knownBase(stored)
	if err := session.Inherit(ctx, ""); err != nil {
		return err
	}
	return session.Write(ctx, content)
}

// successorOf returns the run's state with a serial that makes every earlier plan stale.
func (r *Run) successorOf(stored []byte) ([]byte, error) {
	before, err := state.ParseHeader(stored)
	if err != nil && len(stored) > 0 {
		return nil, fmt.Errorf("the stored object was left as it is, because %w", err)
	}
	content := withLineage(r.Errored, cmp.Or(before.Lineage, uuid.NewString()))
	after, err := state.ParseHeader(content)
	switch {
	case err != nil:
		return nil, err
	case before.Lineage != "" && before.Lineage != after.Lineage:
		return nil, errors.New("the stored state has another lineage")
	case after.Encrypted:
		return content, nil
	}
	base, _ := state.ParseHeader(r.Base.data)
	return state.WithSerial(content, max(after.Serial, before.Serial+1, base.Serial+1))
}

// withLineage fills in an empty lineage. A client chooses one only once it has reached the
// store, so the first apply of a state can fail without it.
func withLineage(data []byte, lineage string) []byte {
	for _, empty := range []string{`"lineage": ""`, `"lineage":""`} {
		// The clients write the lineage ahead of anything that a user chose.
		if at := bytes.Index(data, []byte(empty)); at >= 0 && at == bytes.Index(data, []byte(`"lineage"`)) {
			return bytes.Replace(data, []byte(empty), fmt.Appendf(nil, `"lineage": %q`, lineage), 1)
		}
	}
	return data
}

func (r *Run) storeAsCopy(ctx context.Context, b *engine.Backend, key string) (copyKey string, err error) {
	now := time.Now()
	content, err := r.pack(now)
	if err != nil {
		return "", err
	}
	copyKey = s3store.CopyKey(key, now, content)
	switch {
	case len(copyKey) > maxKey:
		return "", fmt.Errorf("%w: a copy's key is %d bytes longer than its state's, and S3 allows %d in all", lock.ErrInvalid, len(copyKey)-len(key), maxKey)
	case len(content) > state.MaxSize:
		return "", fmt.Errorf("%w: the copy would have %d bytes, and the limit is 1 GiB", lock.ErrInvalid, len(content))
	}
	objects, err := b.States().Inherit(ctx, key, "")
	if err != nil {
		return "", err // A copy has the state's secrets, so it is never stored with less encryption.
	}
	return copyKey, retry.Run(ctx, b.Retry(), func() error {
		_, err := objects.Overwrite(ctx, copyKey, content)
		return err
	})
}
