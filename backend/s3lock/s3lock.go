// Package s3lock locks a state with the object KEY.tflock, as Terraform and
// OpenTofu do with use_lockfile.
//
// AWS's own S3 is trusted to enforce conditions. Unless [Config.TrustStore] is set, any other
// store is tested during a Locker's first Lock, which fails with [lock.ErrUnsafeStore] if it does not.
package s3lock

import (
	"context"
	"fmt"
	"iter"
	"log/slog"

	"github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/statelock/statelock/internal/engine/handle"
	"github.com/statelock/statelock/internal/engine/locker"
	"github.com/statelock/statelock/internal/protocol"
	"github.com/statelock/statelock/internal/store/s3store"
	"github.com/statelock/statelock/internal/text"
	"github.com/statelock/statelock/lock"
)

// Config says where lockfiles go. Give them the encryption and ACL of the state.
type Config struct {
	Bucket string

	// Encrypt asks for SSE-S3, unless one of the keys below is set.
	Encrypt bool
	// KMSKeyID asks for SSE-KMS, and SSECustomerKey, 32 bytes in base64, for SSE-C.
	// Either needs Encrypt, as it does in Terraform.
	KMSKeyID       string
	SSECustomerKey string
	// ACL is a canned ACL, such as "bucket-owner-full-control".
	ACL      string
	LockTags map[string]string
	// SkipS3Checksum leaves out the SHA-256 header. Content-MD5 is still sent, except
	// to a directory bucket. A store that refuses one of the two needs no setting.
	SkipS3Checksum bool

	// TrustStore declares that a custom endpoint enforces conditions on creates,
	// overwrites and deletes as AWS does. MinIO, up to 2025.09, does not qualify.
	TrustStore bool
	// Logger and Observer may be nil.
	Logger   *slog.Logger
	Observer lock.Observer
}

// Format prints as fmt does for any struct, with SSECustomerKey hidden.
func (c Config) Format(f fmt.State, verb rune) { text.FormatFields(f, verb, c) }

// LogValue gives slog the fields that are set, hiding what [Config.Format] hides.
func (c Config) LogValue() slog.Value { return text.LogFields(c) }

// MarshalJSON encodes what [Config.LogValue] gives. The result is for reading, not for decoding.
func (c Config) MarshalJSON() ([]byte, error) { return text.MarshalFields(c) }

// Locker is a [lock.Locker] and a [lock.Resumer] on lockfiles. Use [New].
type Locker struct{ core }

type core = handle.Of[*locker.Locker]

var _ lock.Resumer = (*Locker)(nil)

// New returns a Locker that sends its requests through client, without the
// client's retries. New itself sends none.
func New(client *s3.Client, cfg Config) (*Locker, error) {
	bucket, err := s3store.New(client, s3store.Options{
		Bucket: cfg.Bucket, Trusted: cfg.TrustStore,
		Encrypt: cfg.Encrypt, KMSKeyID: cfg.KMSKeyID, CustomerKey: cfg.SSECustomerKey,
		ACL: cfg.ACL, LockTags: cfg.LockTags, SkipChecksum: cfg.SkipS3Checksum,
	})
	if err != nil {
		return nil, err
	}
	return handle.Wrap[Locker](locker.New(locker.Options{
		Locks: bucket.Lockfiles(), Queues: bucket.Queues(), Objects: bucket.States(), Logger: cfg.Logger, Observer: cfg.Observer,
	})), nil
}

func (l *Locker) protocol() *protocol.Locker { return handle.Unwrap(&l.core).Protocol }

// Lock implements [lock.Locker].
func (l *Locker) Lock(ctx context.Context, key string, req lock.Request) (lock.Hold, error) {
	return l.protocol().Lock(ctx, key, req)
}

// Resume implements [lock.Resumer].
func (l *Locker) Resume(ctx context.Context, key string, req lock.Request) (lock.Hold, error) {
	return l.protocol().ResumeHold(ctx, key, req)
}

// Detach implements [lock.Resumer].
func (l *Locker) Detach(hold lock.Hold) error { return l.protocol().Detach(hold) }

// Inspect implements [lock.Locker].
func (l *Locker) Inspect(ctx context.Context, key string) (lock.Entry, error) {
	return l.protocol().Inspect(ctx, key)
}

// List implements [lock.Locker].
func (l *Locker) List(ctx context.Context, prefix string) iter.Seq2[lock.Entry, error] {
	return l.protocol().List(ctx, prefix)
}

// ForceUnlock implements [lock.Locker].
func (l *Locker) ForceUnlock(ctx context.Context, seen lock.Entry) error {
	return l.protocol().ForceUnlock(ctx, seen)
}
