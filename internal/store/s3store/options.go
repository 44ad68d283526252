package s3store

import (
	"crypto/md5"
	"encoding/base64"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/s3/types"

	"github.com/statelock/statelock/internal/text"
	"github.com/statelock/statelock/lock"
)

// LockSuffix turns a state's key into its lockfile's.
const LockSuffix = ".tflock"

const (
	customerKeySize = 32
	maxTags         = 10
)

// bucketName is wider than AWS's rule, which old buckets and other stores do not keep.
var bucketName = regexp.MustCompile(`^[A-Za-z0-9_][\w.:-]{0,254}$`)

// CheckBucketName refuses what cannot be a bucket's name or an access point's ARN.
func CheckBucketName(name string) error {
	if !bucketName.MatchString(name) && (!strings.HasPrefix(name, "arn:") || text.Escape(name) != name) {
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

func encodeTags(tags map[string]string) *string {
	if len(tags) == 0 {
		return nil
	}
	query := url.Values{}
	for name, value := range tags {
		query.Set(name, value)
	}
	return new(strings.ReplaceAll(query.Encode(), "+", "%20"))
}
