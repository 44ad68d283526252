package clients

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	dynamodbtypes "github.com/aws/aws-sdk-go-v2/service/dynamodb/types"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	s3types "github.com/aws/aws-sdk-go-v2/service/s3/types"

	"github.com/statelock/statelock/internal/testbed"
	"github.com/statelock/statelock/internal/testbed/faultproxy"
	"github.com/statelock/statelock/internal/testbed/tools"
)

// A Sandbox is one test's own bucket and table, with lockctl and the clients set up to
// reach them in one mode. The test's own requests go straight to Servers.
type Sandbox struct {
	testing.TB
	Backend
	// Route is how lockctl and the clients reach the servers, such as through a proxy or as another user.
	Route testbed.Servers
	// Env is added to lockctl's environment.
	Env []string

	objects *s3.Client
	items   *dynamodb.Client
}

// NewSandbox makes a fresh bucket and table on the shared servers.
func NewSandbox(t testing.TB, mode Mode, options ...testbed.BucketOption) Sandbox {
	t.Helper()
	servers := testbed.Shared(t)
	return SandboxOn(t, Backend{Servers: servers, Bucket: servers.Bucket(t, options...), Table: servers.Table(t), Mode: mode})
}

// NewAWSSandbox is NewSandbox on the shared moto behind AWS's own names, so that nothing is given
// an endpoint. For faults, set Route to testbed.BehindAWSNames of a fault proxy before testbed.SharedMoto.
func NewAWSSandbox(t testing.TB, mode Mode, options ...testbed.BucketOption) Sandbox {
	t.Helper()
	servers := testbed.BehindAWSNames(t, testbed.SharedMoto(t)).Servers
	return SandboxOn(t, Backend{Servers: servers, Bucket: servers.Bucket(t, options...), Table: servers.Table(t), Mode: mode})
}

// SandboxOn is for a bucket and a table that the caller makes, or leaves unmade. Either server may be nil.
func SandboxOn(t testing.TB, backend Backend) Sandbox {
	b := Sandbox{TB: t, Backend: backend, Route: *backend.Servers}
	if backend.Servers.S3 != nil {
		b.objects = backend.Servers.S3.S3Client(t)
	}
	if backend.Servers.DynamoDB != nil {
		b.items = backend.Servers.DynamoDB.DynamoDBClient(t)
	}
	return b
}

// InModes runs test in a parallel subtest for each of a [testbed.Sample] of the modes.
func InModes(t *testing.T, modes []Mode, test func(*testing.T, Mode)) {
	for _, mode := range testbed.Sample(t, modes...) {
		t.Run(string(mode), func(t *testing.T) {
			t.Parallel()
			test(t, mode)
		})
	}
}

// ProxyS3 puts a fault proxy on the route to the bucket.
func (b *Sandbox) ProxyS3() *faultproxy.Proxy {
	proxy := faultproxy.New(b, b.Servers.S3.Endpoint)
	b.Route.S3 = b.Route.S3.Via(proxy.URL)
	return proxy
}

// ProxyTable puts a fault proxy on the route to the table.
func (b *Sandbox) ProxyTable() *faultproxy.Proxy {
	proxy := faultproxy.New(b, b.Servers.DynamoDB.Endpoint)
	b.Route.DynamoDB = b.Route.DynamoDB.Via(proxy.URL)
	return proxy
}

// S3 returns the client of the test's own requests to the bucket.
func (b *Sandbox) S3() *s3.Client { return b.objects }

// DynamoDB returns the client of the test's own requests to the table.
func (b *Sandbox) DynamoDB() *dynamodb.Client { return b.items }

// URL returns the s3:// address of a key or a prefix.
func (b *Sandbox) URL(key string) string { return "s3://" + b.Bucket + "/" + key }

// Lockctl returns lockctl with just these arguments, in an empty directory.
func (b *Sandbox) Lockctl(args ...string) *exec.Cmd {
	cmd := exec.Command(BuildLockctl(b), args...)
	cmd.Env, cmd.Dir = append(b.Route.Env(), b.Env...), b.TempDir()
	return cmd
}

// Command returns lockctl SUBCOMMAND on a key or a prefix of the bucket, in the sandbox's mode.
func (b *Sandbox) Command(subcommand, key string, args ...string) *exec.Cmd {
	mode := map[Mode][]string{Table: {"--table", b.Table, "--mode", "dynamodb"}, Dual: {"--table", b.Table}}
	return b.Lockctl(slices.Concat(strings.Fields(subcommand), []string{b.URL(key)}, mode[b.Mode], args)...)
}

// RunCommand runs Command to its end, which must be with this exit code.
func (b *Sandbox) RunCommand(code int, subcommand, key string, args ...string) Result {
	b.Helper()
	return WantExit(b, code, Run(b, b.Command(subcommand, key, args...)))
}

// Client returns a client whose state is at key. It does not run init.
func (b *Sandbox) Client(program tools.Program, key string) *Client {
	backend := b.Backend
	backend.Servers, backend.Key = &b.Route, key
	return New(b, program, backend)
}

// Object returns what the bucket has under key, or "".
func (b *Sandbox) Object(key string) string {
	b.Helper()
	out, err := b.objects.GetObject(b.Context(), &s3.GetObjectInput{Bucket: &b.Bucket, Key: &key})
	if _, missing := errors.AsType[*s3types.NoSuchKey](err); missing {
		return ""
	}
	testbed.Must(b, err)
	defer out.Body.Close()
	body, err := io.ReadAll(out.Body)
	testbed.Must(b, err)
	return string(body)
}

// PutObject writes as a client does that knows of no lock and no digest.
func (b *Sandbox) PutObject(key, body string, options ...func(*s3.PutObjectInput)) error {
	in := &s3.PutObjectInput{Bucket: &b.Bucket, Key: &key, Body: strings.NewReader(body)}
	for _, option := range options {
		option(in)
	}
	_, err := b.objects.PutObject(b.Context(), in)
	return err
}

// Attribute returns one attribute of the table's item for a key of the bucket, or "".
func (b *Sandbox) Attribute(key, name string) string {
	b.Helper()
	out, err := b.items.GetItem(b.Context(), &dynamodb.GetItemInput{
		TableName: &b.Table, ConsistentRead: new(true),
		Key: map[string]dynamodbtypes.AttributeValue{"LockID": &dynamodbtypes.AttributeValueMemberS{Value: b.Bucket + "/" + key}},
	})
	testbed.Must(b, err)
	if value, ok := out.Item[name].(*dynamodbtypes.AttributeValueMemberS); ok {
		return value.Value
	}
	return ""
}

// PutItem writes an item that has one attribute beside its LockID.
func (b *Sandbox) PutItem(lockID, attribute, value string) error {
	_, err := b.items.PutItem(b.Context(), &dynamodb.PutItemInput{TableName: &b.Table, Item: map[string]dynamodbtypes.AttributeValue{
		"LockID": &dynamodbtypes.AttributeValueMemberS{Value: lockID}, attribute: &dynamodbtypes.AttributeValueMemberS{Value: value},
	}})
	return err
}

// TerraformLock returns a lock as Terraform writes it.
func TerraformLock(id, who string, age time.Duration) string {
	quoted, _ := json.Marshal(who) // A string always encodes.
	return fmt.Sprintf(`{"ID":%q,"Operation":"OperationTypeApply","Info":"","Who":%s,"Version":"1.15.5","Created":%q,"Path":""}`,
		id, quoted, time.Now().Add(-age).UTC().Format(time.RFC3339Nano))
}
