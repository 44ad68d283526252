package wrap_test

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/statelock/statelock/internal/testbed"
	"github.com/statelock/statelock/internal/testbed/clients"
	"github.com/statelock/statelock/internal/testbed/tools"
)

func TestAKilledLockctlStopsWaitingForTheLock(t *testing.T) {
	t.Parallel()
	s := newStack(t, clients.Lockfile)
	c := s.checkout(tools.Terraform, key)
	s.RunCommand(0, "lock", key)
	for _, line := range []string{"run --wait 1h -- true", "wrap --wait 1h -- TF plan"} {
		cmd := c.lockctl(line)
		cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
		// Every process of the job has this pipe, so it ends when they all have.
		alive, held, err := os.Pipe()
		testbed.Must(t, err)
		cmd.ExtraFiles = []*os.File{held}
		waiting := clients.Start(t, cmd)
		testbed.Must(t, held.Close())
		ended := make(chan struct{})
		go func() { _, _ = alive.Read(make([]byte, 1)); _ = alive.Close(); close(ended) }()
		hasEnded := func() bool {
			select {
			case <-ended:
				return true
			default:
				return false
			}
		}
		t.Cleanup(func() {
			if !hasEnded() {
				_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL)
			}
		})
		waiting.WaitFor(t, "waiting for the lock")
		waiting.Signal(t, syscall.SIGKILL)
		testbed.Eventually(t, "the end of the holder", hasEnded)
	}
}

func TestAKilledHolderIsExplainedAndItsClientKeepsWhatItDid(t *testing.T) {
	t.Parallel()
	s := newStack(t, clients.Lockfile)
	s.Arguments = map[string]string{"max_retries": "1"}
	c := s.checkout(tools.Terraform, key)
	j := c.start("wrap --lease 2s" + applyFirst)
	testbed.Must(t, syscall.Kill(j.ancestor(toHolder), syscall.SIGKILL))
	testbed.WantText(t, clients.WantExit(t, 128+9, j.Wait(t)).Stderr, "held the lease was killed")
	testbed.Eventually(t, "errored.tfstate", func() bool { return strings.Contains(c.file("errored.tfstate"), `"first"`) })
}

func TestAClientSavesWhenItsRunnerKillsLockctlAndStopsReading(t *testing.T) {
	t.Parallel()
	s := newStack(t, clients.Lockfile)
	c := s.checkout(tools.Terraform, key)
	log := filepath.Join(c.Dir, "log")
	testbed.Must(t, syscall.Mkfifo(log, 0o600))
	reader, err := os.OpenFile(log, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	testbed.Must(t, err)
	j := c.start("wrap -- sh -c", "terraform apply -auto-approve -var=value=first >log 2>&1")
	testbed.Must(t, syscall.Kill(j.client, syscall.SIGSTOP)) // So that it prints nothing until it is told to stop.
	testbed.Must(t, reader.Close())
	testbed.Must(t, syscall.Kill(j.ancestor(toFront), syscall.SIGKILL))
	testbed.Eventually(t, "the release", func() bool { return strings.Contains(s.show(), `"status": "free"`) })
	testbed.WantText(t, s.Object(key), `"first"`)
}

// How far above a client its lockctl's processes are.
const toHolder, toFront = 2, 3

func (j *job) ancestor(generations int) int {
	pid := j.client
	for range generations {
		status, err := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/status")
		testbed.Must(j.t, err)
		_, parent, _ := strings.Cut(string(status), "\nPPid:")
		pid, err = strconv.Atoi(strings.Fields(parent)[0])
		testbed.Must(j.t, err)
	}
	return pid
}
