// Package state_test tries package backend on real servers, beside real clients.
package state_test

import (
	"context"
	"crypto/md5"
	"encoding/hex"
	"fmt"
	"os"
	"testing"

	"github.com/statelock/statelock/backend"
	"github.com/statelock/statelock/internal/engine/handle"
	"github.com/statelock/statelock/internal/testbed"
	"github.com/statelock/statelock/internal/testbed/clients"
	"github.com/statelock/statelock/internal/testbed/faultproxy"
	"github.com/statelock/statelock/internal/testbed/tools"
	"github.com/statelock/statelock/lock"
)

func TestMain(m *testing.M) {
	if job := os.Getenv(writerVariable); job != "" {
		if err := runWriter(job); err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(1)
		}
		return
	}
	os.Exit(testbed.Main(m))
}

const stateKey = "team/app.tfstate"

var (
	putState     = faultproxy.S3("PUT", stateKey)
	getState     = faultproxy.S3("GET", stateKey)
	onDigest     = faultproxy.BodyContains(stateKey + "-md5")
	hasDigest    = faultproxy.BodyContains(`"Digest":`)
	putTicket    = faultproxy.All(onDigest, faultproxy.Operation("PutItem"), faultproxy.Not(hasDigest))
	putDigest    = faultproxy.All(onDigest, faultproxy.Operation("PutItem"), hasDigest)
	deleteDigest = faultproxy.All(onDigest, faultproxy.Operation("DeleteItem"))
	withTable    = []clients.Mode{clients.Table, clients.Dual}
)

// A sandbox is a fresh bucket and table. Tests change cfg before they call open.
type sandbox struct {
	clients.Sandbox
	cfg backend.Config
	// inMemory is set where backendtest stands in for the servers, and opened is then its Backend.
	inMemory bool
	opened   *backend.Backend
}

func newSandbox(t testing.TB, mode clients.Mode) *sandbox {
	return newSandboxOn(t, testbed.Shared(t).S3, mode)
}

func newSandboxOn(t testing.TB, store *testbed.Server, mode clients.Mode, options ...testbed.BucketOption) *sandbox {
	servers := &testbed.Servers{S3: store, DynamoDB: testbed.Shared(t).DynamoDB}
	b := &sandbox{Sandbox: clients.SandboxOn(t, clients.Backend{Servers: servers, Bucket: servers.Bucket(t, options...), Key: stateKey, Mode: mode})}
	if mode != clients.Lockfile {
		b.Table = servers.Table(t)
	}
	b.cfg = backend.Config{
		Bucket: b.Bucket, Key: stateKey, UseLockfile: mode != clients.Table, DynamoDBTable: b.Table,
		Region: testbed.Region, AccessKey: store.AccessKey, SecretKey: store.SecretKey, CustomCABundle: store.CAFile,
		Endpoints: backend.Endpoints{S3: store.Endpoint, DynamoDB: servers.DynamoDB.Endpoint},
	}
	return b
}

func inModes(t *testing.T, modes []clients.Mode, test func(*testing.T, *sandbox)) {
	inModesOn(t, testbed.Shared(t).S3, modes, test)
}

func inModesOn(t *testing.T, store *testbed.Server, modes []clients.Mode, test func(*testing.T, *sandbox)) {
	clients.InModes(t, modes, func(t *testing.T, mode clients.Mode) { test(t, newSandboxOn(t, store, mode)) })
}

// inEveryMode also takes the path that AWS gets, on which only the store's
// conditions guard a write.
func inEveryMode(t *testing.T, test func(*testing.T, *sandbox)) {
	t.Parallel()
	inModes(t, clients.Modes, test)
	trusted(t, test)
}

func trusted(t *testing.T, test func(*testing.T, *sandbox)) {
	t.Run("trusted", func(t *testing.T) {
		t.Parallel()
		b := newSandbox(t, clients.Dual)
		b.cfg.TrustStore = true
		test(t, b)
	})
}

