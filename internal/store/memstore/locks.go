// Package memstore keeps locks in memory, for the packages that users test with.
package memstore

import (
	"context"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/statelock/statelock/internal/protocol"
	"github.com/statelock/statelock/internal/record"
	"github.com/statelock/statelock/lock"
)

// Locks is a protocol.Store that enforces every condition.
type Locks struct {
	traits protocol.Traits

	mu      sync.Mutex
	objects map[string]protocol.Object
	writes  int
}

// NewLocks returns an empty store with these traits.
func NewLocks(traits protocol.Traits) *Locks {
	return &Locks{traits: traits, objects: map[string]protocol.Object{}}
}

// Traits implements protocol.Store.
func (m *Locks) Traits() protocol.Traits { return m.traits }

// now is the store's clock. A table has none.
func (m *Locks) now() time.Time {
	if m.traits.Kind == lock.StoreDynamoDB {
		return time.Time{}
	}
	return time.Now()
}

// Read implements protocol.Store.
func (m *Locks) Read(ctx context.Context, key string) (protocol.Object, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	found := m.objects[key]
	found.ReadAt = m.now()
	return found, context.Cause(ctx)
}

// Put implements protocol.Store.
func (m *Locks) Put(_ context.Context, key string, r record.Record, ifRevision string) (string, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.objects[key].Revision != ifRevision {
		return "", protocol.ErrRefused
	}
	m.writes++
	m.objects[key] = protocol.Object{Record: r, Revision: strconv.Itoa(m.writes), Modified: m.now()}
	return m.objects[key].Revision, nil
}

// Delete implements protocol.Store.
func (m *Locks) Delete(_ context.Context, key, revision string) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.objects[key].Revision != revision {
		return protocol.ErrRefused
	}
	delete(m.objects, key)
	return nil
}

// List implements protocol.Store.
func (m *Locks) List(ctx context.Context, prefix string, _ protocol.Scanned) (map[string]protocol.Object, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	found := map[string]protocol.Object{}
	for key, object := range m.objects {
		if strings.HasPrefix(key, prefix) {
			object.ReadAt = m.now()
			found[key] = object
		}
	}
	return found, context.Cause(ctx)
}
