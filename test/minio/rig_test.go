package minio_test

import (
	"errors"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/statelock/statelock/backend/ddblock"
	"github.com/statelock/statelock/backend/migrate"
	"github.com/statelock/statelock/backend/s3lock"
	"github.com/statelock/statelock/internal/testbed"
	"github.com/statelock/statelock/internal/testbed/faultproxy"
	"github.com/statelock/statelock/lock"
)

const (
	key = "team/app.tfstate"
	// patience bounds what must happen soon. It is generous, for loaded machines.
	patience = time.Minute
)

// A mode says where a Locker locks, and whether it trusts the S3 server.
type mode struct {
	name                     string
	lockfile, table, trusted bool
}

var (
	lockfileMode    = mode{name: "lockfile", lockfile: true}
	tableMode       = mode{name: "table", table: true}
	dualMode        = mode{name: "dual", lockfile: true, table: true}
	trustedLockfile = mode{name: "trusted-lockfile", lockfile: true, trusted: true}
	trustedDual     = mode{name: "trusted-dual", lockfile: true, table: true, trusted: true}

	threeModes = []mode{lockfileMode, tableMode, dualMode}
	// MinIO ignores a delete's condition, so the trusted modes suit only tests that
	// do not rest on it.
	allModes      = []mode{lockfileMode, tableMode, dualMode, trustedLockfile, trustedDual}
	lockfileModes = []mode{lockfileMode, dualMode, trustedLockfile, trustedDual}
	tableModes    = []mode{tableMode, dualMode}
)

// A place is a bucket and a table, and the way to them.
type place struct {
	S3, DynamoDB  *testbed.Server
	Bucket, Table string
}

func newPlace(t *testing.T, options ...testbed.BucketOption) place {
	t.Helper()
	servers := testbed.Shared(t)
	return place{S3: servers.S3, DynamoDB: servers.DynamoDB, Bucket: servers.Bucket(t, options...), Table: servers.Table(t)}
}

// locker returns a new Locker with clients of its own.
func (p place) locker(t *testing.T, m mode) lock.Locker {
	t.Helper()
	return p.lockerWith(t, m, p.S3.S3Client(t), p.DynamoDB.DynamoDBClient(t))
}

func (p place) lockerWith(t *testing.T, m mode, s3Client *s3.Client, tableClient *dynamodb.Client) lock.Locker {
	t.Helper()
	lockfile, err := s3lock.New(s3Client, s3lock.Config{Bucket: p.Bucket, TrustStore: m.trusted})
	testbed.Must(t, err)
	table, err := ddblock.New(tableClient, ddblock.Config{Bucket: p.Bucket, Table: p.Table})
	testbed.Must(t, err)
	switch {
	case !m.table:
		return lockfile
	case !m.lockfile:
		return table
	}
	dual, err := migrate.New(lockfile, table)
	testbed.Must(t, err)
	return dual
}

// A half is one store of a mode, its proxy, and its kinds of request.
type half struct {
	*faultproxy.Proxy
	store lock.Store
	// alone is the mode that locks in this store only.
	alone                  mode
	reads, writes, deletes faultproxy.Matcher
}

// A rig is one subtest's place, with a fault proxy in front of each server.
type rig struct {
	*testing.T
	place
	mode          mode
	proxied       place
	s3, dynamoDB  half
	halves        []half
	subject, peer lock.Locker // through the proxies, and past them
}

func newRig(t *testing.T, m mode, p place) *rig {
	t.Helper()
	r := &rig{T: t, place: p, mode: m, proxied: p}
	r.s3 = half{
		Proxy: faultproxy.New(t, p.S3.Endpoint), store: lock.StoreS3, alone: lockfileMode,
		reads:   faultproxy.S3(http.MethodGet, ".tflock"),
		writes:  faultproxy.S3(http.MethodPut, ".tflock"),
		deletes: faultproxy.S3(http.MethodDelete, ".tflock"),
	}
	r.dynamoDB = half{
		Proxy: faultproxy.New(t, p.DynamoDB.Endpoint), store: lock.StoreDynamoDB, alone: tableMode,
		reads:   faultproxy.Operation("GetItem"),
		writes:  faultproxy.Operation("PutItem"),
		deletes: faultproxy.Operation("DeleteItem"),
	}
	if m.lockfile {
		r.halves = append(r.halves, r.s3)
	}
	if m.table {
		r.halves = append(r.halves, r.dynamoDB)
	}
	r.proxied.S3, r.proxied.DynamoDB = p.S3.Via(r.s3.URL), p.DynamoDB.Via(r.dynamoDB.URL)
	r.subject, r.peer = r.proxied.locker(t, m), p.locker(t, mode{lockfile: m.lockfile, table: m.table})
	return r
}

