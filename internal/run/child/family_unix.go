//go:build linux || darwin

package child

import (
	"os"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// identity tells a process from a later one with the same ID.
type identity struct {
	pid   int
	start int64
}

// process is a live process: never a zombie.
type process struct {
	identity
	parent, group int
	name          string // cut to 15 bytes or so
	stopped       bool
	ignored       uint64 // bit N-1 for signal N

	// supervised marks another lockctl's holder or keeper, and all below it. They get
	// their signals through their own front, which knows when a signal is safe.
	supervised bool
	front      bool // the parent of such a holder
}

// isProvider recognises Terraform's plugins. SIGTERM ends one in mid-request,
// and what it was creating never reaches the state. Terraform stops them itself.
func (p process) isProvider() bool {
	return strings.HasPrefix(p.name, "terraform-provi")
}

// worthWaitingFor leaves out what may never end after sig: daemons, processes
// that ignore it, and providers, which matter only while their Terraform lives.
func (p process) worthWaitingFor(sig syscall.Signal) bool {
	ours, _ := unix.Getsid(0)
	theirs, err := unix.Getsid(p.pid)
	return err == nil && theirs == ours && p.ignored&(1<<(sig-1)) == 0 && !p.isProvider()
}

// family is the command and all that descends from it.
type family struct {
	command    int
	known      map[identity]bool // members at the last look
	terminated map[identity]bool
	paused     map[identity]bool
	allPaused  bool // spares reading the process table all through a long pause
}

// members lists parents before their children, so that a shell is signalled
// before it can see its child end and go on to the next command.
func (f *family) members() []process {
	all := listProcesses()
	children := map[int][]process{}
	knownPIDs := map[int]bool{}
	for _, p := range all {
		children[p.parent] = append(children[p.parent], p)
		knownPIDs[p.pid] = f.known[p.identity]
	}
	self := os.Getpid()
	members := children[self]
	for _, p := range all {
		if f.known[p.identity] && p.parent != self && !knownPIDs[p.parent] {
			members = append(members, p) // An orphan that another has adopted.
		}
	}
	f.known = map[identity]bool{}
	var unique []process
	for i := 0; i < len(members); i++ {
		if p := members[i]; !f.known[p.identity] {
			f.known[p.identity] = true
			p.supervised = p.supervised || isSupervisor(p)
			p.front = slices.ContainsFunc(children[p.pid], isSupervisor)
			unique = append(unique, p)
			for _, below := range children[p.pid] {
				below.supervised = p.supervised
				members = append(members, below)
			}
		}
	}
	return unique
}

func isSupervisor(p process) bool {
	name := programName(p.pid)
	return name == holderName || name == keeperName
}

// ownMembers are the members that are ours to signal.
func (f *family) ownMembers() []process {
	return slices.DeleteFunc(f.members(), func(p process) bool { return p.supervised })
}

// interrupt does what sending sig to the process group would have done, and
// reaches the command even if that has left the group.
func (f *family) interrupt(sig syscall.Signal) {
	for _, p := range f.ownMembers() {
		spared := sig == syscall.SIGTERM && p.isProvider()
		if p.pid == f.command || p.group == syscall.Getpgrp() && !spared {
			_ = syscall.Kill(p.pid, sig)
		}
	}
}

// terminate tells every member to stop, except those that have been told already.
func (f *family) terminate(told func(process) bool) {
	f.terminated = map[identity]bool{}
	members := f.ownMembers()
	for _, p := range members {
		f.terminated[p.identity] = !p.isProvider()
		if !p.isProvider() && !told(p) {
			_ = syscall.Kill(p.pid, syscall.SIGTERM)
		}
	}
	for _, p := range members {
		_ = syscall.Kill(p.pid, syscall.SIGCONT) // A stopped process cannot act on it.
	}
}

// terminateOrphans tells those that terminate spared or came too early for,
// once they have no parent to do it.
func (f *family) terminateOrphans(members []process) {
	for _, p := range members {
		if (p.parent == os.Getpid() || p.parent == 1) && !p.supervised && !f.terminated[p.identity] {
			f.terminated[p.identity] = true
			_ = syscall.Kill(p.pid, syscall.SIGTERM)
		}
	}
}

// pause stops the members that still run. Call it again for those forked meanwhile.
func (f *family) pause() {
	if f.allPaused {
		return
	}
	if f.paused == nil {
		f.paused = map[identity]bool{}
	}
	f.allPaused = true
	stop := func(p process) {
		if !p.stopped && syscall.Kill(p.pid, syscall.SIGSTOP) == nil {
			f.paused[p.identity], f.allPaused = true, false
		}
	}
	// The command goes first, since reading the whole process table takes a while.
	if p, alive := findProcess(f.command); alive && p.parent == os.Getpid() {
		stop(p)
	}
	for _, p := range f.ownMembers() {
		stop(p)
	}
}

// resume continues those that pause stopped.
func (f *family) resume() {
	for id := range f.paused {
		if p, alive := findProcess(id.pid); alive && p.identity == id {
			_ = syscall.Kill(id.pid, syscall.SIGCONT)
		}
	}
	f.paused, f.allPaused = nil, false
}
