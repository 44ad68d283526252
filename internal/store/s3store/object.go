package s3store

import (
	"bytes"
	"context"
	"crypto/md5"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"

	"github.com/statelock/statelock/internal/protocol"
	"github.com/statelock/statelock/internal/retry"
	"github.com/statelock/statelock/internal/store/awscall"
	"github.com/statelock/statelock/lock"
)

// An Upload is one PutObject. It has at most one of the two conditions.
type Upload struct {
	Key  string
	Data []byte
	Tags map[string]string
	// IfNoneMatch is "*" to demand that there be no object.
	IfNoneMatch string
	// IfMatch is the ETag that the object must have.
	IfMatch string

	// encryption applies unless the bucket's options set one.
	encryption encryption
	// moving, unless nil, is called each time that a part of Data is sent.
	moving func()
}

func (u Upload) conditional() bool { return u.IfNoneMatch != "" || u.IfMatch != "" }

func (u Upload) body() io.ReadSeeker {
	body := bytes.NewReader(u.Data)
	if u.moving == nil {
		return body
	}
	return struct {
		io.Reader
		io.Seeker
	}{progress{body, u.moving}, body}
}

// Put stores an object with the bucket's encryption and ACL, and returns its ETag.
// A false condition gives protocol.ErrRefused.
func (b *Bucket) Put(ctx context.Context, u Upload) (string, error) {
	if u.IfMatch != "" {
		return b.swap(ctx, u)
	}
	return b.putChecked(ctx, u)
}

// putOnce sends one request.
func (b *Bucket) putOnce(ctx context.Context, u Upload, headers integrity) (string, error) {
	in, alsoNeeds := b.putInput(u, headers)
	call := b.request("s3:PutObject", u.Key)
	call.AlsoNeeds, call.kmsKeyID = strings.Join(alsoNeeds, " or "), in.SSEKMSKeyId
	out, err := b.client.PutObject(ctx, in, call.Options)
	switch {
	case err == nil && aws.ToString(out.ETag) == "":
		return "", &retry.Fault{Effect: retry.MaybeApplied, Err: call.WrongServer()}
	case err == nil:
		return *out.ETag, nil
	case missing(err) && in.IfMatch != nil:
		return "", protocol.ErrRefused
	}
	failure, status := call.Classify(err), call.Status()
	switch {
	case retry.Transient(failure) || errors.Is(failure, lock.ErrAccessDenied) || call.explain(err) != nil:
	case status == http.StatusNotImplemented && u.conditional():
		failure = headerRefusal{fmt.Errorf("%w: it does not implement conditional writes, or one of the encryption, ACL, tag and checksum settings: %w",
			lock.ErrUnsafeStore, failure)}
	case status == http.StatusNotImplemented || status == http.StatusBadRequest && mayRefuseHeaders(awscall.Code(err), awscall.Message(err)):
		failure = headerRefusal{failure}
	}
	return "", failure
}

// putInput also returns the permissions that the settings need.
func (b *Bucket) putInput(u Upload, headers integrity) (in *s3.PutObjectInput, alsoNeeds []string) {
	in = &s3.PutObjectInput{
		Bucket: &b.opts.Bucket, Key: &u.Key, Body: u.body(), ContentLength: new(int64(len(u.Data))),
		ContentType: new("application/json"), ACL: types.ObjectCannedACL(b.opts.ACL), Tagging: encodeTags(u.Tags),
	}
	if headers&withMD5 != 0 {
		sum := md5.Sum(u.Data)
		in.ContentMD5 = inBase64(sum[:])
	}
	if headers&withSHA256 != 0 {
		sum := sha256.Sum256(u.Data)
		in.ChecksumSHA256 = inBase64(sum[:])
	}
	if u.IfNoneMatch != "" {
		in.IfNoneMatch = &u.IfNoneMatch
	}
	if u.IfMatch != "" {
		in.IfMatch = &u.IfMatch
		alsoNeeds = append(alsoNeeds, "s3:GetObject")
	}
	switch {
	case b.opts.KMSKeyID != "":
		in.ServerSideEncryption, in.SSEKMSKeyId = types.ServerSideEncryptionAwsKms, &b.opts.KMSKeyID
		alsoNeeds = append(alsoNeeds, "kms:GenerateDataKey")
	case b.opts.CustomerKey != "":
		in.SSECustomerAlgorithm, in.SSECustomerKey, in.SSECustomerKeyMD5 = b.customerKey.algorithm, b.customerKey.key, b.customerKey.md5
	case b.opts.Encrypt:
		in.ServerSideEncryption = types.ServerSideEncryptionAes256
	default:
		in.ServerSideEncryption, in.SSEKMSKeyId, in.BucketKeyEnabled = u.encryption.algorithm, u.encryption.kmsKeyID, u.encryption.bucketKey
	}
	if in.ACL != "" {
		alsoNeeds = append(alsoNeeds, "s3:PutObjectAcl")
	}
	if in.Tagging != nil {
		alsoNeeds = append(alsoNeeds, "s3:PutObjectTagging")
	}
	return in, alsoNeeds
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

func (c *request) getObject(ctx context.Context, key string, ssec customerKey) (*s3.GetObjectOutput, error) {
	return c.bucket.client.GetObject(ctx, &s3.GetObjectInput{
		Bucket: &c.bucket.opts.Bucket, Key: &key, VersionId: c.versionID,
		SSECustomerAlgorithm: ssec.algorithm, SSECustomerKey: ssec.key, SSECustomerKeyMD5: ssec.md5,
	}, c.Options)
}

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

// Get passes the object to consume, unless there is none. A failure of consume
// counts as one of the connection.
func (b *Bucket) Get(ctx context.Context, key string, consume func(Download) error) error {
	return b.readRequest(key).get(ctx, key, consume)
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

// deleteOnce sends one request, with no condition if ifMatch is nil. It never names a
// version: removing one would bring back the version before it.
func (b *Bucket) deleteOnce(ctx context.Context, key string, ifMatch *string) error {
	call := b.request("s3:DeleteObject", key)
	if ifMatch != nil {
		call.AlsoNeeds = "s3:GetObject"
	}
	_, err := b.client.DeleteObject(ctx, &s3.DeleteObjectInput{Bucket: &b.opts.Bucket, Key: &key, IfMatch: ifMatch}, call.Options)
	switch {
	case err == nil:
		return nil
	case missing(err):
		return protocol.ErrRefused
	case call.Status() == http.StatusNotImplemented && ifMatch != nil:
		return errNoConditionalDelete
	}
	return call.Classify(err)
}
