package s3store

import "sync/atomic"

// The two ways in which a store can lack conditional deletes. Each completes "the store ...".
const (
	lacksConditionalDeletes = "does not implement conditional deletes"
	refusesTrueDeletes      = "refuses a delete whose ETag is right"
)

// quirks are the peculiarities that a store's answers have shown. They last as long as the Bucket.
type quirks struct {
	// bareOnPut and bareOnDelete are set where If-Match works only without quotes.
	bareOnPut, bareOnDelete atomic.Bool
	// noConditionalDelete is one of the constants above, or nil while deletes carry a condition.
	noConditionalDelete atomic.Pointer[string]
	// integrity holds the headers that uploads carry.
	integrity atomic.Int32
	// redirect is the latest temporary redirect, or nil.
	redirect atomic.Pointer[redirect]
}

// Quirks names each way in which the store has differed from a general purpose bucket
// on AWS so far, and what is done about it.
func (b *Bucket) Quirks() (found []string) {
	note := func(has bool, quirk string) {
		if has {
			found = append(found, quirk)
		}
	}
	note(b.Directory(), "it is a directory bucket, so Content-MD5 is left out and whole folders are listed")
	note(b.quirks.bareOnPut.Load(), "it refuses a quoted If-Match on a write, so the ETag is sent bare")
	note(b.quirks.bareOnDelete.Load(), "it refuses a quoted If-Match on a delete, so the ETag is sent bare")
	if quirk := b.quirks.noConditionalDelete.Load(); quirk != nil {
		found = append(found, "it "+*quirk+", so a delete follows a read and has no condition")
	}
	if sent := b.integrity(); sent != b.opts.firstIntegrity() {
		note(sent == withMD5, "it refuses a SHA-256 checksum beside Content-MD5, so only Content-MD5 is sent")
		note(sent == withSHA256, "it refuses Content-MD5, so only a SHA-256 checksum is sent")
	}
	note(b.quirks.redirect.Load() != nil, "it answered with a temporary redirect (307), as a new bucket on AWS may, so the request was repeated")
	return found
}

// ConditionalDeletes reports whether deletes still carry their condition. The store may yet ignore it.
func (b *Bucket) ConditionalDeletes() bool { return b.quirks.noConditionalDelete.Load() == nil }
