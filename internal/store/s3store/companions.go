package s3store

import "strings"

// These turn a state's key into the keys of the objects that statelock keeps beside its
// lockfile. Neither ends in LockSuffix, so no client takes one for a lock.
const (
	// QueueSuffix is for the list of those who wait for the lock.
	QueueSuffix = LockSuffix + ".queue"
	// NoteSuffix is for the note of who broke a lock, and why.
	NoteSuffix = LockSuffix + ".note"
)

// IsCompanion reports whether key is that of a queue or a note.
func IsCompanion(key string) bool {
	return strings.HasSuffix(key, QueueSuffix) || strings.HasSuffix(key, NoteSuffix)
}
