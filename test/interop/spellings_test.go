package interop_test

import (
	"encoding/json"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/statelock/statelock/internal/testbed"
	"github.com/statelock/statelock/internal/testbed/clients"
	"github.com/statelock/statelock/internal/testbed/tools"
)

var spellingSeeds = flag.Int("spellings", 3, "how many generated backends each client must accept")

// What a backend is generated from. In a bucket or a table, %s is a name of the test's own.
var (
	oddBuckets  = []string{"%s.example.com", "0-%s", "%s--a", "%s/", "%s "}
	oddTables   = []string{"%s.Locks_1", "-%s-", "_.%s", "%s "}
	oddRegions  = []string{"auto", "US-EAST-1", "zone-a:fast", "eu_west.1", "us-east-1a", "aws-global", "fips-us-east-1", "us-east-1-fips", "a b", "zürich", " us-east-1"}
	oddPrefixes = []string{"", ".", "./envs", "a/b", "a//b", "a/../b", "env: x", "envs/", "/envs", " envs", "é%2F"}
	oddFolders  = []string{".", "..", "", " a", "a b", "a+b", "a%2Fb", "r&d=1", "cafe\u0301", "日本", `a\b`, "a?b#c", "env:", "~", "$HOME", "${x}", `"a"`, "<a>", "a*", "a;b,c"}
	oddNames    = []string{"State.TFSTATE", "007", "a.tflock", "a-md5", "a.", "a ", "a\u00a0", "a%", "😀", "."}

	oddWorkspaces = []string{"dev", "A.b_c-1", "a+b", "a:b@c", "a&b=$"}
)

// A spelling is a generated backend.
type spelling struct {
	arguments map[string]string
	workspace string
	mode      clients.Mode
	// asOptions passes the arguments to init, and not in the block.
	asOptions bool
}

func generateSpelling(seed uint64, program tools.Program, name string) spelling {
	random := rand.New(rand.NewPCG(seed, uint64(len(program))))
	oneIn := func(n int, odd []string, plain string) string {
		if random.IntN(n) == 0 {
			return odd[random.IntN(len(odd))]
		}
		return plain
	}
	s := spelling{mode: clients.Modes[random.IntN(len(clients.Modes))], asOptions: random.IntN(3) == 0, arguments: map[string]string{
		"bucket":               fmt.Sprintf(oneIn(4, oddBuckets, "%s"), name),
		"dynamodb_table":       fmt.Sprintf(oneIn(3, oddTables, "%s"), name),
		"region":               oneIn(3, oddRegions, testbed.Region),
		"workspace_key_prefix": oneIn(2, oddPrefixes, "env:"),
		"key":                  oneIn(2, oddFolders, "team") + "/" + oneIn(2, oddFolders, "app") + "/" + oneIn(3, oddNames, "terraform.tfstate"),
	}}
	s.workspace = oneIn(2, oddWorkspaces, "")
	if program == tools.OldTerraform {
		s.mode = clients.Table
	}
	if s.mode == clients.Lockfile {
		delete(s.arguments, "dynamodb_table")
	}
	return s
}

// configure returns a client with this backend, and the command that initialises it.
func (s spelling) configure(t *testing.T, program tools.Program, servers *testbed.Servers) (*clients.Client, []string) {
	block, init := map[string]string{"max_retries": "1"}, []string{"init", "-input=false"}
	for name, value := range s.arguments {
		block[name] = strings.ReplaceAll(strconv.Quote(value), "${", "$${")
		if s.asOptions {
			block[name], init = "null", append(init, "-backend-config="+name+"="+value)
		}
	}
	return clients.New(t, program, clients.Backend{Servers: servers, Mode: s.mode, Arguments: block}), init
}

