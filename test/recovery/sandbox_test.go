// Package recovery_test keeps and recovers failed runs' states on real servers, with the lockctl binary and real clients.
package recovery_test

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/statelock/statelock/backend"
	"github.com/statelock/statelock/internal/engine"
	"github.com/statelock/statelock/internal/engine/handle"
	"github.com/statelock/statelock/internal/ops/recovery"
	"github.com/statelock/statelock/internal/state"
	"github.com/statelock/statelock/internal/testbed"
	"github.com/statelock/statelock/internal/testbed/clients"
)

func TestMain(m *testing.M) { os.Exit(testbed.Main(m)) }

const (
	key    = "app/terraform.tfstate"
	secret = "hunter2"
)

// A sandbox adds this suite's helpers to the shared one.
type sandbox struct{ clients.Sandbox }

func newSandbox(t *testing.T, mode clients.Mode, options ...testbed.BucketOption) *sandbox {
	t.Parallel()
	return &sandbox{clients.NewSandbox(t, mode, options...)}
}

// stateOf returns a state with an object for each NAME=ID. Each has a secret.
func stateOf(serial int, objects string) string {
	var resources []string
	for object := range strings.FieldsSeq(objects) {
		name, id, _ := strings.Cut(object, "=")
		resources = append(resources, fmt.Sprintf(`{"mode": "managed", "type": "thing", "name": %q, "provider": "provider[\"acme/things\"]",
			"instances": [{"attributes": {"id": %q, "password": %q}}]}`, name, id, secret))
	}
	return fmt.Sprintf(`{"version": 4, "serial": %d, "lineage": "one", "outputs": {}, "resources": [%s]}`, serial, strings.Join(resources, ","))
}

// wantIDs checks the objects of the stored state, and its digest if there is one.
func (b *sandbox) wantIDs(want string) {
	b.Helper()
	stored, ids := b.Object(key), []string{}
	for _, match := range regexp.MustCompile(`"id": "(\w+)"`).FindAllStringSubmatch(stored, -1) {
		ids = append(ids, match[1])
	}
	slices.Sort(ids)
	testbed.Equal(b, "the stored IDs", strings.Join(ids, " "), want)
	if digest := b.Attribute(key+"-md5", "Digest"); digest != "" {
		testbed.Equal(b, "the digest", digest, state.Digest([]byte(stored)))
	}
}

// open reaches the servers by the sandbox's route.
func (b *sandbox) open() *engine.Backend {
	b.Helper()
	config := backend.Config{
		Bucket: b.Bucket, Key: key, UseLockfile: b.Mode != clients.Table, AccessKey: b.Route.S3.AccessKey, SecretKey: b.Route.S3.SecretKey,
		Endpoints: backend.Endpoints{S3: b.Route.S3.Endpoint, DynamoDB: b.Route.DynamoDB.Endpoint},
	}
	if b.Mode != clients.Lockfile {
		config.DynamoDBTable = b.Table
	}
	opened, err := backend.Open(b.Context(), config)
	testbed.Must(b, err)
	b.Cleanup(opened.Close)
	return handle.Unwrap(opened)
}

// fail keeps a run that started from the stored state and lost its lock, and returns its copy's key.
func (b *sandbox) fail(errored string) string {
	b.Helper()
	opened := b.open()
	base, err := recovery.NoteBase(b.Context(), opened, key)
	testbed.Must(b, err)
	kept, err := recovery.Keep(b.Context(), opened, key, nil, base, []byte(errored))
	testbed.Must(b, err)
	return kept.CopyKey
}

func (b *sandbox) store(content string) {
	b.Helper()
	testbed.Must(b, b.PutObject(key, content))
}

// fork leaves a copy with the object 2 at b, and a stored state that has gained the object 3 at the address given.
func (b *sandbox) fork(stored string) (copyKey string) {
	b.Helper()
	b.store(stateOf(1, "a=1"))
	copyKey = b.fail(stateOf(2, "a=1 b=2"))
	b.store(stateOf(2, "a=1 "+stored+"=3"))
	return copyKey
}

// recover runs lockctl recover, which must never print the secret.
func (b *sandbox) recover(code int, args ...string) clients.Result {
	b.Helper()
	if b.Mode == clients.Lockfile {
		args = append(args, "--mode", "s3")
	}
	r := b.RunCommand(code, "recover", key, args...)
	if strings.Contains(r.Output, secret) {
		b.Errorf("a value was printed: %v", r)
	}
	return r
}

func (b *sandbox) file(content string) string {
	b.Helper()
	path := filepath.Join(b.TempDir(), "errored.tfstate")
	testbed.Must(b, os.WriteFile(path, []byte(content), 0o600))
	return path
}

// printed returns the command that follows these words in the output.
func printed(t testing.TB, r clients.Result, words string) string {
	t.Helper()
	testbed.WantText(t, r.Output, words+"lockctl ")
	_, rest, _ := strings.Cut(r.Output, words)
	line, _, _ := strings.Cut(rest, "\n")
	return line
}
