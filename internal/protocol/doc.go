// Package protocol is the locking protocol, written once over [Store]. It knows no AWS type
// and no command line. docs/internals/protocol.md explains it and its terms.
//
// A lock is one record in each of one or two stores. Two rules run through all of the code.
// A request that failed may have been applied, so nothing is decided before reading the record
// back. And no two writes have the same body, so a read tells which write landed.
//
// The prefixes of the files are chapters:
//
//	lock_       A plain lock.
//	lease_      A lock that is renewed, and that others may take over when the renewals stop.
//	supervise_  A lock that guards another program's writes, as lockctl's do.
//	queue_      Waiting in order of arrival.
//	migration_  The seal, which is a record that shuts a state's users out of the table.
//
// Read store.go, locker.go and lock_claim.go first. Then lock_acquire.go takes a lock, with
// lock_lost_reply.go, lock_prove_store.go and lock_wait.go, and lock_hold.go and lock_release.go end it.
// Their calls into the other chapters change nothing for a plain lock, except that any Lock
// may take over another's expired lease.
package protocol
