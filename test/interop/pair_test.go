package interop_test

import (
	"strings"
	"testing"

	"github.com/statelock/statelock/backend/ddblock"
	"github.com/statelock/statelock/backend/migrate"
	"github.com/statelock/statelock/backend/s3lock"
	"github.com/statelock/statelock/internal/testbed"
	"github.com/statelock/statelock/internal/testbed/clients"
	"github.com/statelock/statelock/internal/testbed/tools"
	"github.com/statelock/statelock/lock"
)

// A pair is a real client and our Lockers, on one state.
type pair struct {
	*testing.T
	backend clients.Backend
	client  *clients.Client
	lockers map[clients.Mode]lock.Locker
	// locker has the client's mode.
	locker lock.Locker
}

func newPair(t *testing.T, program tools.Program, mode clients.Mode) *pair {
	t.Helper()
	servers := testbed.Shared(t)
	p := &pair{T: t, backend: clients.Backend{
		Servers: servers, Bucket: servers.Bucket(t), Table: servers.Table(t), Key: "r&d/café app.tfstate", Mode: mode,
	}}
	lockfile, err := s3lock.New(servers.S3.S3Client(t), s3lock.Config{Bucket: p.backend.Bucket})
	testbed.Must(p, err)
	table, err := ddblock.New(servers.DynamoDB.DynamoDBClient(t), ddblock.Config{Bucket: p.backend.Bucket, Table: p.backend.Table})
	testbed.Must(p, err)
	dual, err := migrate.New(lockfile, table)
	testbed.Must(p, err)
	p.lockers = map[clients.Mode]lock.Locker{clients.Lockfile: lockfile, clients.Table: table, clients.Dual: dual}
	p.locker = p.lockers[mode]

	p.client = clients.New(t, program, p.backend)
	p.client.Init(t)
	return p
}

// usualMode gives each client one mode, so that three runs cover every client and every mode.
var usualMode = map[tools.Program]clients.Mode{tools.Terraform: clients.Dual, tools.OpenTofu: clients.Lockfile, tools.OldTerraform: clients.Table}

// withEachClient runs check in a parallel subtest for each client, in each of its modes if the run is long.
func withEachClient(t *testing.T, check func(p *pair)) {
	t.Parallel()
	for program, modes := range map[tools.Program][]clients.Mode{
		tools.Terraform: clients.Modes, tools.OpenTofu: clients.Modes, tools.OldTerraform: {clients.Table},
	} {
		for _, mode := range modes {
			t.Run(string(program)+"/"+string(mode), func(t *testing.T) {
				if mode != usualMode[program] {
					testbed.OnlyLong(t)
				}
				t.Parallel()
				check(newPair(t, program, mode))
			})
		}
	}
}

func (p *pair) take(l lock.Locker, req lock.Request) lock.Hold {
	p.Helper()
	hold, err := l.Lock(p.Context(), p.backend.Key, req)
	testbed.Must(p, err)
	p.Cleanup(func() { _ = hold.Unlock(p.Context()) })
	return hold
}

// wantStatus looks in both stores, whatever the client's mode.
func (p *pair) wantStatus(want lock.Status) lock.Entry {
	p.Helper()
	entry, err := p.lockers[clients.Dual].Inspect(p.Context(), p.backend.Key)
	testbed.Must(p, err)
	if entry.Status() != want {
		p.Fatalf("the lock is %s, want %s: %+v", entry.Status(), want, entry)
	}
	return entry
}

// wantClientBlockedBy requires that a plan fails and shows the holder.
func (p *pair) wantClientBlockedBy(holder lock.Info) {
	p.Helper()
	result := p.client.Run(p.T, "plan")
	for _, phrase := range []string{"Error acquiring the state lock", holder.ID, holder.Who, holder.Operation, holder.Info} {
		if result.ExitCode != 1 || !strings.Contains(result.Stderr, phrase) {
			p.Fatalf("want a plan that fails with %q: %v", phrase, result)
		}
	}
}
