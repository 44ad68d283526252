package child

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/windows"
)

// run gives the command a console process group of its own, since only such a
// group can be told to stop. Ctrl-C does not reach it, and is passed on as
// Ctrl-Break, which Terraform takes for the same.
func run(ctx context.Context, path string, c Command) (Result, error) {
	interrupts := make(chan os.Signal, 8)
	signal.Notify(interrupts, os.Interrupt)
	defer signal.Stop(interrupts)

	job, err := windows.CreateJobObject(nil, nil)
	if err != nil {
		return Result{}, fmt.Errorf("create a job for the command: %w", err)
	}
	defer func() { _ = windows.CloseHandle(job) }()

	cmd := &exec.Cmd{
		Path: path, Args: c.Args, Env: append(os.Environ(), c.Env...),
		Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr,
		SysProcAttr: &syscall.SysProcAttr{CreationFlags: windows.CREATE_NEW_PROCESS_GROUP},
	}
	if err := cmd.Start(); err != nil {
		return Result{}, startError(c.Args[0], err)
	}
	group := uint32(cmd.Process.Pid)
	_ = cmd.Process.WithHandle(func(handle uintptr) {
		if err := windows.AssignProcessToJobObject(job, windows.Handle(handle)); err != nil {
			c.Notify(fmt.Sprintf("what the command starts cannot be killed if the lock is lost: %v", err))
		}
	})
	exited := make(chan struct{})
	go func() {
		_ = cmd.Wait()
		close(exited)
	}()

	var result Result
	var signals int
	var graceOver, poll <-chan time.Time
	for lost := ctx.Done(); exited != nil || result.Stopped && hasProcesses(job); {
		select {
		case <-interrupts:
			signals++
			_ = windows.GenerateConsoleCtrlEvent(windows.CTRL_BREAK_EVENT, group)
		case <-lost:
			lost, result.Stopped = nil, true
			graceOver, poll = time.After(c.Grace), time.Tick(100*time.Millisecond)
			_ = windows.GenerateConsoleCtrlEvent(windows.CTRL_BREAK_EVENT, group)
		case <-c.Kill:
			c.Kill, result.Stopped, result.Killed = nil, true, true
			poll = time.Tick(100 * time.Millisecond)
			_ = windows.TerminateJobObject(job, 128+uint32(syscall.SIGKILL))
			_ = cmd.Process.Kill()
		case <-graceOver:
			result.Killed = true
			_ = windows.TerminateJobObject(job, 128+uint32(syscall.SIGKILL))
			_ = cmd.Process.Kill()
			c.Notify(killNotice(c.Grace))
		case <-exited:
			exited, result.Status = nil, cmd.ProcessState.ExitCode()
		case <-poll:
		}
	}
	result.Aborted = c.Client && abortedBy(result.Status, signals)
	return result, nil
}

func hasProcesses(job windows.Handle) bool {
	var info struct { // JOBOBJECT_BASIC_ACCOUNTING_INFORMATION
		_      [4]int64
		_      [2]uint32
		active uint32
		_      uint32
	}
	err := windows.QueryInformationJobObject(job, windows.JobObjectBasicAccountingInformation,
		uintptr(unsafe.Pointer(&info)), uint32(unsafe.Sizeof(info)), nil)
	return err == nil && info.active > 0
}