// proxies puts fault proxies before the servers, for backends that are opened later.
func (b *sandbox) proxies() (store, table *faultproxy.Proxy) {
	store, table = faultproxy.New(b, b.Servers.S3.Endpoint), faultproxy.New(b, b.Servers.DynamoDB.Endpoint)
	b.cfg.Endpoints = backend.Endpoints{S3: store.URL, DynamoDB: table.URL}
	return store, table
}

func (b *sandbox) open() *backend.Backend {
	b.Helper()
	if b.inMemory {
		return handle.Wrap[backend.Backend](b.memory())
	}
	opened, err := backend.Open(b.Context(), b.cfg)
	testbed.Must(b, err)
	b.Cleanup(opened.Close)
	return opened
}

// hold locks a workspace until the test ends, and reads its state.
func (b *sandbox) hold(workspace string) *backend.State {
	b.Helper()
	s, err := b.open().Lock(b.Context(), workspace, lock.Request{})
	testbed.Must(b, err)
	b.Cleanup(func() { _ = s.Unlock(context.WithoutCancel(b.Context())) })
	_, err = s.Read(b.Context())
	testbed.Must(b, err)
	return s
}

func (b *sandbox) write(workspace, data string) {
	b.Helper()
	s := b.hold(workspace)
	testbed.Must(b, s.Overwrite(b.Context(), []byte(data)))
	testbed.Must(b, s.Unlock(b.Context()))
}

func (b *sandbox) delete(workspace string) {
	b.Helper()
	s := b.hold(workspace)
	testbed.Must(b, s.Delete(b.Context()))
	testbed.Must(b, s.Unlock(b.Context()))
}

func (b *sandbox) read(workspace string) string {
	b.Helper()
	data, err := b.open().Read(b.Context(), workspace)
	testbed.Must(b, err)
	return string(data)
}

func (b *sandbox) forceUnlock() {
	b.Helper()
	locker := b.open().Locker()
	entry, err := locker.Inspect(b.Context(), stateKey)
	testbed.Must(b, err)
	testbed.Must(b, locker.ForceUnlock(b.Context(), entry))
}

func (b *sandbox) client(program tools.Program) *clients.Client {
	b.Helper()
	c := clients.New(b, program, b.Backend)
	c.Init(b)
	return c
}

func (b *sandbox) digest(key string) string {
	b.Helper()
	if b.Table == "" {
		return ""
	}
	if b.inMemory {
		digest, err := b.memory().States().Digests.Get(b.Context(), key)
		testbed.Must(b, err)
		return digest
	}
	return b.Attribute(key+"-md5", "Digest")
}

func (b *sandbox) putDigest(of string) error {
	return b.PutItem(b.Bucket+"/"+stateKey+"-md5", "Digest", md5Of(of))
}

// wantStored checks the state's bytes and, with a table, that its digest is there and right.
func (b *sandbox) wantStored(data string) {
	b.Helper()
	testbed.Equal(b, "the state", b.Object(stateKey), data)
	if b.Table != "" {
		testbed.Equal(b, "the digest", b.digest(stateKey), md5Of(data))
	}
}

// wantReadable is wantStored where the digest may be missing.
func (b *sandbox) wantReadable(data string) {
	b.Helper()
	testbed.Equal(b, "the state", b.Object(stateKey), data)
	if digest := b.digest(stateKey); digest != "" {
		testbed.Equal(b, "the digest", digest, md5Of(data))
	}
}

func md5Of(data string) string {
	sum := md5.Sum([]byte(data))
	return hex.EncodeToString(sum[:])
}

// stateWith returns a state that has only the output "value".
func stateWith(value string) string {
	return fmt.Sprintf(`{"version":4,"terraform_version":"1.5.7","serial":1,"lineage":"statelock-test",`+
		`"outputs":{"value":{"value":%q,"type":"string"}},"resources":[]}`, value)
}
