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
		keeperSettings: settings,
		heard:          map[syscall.Signal]time.Time{},
		due:            map[syscall.Signal]time.Time{},
		told:           map[identity]bool{},
	}
	k.send(k.keep(os.Args[3], os.Args[4:]))
	syscall.Exit(0)
}

// A keeper is the command's parent process. It takes orders from Run over link, and sends reports back.
type keeper struct {
	keeperSettings
	link   *os.File
	family family
	client clientTracker

	// A signal comes either to the whole process group, as from a terminal, or to Run's process alone.
	heard     map[syscall.Signal]time.Time // when each last came to the whole group
	due       map[syscall.Signal]time.Time // when to pass on each that only Run got
	interrupt syscall.Signal               // the latest signal, whichever way it came
	signals   int                          // how many have come, either way
	broadcast *broadcast                   // a signal that some members are still to get
	told      map[identity]bool            // the members that the latest broadcast has reached
	killAt    time.Time                    // set with result.Stopped

	result Result

	ended     bool // the command itself has ended
	adopted   bool // some process lost its parent
	explained bool // the user knows that we wait for the rest
}

func (k *keeper) keep(path string, args []string) report {
	if k.Client {
		// The client and its providers inherit this, and so outlive their terminal. Run
		// hears of the hangup too, and has it passed on as SIGTERM.
		signal.Ignore(syscall.SIGHUP)
	}
	interrupts := catchInterrupts()
	exits := make(chan os.Signal, 1)
	signal.Notify(exits, syscall.SIGCHLD)
	orders := make(chan order)
	go readOrders(k.link, orders)

	defer guardTerminal()()
	k.client.open(k.Liveness)
	pid, err := syscall.ForkExec(path, args, &syscall.ProcAttr{Env: os.Environ(), Files: []uintptr{0, 1, 2}, Sys: becomeKeeper()})
	if err != nil {
		errno := syscall.EINVAL
		errors.As(err, &errno)
		return report{Failed: errno}
	}
	k.family = family{command: pid, clientFiles: map[string]bool{}}
	k.send(report{Started: pid})
	for len(interrupts) > 0 { // These may have come before the command was there.
		k.due[number(<-interrupts)] = time.Now()
	}

	poll := time.NewTicker(pollInterval)
	defer poll.Stop()
	for {
		k.client.follow(&k.family)
		select {
		case sig := <-interrupts:
			k.hear(number(sig))
		case o, open := <-orders:
			if !open {
				orders, o = nil, order{Stop: true} // Run's process is dead.
			}
			k.obey(o)
		case <-exits:
		case <-poll.C:
		}
		k.reap()
		if len(interrupts) > 0 {
			continue
		}
		if !adoptsOrphans {
			k.family.members() // Learn of each process while its parent lives.
		}
		k.relay()
		if k.finished() {
			k.result.Aborted = k.Client && k.aborted()
			k.client.close(k.result.Killed)
			return report{Ended: &k.result}
		}
	}
}

// aborted reports whether the client may have died before it had saved. A wrapper may hide
// its status, but a client that ends in good order leaves no provider or provisioner behind.
func (k *keeper) aborted() bool {
	hidden := k.result.Status == 1 && k.client.seen.pid != k.family.command
	if hidden && len(k.family.members()) > 0 {
		return true
	}
	k.reap() // One that has just ended is no member any more, so this comes second.
	return abortedBy(k.result.Status, k.signals) || hidden && k.adopted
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
	keepPipesOpen()
	repeated := time.Since(k.heard[sig]) < relayDelay
	k.interrupt, k.heard[sig] = sig, time.Now()
	k.signals++
	delete(k.due, sig)
	if k.Client {
		clear(k.due)
	}
	if group, err := syscall.Getpgid(k.family.command); err == nil && group != syscall.Getpgrp() && !k.ended && !repeated {
		_ = syscall.Kill(k.family.command, sig) // It has left the group.
	}
}

func (k *keeper) obey(o order) {
	sig := o.Signal
	if k.Client && sig == syscall.SIGHUP {
		sig = syscall.SIGTERM
	}
	switch {
	case o.Kill:
		k.result.Stopped, k.result.Killed, k.killAt = true, true, time.Now()
	case o.Stop && !k.result.Stopped:
		k.result.Stopped, k.killAt = true, time.Now().Add(k.Grace)
		if k.Client {
			clear(k.due)
		}
		k.beginBroadcast(syscall.SIGTERM, true)
	case sig == 0 || k.Client && sig != syscall.SIGQUIT && k.signals+len(k.due) > 0:
	case k.due[sig].IsZero() && o.At.Sub(k.heard[sig]) > echoWindow:
		k.due[sig] = time.Now().Add(relayDelay)
	}
}

// relay passes on the signals that only Run got.
func (k *keeper) relay() {
	for sig, at := range k.due {
		if !time.Now().Before(at) {
			delete(k.due, sig)
			k.beginBroadcast(sig, false)
			k.interrupt = sig
		}
	}
	k.continueBroadcast()
}

// reap collects the command, and the orphans that we have adopted.
func (k *keeper) reap() {
	for {
		var status syscall.WaitStatus
		pid, err := syscall.Wait4(-1, &status, syscall.WNOHANG, nil)
		if err != nil || pid <= 0 {
			return
		}
		k.adopted = k.adopted || pid != k.family.command
		if pid == k.family.command && !k.ended {
			k.ended, k.result.Status = true, exitStatus(status)
			if k.Client && status.Signaled() && !slices.Contains(interruptSignals, os.Signal(status.Signal())) {
				k.obey(order{Stop: true}) // It was killed alone, so nothing has told the rest to end.
			} else if status.Signaled() && k.interrupt == 0 {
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
		if k.broadcast == nil && (k.ended || !k.Client) {
			k.terminateOrphans(members)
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