// leaveLock has the client lock and die. It returns nil if the client or the store refuses the backend.
func (s spelling) leaveLock(t *testing.T, program tools.Program, servers *testbed.Servers) *clients.Client {
	testbed.Must(t, servers.S3.CreateBucket(t.Context(), strings.Trim(s.arguments["bucket"], "/ ")))
	if s.mode != clients.Lockfile {
		testbed.Must(t, servers.DynamoDB.CreateTable(t.Context(), strings.TrimSpace(s.arguments["dynamodb_table"])))
	}
	c, init := s.configure(t, program, servers)
	result := c.Run(t, init...)
	if result.ExitCode == 0 && s.workspace != "" {
		result = c.Run(t, "workspace", "new", s.workspace)
	}
	if result.ExitCode == 0 {
		result = c.Run(t, "plan")
	}
	if result.ExitCode != 0 {
		t.Logf("refused: %s", result.Stderr)
		return nil
	}
	c.Hold(t, "never").Kill()
	return c
}

// wantLockSeenAndRemoved requires that show finds the client's lock, and that after unlock the client can lock again.
func wantLockSeenAndRemoved(t *testing.T, c *clients.Client, mode clients.Mode) {
	t.Helper()
	var shown struct {
		Status, Operation string
		Stores            []string
	}
	stores := map[clients.Mode][]string{clients.Lockfile: {"s3"}, clients.Table: {"dynamodb"}, clients.Dual: {"s3", "dynamodb"}}[mode]
	result := clients.Run(t, c.Lockctl(t, "show", "--json"))
	if json.Unmarshal([]byte(result.Stdout), &shown) != nil ||
		shown.Status != "held" || shown.Operation != "OperationTypeApply" || !slices.Equal(shown.Stores, stores) {
		t.Fatalf("show does not see the client's lock in %v: %v", stores, result)
	}
	clients.WantExit(t, 0, clients.Run(t, c.Lockctl(t, "unlock", "--yes")))
	c.MustRun(t, "plan")
}

// check reports whether the client accepts the backend, and if so requires that we find its lock.
func (s spelling) check(t *testing.T, program tools.Program, servers *testbed.Servers) (accepted bool) {
	t.Logf("%q in workspace %q, %s", s.arguments, s.workspace, s.mode)
	c := s.leaveLock(t, program, servers)
	switch {
	case c == nil:
	case strings.Contains(s.arguments["bucket"], "/"):
		// This works only where the store drops the slash, and is the one spelling that we refuse.
		testbed.WantText(t, clients.WantExit(t, 1, clients.Run(t, c.Lockctl(t, "show"))).Stderr, "has a slash")
	default:
		wantLockSeenAndRemoved(t, c, s.mode)
	}
	return c != nil
}

func TestTheLockOfAnyBackendThatAClientAcceptsIsSeenAndRemoved(t *testing.T) {
	t.Parallel()
	servers := &testbed.Servers{S3: testbed.NewMinIO(t, testbed.MinIOOptions{AnyRegion: true}), DynamoDB: testbed.Shared(t).DynamoDB}
	unique := func() string { return fmt.Sprintf("odd-%x", rand.Uint64()) }
	for _, program := range testbed.Sample(t, tools.Terraform, tools.OldTerraform, tools.OpenTofu) {
		t.Run(string(program), func(t *testing.T) {
			t.Parallel()
			accepted := 0
			for seed := 0; accepted < *spellingSeeds && seed < 10**spellingSeeds; seed++ {
				t.Run(fmt.Sprint("seed", seed), func(t *testing.T) {
					if generateSpelling(uint64(seed), program, unique()).check(t, program, servers) {
						accepted++
					}
				})
			}
			if accepted < *spellingSeeds {
				t.Errorf("the client accepted only %d backends", accepted)
			}
		})
	}
	// Each of these was once missed, so they do not wait for a seed.
	for name, known := range map[string]struct {
		program            tools.Program
		slash, key, region string
	}{
		"two slashes":       {tools.OldTerraform, "", "./a//b", "fips-us-east-1"},
		"lockfile's name":   {tools.OpenTofu, "", "a.tflock", "zone a:zürich"},
		"slash in a bucket": {tools.Terraform, "/", "a", testbed.Region},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := spelling{mode: clients.Table, arguments: map[string]string{
				"bucket": unique() + known.slash, "dynamodb_table": unique(), "key": known.key, "region": known.region,
			}}
			testbed.Equal(t, "that the client accepts it", s.check(t, known.program, servers), true)
		})
	}
}
