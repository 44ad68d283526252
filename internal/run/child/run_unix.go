//go:build linux || darwin

package child

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"strconv"
	"syscall"
	"time"
)

// keeperSettings are what the keeper is started with.
type keeperSettings struct {
	Grace    time.Duration
	Client   bool   `json:",omitempty"`
	Liveness string `json:",omitempty"`
}

// order is a message from Run to the keeper. At and one other field are set.
type order struct {
	At     time.Time
	Signal syscall.Signal `json:",omitempty"` // one that Run received
	Stop   bool           `json:",omitempty"`
	Kill   bool           `json:",omitempty"`
}

// report is a message from the keeper to Run. One field is set.
type report struct {
	Started int           `json:",omitempty"` // the command's process ID
	Failed  syscall.Errno `json:",omitempty"` // why it did not start
	Notice  string        `json:",omitempty"`
	Ended   *Result       `json:",omitempty"`
}

var interruptSignals = []os.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGQUIT}

// catchInterrupts leaves an ignored signal ignored, so that nohup holds for the command too.
func catchInterrupts() chan os.Signal {
	c := make(chan os.Signal, 8)
	for _, sig := range interruptSignals {
		if !signal.Ignored(sig) {
			signal.Notify(c, sig)
		}
	}
	return c
}

func run(ctx context.Context, path string, c Command) (Result, error) {
	interrupts := catchInterrupts()
	defer signal.Stop(interrupts)

	keeper, link, err := startKeeper(path, c)
	if err != nil {
		return Result{}, fmt.Errorf("start the command's keeper: %w", err)
	}
	defer func() { _ = link.Close() }()

	running, ended := context.WithCancel(context.WithoutCancel(ctx))
	defer ended()
	go sendOrders(running, link, c, interrupts, ctx.Done())

	var pid int
	for reports := json.NewDecoder(link); ; {
		var r report
		switch err := reports.Decode(&r); {
		case err != nil:
			_ = keeper.Wait()
			return withoutKeeper(ctx, keeper.ProcessState, pid, c)
		case r.Failed != 0:
			_ = keeper.Wait()
			return Result{}, startError(c.Args[0], r.Failed)
		case r.Ended != nil:
			_ = keeper.Wait()
			return *r.Ended, nil
		case r.Started != 0:
			pid = r.Started
		default:
			c.Notify(r.Notice)
		}
	}
}

// sendOrders runs apart from Notify, which may block on a full pipe.
func sendOrders(running context.Context, link *os.File, c Command, interrupts <-chan os.Signal, stop <-chan struct{}) {
	for frontDied := FrontDied(); ; {
		var o order
		select {
		case <-running.Done():
			return
		case <-stop:
			o.Stop, stop = true, nil
		case <-frontDied:
			o.Stop, frontDied = true, nil
		case <-c.Kill:
			o.Kill, c.Kill = true, nil
		case sig := <-interrupts:
			o.Signal = number(sig)
		}
		o.At = time.Now()
		_ = json.NewEncoder(link).Encode(o) // If the keeper is gone, Run's reader finds out.
	}
}

func startKeeper(path string, c Command) (*exec.Cmd, *os.File, error) {
	self, err := ownExecutable()
	if err != nil {
		return nil, nil, err
	}
	// The keeper inherits its end under the number that it has here.
	// ExtraFiles would replace a descriptor 3 that the user means for the command.
	syscall.ForkLock.RLock()
	ends, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err == nil {
		syscall.CloseOnExec(ends[0])
	}
	syscall.ForkLock.RUnlock()
	if err != nil {
		return nil, nil, err
	}
	defer func() { _ = syscall.Close(ends[1]) }()
	link := os.NewFile(uintptr(ends[0]), "keeper")

	encoded, _ := json.Marshal(keeperSettings{Grace: c.Grace, Client: c.Client, Liveness: c.Liveness}) // It has only plain values.
	keeper := &exec.Cmd{
		Path:  self,
		Args:  append([]string{keeperName, strconv.Itoa(ends[1]), string(encoded), path}, c.Args...),
		Env:   append(os.Environ(), c.Env...),
		Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr,
	}
	if err := keeper.Start(); err != nil {
		_ = link.Close()
		return nil, nil, err
	}
	return keeper, link, nil
}

// withoutKeeper ends a run whose keeper died, after it had started pid or with pid 0 before.
func withoutKeeper(ctx context.Context, keeper *os.ProcessState, pid int, c Command) (Result, error) {
	result := Result{Stopped: ctx.Err() != nil, Aborted: c.Client && pid != 0}
	if status, ok := keeper.Sys().(syscall.WaitStatus); ok && pid == 0 && status.Signaled() && status.Signal() != syscall.SIGKILL {
		result.Status = exitStatus(status) // Interrupted while it was starting.
		return result, nil
	}
	if !signalsOrphanedCommand && pid != 0 {
		_ = syscall.Kill(pid, syscall.SIGTERM)
	}
	for deadline := time.Now().Add(c.Grace); pid != 0; time.Sleep(pollInterval) {
		if _, alive := findProcess(pid); !alive {
			break
		}
		if time.Now().After(deadline) {
			result.Killed = true
			_ = syscall.Kill(pid, syscall.SIGKILL)
		}
	}
	return result, fmt.Errorf("the command's keeper died (%s); the command has ended, but what it started may still run", keeper)
}

func exitStatus(status syscall.WaitStatus) int {
	if status.Signaled() {
		return 128 + int(status.Signal())
	}
	return status.ExitStatus()
}

func number(sig os.Signal) syscall.Signal {
	n, _ := sig.(syscall.Signal)
	return n
}
