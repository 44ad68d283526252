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
	ignored       uint64 // bit N-1 for signal N

	// supervised marks another lockctl's holder or keeper, and all below it. They get
	// their signals through their own front, which knows when a signal is safe.
	supervised bool
	front      bool // the parent of such a holder
	// client marks the binary of terraform or tofu, and belowClient all that it started.
	client, belowClient bool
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
	command int
	known   map[identity]bool // members at the last look
	// clientFiles says, for each program file that was examined, whether it is a client.
	clientFiles map[string]bool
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
			p.client = !p.belowClient && !p.supervised && f.runsClient(p.pid)
			unique = append(unique, p)
			for _, below := range children[p.pid] {
				below.supervised, below.belowClient = p.supervised, p.client || p.belowClient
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

func (f *family) runsClient(pid int) bool {
	file := programFile(pid)
	if _, examined := f.clientFiles[file]; !examined {
		f.clientFiles[file] = IsClient(file)
	}
	return f.clientFiles[file]
}
