//go:build linux || darwin

package child

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strconv"
	"syscall"
	"time"
)

const (
	// keeperName is the keeper's argv[0]. It avoids "lockctl": a signal sent by
	// that name to both of us would pass for one sent to the whole group.
	keeperName = "(command keeper)"

	// A signal from Run is passed on after relayDelay, unless the keeper has had
	// it too, then or within echoWindow before. timeout(1) signals its child
	// first and the group next.
	relayDelay = 250 * time.Millisecond
	echoWindow = time.Second

	// confirmationAge is how old the store's word can be when a permit is given on it.
	confirmationAge = time.Second
	// quietPause is how long a pause lasts before the user is told of it.
	quietPause = 2 * time.Second

	pollInterval = 100 * time.Millisecond
)

// The keeper takes over before main, so any program that can call Run can be
// one. That also keeps it on the main thread, whose end triggers Pdeathsig.
func init() {
	if len(os.Args) < 5 || os.Args[0] != keeperName {
		return
	}
	fd, fdErr := strconv.Atoi(os.Args[1])
	var settings keeperSettings
	if fdErr != nil || json.Unmarshal([]byte(os.Args[2]), &settings) != nil {
		syscall.Exit(2)
	}
	syscall.CloseOnExec(fd)
	k := keeper{
		link:           os.NewFile(uintptr(fd), "link"),
		parent:         os.Getppid(),
		keeperSettings: settings,
		heard:          map[syscall.Signal]time.Time{},
		due:            map[syscall.Signal]time.Time{},
	}
	k.send(k.keep(os.Args[3], os.Args[4:]))
	syscall.Exit(0)
}

// keeper is the command's parent.
type keeper struct {
	keeperSettings
	link   *os.File
	parent int
	family family

	heard     map[syscall.Signal]time.Time // when the whole group last got a signal
	due       map[syscall.Signal]time.Time // when to pass on one that only Run got
	interrupt syscall.Signal               // the latest of either kind
	killAt    time.Time                    // set with result.Stopped

	result Result

	interruptedAt  time.Time // when the latest signal came
	permitGiven    time.Time
	toldToStop     bool
	pauseExplained bool
	stoppedHolder  bool // because the front is stopped

	ended     bool // the command itself has ended
	explained bool // the user knows that we wait for the rest
}

func (k *keeper) keep(path string, args []string) report {
	interrupts := make(chan os.Signal, 8)
	catchInterrupts(interrupts)
	// Catching the stop signals keeps us awake through Ctrl-Z. Ignoring them would be inherited.
	changes := make(chan os.Signal, 8)
	signal.Notify(changes, syscall.SIGCHLD, syscall.SIGCONT, syscall.SIGTSTP, syscall.SIGTTIN, syscall.SIGTTOU)
	orders := make(chan order)
	go readOrders(k.link, orders)

	defer guardTerminal()()
	pid, err := syscall.ForkExec(path, args, &syscall.ProcAttr{Env: os.Environ(), Files: []uintptr{0, 1, 2}, Sys: becomeKeeper(lastResort(k.unfenced()))})
	if err != nil {
		errno := syscall.EINVAL
		errors.As(err, &errno)
		return report{Failed: errno}
	}
	k.family = family{command: pid}
	k.send(report{Started: pid})
	for len(interrupts) > 0 { // These may have come before the command was there.
		k.due[number(<-interrupts)] = time.Now()
	}

	poll := time.NewTicker(pollInterval)
	defer poll.Stop()
	for {
		select {
		case sig := <-interrupts:
			k.hear(number(sig))
		case o, open := <-orders:
			if !open {
				// Run's process is dead. Nothing renews the lease, or can ask whose it is.
				orders, o = nil, order{Stop: true, Kill: k.unfenced()}
			}
			k.obey(o)
		case <-changes:
			k.family.allPaused = false
		case <-poll.C:
		}
		k.reap()
		if len(interrupts) > 0 {
			continue
		}
		k.followFront()
		k.pauseOrResume()
		k.relay()
		k.tellToStop()
		if k.finished() {
			return report{Ended: &k.result}
		}
	}
}

func readOrders(link *os.File, orders chan<- order) {
	defer close(orders)
	for decoder := json.NewDecoder(link); ; {
		var o order
		if decoder.Decode(&o) != nil {
			return
		}
		orders <- o
	}
}

