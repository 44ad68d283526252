//go:build linux || darwin

package child

import (
	"syscall"
	"time"
)

func (k *keeper) unfenced() bool { return !k.Permit.IsZero() }

// lapsed reports whether an unfenced client's permit has run out. The permit came as
// JSON, so this goes by the wall clock, which counts a suspend.
func (k *keeper) lapsed() bool { return k.unfenced() && time.Now().After(k.Permit) }

// followFront stops the holder while the front is stopped, so that stopping the
// process that the user knows of pauses the whole run.
func (k *keeper) followFront() {
	if k.Front == 0 || syscall.Getppid() != k.parent {
		return
	}
	switch front, alive := findProcess(k.Front); {
	case alive && front.stopped:
		k.stoppedHolder = syscall.Kill(k.parent, syscall.SIGSTOP) == nil
	case k.stoppedHolder:
		k.stoppedHolder = false
		_ = syscall.Kill(k.parent, syscall.SIGCONT)
	}
}

// pauseOrResume pauses the command while the lease cannot be renewed, and an unfenced
// client also while its lock is in doubt.
func (k *keeper) pauseOrResume() {
	lapsed := k.lapsed() && !k.ended
	if lapsed {
		k.family.pause() // At once: the client may be about to write.
	}
	if !adoptsOrphans {
		k.family.members() // Learn of each process while its parent lives.
	}
	switch holder, alive := findProcess(k.parent); {
	case alive && holder.stopped && !k.result.Stopped:
		k.family.pause()
	case lapsed:
		k.awaitPermit()
	default:
		k.family.resume()
	}
}

// awaitPermit explains a long pause, and ends one that the user has interrupted.
func (k *keeper) awaitPermit() {
	paused := time.Since(k.Permit)
	if paused > quietPause && !k.pauseExplained && !k.result.Stopped {
		k.pauseExplained = true
		k.send(report{Notice: "the command is paused until the store confirms that the lock is still ours"})
	}
	if !k.interruptedAt.IsZero() && !k.result.Stopped && min(paused, time.Since(k.interruptedAt)) > k.Grace {
		k.result.Stopped, k.killAt = true, time.Now()
	}
}
