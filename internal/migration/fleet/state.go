package fleet

import (
	"cmp"
	"slices"

	"github.com/statelock/statelock/internal/migration/cutover"
	"github.com/statelock/statelock/internal/protocol"
	"github.com/statelock/statelock/internal/tf/scan"
	"github.com/statelock/statelock/lock"
)

// A State is the evidence on one state.
type State struct {
	// Status sums up byKey. It is sealed only if all are, and has the worst digest.
	cutover.Status
	Bucket       string
	Declarations []scan.Declaration
	// Err is why some of the evidence could not be read.
	Err error

	// byKey has the evidence under each LockID of the state. The object's own key is last.
	byKey []*cutover.Status
}

// Dir returns the directory of the state's first backend, or else of its first reader, or "".
func (s *State) Dir() string {
	for _, d := range append(where(s.Declarations, scan.Declaration.Writes), s.Declarations...) {
		return d.Dir
	}
	return ""
}

// Aliases returns the keys, besides the object's, under which the table or a backend has the state.
func (s *State) Aliases() (keys []string) {
	for _, status := range s.byKey {
		if status.Alias != "" {
			keys = append(keys, status.Alias)
		}
	}
	return keys
}

// keys returns the state's key and its aliases.
func (s *State) keys() []string { return append(s.Aliases(), s.Key) }

// worstLast orders the verdicts on a digest.
var worstLast = []cutover.Digest{cutover.DigestNone, cutover.DigestMatches, cutover.DigestStale, cutover.DigestOrphan, cutover.DigestUnknown}

// sumUp brings s.Status up to date with byKey.
func (s *State) sumUp() {
	sum := cutover.Status{Key: s.Key, Sealed: true}
	for _, status := range s.byKey {
		sum.ETag, sum.Recorded = cmp.Or(status.ETag, sum.ETag), cmp.Or(status.Recorded, sum.Recorded)
		sum.Sealed, sum.Changing = sum.Sealed && status.Sealed, sum.Changing || status.Changing
		if slices.Index(worstLast, status.Digest) > slices.Index(worstLast, sum.Digest) {
			sum.Digest = status.Digest
		}
		if status.Locked() && !cutover.HeldByOthers(sum.Lock) {
			sum.Lock = status.Lock
			if slices.ContainsFunc(sum.Lock.Records, func(r lock.Record) bool { return r.Store == lock.StoreDynamoDB }) {
				sum.Lock.Key = cmp.Or(status.Alias, s.Key) // That is the key to unlock.
			}
		}
	}
	s.Status = sum
}

// shutsTableOut reports whether the state is sealed, with no sign that a client got past the seal.
func (s *State) shutsTableOut() bool { return s.Err == nil && s.Sealed && s.Recorded == "" }

// isStored reports whether the bucket or the table has anything of the state.
func (s *State) isStored() bool {
	return s.Exists() || s.Locked() || s.Recorded != "" || slices.ContainsFunc(s.byKey, func(status *cutover.Status) bool { return status.Sealed })
}

// A Hazard is something that loses state, or stops clients, if it is left alone.
type Hazard string

// The hazards.
const (
	HazardStale  Hazard = "stale-digest"
	HazardOrphan Hazard = "orphan-digest"
	// HazardSplit is two declarations whose locks do not exclude each other.
	HazardSplit Hazard = "split-locks"
	// HazardUnsealed is a backend with only the lockfile, on a state that table clients
	// have written and can still lock. An old checkout can apply beside it.
	HazardUnsealed Hazard = "unsealed"
)

// Hazards returns the state's hazards. A write in progress is none.
func (s *State) Hazards() []Hazard {
	hazards := []Hazard{}
	if s.locksAreSplit() {
		hazards = append(hazards, HazardSplit)
	}
	switch {
	case s.InUse():
	case s.Digest == cutover.DigestStale:
		hazards = append(hazards, HazardStale)
	case s.Digest == cutover.DigestOrphan:
		hazards = append(hazards, HazardOrphan)
	}
	lockfileOnly := func(d scan.Declaration) bool { return d.Writes() && d.Mode() == protocol.ModeS3 }
	if s.Recorded != "" && !s.Sealed && slices.ContainsFunc(s.Declarations, lockfileOnly) {
		hazards = append(hazards, HazardUnsealed)
	}
	return hazards
}

// locksAreSplit reports whether two backends lock, and have no lock in common.
func (s *State) locksAreSplit() bool {
	type locks struct {
		table, item string
		lockfile    bool
	}
	var kinds []locks
	for _, d := range s.Declarations {
		kind := locks{scan.TableName(d.DynamoDBTable), s.Key, d.UseLockfile}
		if s.isAliasedBy(d) {
			kind.item = d.Key
		}
		if !d.Writes() || d.Mode() == scan.ModeNone || slices.Contains(kinds, kind) {
			continue
		}
		for _, other := range kinds {
			sameItem := kind.table != "" && kind.table == other.table && kind.item == other.item
			if sameLockfile := kind.lockfile && other.lockfile; !sameItem && !sameLockfile {
				return true
			}
		}
		kinds = append(kinds, kind)
	}
	return false
}

// isAliasedBy reports whether a backend's key is an alias of the object's.
func (s *State) isAliasedBy(d scan.Declaration) bool {
	return d.Writes() && slices.Contains(s.Aliases(), d.Key)
}

// where returns the declarations that match.
func where(declarations []scan.Declaration, match func(scan.Declaration) bool) []scan.Declaration {
	return slices.DeleteFunc(slices.Clone(declarations), func(d scan.Declaration) bool { return !match(d) })
}
