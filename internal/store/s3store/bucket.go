// Package s3store sends requests to one bucket, and puts S3's failures into the
// protocol's terms. It decides nothing about locks. From a store's refusals it learns
// which headers that store accepts: see [Bucket.Quirks].
package s3store

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/statelock/statelock/internal/protocol"
	"github.com/statelock/statelock/internal/retry"
	"github.com/statelock/statelock/internal/store/awscall"
	"github.com/statelock/statelock/internal/text"
	"github.com/statelock/statelock/lock"
)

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

// awsHost matches S3's own hosts, and not others in AWS's domain, such as a load
// balancer in front of MinIO.
var awsHost = regexp.MustCompile(`(^|\.)s3(-fips|-accesspoint(-fips)?|-accelerate|-external-1|express-[a-z0-9-]+|-[a-z]{2}(-[a-z]+)+-\d+)?` +
	`(\.dualstack)?(\.[a-z]{2,4}(-[a-z]+)+-\d+)?(\.vpce)?\.amazonaws\.(com|com\.cn|eu)$`)

// IsAWS reports whether endpoint is one of AWS's own for S3.
func IsAWS(endpoint *url.URL) bool { return awsHost.MatchString(strings.ToLower(endpoint.Hostname())) }

func reachesAWS(o s3.Options, bucket string) bool {
	if o.EndpointResolver != nil { //nolint:staticcheck // A caller's client may still have one, and it wins.
		return false
	}
	endpoint, err := o.EndpointResolverV2.ResolveEndpoint(context.Background(), s3.EndpointParameters{
		Bucket: &bucket, Region: &o.Region, Endpoint: o.BaseEndpoint, ForcePathStyle: &o.UsePathStyle,
	}.WithDefaults())
	return err == nil && IsAWS(&endpoint.URI)
}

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

// url names an object, or the bucket if key is empty.
func (b *Bucket) url(key string) string {
	if key == "" {
		return "s3://" + b.opts.Bucket
	}
	return "s3://" + b.opts.Bucket + "/" + key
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
