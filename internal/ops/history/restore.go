package history

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/statelock/statelock/internal/parallel"
	"github.com/statelock/statelock/internal/state"
	"github.com/statelock/statelock/internal/store/s3store"
)

// A Snapshot is the content of one version of a state.
type Snapshot struct {
	s3store.Version
	state.Header
	data []byte
}

// Fetch returns the version of the state at key that has this ID. It fails with
// s3store.ErrNoVersion, or with state.ErrNotState if that version is no state.
func Fetch(ctx context.Context, b s3store.VersionReader, key, id string) (Snapshot, error) {
	v, err := find(ctx, b, key, id)
	if err != nil {
		return Snapshot{}, err
	}
	return download(ctx, b, v)
}

// ReadVersion is Fetch for a caller that takes any bytes. A deletion has none.
func ReadVersion(ctx context.Context, b s3store.VersionReader, key, id string) ([]byte, error) {
	v, err := find(ctx, b, key, id)
	if err != nil || v.Marker {
		return nil, err
	}
	return readWhole(ctx, b, v)
}

func find(ctx context.Context, b s3store.VersionReader, key, id string) (s3store.Version, error) {
	versions := listVersions(ctx, b, key)
	defer versions.close()
	if i, found := versions.find(id); found {
		return versions.listed[i], nil
	}
	return s3store.Version{}, cmp.Or(versions.err, s3store.ErrNoVersion)
}

func readWhole(ctx context.Context, b s3store.VersionReader, v s3store.Version) ([]byte, error) {
	if v.Size > state.MaxSize {
		return nil, fmt.Errorf("%w: it has %d bytes, and the limit is 1 GiB", state.ErrNotState, v.Size)
	}
	return b.ReadVersion(ctx, v, state.MaxSize)
}

func download(ctx context.Context, b s3store.VersionReader, v s3store.Version) (s Snapshot, err error) {
	if v.Marker {
		return s, fmt.Errorf("%w: it is the marker of a deletion, so take the version before it", state.ErrNotState)
	}
	if s.data, err = readWhole(ctx, b, v); err != nil {
		return s, err
	}
	s.Version = v
	s.Header, err = state.ParseHeader(s.data)
	return s, err
}

// A Restoration is what restoring a version would do.
type Restoration struct {
	// Wanted is the version to restore.
	Wanted Snapshot
	// Current is the state that it replaces, or nil if there is none or it is Damaged.
	Current *state.Header
	// Damaged is set if the key has an object that is no state.
	Damaged bool
	// Serial is the one that the restored state gets.
	Serial uint64
	// SerialErr is why some later versions could not be read. One of them may have had Serial.
	SerialErr error
	// Changes is nil if the resources of either state cannot be read.
	Changes *Changes
}

// PlanRestore compares wanted with the bytes that are at its key now, which are empty if there are none.
func PlanRestore(ctx context.Context, b s3store.VersionReader, wanted Snapshot, current []byte) (Restoration, error) {
	r := Restoration{Wanted: wanted, Serial: wanted.Serial}
	if header, err := state.ParseHeader(current); err == nil {
		r.Current = &header
	} else {
		r.Damaged, current = len(current) > 0, nil
	}
	if wanted.Encrypted {
		return r, nil
	}
	if r.Current == nil || !r.Current.Encrypted {
		r.Changes = compare(current, wanted.data)
	}

	// A saved plan names a lineage and a serial, so the new serial must be above all that came
	// after the wanted one. The current one may be lower, after a deletion or a rollback by hand.
	versions := listVersions(ctx, b, wanted.Key)
	defer versions.close()
	newer, _ := versions.find(wanted.ID)
	if versions.err != nil {
		return r, versions.err
	}
	highest, err := highestSerial(ctx, b, versions.listed[:newer])
	if ctx.Err() != nil {
		return r, context.Cause(ctx)
	}
	if r.Current != nil {
		highest = max(highest, r.Current.Serial)
	}
	r.Serial, r.SerialErr = max(r.Serial, highest)+1, err
	return r, nil
}

// These are the reasons to restore a version only if the user insists.
var (
	ErrOtherLineage = errors.New("they are not versions of one state")
	ErrDecrypts     = errors.New("its secrets would be stored in plain text")
)

// Check returns an error that wraps whichever of ErrOtherLineage and ErrDecrypts apply, or nil.
func (r Restoration) Check() error { return checkReplacement(r.Current, &r.Wanted.Header) }

// CheckUndo is Check for the restore that would undo this one. It needs a Current.
func (r Restoration) CheckUndo() error { return checkReplacement(&r.Wanted.Header, r.Current) }

func checkReplacement(current, next *state.Header) (err error) {
	if current == nil {
		return nil
	}
	if current.Lineage != next.Lineage {
		err = fmt.Errorf("it has the lineage %q and the current state has %q, so %w", next.Lineage, current.Lineage, ErrOtherLineage)
	}
	if !current.Encrypted || next.Encrypted {
		return err
	}
	decrypts := fmt.Errorf("the current state is encrypted and this version is not, so %w", ErrDecrypts)
	if err == nil {
		return decrypts
	}
	return fmt.Errorf("%w; also, %w", err, decrypts)
}

// Store replaces the state that the session has read by the Content, and keeps that state's encryption and tags.
func (r Restoration) Store(ctx context.Context, session *state.Session) error {
	content, err := r.Content()
	if err == nil {
		err = session.Inherit(ctx, r.Wanted.ID)
	}
	if err != nil {
		return err
	}
	return session.Write(ctx, content)
}

// Content returns the bytes to store: the wanted version's, with the new serial unless they are encrypted.
func (r Restoration) Content() ([]byte, error) {
	if r.Wanted.Encrypted {
		return r.Wanted.data, nil
	}
	return state.WithSerial(r.Wanted.data, r.Serial)
}

// headSize is ample for the fields that a client writes up to a state's serial and lineage.
const headSize = 1 << 10

// highestSerial returns the highest serial among the versions that are states. After a failure
// it still returns the highest that it could read.
func highestSerial(ctx context.Context, b s3store.VersionReader, versions []s3store.Version) (uint64, error) {
	serials := make([]uint64, len(versions))
	var downloading sync.Mutex // It keeps all but one whole state out of memory.
	errs := parallel.Each(requests, versions, func(i int, v s3store.Version) error {
		if v.Marker {
			return nil
		}
		head, err := b.ReadVersion(ctx, v, headSize)
		serial, found := state.PeekSerial(head)
		if err == nil && !found && v.Size > headSize {
			downloading.Lock()
			defer downloading.Unlock()
			var whole Snapshot
			whole, err = download(ctx, b, v)
			serial = whole.Serial
		}
		serials[i] = serial
		if errors.Is(err, state.ErrNotState) || errors.Is(err, s3store.ErrNoVersion) {
			return nil
		}
		return err
	})
	return slices.Max(append(serials, 0)), cmp.Or(errs...)
}
