//go:build linux

package parity_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/statelock/statelock/internal/testbed"
	"github.com/statelock/statelock/internal/testbed/clients"
	"github.com/statelock/statelock/internal/testbed/faultproxy"
)

const (
	key = "app/terraform.tfstate"
	// lockError is what both clients print when the lock is held.
	lockError = "Error acquiring the state lock"
)

// A trial is one play of a scenario, with a bucket and a table of its own.
type trial struct {
	*testing.T
	setup
	wrapped bool
	// store is the test's own way to the bucket and the table. No fault affects it.
	store clients.Sandbox
	// backend is the clients' way there, through the two fault proxies.
	backend   clients.Backend
	s3, table *faultproxy.Proxy
	// env is added to the environment of each new checkout.
	env []string

	effectsFile   string
	checkouts     []*checkout
	rivals, heirs map[string]bool
}

func newTrial(t *testing.T, s setup, r route, wrapped bool) *trial {
	tr := &trial{
		T: t, setup: s, wrapped: wrapped, store: clients.NewSandbox(t, s.mode),
		effectsFile: filepath.Join(t.TempDir(), "effects"), rivals: map[string]bool{}, heirs: map[string]bool{},
	}
	tr.connect(r)
	return tr
}

// rival records whether a run got in that ought to be kept out.
func (t *trial) rival(name string, r clients.Result) clients.Result {
	t.Logf("%s: %v", name, r)
	t.rivals[name] = r.ExitCode == 0
	return r
}

// heir records whether a run got in that ought to go ahead. A wrapped one must.
func (t *trial) heir(name string, r clients.Result) {
	t.Helper()
	if t.heirs[name] = r.ExitCode == 0; t.wrapped && !t.heirs[name] {
		t.Errorf("%s did not go ahead: %v", name, r)
	}
}

// wantExit requires one exit code of a plain run, and another of a wrapped one.
func (t *trial) wantExit(plain, wrapped int, r clients.Result) clients.Result {
	t.Helper()
	if t.wrapped {
		return clients.WantExit(t, wrapped, r)
	}
	return clients.WantExit(t, plain, r)
}

// A lockEntry is the part of "lockctl show --json" that the scenarios need.
type lockEntry struct {
	Status string
	ID     string
	Lease  float64 `json:"lease_seconds"`
}

func (t *trial) lock() (entry lockEntry) {
	t.Helper()
	testbed.Must(t, json.Unmarshal([]byte(t.store.RunCommand(0, "show", key, "--json").Stdout), &entry))
	return entry
}

func (t *trial) wantFree() {
	t.Helper()
	testbed.Equal(t, "the lock's status", t.lock().Status, "free")
}

// holdLock leaves the lock that a colleague's plain apply would have on a state.
func (t *trial) holdLock(stateKey string) {
	record := clients.TerraformLock("0e6f1c1c-5d0b-4b8e-9d55-3c1f4f0a7a11", "colleague@laptop", 0)
	if withLockfile(t.setup) {
		testbed.Must(t, t.store.PutObject(stateKey+".tflock", record))
	}
	if withTable(t.setup) {
		testbed.Must(t, t.store.PutItem(t.store.Bucket+"/"+stateKey, "Info", record))
	}
}

// seed stores a state with no resources, which is cheaper than an apply.
func (t *trial) seed(stateKey string) { testbed.Must(t, t.store.PutObject(stateKey, emptyState)) }

const emptyState = `{"version": 4, "terraform_version": "1.5.7", "serial": 3,
"lineage": "7c1d2a34-98f1-4c55-b7a0-5e3f6d8c9b10", "outputs": {}, "resources": []}`

func (t *trial) effects() map[string]int {
	counts := map[string]int{}
	for _, name := range strings.Fields(readFile(t.effectsFile)) {
		counts[name]++
	}
	return counts
}

func (t *trial) outcome() *outcome {
	state := t.store.Object(key)
	if strings.Contains(state, `"encrypted_data"`) {
		state = t.checkouts[0].want(0, "$TF state pull").Stdout
	}
	o := &outcome{stored: t.resources(state), rivals: t.rivals, heirs: t.heirs, effects: t.effects()}
	for _, c := range t.checkouts {
		o.errored = append(o.errored, t.resources(c.file("errored.tfstate"))...)
	}
	return o
}

// resources returns the names of the resources that have an instance in a state.
func (t *trial) resources(state string) (names []string) {
	t.Helper()
	var parsed struct {
		Resources []struct {
			Name      string
			Instances []struct{}
		}
	}
	if state != "" {
		testbed.Must(t, json.Unmarshal([]byte(state), &parsed))
	}
	for _, resource := range parsed.Resources {
		if len(resource.Instances) > 0 {
			names = append(names, resource.Name)
		}
	}
	return names
}

// readFile reads a missing file as empty.
func readFile(path string) string {
	content, _ := os.ReadFile(path)
	return string(content)
}

// ownLines returns the lines that lockctl itself printed.
func ownLines(r clients.Result) (lines []string) {
	for line := range strings.Lines(r.Stderr) {
		if strings.HasPrefix(line, "lockctl: ") {
			lines = append(lines, line)
		}
	}
	return lines
}
