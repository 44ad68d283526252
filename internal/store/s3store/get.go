package s3store

import (
	"context"
	"errors"
	"io"
	"net/http"
	"regexp"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"

	"github.com/statelock/statelock/internal/state"
	"github.com/statelock/statelock/internal/store/awscall"
)

// A Download is an object that is being read.
type Download struct {
	Body io.Reader
	ETag string
	Size int64
	// Modified and ReadAt are by the store's clock, and zero if it did not send them.
	Modified, ReadAt time.Time

	encryption encryption
	tagCount   int32
	versionID  string
}

// get passes the object to consume, unless there is none. A failure of consume
// counts as one of the connection. The caller sets the time limit.
func (b *Bucket) get(ctx context.Context, key string, consume func(Download) error) error {
	return b.readRequest(key).get(ctx, key, consume)
}

// Modified returns when the object was last written, by the store's clock. It is zero if there is no object.
func (b *Bucket) Modified(ctx context.Context, key string) (time.Time, error) {
	object, err := b.describe(ctx, Version{Key: key})
	return object.Modified, err
}

func (b *Bucket) readRequest(key string) *request {
	call := b.request("s3:GetObject", key)
	call.AlsoNeeds = "s3:ListBucket, without which a missing object reads as denied"
	switch {
	case b.opts.KMSKeyID != "":
		call.AlsoNeeds = "kms:Decrypt or " + call.AlsoNeeds
	case b.opts.CustomerKey != "":
		call.AlsoNeeds = "the right sse_customer_key or " + call.AlsoNeeds
	}
	return call
}

func (c *request) get(ctx context.Context, key string, consume func(Download) error) error {
	out, err := c.getObject(ctx, key, c.bucket.customerKey)
	switch {
	case missing(err) || awscall.Code(err) == "NoSuchVersion":
		return nil
	case err != nil:
		return c.readFailure(ctx, key, err)
	}
	defer out.Body.Close()
	if aws.ToString(out.ETag) == "" || c.WebPage() {
		return c.WrongServer()
	}
	object := Download{Body: out.Body, ETag: *out.ETag, Size: aws.ToInt64(out.ContentLength), Modified: aws.ToTime(out.LastModified)}
	object.encryption, object.tagCount, object.versionID = c.bucket.encryptionOf(out), aws.ToInt32(out.TagCount), aws.ToString(out.VersionId)
	object.ReadAt, _ = http.ParseTime(c.Header("Date"))
	if err := consume(object); err != nil {
		return c.Classify(err)
	}
	return nil
}

func (c *request) getObject(ctx context.Context, key string, ssec customerKey) (*s3.GetObjectOutput, error) {
	return c.bucket.client.GetObject(ctx, &s3.GetObjectInput{
		Bucket: &c.bucket.opts.Bucket, Key: &key, VersionId: c.versionID,
		SSECustomerAlgorithm: ssec.algorithm, SSECustomerKey: ssec.key, SSECustomerKeyMD5: ssec.md5,
	}, c.Options)
}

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
		err = b.get(ctx, key, func(object Download) error { etag = object.ETag; return nil })
	}
	return etag, err
}