// inModes runs check in a parallel subtest for each of a sample of the modes.
func inModes(t *testing.T, modes []mode, check func(r *rig)) {
	t.Parallel()
	for _, m := range testbed.Sample(t, modes...) {
		t.Run(m.name, func(t *testing.T) {
			t.Parallel()
			check(newRig(t, m, newPlace(t)))
		})
	}
}

// inEachStore runs check in a parallel subtest for each store, in a sample of the modes that use that store.
func inEachStore(t *testing.T, modes []mode, check func(r *rig, h half)) {
	t.Parallel()
	for _, store := range dualMode.stores() {
		using := slices.DeleteFunc(slices.Clone(modes), func(m mode) bool { return !slices.Contains(m.stores(), store) })
		for _, m := range testbed.Sample(t, using...) {
			t.Run(m.name+"/"+string(store), func(t *testing.T) {
				t.Parallel()
				r := newRig(t, m, newPlace(t))
				check(r, r.halves[slices.Index(m.stores(), store)])
			})
		}
	}
}

func (m mode) stores() (stores []lock.Store) {
	if m.lockfile {
		stores = append(stores, lock.StoreS3)
	}
	if m.table {
		stores = append(stores, lock.StoreDynamoDB)
	}
	return stores
}

// warmUp gets the subject's check of the store over with, and empties the logs.
func (r *rig) warmUp() {
	r.Helper()
	testbed.Must(r.T, take(r.T, r.subject, lock.Request{Lease: time.Hour}).Unlock(r.Context()))
	r.s3.ResetLog()
	r.dynamoDB.ResetLog()
}

func (r *rig) wantFree() {
	r.Helper()
	wantStatus(r.T, r.peer, lock.StatusFree)
}

// wantHolder requires that every store of the mode names this hold.
func (r *rig) wantHolder(hold lock.Hold) {
	r.Helper()
	entry := wantStatus(r.T, r.peer, lock.StatusHeld)
	if len(entry.Records) != len(r.halves) || entry.Records[0].Info.ID != hold.Info().ID {
		r.Fatalf("the stores have %+v, want ID %s in %v", entry, hold.Info().ID, r.mode.stores())
	}
}

// take locks key until the test ends.
func take(t *testing.T, l lock.Locker, req lock.Request) lock.Hold {
	t.Helper()
	hold, err := l.Lock(t.Context(), key, req)
	testbed.Must(t, err)
	t.Cleanup(func() { _ = hold.Unlock(t.Context()) })
	return hold
}

func wantStatus(t *testing.T, l lock.Locker, want lock.Status) lock.Entry {
	t.Helper()
	entry, err := l.Inspect(t.Context(), key)
	testbed.Must(t, err)
	if entry.Status() != want {
		t.Fatalf("the lock is %s, want %s: %+v", entry.Status(), want, entry)
	}
	return entry
}

var sentinels = []error{
	lock.ErrHeld, lock.ErrLost, lock.ErrUnknownOutcome, lock.ErrUnsafeStore,
	lock.ErrAccessDenied, lock.ErrNoBucket, lock.ErrNoTable, lock.ErrInvalid,
}

// wantOnly requires an error that has these phrases and matches target, which may
// be nil, and no other of package lock's errors.
func wantOnly(t *testing.T, err, target error, phrases ...string) {
	t.Helper()
	for _, sentinel := range sentinels {
		if want := errors.Is(sentinel, target); errors.Is(err, sentinel) != want {
			t.Fatalf("errors.Is(err, %q) = %v; err: %v", sentinel, !want, err)
		}
	}
	testbed.WantError(t, err, nil, phrases...)
}

func errorAs[E error](t *testing.T, err error) E {
	t.Helper()
	target, ok := errors.AsType[E](err)
	if !ok {
		t.Fatalf("got the error %v, want a %T", err, target)
	}
	return target
}

func tryLock(t *testing.T, l lock.Locker, req lock.Request) error {
	start := time.Now()
	hold, err := l.Lock(t.Context(), key, req)
	if err == nil {
		t.Cleanup(func() { _ = hold.Unlock(t.Context()) })
	}
	// A test that a waiter stays out would also pass if it had not waited.
	held, ok := errors.AsType[*lock.HeldError](err)
	if waited := time.Since(start); ok && waited < req.Wait && !held.Entry.Sealed() && !errors.Is(err, lock.ErrUnknownOutcome) {
		t.Errorf("Lock gave up after %v of %v", waited, req.Wait)
	}
	return err
}

func tryInspect(t *testing.T, l lock.Locker) error {
	_, err := l.Inspect(t.Context(), key)
	return err
}

func list(t *testing.T, l lock.Locker, prefix string) (entries []lock.Entry, _ error) {
	for entry, err := range l.List(t.Context(), prefix) {
		if err != nil {
			return entries, err
		}
		entries = append(entries, entry)
	}
	return entries, nil
}

func tryList(t *testing.T, l lock.Locker) error {
	_, err := list(t, l, "")
	return err
}
