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
	"net/url"
	"regexp"
	"slices"
	"strings"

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
	// create demands that there be no object, and ifMatch that it have this ETag.
	create  bool
	ifMatch string
	// encryption applies unless the bucket's options set one.
	encryption encryption
	// moving, unless nil, is called each time that a part of Data is sent.
	moving func()
}

// onCondition returns a swap on ifETag or, if that is empty, a create.
func onCondition(key string, data []byte, tags map[string]string, ifETag string) Upload {
	return Upload{Key: key, Data: data, Tags: tags, create: ifETag == "", ifMatch: ifETag}
}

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
	if u.ifMatch != "" {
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
	case status == http.StatusNotImplemented && (u.create || u.ifMatch != ""):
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
	if u.create {
		in.IfNoneMatch = new("*")
	}
	if u.ifMatch != "" {
		in.IfMatch = &u.ifMatch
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

// An integrity is the set of headers by which a store checks an upload's body. A bucket
// with Object Lock demands at least one.
type integrity int32

const (
	withMD5 integrity = 1 << iota
	withSHA256
	withBoth = withMD5 | withSHA256
)

func (o Options) firstIntegrity() integrity {
	headers := withBoth
	if o.SkipChecksum {
		headers &^= withSHA256
	}
	if isDirectoryBucket(o.Bucket) {
		headers &^= withMD5
	}
	return headers
}

func (b *Bucket) integrity() integrity { return integrity(b.quirks.integrity.Load()) }

// A headerRefusal is a failed upload that might succeed with other integrity headers.
type headerRefusal struct{ error }

func (r headerRefusal) Unwrap() error { return r.error }

// Stores agree on no code for an integrity header that they do not take.
var (
	vagueCodes     = []string{"InvalidRequest", "InvalidArgument", "BadRequest", "NotImplemented"}
	namesIntegrity = regexp.MustCompile(`(?i)checksum|md5|digest|sha-?256`)
)

func mayRefuseHeaders(code, message string) bool {
	// BadDigest says that the header was understood, and the body damaged.
	return slices.Contains(vagueCodes, code) || code != "BadDigest" && namesIntegrity.MatchString(code+message)
}

// putChecked uploads with both integrity headers, or with the one that the store takes.
// It never drops the last one.
func (b *Bucket) putChecked(ctx context.Context, u Upload) (string, error) {
	headers := b.integrity()
	etag, first := b.putOnce(ctx, u, headers)
	if _, refused := errors.AsType[headerRefusal](first); !refused || headers != withBoth || b.onAWS {
		return etag, first
	}
	for _, headers := range []integrity{withMD5, withSHA256} {
		etag, err := b.putOnce(ctx, u, headers)
		if err == nil {
			b.quirks.integrity.Store(int32(headers))
		}
		if _, refused := errors.AsType[headerRefusal](err); !refused {
			return etag, err
		}
	}
	return "", first
}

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