func (k *keeper) send(r report) {
	_ = json.NewEncoder(k.link).Encode(r) // With Run gone there is no one to tell.
}

// hear notes a signal that came to the whole process group.
func (k *keeper) hear(sig syscall.Signal) {
	k.interruptedAt = time.Now()
	repeated := time.Since(k.heard[sig]) < relayDelay
	k.interrupt, k.heard[sig] = sig, time.Now()
	delete(k.due, sig)
	if group, err := syscall.Getpgid(k.family.command); err == nil && group != syscall.Getpgrp() && !k.ended && !repeated {
		_ = syscall.Kill(k.family.command, sig) // It has left the group.
	}
}

func (k *keeper) obey(o order) {
	switch sig := o.Signal; {
	case o.Kill:
		k.result.Stopped, k.result.Killed, k.killAt, k.toldToStop = true, true, time.Now(), true
	case o.Stop && !k.result.Stopped:
		k.result.Stopped, k.killAt = true, time.Now().Add(k.Grace)
		keepPipesOpen()
	case !o.Permit.IsZero():
		k.Permit, k.permitGiven, k.pauseExplained = o.Permit, o.At, false
	case sig == 0 || k.Client && k.toldToStop || k.Indirect && k.interrupt != 0:
	case k.due[sig].IsZero() && o.At.Sub(k.heard[sig]) > echoWindow:
		k.interruptedAt, k.due[sig] = time.Now(), time.Now().Add(relayDelay)
	}
}

// relay passes on the signals that only Run got. One may be the news of a loss, from
// a lockctl further up, so an unfenced client gets it only after newer word from the store.
func (k *keeper) relay() {
	for sig, at := range k.due {
		if k.unfenced() && !k.ended && (k.lapsed() || k.permitGiven.Before(at.Add(confirmationAge))) {
			continue
		}
		if !time.Now().Before(at) {
			delete(k.due, sig)
			k.interrupt = sig
			k.family.interrupt(sig)
		}
	}
}

// tellToStop acts on an order to stop, once that is safe.
func (k *keeper) tellToStop() {
	if !k.result.Stopped || k.toldToStop || k.lapsed() {
		return
	}
	k.toldToStop = true
	stopping := k.interrupt != 0
	if k.Client {
		clear(k.due)
	}
	k.family.terminate(func(p process) bool { return stopping && (k.Client || p.front) })
}

// reap collects the command, and the orphans that we have adopted.
func (k *keeper) reap() {
	for {
		var status syscall.WaitStatus
		pid, err := syscall.Wait4(-1, &status, syscall.WNOHANG, nil)
		if err != nil || pid <= 0 {
			return
		}
		if pid == k.family.command && !k.ended {
			k.ended, k.result.Status = true, exitStatus(status)
			if status.Signaled() && k.interrupt == 0 {
				k.interrupt = status.Signal() // Our own copy may still be on its way.
			}
		}
	}
}

func (k *keeper) finished() bool {
	switch {
	case k.result.Stopped:
		return k.finishStopping()
	case !k.ended, len(k.due) > 0:
		return false
	case k.interrupt == 0:
		return true
	}
	// A shell dies of a signal at once, while its Terraform is still saving the state.
	members := k.family.members()
	i := slices.IndexFunc(members, func(p process) bool { return p.worthWaitingFor(k.interrupt) })
	if i >= 0 && !k.explained {
		k.explained = true
		k.send(report{Notice: fmt.Sprintf("keeping the lock until %q (process %d), which the command started, has ended", members[i].name, members[i].pid)})
	}
	return i < 0
}

func (k *keeper) finishStopping() bool {
	members := k.family.members()
	if len(members) == 0 {
		k.reap()
		return k.ended
	}
	if time.Now().Before(k.killAt) {
		if k.toldToStop && (k.ended || !k.Client) {
			k.family.terminateOrphans(members)
		}
		return false
	}
	members = slices.DeleteFunc(members, func(p process) bool { return p.supervised })
	if len(members) == 0 {
		return false
	}
	if !k.result.Killed {
		k.result.Killed = true
		k.send(report{Notice: killNotice(k.Grace)})
	}
	for _, p := range members {
		if err := syscall.Kill(p.pid, syscall.SIGKILL); errors.Is(err, syscall.EPERM) && !k.explained {
			k.explained = true
			k.send(report{Notice: fmt.Sprintf("not allowed to kill %q (process %d); waiting for it", p.name, p.pid)})
		}
	}
	return false
}
