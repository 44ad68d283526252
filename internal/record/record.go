// Package record is the stored form of a lock: Terraform's seven fields, and the
// extension that statelock keeps beside them.
package record

import (
	"encoding/json"
	"fmt"
	"time"

	"github.com/statelock/statelock/lock"
)

const (
	// Format is the version of the extension that this release writes.
	Format = 1
	// MaxWritten is the size of the largest record that is written.
	MaxWritten = 64 << 10
	// MaxRead is the size past which a record counts as unreadable.
	MaxRead = 1 << 20
	// MaxLease keeps sums of leases and margins far from overflow.
	MaxLease = 365 * 24 * time.Hour

	maxRaw = 1 << 10
)

// A Record is one write of a lock. Terraform's have only Info.
type Record struct {
	Info lock.Info
	// Nonce is fresh for each Lock call. It, not the ID, says whose record this is.
	Nonce string
	// Serial counts the call's writes to this store, so that no two have one body.
	Serial int64
	Lease  time.Duration
	// Written is the holder's wall clock at this write. No take-over relies on it.
	Written time.Time
	Seal    bool

	// An Unreadable record names no holder, and Raw has its first bytes.
	Unreadable bool
	Raw        string
}

// Extension is what statelock adds to Terraform's fields, as it is stored.
type Extension struct {
	Format      int64
	Nonce       string
	Serial      int64
	LeaseMillis int64     `json:",omitzero"`
	Written     time.Time `json:",omitzero"`
	Seal        bool      `json:",omitzero"`
}

// Extension returns the part of r that Terraform does not know.
func (r Record) Extension() Extension {
	return Extension{
		Format: Format, Nonce: r.Nonce, Serial: r.Serial,
		LeaseMillis: r.Lease.Milliseconds(), Written: r.Written.UTC(), Seal: r.Seal,
	}
}

// Extend adds a stored extension to r. A lease of another format, or of an
// impossible length, is left out: a lock that is not understood never expires.
func (r Record) Extend(x Extension) Record {
	if r.Unreadable || x.Nonce == "" {
		return r
	}
	r.Nonce, r.Serial, r.Written, r.Seal = x.Nonce, x.Serial, x.Written, x.Seal
	possible := x.LeaseMillis >= lock.MinLease.Milliseconds() && x.LeaseMillis <= MaxLease.Milliseconds()
	if x.Format == Format && possible && !x.Seal {
		r.Lease = time.Duration(x.LeaseMillis) * time.Millisecond
	}
	return r
}

// EncodeInfo returns the seven fields alone. OpenTofu can unlock an item only if
// it has exactly these bytes.
func EncodeInfo(info lock.Info) ([]byte, error) {
	body, err := json.Marshal(info)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", lock.ErrInvalid, err)
	}
	return body, nil
}

// DecodeInfo reads the seven fields. Anything without an ID is unreadable.
func DecodeInfo(body []byte) Record {
	var info lock.Info
	if len(body) > MaxRead || json.Unmarshal(body, &info) != nil || info.ID == "" {
		return Record{Unreadable: true, Raw: string(body[:min(len(body), maxRaw)])}
	}
	return Record{Info: info}
}

// EncodeLockfile returns the body of r's lockfile.
func EncodeLockfile(r Record) ([]byte, error) {
	body, err := json.Marshal(struct {
		lock.Info
		Statelock Extension
	}{r.Info, r.Extension()})
	if err != nil {
		return nil, fmt.Errorf("%w: %w", lock.ErrInvalid, err)
	}
	return body, nil
}

// DecodeLockfile reads any client's lockfile. A damaged extension is ignored.
func DecodeLockfile(body []byte) Record {
	r := DecodeInfo(body)
	var rest struct{ Statelock Extension }
	if r.Unreadable || json.Unmarshal(body, &rest) != nil {
		return r
	}
	return r.Extend(rest.Statelock)
}

// Age is the time since a lock was taken or, if it does not say, last written.
func Age(r lock.Record, now time.Time) (age time.Duration, known bool) {
	since := r.Info.Created
	if since.IsZero() {
		since = r.Written
	}
	return max(0, now.Sub(since)), !since.IsZero()
}
