package cutover

import (
	"slices"
	"strings"

	"github.com/statelock/statelock/internal/state"
	"github.com/statelock/statelock/lock"
)

// A Digest is how a state compares with the table's MD5 of it.
type Digest string

// The verdicts on a digest.
const (
	DigestNone    Digest = "none"
	DigestMatches Digest = "matches"
	DigestStale   Digest = "stale"
	DigestOrphan  Digest = "orphan"
	// DigestUnknown is one that has not been compared, or could not be.
	DigestUnknown Digest = "unknown"
)

// Sound reports whether a client that checks the digest would accept the state.
func (d Digest) Sound() bool { return d == DigestNone || d == DigestMatches }

// NoState reports whether an MD5 is that of no state. Clients take an empty object for none.
func NoState(md5 string) bool { return md5 == "" || md5 == state.Digest(nil) }

// Compare judges the digest that the table has recorded against the state's MD5.
func Compare(recorded, md5 string) Digest {
	switch {
	case recorded == "":
		return DigestNone
	case strings.EqualFold(recorded, md5):
		return DigestMatches
	case NoState(md5):
		return DigestOrphan
	}
	return DigestStale
}

// A Status is what the bucket and the table say of one state.
type Status struct {
	// Key is the object's. Alias is the key in the table's LockID, if that is another, as in ./net/a.tfstate.
	Key, Alias string
	// ETag is empty if the bucket has no state, and Recorded if the table has no digest.
	ETag, Recorded string
	Digest         Digest
	Sealed         bool
	// Lock has no records unless someone holds the state.
	Lock lock.Entry
	// Changing is set if the state was another each time that it was read.
	Changing bool
}

// Exists reports whether the bucket has the state.
func (s *Status) Exists() bool { return s.ETag != "" }

// Locked reports whether there is a lock other than a seal.
func (s *Status) Locked() bool { return len(s.Lock.Records) > 0 }

// InUse reports whether someone may be between writing the state and its digest.
func (s *Status) InUse() bool {
	return s.Changing || slices.ContainsFunc(s.Lock.Records, func(r lock.Record) bool { return r.Status == lock.StatusHeld })
}

// LockedByMigrate reports whether the only lock is that of a migrate run, which may be dead.
func (s *Status) LockedByMigrate() bool { return s.Locked() && !HeldByOthers(s.Lock) }
