package probe

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"path"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/statelock/statelock/internal/engine"
	"github.com/statelock/statelock/internal/protocol"
	"github.com/statelock/statelock/internal/retry"
	"github.com/statelock/statelock/internal/store/s3store"
	"github.com/statelock/statelock/lock"
)

const (
	// scratchMarker is in every scratch key, so that a policy can name them.
	scratchMarker = "lockctl-scratch-"

	extension = ".tfstate"
)

// A Place is a kind of record that a key can have: a lockfile, a state, or an item in the table.
type Place int

// The places.
const (
	Lockfile Place = iota
	State
	Item
)

// LockPlaces returns where a mode keeps its locks.
func LockPlaces(mode protocol.Mode) []Place {
	switch mode {
	case protocol.ModeS3:
		return []Place{Lockfile}
	case protocol.ModeDynamoDB:
		return []Place{Item}
	default:
		return []Place{Lockfile, Item}
	}
}

// A location is a key in one place.
type location struct {
	place Place
	key   string
}

// object returns the key in the bucket of a location that is not an item.
func (at location) object() string {
	if at.place == Lockfile {
		return at.key + s3store.LockSuffix
	}
	return at.key
}

// A Scratch hands out keys that nobody else uses, and remembers what was written
// to them until Clean. All but Clean is safe for concurrent use.
type Scratch struct {
	backend   *engine.Backend
	keyPrefix string

	// keys counts the keys that were handed out.
	keys atomic.Int64
	// versioned is set once a delete has left a marker.
	versioned atomic.Bool

	mu sync.Mutex
	// written has every location that may have been written. It is true for one where a write
	// got no answer, and may land yet.
	written map[location]bool
}

// NewScratch places the keys where a policy for the target is likely to reach: they
// start with the state's key, or else with the prefix, and end as states do.
func NewScratch(b *engine.Backend, key, prefix string) (*Scratch, error) {
	name := scratchMarker + strings.ToLower(rand.Text()[:12]) + "-"
	candidates := []string{prefix + name}
	if key != "" {
		dir, _ := path.Split(key)
		candidates = []string{key + "." + name, dir + name}
	}
	var err error
	for _, keyPrefix := range candidates {
		if err = protocol.CheckNewKey(keyPrefix+"9999"+extension, b.Bucket().Name(), b.Table() != nil); err == nil {
			return &Scratch{backend: b, keyPrefix: keyPrefix, written: map[location]bool{}}, nil
		}
	}
	return nil, fmt.Errorf("no scratch key fits beside the target: %w", err)
}

// Pattern returns what a policy must name to allow the keys of any run.
func (s *Scratch) Pattern() string {
	return s.backend.Bucket().Name() + "/" + s.keyPrefix[:strings.LastIndex(s.keyPrefix, scratchMarker)] + scratchMarker + "*"
}

// URL returns the pattern of this run's keys.
func (s *Scratch) URL() string { return "s3://" + s.backend.Bucket().Name() + "/" + s.keyPrefix + "*" }

// Key returns a fresh state key.
func (s *Scratch) Key() string { return fmt.Sprint(s.keyPrefix, s.keys.Add(1), extension) }

// noteWrite records the outcome of a write, for Clean.
func (s *Scratch) noteWrite(place Place, key string, outcome error) {
	if outcome != nil && !retry.Uncertain(outcome) && !errors.Is(outcome, lock.ErrUnknownOutcome) {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	at := location{place, key}
	s.written[at] = s.written[at] || retry.FaultOf(outcome).Effect == retry.Unanswered
}

// List asks for the scratch keys, which shows that the bucket exists and may be listed.
func (s *Scratch) List(ctx context.Context) error {
	return s.backend.Bucket().TryList(ctx, s.keyPrefix)
}

// TryDelete deletes a key that was never written. Call it before writing to a
// place, so that nothing is written that would have to stay.
func (s *Scratch) TryDelete(ctx context.Context, place Place) error {
	at := location{place, s.keyPrefix + "0" + extension}
	err := s.delete(ctx, at)
	if place == Item {
		return err
	}
	if Denied(err) {
		// A bucket's policy may allow only deletes that carry a condition.
		if second := s.Store(place).Delete(ctx, at.key, protocol.WrongRevision); second == nil || errors.Is(second, protocol.ErrRefused) {
			err = nil
		}
	}
	s.noteWrite(place, at.key, err) // In a versioned bucket it left a marker.
	return err
}

// TryLock takes a real lock in the backend's mode, sees a second client refused, and unlocks.
func (s *Scratch) TryLock(ctx context.Context) error {
	key, locker := s.Key(), s.backend.Locker()
	req := lock.Request{Operation: "lockctl trial", Info: "a scratch lock, safe to remove"}
	note := func(outcome error) {
		for _, place := range LockPlaces(s.backend.Mode()) {
			s.noteWrite(place, key, outcome)
		}
	}
	hold, err := locker.Lock(ctx, key, req)
	note(err)
	if err != nil {
		return err
	}
	_, err = locker.Lock(ctx, key, req)
	switch {
	case err == nil:
		return fmt.Errorf("%w: a second client got a lock that was held", lock.ErrUnsafeStore)
	case errors.Is(err, lock.ErrUnknownOutcome):
		note(err)
		return err
	case !errors.Is(err, lock.ErrHeld):
		return err
	}
	return hold.Unlock(ctx)
}
