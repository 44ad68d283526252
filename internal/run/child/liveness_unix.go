//go:build linux || darwin

package child

import (
	"fmt"
	"io"
	"os"
	"syscall"
	"time"
)

// A liveness file shows later processes on this machine whether a lock's holder is dead.
// The holder and the keeper each have a shared flock on it, which ends with them. Its
// content says whether a client could have outlived both:
//
//	empty         No client is running.
//	unseen        One was started and has not been found among our descendants. It may be in a container.
//	PID START     This process is the client.
//
// The client does not inherit the flock, or every daemon that a provisioner starts would too.
const unseenClient = "unseen"

// NewLiveness creates the liveness file at path, and keeps it locked until release is called.
func NewLiveness(path string) (release func(), err error) {
	file, err := openShared(path, os.O_CREATE|os.O_EXCL)
	if err != nil {
		return nil, err
	}
	return func() { _ = file.Close() }, nil
}

func openShared(path string, flags int) (*os.File, error) {
	file, err := os.OpenFile(path, os.O_RDWR|flags, 0o600)
	if err != nil {
		return nil, err
	}
	if err := syscall.Flock(int(file.Fd()), syscall.LOCK_SH); err != nil {
		_ = file.Close()
		return nil, err
	}
	return file, nil
}

// Dead reports whether the liveness file at path is this user's, and shows that its
// holder and that one's client have both ended.
func Dead(path string) bool {
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil || int(info.Sys().(*syscall.Stat_t).Uid) != os.Getuid() || syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB) != nil {
		return false
	}
	content, err := io.ReadAll(file)
	if err != nil || len(content) == 0 {
		return err == nil
	}
	var client identity
	_, err = fmt.Sscan(string(content), &client.pid, &client.start)
	return err == nil && !client.alive()
}

func (id identity) alive() bool {
	p, alive := findProcess(id.pid)
	return alive && p.identity == id
}

// A clientTracker is the keeper's side of a liveness file. Without a file it does nothing.
type clientTracker struct {
	file *os.File
	// seen is the latest client that was found.
	seen            identity
	began, nextLook time.Time
}

// open comes before the command's start. Without a file, the lock just stays after a kill.
func (t *clientTracker) open(path string) {
	if path == "" {
		return
	}
	if t.file, _ = openShared(path, 0); t.file == nil {
		_ = os.Remove(path) // It would say that no client is running.
		return
	}
	t.began = time.Now()
	t.record(unseenClient)
}

// follow looks for the client, less and less often while there is none.
func (t *clientTracker) follow(f *family) {
	if t.file == nil || t.seen.alive() || time.Now().Before(t.nextLook) {
		return
	}
	t.nextLook = time.Now().Add(min(time.Since(t.began)/20, 2*time.Second))
	for _, p := range f.members() {
		if p.client {
			t.seen = p.identity
			t.record(fmt.Sprint(p.pid, p.start))
			return
		}
	}
}

// close records that no client runs, unless its wrapper was killed and it was never seen.
func (t *clientTracker) close(killed bool) {
	if t.file != nil && !killed {
		_ = t.file.Truncate(0)
	}
}

// record overwrites the content in one write, so that a kill never leaves the file empty.
func (t *clientTracker) record(content string) {
	if _, err := t.file.WriteAt(fmt.Appendf(nil, "%-40s", content), 0); err != nil {
		_ = os.Remove(t.file.Name())
	}
}
