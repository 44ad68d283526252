// Package s3store sends requests to one bucket, and puts S3's failures into the
// protocol's terms. It decides nothing about locks. From a store's refusals it learns
// which headers that store accepts: see [Bucket.Quirks].
package s3store

import (
	"crypto/md5"
	"encoding/base64"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"

	"github.com/statelock/statelock/internal/retry"
	"github.com/statelock/statelock/internal/text"
	"github.com/statelock/statelock/lock"
)

// A Bucket is one bucket and the settings of its objects.
type Bucket struct {
	client *s3.Client
	opts   Options
	onAWS  bool
	// customerKey is zero without SSE-C.
	customerKey customerKey
	quirks      quirks
}

// New checks opts. It sends no request.
func New(client *s3.Client, opts Options) (*Bucket, error) {
	if client == nil {
		return nil, fmt.Errorf("%w: the S3 client is nil", lock.ErrInvalid)
	}
	if err := opts.Check(); err != nil {
		return nil, err
	}
	opts.LockTags, opts.StateTags = maps.Clone(opts.LockTags), maps.Clone(opts.StateTags)
	b := &Bucket{
		client: client, opts: opts, onAWS: reachesAWS(client.Options(), opts.Bucket),
		customerKey: newCustomerKey(opts.CustomerKey),
	}
	// fmt can reach opts through a Locker. It prints only addresses for customerKey.
	b.opts.CustomerKey = text.Hide("CustomerKey", opts.CustomerKey)
	b.quirks.integrity.Store(int32(opts.firstIntegrity()))
	return b, nil
}

// Name returns the bucket's name.
func (b *Bucket) Name() string { return b.opts.Bucket }

// Region returns the region that requests are sent to.
func (b *Bucket) Region() string { return b.client.Options().Region }

// Retry returns the pace of repeats within a listing. Other requests are sent once.
func (b *Bucket) Retry() retry.Policy { return b.opts.Retry }

// LockTags returns the tags of the lockfiles, and of what is kept beside them.
func (b *Bucket) LockTags() map[string]string { return b.opts.LockTags }

// OnAWS reports whether the store is AWS's own S3.
func (b *Bucket) OnAWS() bool { return b.onAWS }

// Trusted reports whether the store is known or declared to enforce every condition.
func (b *Bucket) Trusted() bool { return b.onAWS || b.opts.Trusted }

// url names an object, or the bucket if key is empty.
func (b *Bucket) url(key string) string {
	if key == "" {
		return "s3://" + b.opts.Bucket
	}
	return "s3://" + b.opts.Bucket + "/" + key
}

// Options say where objects go and what they carry.
type Options struct {
	Bucket string
	// Trusted declares that a store other than AWS's enforces every condition.
	Trusted bool

	Encrypt  bool
	KMSKeyID string
	// CustomerKey is 32 bytes in base64.
	CustomerKey  string
	ACL          string
	SkipChecksum bool
	// LockTags go on the lockfiles and on what is kept beside them, and StateTags on the states.
	LockTags, StateTags map[string]string
	// Retry paces the repeats within a listing. Other requests are sent once.
	Retry retry.Policy
}

const (
	customerKeySize = 32
	maxTags         = 10
)

// bucketName is wider than AWS's rule, which old buckets and other stores do not keep.
var bucketName = regexp.MustCompile(`^[A-Za-z0-9_][\w.:-]*$`)

// CheckBucketName refuses what cannot be a bucket's name or an access point's ARN.
func CheckBucketName(name string) error {
	plain := bucketName.MatchString(name) && len(name) <= 255
	if !plain && (!strings.HasPrefix(name, "arn:") || text.Escape(name) != name) {
		return fmt.Errorf("%w: %q is not a bucket's name", lock.ErrInvalid, name)
	}
	return nil
}

// Check refuses options that S3 would.
func (o Options) Check() error {
	if err := CheckBucketName(o.Bucket); err != nil {
		return err
	}
	key, keyErr := base64.StdEncoding.DecodeString(o.CustomerKey)
	acls := types.ObjectCannedACL("").Values()
	var problem string
	switch {
	case o.KMSKeyID != "" && o.CustomerKey != "":
		problem = "a KMS key and a customer key exclude each other"
	case o.CustomerKey != "" && (keyErr != nil || len(key) != customerKeySize):
		problem = "the customer key must be 32 bytes in base64"
	case text.Escape(o.KMSKeyID) != o.KMSKeyID:
		problem = fmt.Sprintf("%q is not a KMS key", o.KMSKeyID)
	case o.KMSKeyID+o.CustomerKey != "" && !o.Encrypt:
		// Terraform ignores such a key. Using it would shut Terraform out, and ignoring it would store plain text.
		problem = "kms_key_id and sse_customer_key need encrypt = true"
	case o.ACL != "" && !slices.Contains(acls, types.ObjectCannedACL(o.ACL)):
		problem = fmt.Sprintf("the ACL %q is not one of %v", o.ACL, acls)
	case max(len(o.LockTags), len(o.StateTags)) > maxTags:
		problem = fmt.Sprintf("an object can have at most %d tags", maxTags)
	default:
		return nil
	}
	return fmt.Errorf("%w: %s", lock.ErrInvalid, problem)
}

// A customerKey is the three headers of SSE-C.
type customerKey struct{ algorithm, key, md5 *string }

func newCustomerKey(encoded string) customerKey {
	raw, err := base64.StdEncoding.DecodeString(encoded)
	if err != nil || len(raw) == 0 {
		return customerKey{}
	}
	sum := md5.Sum(raw)
	return customerKey{algorithm: new("AES256"), key: inBase64(raw), md5: inBase64(sum[:])}
}

func inBase64(data []byte) *string { return new(base64.StdEncoding.EncodeToString(data)) }
