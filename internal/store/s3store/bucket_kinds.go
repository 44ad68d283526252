package s3store

import (
	"context"
	"fmt"
	"net/url"
	"regexp"
	"strings"
	"time"

	"github.com/aws/smithy-go/middleware"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"github.com/statelock/statelock/internal/retry"
	"github.com/statelock/statelock/internal/text"
	"github.com/statelock/statelock/lock"
)

// This file has AWS's special kinds of bucket: directory buckets, Multi-Region Access Points and new buckets.

// AWS reserves these endings for directory buckets and their access points.
func isDirectoryBucket(name string) bool {
	return strings.HasSuffix(name, "--x-s3") || strings.HasSuffix(name, "--xa-s3")
}

// Directory reports whether this is a directory bucket, which has no versions.
func (b *Bucket) Directory() bool { return isDirectoryBucket(b.opts.Bucket) }

// listablePrefix returns the longest start of prefix that the bucket can list by.
func (b *Bucket) listablePrefix(prefix string) string {
	if b.Directory() {
		return prefix[:strings.LastIndex(prefix, "/")+1]
	}
	return prefix
}

// sessionFailure matches the SDK's report that it got no session for a directory
// bucket. Only text is left of the cause.
var sessionFailure = regexp.MustCompile(`CreateSession, (?:.*StatusCode: (\d+), )?(?:.*HostID: [^,]*, )?(?:api error )?(.*)`)

// withoutSession returns nil unless the request was never sent for want of a session.
func (c *request) withoutSession(err error) error {
	found := sessionFailure.FindStringSubmatch(err.Error())
	if found == nil || c.Status() != 0 {
		return nil
	}
	status, cause := found[1], text.Escape(found[2])
	failed := fmt.Errorf("no session could be opened on directory bucket %q: %s", c.bucket.Name(), cause)
	switch {
	case strings.HasPrefix(cause, "NoSuchBucket"):
		return fmt.Errorf("%w: directory bucket %q does not exist; check the name, the region and the account", lock.ErrNoBucket, c.bucket.Name())
	case status == "403":
		return &lock.AccessDeniedError{Action: "s3express:CreateSession", Resource: c.bucket.url(""), Err: failed}
	case strings.HasPrefix(status, "4") && status != "429":
		return failed
	}
	return &retry.Fault{Effect: retry.NotApplied, Err: failed}
}

// MultiRegionWarning is what the users of a Multi-Region Access Point must know.
const MultiRegionWarning = "a Multi-Region Access Point sends clients to different buckets, so a lockfile there keeps no one out"

// MultiRegion reports whether the bucket is a Multi-Region Access Point, by its ARN or its alias.
func (b *Bucket) MultiRegion() bool { return strings.HasSuffix(b.opts.Bucket, ".mrap") }

// redirectLifetime is short, since a redirect is promised only for the request that got it.
const redirectLifetime = time.Minute

// A redirect is an answer of 307, which AWS gives until a new bucket's name has reached its DNS.
type redirect struct {
	// host is empty if the redirect is not to be followed.
	host string
	seen time.Time
}

// redirected notes a 307, and returns the failure that has the caller repeat its request.
// Requests carry credentials and keys, so they follow it only from AWS's S3 to AWS's S3.
func (c *request) redirected(err error) error {
	b, next := c.bucket, redirect{seen: time.Now()}
	if to, err := url.Parse(c.Header("Location")); err == nil && b.onAWS && IsAWS(to) && b.inHost(to.Host) == b.inHost(c.Host()) {
		next.host = to.Host
	}
	b.quirks.redirect.Store(&next)
	return &retry.Fault{Effect: retry.NotApplied, Err: fmt.Errorf(
		"%s on %s was redirected, as it can be in a bucket's first day; check the region, and use that region's endpoint: %w",
		c.Action, text.Escape(c.Resource), c.Answer(err))}
}

func (b *Bucket) inHost(host string) bool { return strings.HasPrefix(host, b.opts.Bucket+".s3") }

// follow sends a request to the redirect's host. It comes before signing, which covers the host.
func (d *redirect) follow(stack *middleware.Stack) error {
	return stack.Finalize.Insert(middleware.FinalizeMiddlewareFunc("TemporaryRedirect",
		func(ctx context.Context, in middleware.FinalizeInput, next middleware.FinalizeHandler) (middleware.FinalizeOutput, middleware.Metadata, error) {
			if req, ok := in.Request.(*smithyhttp.Request); ok {
				req.URL.Host = d.host
			}
			return next.HandleFinalize(ctx, in)
		}), "Signing", middleware.Before)
}

func (d *redirect) applies() bool {
	return d != nil && d.host != "" && time.Since(d.seen) < redirectLifetime
}
