package supervise

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/gofrs/flock"

	"github.com/statelock/statelock/lock"
)

const (
	idVariable    = "LOCKCTL_LOCK_ID"
	holdsVariable = "LOCKCTL_HOLDS"
	// clientMutex is the kind of the file that a client locks while it works under a hold.
	clientMutex = "turn"
	// fileInterval is how often a holder or a guest looks at the files that they share.
	fileInterval = 50 * time.Millisecond
)

// An outerHold is a lock that a command runs under. Its clients may join it, as its guests.
type outerHold struct {
	ID string
	// Created is zero if only the ID is known, as after lockctl lock.
	Created time.Time `json:",omitzero"`
	// Dir has the files that the holder shares with its guests.
	Dir string `json:",omitempty"`
	// Liveness is the path of the holder's liveness file, if it has one.
	Liveness string `json:",omitempty"`
	// Busy is set in the environment of a client that runs under the lock. What that client
	// starts, such as a provisioner, must not join, since the client is still at work.
	Busy bool `json:",omitempty"`
	// Dead is the holder that this one replaced, if plans from before then are to be refused.
	Dead *lock.Info `json:",omitempty"`
}

// outerHolds are listed from the outermost in.
type outerHolds []outerHold

// inheritedHolds returns the locks that this process runs under.
func inheritedHolds() (holds outerHolds) {
	_ = json.Unmarshal([]byte(os.Getenv(holdsVariable)), &holds) // Mostly there are none.
	if id := os.Getenv(idVariable); id != "" && !slices.ContainsFunc(holds, func(h outerHold) bool { return h.ID == id }) {
		holds = append(holds, outerHold{ID: id})
	}
	return holds
}

// is reports whether a record is this hold's.
func (h outerHold) is(info lock.Info) bool {
	return h.ID == info.ID && (h.Created.IsZero() || h.Created.Equal(info.Created))
}

// find returns the innermost description of a lock.
func (holds outerHolds) find(info lock.Info) (outerHold, bool) {
	for _, h := range slices.Backward(holds) {
		if h.is(info) {
			h.Created = info.Created
			return h, true
		}
	}
	return outerHold{}, false
}

// include leaves out an expired lease, which is no one's.
func (holds outerHolds) include(r lock.Record) bool {
	_, found := holds.find(r.Info)
	return found && r.Status != lock.StatusExpired
}

// environment returns the variables that put a command under this hold too.
func (h outerHold) environment() []string {
	encoded, _ := json.Marshal(append(inheritedHolds(), h)) // It has only text and times of today.
	return []string{idVariable + "=" + h.ID, holdsVariable + "=" + string(encoded)}
}

// file returns the path of a file that all of the hold's processes on this machine agree on.
func (h outerHold) file(kind string) string {
	if h.Dir != "" {
		return filepath.Join(h.Dir, kind)
	}
	digest := sha256.Sum256(fmt.Appendf(nil, "%d %q %d", os.Getuid(), h.ID, h.Created.UnixNano()))
	path, _ := filepath.Abs(filepath.Join(os.TempDir(), fmt.Sprintf("lockctl-%s-%x", kind, digest[:8]))) // An empty path only fails later.
	return path
}

// livenessPath is where a holder on this machine has its liveness file. It goes by the nonce,
// since a process that resumes the lock keeps its ID and is another holder.
func livenessPath(nonce string) string { return outerHold{ID: nonce}.file("alive") }

// excludeClients waits until no other client on this machine works under the hold, and keeps
// them all out until done is called or this process ends. If it has to wait, it calls waiting first.
func (h outerHold) excludeClients(ctx context.Context, waiting func()) (done func(), err error) {
	mutex := flock.New(h.file(clientMutex))
	taken, err := mutex.TryLock()
	if err == nil && !taken {
		waiting()
		_, err = mutex.TryLockContext(ctx, fileInterval)
	}
	if err != nil {
		return nil, fmt.Errorf("wait for the other clients under lock %s: %w", h.ID, err)
	}
	return func() { _ = mutex.Unlock() }, nil
}

// clientAtWork reports whether a client on this machine works under the hold.
func (h outerHold) clientAtWork() bool {
	mutex := flock.New(h.file(clientMutex))
	defer mutex.Close()
	taken, err := mutex.TryLock()
	return err == nil && !taken
}
