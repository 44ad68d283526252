//go:build linux

package parity_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/creack/pty"

	"github.com/statelock/statelock/internal/testbed"
	"github.com/statelock/statelock/internal/testbed/clients"
)

// headStart is how long a process is given to do something that it ought not to do.
const headStart = time.Second

// A job is a command in the background, in a session of its own.
type job struct {
	*clients.Running
	c   *checkout
	pid int
	// cloud is the pipe from which the resource "slow" is reading.
	cloud *os.File
}

func (c *checkout) start(line string) *job { return c.startCommand(c.command(line), false) }

func (c *checkout) startCommand(cmd *exec.Cmd, onTerminal bool) *job {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Setctty: onTerminal}
	return &job{Running: clients.Start(c.t, cmd), c: c, pid: cmd.Process.Pid}
}

// startHalfway starts a command, and returns once the resource "slow" is in flight.
func (c *checkout) startHalfway(line string) *job {
	c.t.Helper()
	return c.untilHalfway(func() *job { return c.start(line) })
}

// startHalfwayOnTerminal is startHalfway with a terminal. It also returns the terminal's keyboard.
func (c *checkout) startHalfwayOnTerminal(line string) (*job, *os.File) {
	c.t.Helper()
	keyboard, terminal, err := pty.Open()
	testbed.Must(c.t, err)
	defer terminal.Close()
	c.t.Cleanup(func() { _ = keyboard.Close() })
	cmd := c.command(line)
	cmd.Stdin = terminal
	return c.untilHalfway(func() *job { return c.startCommand(cmd, true) }), keyboard
}

// untilHalfway makes the file "cloud" a pipe until the job has opened it. Later runs find a plain file.
func (c *checkout) untilHalfway(start func() *job) *job {
	c.t.Helper()
	path := filepath.Join(c.Dir, "cloud")
	testbed.Must(c.t, os.Remove(path))
	testbed.Must(c.t, syscall.Mkfifo(path, 0o600))
	j := start()
	testbed.Eventually(c.t, "the slow resource", func() bool {
		if j.ended() {
			c.t.Fatalf("the job ended early: %v", j.Wait(c.t))
		}
		var err error
		j.cloud, err = os.OpenFile(path, os.O_WRONLY|syscall.O_NONBLOCK, 0) // It fails while there is no reader.
		return err == nil
	})
	c.t.Cleanup(j.finishSlow)
	testbed.Must(c.t, os.Remove(path))
	c.WriteFile(c.t, "cloud", "")
	return j
}

// finishSlow lets the resource in flight end.
func (j *job) finishSlow() { _ = j.cloud.Close() }

// finish lets the resource in flight end, and waits for the job, its client and its lockctl.
func (j *job) finish() clients.Result {
	j.c.t.Helper()
	j.finishSlow()
	return j.end()
}

// end waits for the job, its client and its lockctl.
func (j *job) end() clients.Result {
	j.c.t.Helper()
	r := j.Wait(j.c.t)
	j.c.t.Logf("the job ended with %v", r)
	testbed.Eventually(j.c.t, "the end of the client and lockctl", func() bool { return len(j.c.running(j.c.name(), "lockctl")) == 0 })
	return r
}

func (j *job) ended() bool {
	select {
	case <-j.Done():
		return true
	default:
		return false
	}
}

// endsWithin reports whether the job ends within this time.
func (j *job) endsWithin(d time.Duration) bool {
	select {
	case <-j.Done():
		return true
	case <-time.After(d):
		return false
	}
}

// awaitInterrupt waits until the client says that it is stopping, or the job's first process has died.
func (j *job) awaitInterrupt() {
	j.c.t.Helper()
	testbed.Eventually(j.c.t, "the client's answer to the signal", func() bool {
		return strings.Contains(j.Output(), "Interrupt received") || !slices.Contains(j.c.processes(), j.pid)
	})
}

// processes returns the live processes that work in the checkout, newest first. The test started them all.
func (c *checkout) processes() (pids []int) {
	entries, err := os.ReadDir("/proc")
	testbed.Must(c.t, err)
	dir, err := filepath.EvalSymlinks(c.Dir)
	testbed.Must(c.t, err)
	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry.Name()); err == nil && strings.HasPrefix(procLink(pid, "cwd")+"/", dir+"/") {
			pids = append(pids, pid)
		}
	}
	slices.Sort(pids)
	slices.Reverse(pids)
	return pids
}

// procLink is empty for a process that has ended.
func procLink(pid int, name string) string {
	target, _ := os.Readlink(fmt.Sprintf("/proc/%d/%s", pid, name))
	return target
}

// running returns the checkout's processes that run one of these programs. A program's
// name ends at the first underscore, which a provider has before its version.
func (c *checkout) running(programs ...string) []int {
	return slices.DeleteFunc(c.processes(), func(pid int) bool {
		program, _, _ := strings.Cut(filepath.Base(procLink(pid, "exe")), "_")
		return !slices.Contains(programs, program)
	})
}

// client returns the real client's process.
func (c *checkout) client() []int { return c.running(c.name()) }

// allButLockctl returns the client, and its wrappers, providers and provisioners.
func (c *checkout) allButLockctl() []int {
	lockctl := c.running("lockctl")
	return slices.DeleteFunc(c.processes(), func(pid int) bool { return slices.Contains(lockctl, pid) })
}

func signal(pids []int, s syscall.Signal) {
	for _, pid := range pids {
		_ = syscall.Kill(pid, s) // It may have ended just now.
	}
}

// killEverything is the end of a CI runner. It stops the processes first, so that none reacts to another's death.
func (c *checkout) killEverything() {
	testbed.Eventually(c.t, "the end of the checkout's processes", func() bool {
		pids := c.processes()
		signal(pids, syscall.SIGSTOP)
		signal(pids, syscall.SIGKILL)
		return len(pids) == 0
	})
}
