package protocol

import (
	"cmp"
	"fmt"
	"math"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/google/uuid"

	"github.com/statelock/statelock/internal/record"
	"github.com/statelock/statelock/internal/text"
	"github.com/statelock/statelock/lock"
)

// maxKey is S3's 1,024 bytes less the lockfile's suffix.
const maxKey = 1017

func (l *Locker) checkKey(key string) error { return CheckKey(key, l.bucket(), l.table() != "") }

// CheckKey refuses what no store could hold.
func CheckKey(key, bucket string, withTable bool) error {
	limit := maxKey
	if withTable {
		limit -= len(bucket)
	}
	switch {
	case key == "":
		return fmt.Errorf("%w: the state's key is empty", lock.ErrInvalid)
	case len(key) > limit:
		return fmt.Errorf("%w: the state's key has %d bytes, and the limit is %d", lock.ErrInvalid, len(key), limit)
	case !utf8.ValidString(key):
		return fmt.Errorf("%w: the state's key %q is not UTF-8", lock.ErrInvalid, key)
	}
	return nil
}

// CheckNewKey also refuses keys that Terraform refuses. Some stores merge repeated
// slashes, so that two keys would share a state and not a lock.
func CheckNewKey(key, bucket string, withTable bool) error {
	if err := CheckKey(key, bucket, withTable); err != nil {
		return err
	}
	if strings.Contains("/"+key+"/", "//") {
		return fmt.Errorf(`%w: the state's key %q starts or ends with "/" or contains "//"`, lock.ErrInvalid, key)
	}
	return nil
}

// draft checks a request and returns the record to write for it, less the times.
func (l *Locker) draft(key string, req lock.Request) (record.Record, error) {
	if err := cmp.Or(CheckNewKey(key, l.bucket(), l.table() != ""), checkRequest(req), l.checkStores()); err != nil {
		return record.Record{}, err
	}
	// Invalid bytes would not survive OpenTofu's decoding and encoding unchanged.
	valid := func(s string) string { return strings.ToValidUTF8(s, "\uFFFD") }
	r := record.Record{
		Info: lock.Info{
			ID:        cmp.Or(req.ID, uuid.NewString()),
			Operation: valid(req.Operation),
			Info:      valid(cmp.Or(req.Info, record.JobURL())),
			Who:       valid(cmp.Or(req.Who, record.Who())),
			Version:   valid(cmp.Or(req.Version, "statelock")),
			Path:      l.bucket() + "/" + key,
		},
		Nonce: uuid.NewString(),
		Lease: req.Lease.Truncate(time.Millisecond),
	}
	return r, checkSize(r)
}

// checkStores refuses a lock that only a store with a known danger would keep.
func (l *Locker) checkStores() error {
	if danger := l.stores[0].Warning; danger != "" && len(l.stores) == 1 {
		return fmt.Errorf("%w: %s; point every client at one bucket by its own name, or add a DynamoDB table", lock.ErrUnsafeStore, danger)
	}
	return nil
}

func checkRequest(req lock.Request) error {
	switch {
	case req.Wait < 0:
		return fmt.Errorf("%w: the wait of %v is negative", lock.ErrInvalid, req.Wait)
	case req.Lease != 0 && req.Lease < lock.MinLease:
		return fmt.Errorf("%w: the lease of %v is under the minimum of %v", lock.ErrInvalid, req.Lease, lock.MinLease)
	case req.Lease > record.MaxLease:
		return fmt.Errorf("%w: the lease of %v is over a year", lock.ErrInvalid, req.Lease)
	case text.Escape(req.ID) != req.ID:
		return fmt.Errorf("%w: the lock ID %q has characters that cannot be typed", lock.ErrInvalid, req.ID)
	}
	return nil
}

// checkSize measures the largest write that r can become, so that no renewal fails on size.
func checkSize(r record.Record) error {
	longest := time.Unix(0, 999_999_999).UTC()
	r.Info.Created, r.Written, r.Serial = longest, longest, math.MaxInt64
	body, err := record.EncodeLockfile(r)
	if err == nil && len(body) > record.MaxWritten {
		return fmt.Errorf("%w: the lock record would have %d bytes, and the limit is 64 KiB", lock.ErrInvalid, len(body))
	}
	return err
}
