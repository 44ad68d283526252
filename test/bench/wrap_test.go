package bench_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/statelock/statelock/internal/testbed"
	"github.com/statelock/statelock/internal/testbed/clients"
	"github.com/statelock/statelock/internal/testbed/tools"
)

// wrappedPlanTarget is the most that a wrapped plan may take, as a multiple of a plain one.
const wrappedPlanTarget = 1.1

// BenchmarkWrappedPlan compares a plain plan with one under wrap, for the client's own binary.
func BenchmarkWrappedPlan(b *testing.B) {
	for _, mode := range clients.Modes {
		b.Run(string(mode), func(b *testing.B) {
			c := appliedClient(b, mode)
			times := medianTimes(b,
				func() *exec.Cmd { return c.Command("plan") },
				func() *exec.Cmd { return c.Lockctl(b, "wrap", "--", c.Path(), "plan") })
			plain, wrapped := times[0], times[1]
			report(b, milliseconds(plain), "plain-ms", true)
			report(b, milliseconds(wrapped), "wrapped-ms", true)
			ratio := float64(wrapped) / float64(plain)
			report(b, ratio, "x-plain", ratio <= wrappedPlanTarget)
		})
	}
}

// BenchmarkWrappedPlanBehindAScript does the same with a script in the client's place. Wrap must then
// ask the client which lock it sees, which may cost one more start of the client and nothing else.
// The baseline for a start is "state list", which reads the backend and takes no lock.
func BenchmarkWrappedPlanBehindAScript(b *testing.B) {
	for _, mode := range clients.Modes {
		b.Run(string(mode), func(b *testing.B) {
			c, script := appliedClient(b, mode), filepath.Join(b.TempDir(), "terraform")
			testbed.Must(b, os.WriteFile(script, fmt.Appendf(nil, "#!/bin/sh\nexec '%s' \"$@\"\n", c.Path()), 0o700))
			viaScript := func(args ...string) *exec.Cmd {
				cmd := c.Command(args...)
				cmd.Path = script
				return cmd
			}
			times := medianTimes(b,
				func() *exec.Cmd { return viaScript("plan") },
				func() *exec.Cmd { return viaScript("state", "list") },
				func() *exec.Cmd { return c.Lockctl(b, "wrap", "--", script, "plan") })
			plain, start, wrapped := times[0], times[1], times[2]
			report(b, milliseconds(plain), "plain-ms", true)
			report(b, milliseconds(start), "start-ms", true)
			report(b, milliseconds(wrapped), "wrapped-ms", true)
			report(b, float64(wrapped-plain)/float64(start), "more-starts", float64(wrapped-start) <= wrappedPlanTarget*float64(plain))
		})
	}
}

// appliedClient returns Terraform with a stored state, one round trip away at an address where a fence can stand.
func appliedClient(b *testing.B, mode clients.Mode) *clients.Client {
	r := newRig(b, mode, roundTrip)
	// Go sends no request for 127.0.0.1 through a proxy, and so none through the fence.
	r.Servers.S3.Endpoint = strings.Replace(r.Servers.S3.Endpoint, "127.0.0.1", "LOCALHOST", 1)
	r.Servers.DynamoDB.Endpoint = strings.Replace(r.Servers.DynamoDB.Endpoint, "127.0.0.1", "LOCALHOST", 1)
	c := clients.New(b, tools.Terraform, r.Backend)
	c.Env = append(c.Env, "LOCKCTL_TRUST_STORE=true")
	c.Init(b)
	c.Apply(b, "stored")
	return c
}

// medianTimes runs the commands in turn, 31 times over, and returns the median time of each.
func medianTimes(b *testing.B, commands ...func() *exec.Cmd) []time.Duration {
	samples := make([][]time.Duration, len(commands))
	for range 31 {
		for i, command := range commands {
			cmd := command()
			samples[i] = append(samples[i], timed(func() {
				if result := clients.Run(b, cmd); result.ExitCode != 0 || result.Stderr != "" {
					b.Fatal(result)
				}
			}))
		}
	}
	medians := make([]time.Duration, len(commands))
	for i := range samples {
		medians[i] = median(samples[i])
	}
	b.Log("medians:", medians) // A benchmark that fails prints no metrics.
	return medians
}
