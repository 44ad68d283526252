package s3store

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/statelock/statelock/internal/protocol"
	"github.com/statelock/statelock/internal/store/awscall"
	"github.com/statelock/statelock/internal/text"
	"github.com/statelock/statelock/lock"
)

// A request is one call of the SDK, with its retries off.
type request struct {
	awscall.Call
	bucket *Bucket
	// versionID is set for a read of another version than the current one.
	versionID *string
	// kmsKeyID is set for an upload that names a KMS key.
	kmsKeyID *string
}

// request prepares a call that needs the IAM action on key, or on the bucket if key
// is empty. Pass its Options to the SDK, and the SDK's error to its Classify.
func (b *Bucket) request(action, key string) *request {
	c := &request{bucket: b}
	c.DropOnError = !b.onAWS
	c.Service, c.Action, c.Resource = "an S3 server", action, b.url(key)
	return c
}

// Options applies to one SDK call, whatever the client's own settings.
func (c *request) Options(o *s3.Options) {
	o.Retryer, o.RetryMaxAttempts = aws.NopRetryer{}, 0
	o.HTTPClient = c.Through(o.HTTPClient)
	// The SDK's default, a CRC32 trailer, breaks several compatible stores.
	o.RequestChecksumCalculation = aws.RequestChecksumCalculationWhenRequired
	o.ResponseChecksumValidation = aws.ResponseChecksumValidationWhenRequired
	if d := c.bucket.quirks.redirect.Load(); d.applies() {
		o.APIOptions = append(slices.Clip(o.APIOptions), d.follow)
	}
}

// Classify puts the SDK's error into the protocol's terms.
func (c *request) Classify(err error) error {
	bucket, status := c.bucket.opts.Bucket, c.Status()
	switch code := awscall.Code(err); {
	case status == http.StatusPreconditionFailed:
		return protocol.ErrRefused
	case status == http.StatusTemporaryRedirect && c.FromService():
		return c.redirected(err)
	case code == "NoSuchBucket":
		return fmt.Errorf("%w: %q does not exist; check the name and the account, or create it with lockctl setup", lock.ErrNoBucket, bucket)
	case status == http.StatusMovedPermanently && c.FromService() || code == "AuthorizationHeaderMalformed" ||
		code == "IllegalLocationConstraintException" || code == "InvalidRegion":
		if region := c.Header("X-Amz-Bucket-Region"); region != "" {
			return fmt.Errorf("wrong region: bucket %q is in %s, not %s", bucket, text.Escape(region), c.bucket.Region())
		}
		return fmt.Errorf("wrong region: bucket %q is not in %s: %w", bucket, c.bucket.Region(), c.Answer(err))
	}
	if explained := cmp.Or(c.withoutSession(err), c.explain(err)); explained != nil {
		return explained
	}
	return c.Call.Classify(err)
}

// missing reports whether err is S3's own word that the key does not exist. A bare
// 404 is not: it could come from any web server.
func missing(err error) bool { return awscall.Code(err) == "NoSuchKey" }

// manageTimeout bounds a request that is for neither a lock nor a state.
const manageTimeout = 10 * time.Second

// send makes one request, which needs the IAM action on key, and classifies its failure.
func send[In, Out any](ctx context.Context, b *Bucket, action, key string,
	operation func(context.Context, *In, ...func(*s3.Options)) (*Out, error), in *In,
) (*Out, error) {
	ctx, cancel := context.WithTimeout(ctx, manageTimeout)
	defer cancel()
	call := b.request(action, key)
	out, err := operation(ctx, in, call.Options)
	if err != nil {
		return nil, call.Classify(err)
	}
	return out, nil
}
