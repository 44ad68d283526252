package s3store

import (
	"context"
	"errors"
	"net/http"
	"regexp"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"

	"github.com/statelock/statelock/internal/state"
)

// errNoReason is a failed HeadObject that could be a gateway's 404, or a matter of
// encryption keys. Its answer has no body to tell which.
var errNoReason = errors.New("the answer gives no reason")

var md5ETag = regexp.MustCompile(`^"?([0-9a-fA-F]{32})"?$`)

// head returns the object's ETag, and its MD5 if the answer shows that. Both are empty
// if there is no object.
func (b *Bucket) head(ctx context.Context, key string, ssec customerKey) (etag, md5 string, err error) {
	call := b.readRequest(key)
	out, err := b.client.HeadObject(ctx, &s3.HeadObjectInput{
		Bucket: &b.opts.Bucket, Key: &key,
		SSECustomerAlgorithm: ssec.algorithm, SSECustomerKey: ssec.key, SSECustomerKeyMD5: ssec.md5,
	}, call.Options)
	switch status := call.Status(); {
	case status == http.StatusNotFound && call.FromService():
		return "", "", nil
	case status == http.StatusNotFound || status == http.StatusBadRequest || status == http.StatusForbidden && ssec.key != nil:
		return "", "", errNoReason
	case err != nil:
		return "", "", call.Classify(err)
	case aws.ToString(out.ETag) == "":
		return "", "", call.WrongServer() // An empty ETag would pass for no object.
	}
	return *out.ETag, b.md5Of(out), nil
}

// md5Of returns "" unless the MD5 is certain. Under SSE-C or KMS, and in a directory
// bucket, an ETag only looks like one.
func (b *Bucket) md5Of(object *s3.HeadObjectOutput) string {
	if object.ContentLength != nil && *object.ContentLength == 0 {
		return state.Digest(nil)
	}
	plain := object.SSECustomerAlgorithm == nil && !b.Directory() &&
		(object.ServerSideEncryption == "" || object.ServerSideEncryption == types.ServerSideEncryptionAes256)
	if match := md5ETag.FindStringSubmatch(*object.ETag); plain && match != nil {
		return match[1]
	}
	return ""
}

// etag returns the object's ETag, or "" if there is no object.
func (b *Bucket) etag(ctx context.Context, key string) (string, error) {
	etag, _, err := b.head(ctx, key, b.customerKey)
	if errors.Is(err, errNoReason) {
		err = b.Get(ctx, key, func(object Download) error { etag = object.ETag; return nil })
	}
	return etag, err
}

// checksum asks without the customer's key first, since a bucket may also have states
// that are not under it.
func (b *Bucket) checksum(ctx context.Context, key string) (etag, md5 string, err error) {
	if etag, md5, err = b.head(ctx, key, customerKey{}); errors.Is(err, errNoReason) {
		etag, err = b.etag(ctx, key)
	}
	return etag, md5, err
}
