package examples_test

import (
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/terraform-exec/tfexec"

	"github.com/statelock/statelock/internal/testbed"
	"github.com/statelock/statelock/internal/testbed/clients"
	"github.com/statelock/statelock/internal/testbed/tools"
)

const runnerKey = "app.tfstate"

// A runnerJob is a directory that the runner applies, in a sandbox before which a fence can stand.
type runnerJob struct {
	*clients.Client
	sandbox clients.Sandbox
	program string
}

func newRunnerJob(t *testing.T, program string, mode clients.Mode) *runnerJob {
	b := clients.NewSandbox(t, mode)
	// Clients use no proxy for 127.0.0.1 or localhost, and do for this spelling.
	proxied := func(s *testbed.Server) *testbed.Server {
		return s.Via(strings.Replace(s.Endpoint, "127.0.0.1", "LOCALHOST", 1))
	}
	backend := b.Backend
	backend.Key, backend.Servers = runnerKey, &testbed.Servers{S3: proxied(b.Servers.S3), DynamoDB: proxied(b.Servers.DynamoDB)}
	return &runnerJob{Client: clients.New(t, tools.Terraform, backend), sandbox: b, program: program}
}

func (j *runnerJob) command(args ...string) *exec.Cmd {
	cmd := exec.Command(j.program, slices.Concat([]string{"-terraform", j.Path()}, args, []string{j.Dir})...)
	cmd.Env = slices.DeleteFunc(j.Environ(), func(item string) bool {
		name, _, _ := strings.Cut(item, "=")
		return len(tfexec.ProhibitedEnv(map[string]string{name: ""})) > 0
	})
	return cmd
}

func TestTheRunnerKeepsItsWorkAndItsSuccessorsWhenItsLockIsBrokenInMidApply(t *testing.T) {
	t.Parallel()
	program, runs := build(t, "runner"), 2
	if testbed.Long {
		runs = 20
	}
	for i := range runs {
		// With the short lease a renewal finds the loss, and Terraform is interrupted. With the
		// long one, Terraform finishes after its successor, and only the fence notices.
		mode, lease := clients.Modes[(i+2)%len(clients.Modes)], []string{"1h", "20s"}[i%2]
		t.Run(fmt.Sprint(i, "-", mode, "-", lease), func(t *testing.T) {
			t.Parallel()
			job := newRunnerJob(t, program, mode)
			b, successor := &job.sandbox, job.sandbox.Client(tools.Terraform, runnerKey)
			successor.Init(t)
			clients.WantExit(t, 0, clients.Run(t, job.command()))

			job.WriteFile(t, "slow.tf", slowResource)
			runner := clients.Start(t, job.command("-lease", lease))
			runner.WaitFor(t, "Executing:")
			blocked := clients.WantExit(t, 1, successor.Run(t, "plan", "-input=false"))
			successor.MustRun(t, "force-unlock", "-force", lockID(blocked))
			unlocked := time.Now()
			successor.Apply(t, "the successor's")
			stored := b.Object(runnerKey)
			if lease == "1h" {
				clients.OutlastConfirmation(unlocked)
				job.WriteFile(t, "proceed", "")
			}
			testbed.WantText(t, clients.WantExit(t, 1, runner.Wait(t)).Stderr, "the lock was lost", "work is kept in "+runnerKey+".errored.")
			testbed.Equal(t, "the state", b.Object(runnerKey), stored)

			testbed.WantText(t, clients.WantExit(t, 1, clients.Run(t, job.command())).Stderr, "has not been recovered")
			clients.WantExit(t, 0, clients.Run(t, job.Lockctl(t, "recover", "--yes")))
			testbed.WantText(t, successor.MustRun(t, "state", "list").Stdout, "terraform_data.slow")
			testbed.Equal(t, "the value", successor.Value(t), "the successor's")
		})
	}
}

func TestTheRunnerRefusesAStoreThatTerraformWouldReachWithoutTheFence(t *testing.T) {
	t.Parallel()
	b := clients.NewSandbox(t, clients.Lockfile)
	job := &runnerJob{Client: b.Client(tools.Terraform, runnerKey), program: build(t, "runner")}
	testbed.WantText(t, clients.WantExit(t, 1, clients.Run(t, job.command())).Stderr, "no fence can stand", "127.0.0.1")

	b.Key, b.Arguments = runnerKey, map[string]string{"no_proxy": `"example.com"`}
	job.Client = clients.New(t, tools.Terraform, b.Backend)
	testbed.WantText(t, clients.WantExit(t, 1, clients.Run(t, job.command("-wait=0"))).Stderr, "proxy arguments of its own")
}
