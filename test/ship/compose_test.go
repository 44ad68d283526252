//go:build unix

package ship_test

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/statelock/statelock/backend"
	"github.com/statelock/statelock/internal/testbed"
	"github.com/statelock/statelock/internal/testbed/clients"
	"github.com/statelock/statelock/internal/testbed/tools"
	"github.com/statelock/statelock/lock"
	"github.com/statelock/statelock/lock/locktest"
)

// A service is one of docker-compose.yml's, as Compose reads it.
type service struct {
	Command     []string
	Environment map[string]string
	Healthcheck struct{ Test []string }
	Ports       []struct{ Target int }
	Volumes     []struct{ Source, Target string }
}

// start runs the service's command with no container, and waits for its health check. The
// programs are those in .tools, which come from the same pins as the image's. It returns the endpoint.
func (s service) start(t *testing.T, dir string) string {
	port := testbed.FreePort(t)
	changes := []string{"0.0.0.0", "127.0.0.1", fmt.Sprint(s.Ports[0].Target), port, "/tmp/data", t.TempDir()}
	for _, volume := range s.Volumes {
		changes = append(changes, volume.Target, volume.Source)
	}
	local := strings.NewReplacer(changes...).Replace
	bin, home := filepath.Dir(tools.Path(t, tools.MinIO)), t.TempDir()
	command := func(words []string) *exec.Cmd {
		cmd := exec.Command(filepath.Join(bin, words[0]))
		for _, word := range words[1:] {
			cmd.Args = append(cmd.Args, local(word))
		}
		cmd.Dir, cmd.Env = dir, append(testbed.Env(), "HOME="+home)
		for name, value := range s.Environment {
			cmd.Env = append(cmd.Env, name+"="+local(value))
		}
		return cmd
	}
	server := clients.Start(t, command(s.Command))
	testbed.Eventually(t, "a healthy "+s.Command[0], func() bool {
		check := clients.Start(t, command(s.Healthcheck.Test[1:]))
		select {
		case <-server.Done():
			t.Fatalf("the server ended: %s", server.Output())
		case <-check.Done():
		}
		return check.Wait(t).ExitCode == 0
	})
	return "http://127.0.0.1:" + port
}

func TestTheComposeServicesPassTheirHealthChecksAndTheConformanceSuite(t *testing.T) {
	testbed.OnlyLong(t)
	t.Parallel()
	var project struct{ Services map[string]service }
	config := run(t, inCheckout(t, "."), []string{"PATH=" + os.Getenv("PATH"), "HOME=" + t.TempDir()},
		tools.Path(t, tools.Compose), "config", "--format", "json")
	testbed.Must(t, json.Unmarshal([]byte(config), &project))
	readFile(t, inCheckout(t, "docker-compose.yml")) // So that go test sees a change to it.
	minio := project.Services["minio"]
	store := &testbed.Server{
		Endpoint:  minio.start(t, t.TempDir()),
		AccessKey: minio.Environment["MINIO_ROOT_USER"], SecretKey: minio.Environment["MINIO_ROOT_PASSWORD"],
	}
	table := store.Via(project.Services["dynalite"].start(t, filepath.Dir(filepath.Dir(tools.Path(t, tools.Dynalite)))))

	// The suites that make test-compose runs also need the KMS key.
	_, err := store.S3Client(t).PutObject(t.Context(), &s3.PutObjectInput{
		Bucket: new(store.Bucket(t)), Key: new(key), ServerSideEncryption: "aws:kms", SSEKMSKeyId: new(testbed.KMSKeyID),
	})
	testbed.Must(t, err)
	locktest.Run(t, func(t *testing.T) lock.Locker {
		b, err := backend.Open(t.Context(), backend.Config{
			Bucket: store.Bucket(t), Key: key, UseLockfile: true, DynamoDBTable: table.Table(t),
			AccessKey: store.AccessKey, SecretKey: store.SecretKey, Endpoints: backend.Endpoints{S3: store.Endpoint, DynamoDB: table.Endpoint},
		})
		testbed.Must(t, err)
		t.Cleanup(b.Close)
		return b.Locker()
	})
}
