package bench_test

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/s3"
	"golang.org/x/sync/errgroup"

	"github.com/statelock/statelock/internal/testbed"
	"github.com/statelock/statelock/internal/testbed/clients"
	"github.com/statelock/statelock/lock"
)

// BenchmarkFreeze compares lockctl lock on a prefix with the fastest loop over its states: one
// Locker in one process, which knows the keys already and sends one request for each.
func BenchmarkFreeze(b *testing.B) {
	const states = 2000
	r := newRig(b, clients.Lockfile, roundTrip)
	r.proxies[0].SetLogging(false)
	client := r.direct(b).Servers.S3.S3Client(b)
	var filling errgroup.Group
	filling.SetLimit(32)
	for i := range states {
		filling.Go(func() error {
			_, err := client.PutObject(b.Context(), &s3.PutObjectInput{Bucket: &r.Bucket, Key: new(stackName(i)), Body: strings.NewReader("{}")})
			return err
		})
	}
	testbed.Must(b, filling.Wait())

	program := clients.BuildLockctl(b)
	lockctl := func(subcommand string) func() {
		return func() {
			cmd := exec.Command(program, subcommand, "s3://"+r.Bucket, "--id", "freeze")
			cmd.Env = r.Servers.Env()
			testbed.WantText(b, clients.WantExit(b, 0, clients.Run(b, cmd)).Stderr, " 2000 ")
		}
	}
	freeze, thaw := timed(lockctl("lock")), timed(lockctl("unlock"))
	locker := r.open(b, false).Locker()
	loop := timed(func() {
		for i := range states {
			_, err := locker.Lock(b.Context(), stackName(i), lock.Request{})
			testbed.Must(b, err)
		}
	})
	report(b, freeze.Seconds(), "freeze-s", true)
	report(b, thaw.Seconds(), "unlock-s", true)
	report(b, loop.Seconds(), "loop-s", true)
	report(b, freeze.Seconds()/loop.Seconds(), "of-loop", 10*freeze < loop)
}
