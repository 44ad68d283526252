// Package testbed serves every test suite. It starts real MinIO and the DynamoDB emulator dynalite
// on loopback, with other S3 stores beside them.
//
// A test package that uses it has
//
//	func TestMain(m *testing.M) { os.Exit(testbed.Main(m)) }
//
// and its tests take fresh buckets and tables from [Shared]. A test that stops
// a server, or needs another kind, starts its own with a New function.
//
// Shared starts no MinIO if STATELOCK_TEST_S3_ENDPOINT is set, and no dynalite
// if STATELOCK_TEST_DYNAMODB_ENDPOINT is. STATELOCK_TEST_ACCESS_KEY and
// STATELOCK_TEST_SECRET_KEY replace the default credentials. Set such servers up
// as docker-compose.yml does. Tests leave their buckets and tables in them.
package testbed

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"sync"
	"testing"

	"github.com/statelock/statelock/internal/testbed/tools"
)

// The variables that name servers which are running already.
const (
	S3EndpointVariable       = "STATELOCK_TEST_S3_ENDPOINT"
	DynamoDBEndpointVariable = "STATELOCK_TEST_DYNAMODB_ENDPOINT"
	AccessKeyVariable        = "STATELOCK_TEST_ACCESS_KEY"
	SecretKeyVariable        = "STATELOCK_TEST_SECRET_KEY"
)

const (
	// Region is the only region that the MinIO servers accept.
	Region = "us-east-1"
	// KMSKeyID names the key that the MinIO servers have for SSE-KMS.
	KMSKeyID = "statelock-test-key"
)

func accessKey() string { return cmp.Or(os.Getenv(AccessKeyVariable), "statelock") }
func secretKey() string { return cmp.Or(os.Getenv(SecretKeyVariable), "statelock-test-secret") }

// Servers is an S3 server and a DynamoDB server. dynalite accepts any
// credentials, so those of S3 do for both.
type Servers struct {
	S3       *Server
	DynamoDB *Server
}

var shared struct {
	inMain  bool
	once    sync.Once
	servers Servers
	err     error

	motoOnce sync.Once
	moto     *Server
	motoErr  error
}

// Main isolates the process, runs the tests and stops the shared servers. It returns the exit code.
func Main(m *testing.M) int {
	if err := Isolate(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	stopPassingOnIgnoredSignals()
	shared.inMain = true
	defer func() {
		shared.servers.Close()
		if shared.moto != nil {
			shared.moto.Close()
		}
	}()
	return m.Run()
}

func requireMain(t testing.TB) {
	t.Helper()
	if !shared.inMain {
		t.Fatal("shared servers need: func TestMain(m *testing.M) { os.Exit(testbed.Main(m)) }")
	}
}

// Shared returns the servers that all tests of this binary use, and starts them
// on the first call. Where they are not installed it skips the test, or fails it in CI.
func Shared(t testing.TB) *Servers {
	t.Helper()
	requireMain(t)
	s3Endpoint, dynamoDBEndpoint := os.Getenv(S3EndpointVariable), os.Getenv(DynamoDBEndpointVariable)
	if s3Endpoint == "" {
		tools.Path(t, tools.MinIO)
	}
	if dynamoDBEndpoint == "" {
		tools.Path(t, tools.Dynalite)
	}
	shared.once.Do(func() { shared.servers, shared.err = startServers(s3Endpoint, dynamoDBEndpoint) })
	if shared.err != nil {
		t.Fatal(shared.err)
	}
	servers := shared.servers
	return &servers
}

// Start starts MinIO and dynalite, for callers that are not tests.
func Start() (*Servers, error) {
	servers, err := startServers("", "")
	if err != nil {
		return nil, err
	}
	return &servers, nil
}

func startServers(s3Endpoint, dynamoDBEndpoint string) (Servers, error) {
	s := Servers{S3: newServer(s3Endpoint), DynamoDB: newServer(dynamoDBEndpoint)}
	var s3Err, dynamoDBErr error
	var starting sync.WaitGroup
	if s3Endpoint == "" {
		starting.Go(func() { s.S3, s3Err = StartMinIO(MinIOOptions{}) })
	}
	if dynamoDBEndpoint == "" {
		starting.Go(func() { s.DynamoDB, dynamoDBErr = StartDynalite(DynaliteOptions{}) })
	}
	starting.Wait()
	if err := errors.Join(s3Err, dynamoDBErr); err != nil {
		s.Close()
		return Servers{}, err
	}
	return s, nil
}

// Close closes both servers.
func (s *Servers) Close() {
	for _, server := range []*Server{s.S3, s.DynamoDB} {
		if server != nil {
			server.Close()
		}
	}
}

// Bucket makes a fresh bucket on the S3 server, and returns its name.
func (s *Servers) Bucket(t testing.TB, options ...BucketOption) string {
	t.Helper()
	return s.S3.Bucket(t, options...)
}

// Table makes a fresh lock table on the DynamoDB server, and returns its name.
func (s *Servers) Table(t testing.TB) string {
	t.Helper()
	return s.DynamoDB.Table(t)
}

// Env is the package's [Env] with the servers' endpoints and credentials. Either server may be nil.
func (s *Servers) Env() []string {
	env := Env()
	if s.S3 != nil {
		env = append(env, "AWS_ENDPOINT_URL_S3="+s.S3.Endpoint,
			"AWS_ACCESS_KEY_ID="+s.S3.AccessKey, "AWS_SECRET_ACCESS_KEY="+s.S3.SecretKey)
		if s.S3.CAFile != "" {
			env = append(env, "AWS_CA_BUNDLE="+s.S3.CAFile)
		}
	}
	if s.DynamoDB != nil {
		env = append(env, "AWS_ENDPOINT_URL_DYNAMODB="+s.DynamoDB.Endpoint)
	}
	if s.S3 != nil && s.S3.OnAWS() {
		return s.S3.account.env(env)
	}
	return env
}
