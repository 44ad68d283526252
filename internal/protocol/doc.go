// Package protocol is the locking protocol, written once over [Store]. It knows no AWS type
// and no command line. docs/internals/protocol.md explains it and its terms.
//
// A lock is one record in each of one or two stores. Two rules run through all of the code.
// A request that failed may have been applied, so nothing is decided before reading the record
// back. And no two writes have the same body, so a read tells which write landed.
//
// The prefixes of the files are chapters, and each needs only those before it:
//
//	lock_       A plain lock. Start with lock_acquire.go, lock_lost_reply.go and lock_release.go.
//	lease_      A lock that is renewed, and that others may take over when the renewals stop.
//	supervise_  A lock that guards another program's writes, as lockctl's do.
//	queue_      Waiting in order of arrival.
package protocol
