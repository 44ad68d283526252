// Package memstore keeps locks and queues in memory, for the packages that users test with.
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

// Queues is a protocol.QueueStore that enforces every condition. No two writes of a queue
// have the same body, so the body serves as its revision.
type Queues struct {
	mu     sync.Mutex
	bodies map[string]string
}

// NewQueues returns a store with no queue.
func NewQueues() *Queues { return &Queues{bodies: map[string]string{}} }

// ReadQueue implements protocol.QueueStore.
func (m *Queues) ReadQueue(ctx context.Context, key string) ([]byte, string, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return []byte(m.bodies[key]), m.bodies[key], context.Cause(ctx)
}

// PutQueue implements protocol.QueueStore.
func (m *Queues) PutQueue(_ context.Context, key string, body []byte, ifRevision string) (string, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.bodies[key] != ifRevision {
		return "", protocol.ErrRefused
	}
	m.bodies[key] = string(body)
	return m.bodies[key], nil
}

// DeleteQueue implements protocol.QueueStore.
func (m *Queues) DeleteQueue(_ context.Context, key, revision string) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.bodies[key] != revision {
		return protocol.ErrRefused
	}
	delete(m.bodies, key)
	return nil
}

// QueueURL implements protocol.QueueStore.
func (*Queues) QueueURL(key string) string { return "the queue of " + key }
