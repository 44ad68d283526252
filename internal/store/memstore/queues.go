package memstore

import (
	"context"
	"sync"

	"github.com/statelock/statelock/internal/protocol"
)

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
