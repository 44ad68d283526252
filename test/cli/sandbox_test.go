// Package cli_test runs the lockctl binary against real servers and real clients.
package cli_test

import (
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/statelock/statelock/internal/testbed"
	"github.com/statelock/statelock/internal/testbed/clients"
)

func TestMain(m *testing.M) { os.Exit(testbed.Main(m)) }

const key = "app/terraform.tfstate"

// A sandbox adds this suite's helpers to the shared one.
type sandbox struct {
	T *testing.T
	clients.Sandbox
}

func newSandbox(t *testing.T, mode clients.Mode) *sandbox {
	return &sandbox{t, clients.NewSandbox(t, mode)}
}

func inEveryMode(t *testing.T, test func(*sandbox)) {
	t.Parallel()
	clients.InModes(t, clients.Modes, func(t *testing.T, mode clients.Mode) { test(newSandbox(t, mode)) })
}

func (b *sandbox) stores() []string {
	return map[clients.Mode][]string{clients.Lockfile: {"s3"}, clients.Table: {"dynamodb"}, clients.Dual: {"s3", "dynamodb"}}[b.Mode]
}

func (b *sandbox) lock(key string, args ...string) (id string) {
	b.Helper()
	return strings.TrimSuffix(b.RunCommand(0, "lock", key, args...).Stdout, "\n")
}

// hold starts lockctl run on a command that waits for a line of input.
func (b *sandbox) hold(key string, args ...string) *clients.Running {
	b.Helper()
	r := clients.Start(b, b.Command("run", key, append(args, "--", "sh", "-c", "echo holding; read line")...))
	r.WaitFor(b, "holding")
	return r
}

// entry spells out the JSON names, so that renaming one in lockctl fails here.
type entry struct {
	Bucket       string    `json:"bucket"`
	Key          string    `json:"key"`
	Dir          string    `json:"dir"`
	Status       string    `json:"status"`
	Stores       []string  `json:"stores"`
	Store        string    `json:"store"`
	ID           string    `json:"id"`
	Who          string    `json:"who"`
	Operation    string    `json:"operation"`
	Info         string    `json:"info"`
	Version      string    `json:"version"`
	Created      time.Time `json:"created"`
	AgeSeconds   int       `json:"age_seconds"`
	LeaseSeconds int       `json:"lease_seconds"`
	Renewed      time.Time `json:"renewed"`
	Presumed     bool      `json:"presumed"`
	Raw          string    `json:"raw"`
	Sealed       bool      `json:"sealed"`
	StateExists  *bool     `json:"state_exists"`
	Holders      []entry   `json:"holders"`
	Waiting      []waiter  `json:"waiting"`
	Unrecovered  []struct {
		Key  string    `json:"key"`
		Time time.Time `json:"time"`
	} `json:"unrecovered"`
	Removed bool   `json:"removed"`
	Reason  string `json:"reason"`
}

type waiter struct {
	ID         string    `json:"id"`
	Who        string    `json:"who"`
	Operation  string    `json:"operation"`
	Since      time.Time `json:"since"`
	AgeSeconds *int      `json:"age_seconds"`
}

func decode[T entry | []entry](t *testing.T, r clients.Result) T {
	t.Helper()
	return testbed.DecodeJSON[T](t, r.Stdout)
}

func (b *sandbox) show(key string) entry {
	b.Helper()
	return decode[entry](b.T, b.RunCommand(0, "show", key, "--json"))
}

func (b *sandbox) wantStatus(key, status string) {
	b.Helper()
	if got := b.show(key); got.Status != status {
		b.Fatalf("%s is %+v, want %s", key, got, status)
	}
}

func (b *sandbox) awaitStatus(key, status string) {
	b.Helper()
	for deadline := time.Now().Add(time.Minute); b.show(key).Status != status; time.Sleep(300 * time.Millisecond) {
		if time.Now().After(deadline) {
			b.Fatalf("%s never became %s", key, status)
		}
	}
}

func keysOf(entries []entry) (keys []string) {
	for _, e := range entries {
		keys = append(keys, e.Key)
	}
	return keys
}

// plant writes a record into each store of the sandbox's mode.
func (b *sandbox) plant(key, body string) {
	b.Helper()
	if b.Mode != clients.Table {
		b.plantLockfile(key, body)
	}
	if b.Mode != clients.Lockfile {
		b.plantItem(b.Bucket+"/"+key, "Info", body)
	}
}

func (b *sandbox) plantLockfile(key, body string) {
	b.Helper()
	testbed.Must(b, b.PutObject(key+".tflock", body))
}

func (b *sandbox) plantItem(id, attribute, value string) {
	b.Helper()
	testbed.Must(b, b.PutItem(id, attribute, value))
}

// runPrinted runs the lockctl command line that follows marker in output, through a shell.
func (b *sandbox) runPrinted(output, marker string, like *exec.Cmd) clients.Result {
	b.Helper()
	_, rest, found := strings.Cut(output, marker)
	if !found {
		b.Fatalf("no %q in:\n%s", marker, output)
	}
	line, _, _ := strings.Cut(rest, "\n")
	return clients.RunPrinted(b, line, like)
}
