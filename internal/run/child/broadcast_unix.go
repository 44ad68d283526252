//go:build linux || darwin

package child

import (
	"os"
	"slices"
	"syscall"
	"time"
)

// wrapperTime is how long a wrapper has, after its client's end, to pass on the output and end by itself.
const wrapperTime = 3 * time.Second

// A broadcast is one signal on its way through the family. A client gets it at once, and
// stops its providers and provisioners itself. A wrapper gets it only after the client
// has ended, because a client dies of SIGPIPE, unsaved, when the reader of its output does.
type broadcast struct {
	signal syscall.Signal
	// everyGroup is set if it also goes to members that have left our process group.
	everyGroup bool
	// repeat is set if the clients have had a signal already.
	repeat bool
	// clientSeen is when a client was last found running.
	clientSeen time.Time
}

func (k *keeper) beginBroadcast(sig syscall.Signal, everyGroup bool) {
	keepPipesOpen()
	if k.Client && k.broadcast != nil && sig != syscall.SIGQUIT {
		return // The first one still waits for the client's end.
	}
	k.broadcast = &broadcast{signal: sig, everyGroup: everyGroup, repeat: k.signals > 0 && sig != syscall.SIGQUIT}
	if !k.broadcast.repeat {
		k.signals++
	}
	clear(k.told)
	k.continueBroadcast()
}

func (k *keeper) continueBroadcast() {
	b := k.broadcast
	if b == nil {
		return
	}
	members := k.family.ownMembers()
	if slices.ContainsFunc(members, process.isClientOrFront) {
		b.clientSeen = time.Now()
	}
	spared := k.wrappers(members)
	if len(spared) == 0 {
		k.broadcast = nil
	}
	for _, p := range members {
		if !k.told[p.identity] && !spared[p.pid] && !p.belowClient && !p.isProvider() {
			k.told[p.identity] = true
			k.tell(p, b)
		}
		if b.everyGroup {
			_ = syscall.Kill(p.pid, syscall.SIGCONT) // A stopped process cannot act on a signal.
		}
	}
}

func (p process) isClientOrFront() bool { return p.client || p.front }

func (k *keeper) tell(p process, b *broadcast) {
	sig := b.signal
	if p.client && sig == syscall.SIGHUP {
		sig = syscall.SIGTERM
	}
	switch {
	case b.repeat && (p.client || k.Client || p.front && b.everyGroup):
	case b.everyGroup || p.client || p.pid == k.family.command || p.group == syscall.Getpgrp():
		_ = syscall.Kill(p.pid, sig)
	}
}

// wrappers returns the IDs of the members that must stay alive for now. If the command is a
// client, those are all but the client itself. In any other command they are those that read a
// client's output through a socket, as Node.js does. keepPipesOpen stands in for a pipe's reader.
func (k *keeper) wrappers(members []process) map[int]bool {
	spared, byID := map[int]bool{}, map[int]process{}
	for _, p := range members {
		byID[p.pid] = p
		if !p.isClientOrFront() {
			if k.Client && time.Since(k.broadcast.clientSeen) < wrapperTime {
				spared[p.pid] = true
			}
			continue
		}
		socket := outputSocket(p.pid)
		for above, found := byID[p.parent]; found && socket != "" && socket != outputSocket(os.Getpid()); above, found = byID[above.parent] {
			if spared[above.pid] = true; outputSocket(above.pid) != socket {
				break
			}
		}
	}
	return spared
}

// terminateOrphans tells those that the broadcast spared or came too early for,
// once they have no parent to do it.
func (k *keeper) terminateOrphans(members []process) {
	for _, p := range members {
		if (p.parent == os.Getpid() || p.parent == 1) && !p.supervised && !k.told[p.identity] {
			k.told[p.identity] = true
			_ = syscall.Kill(p.pid, syscall.SIGTERM)
		}
	}
}
