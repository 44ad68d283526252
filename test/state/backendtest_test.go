package state_test

import (
	"bytes"
	"io"
	"testing"
	"testing/synctest"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/statelock/statelock/backend"
	"github.com/statelock/statelock/backend/backendtest"
	"github.com/statelock/statelock/internal/engine"
	"github.com/statelock/statelock/internal/engine/handle"
	"github.com/statelock/statelock/internal/testbed"
	"github.com/statelock/statelock/internal/testbed/clients"
	"github.com/statelock/statelock/lock"
)

// onServersAndInMemory is for a test that needs no proxy and no client. It also
// runs on backendtest, which therefore cannot drift from the real servers.
func onServersAndInMemory(t *testing.T, test func(*testing.T, *sandbox)) {
	t.Parallel()
	inModes(t, clients.Modes, test)
	trusted(t, test)
	inMemory(t, clients.Modes, test)
}

// inMemory runs test on backendtest, in virtual time.
func inMemory(t *testing.T, modes []clients.Mode, test func(*testing.T, *sandbox)) {
	for _, mode := range modes {
		t.Run("memory-"+string(mode), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				b := &sandbox{inMemory: true}
				b.TB, b.Bucket, b.Key, b.Mode = t, "memory", stateKey, mode
				if mode != clients.Lockfile {
					b.Table = "locks"
				}
				b.cfg = backend.Config{Bucket: b.Bucket, Key: stateKey, UseLockfile: mode != clients.Table, DynamoDBTable: b.Table}
				test(t, b)
			})
		})
	}
}

// memory returns the parts of the sandbox's one Backend, which has the cfg of its first use.
func (b *sandbox) memory() *engine.Backend {
	if b.opened == nil {
		b.opened = backendtest.New(b, b.cfg)
	}
	return handle.Unwrap(b.opened)
}

func (b *sandbox) Object(key string) string {
	b.Helper()
	if !b.inMemory {
		return b.Sandbox.Object(key)
	}
	var body bytes.Buffer
	_, err := b.memory().Objects().Get(b.Context(), key, func(int64) (io.Writer, error) { return &body, nil })
	testbed.Must(b, err)
	return body.String()
}

func (b *sandbox) PutObject(key, body string, options ...func(*s3.PutObjectInput)) error {
	if !b.inMemory {
		return b.Sandbox.PutObject(key, body, options...)
	}
	_, err := b.memory().Objects().Overwrite(b.Context(), key, []byte(body))
	return err
}

func TestWaitersThatQueueInMemoryAreServedInOrder(t *testing.T) {
	inMemory(t, clients.Modes, func(t *testing.T, b *sandbox) {
		holder, served := b.hold("default"), make(chan rune, 5)
		for _, name := range "abcde" {
			go func() {
				s, err := b.open().Lock(t.Context(), "default", lock.Request{Wait: time.Hour, Queue: true})
				if err == nil {
					time.Sleep(time.Second)
					err = s.Unlock(t.Context())
				}
				if err != nil {
					t.Error(err)
				}
				served <- name
			}()
			time.Sleep(time.Second)
		}
		testbed.Must(t, holder.Unlock(t.Context()))
		testbed.Equal(t, "the order", string([]rune{<-served, <-served, <-served, <-served, <-served}), "abcde")
	})
}
