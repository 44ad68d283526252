// Package probe is what doctor and setup share: scratch keys, and the trial locks and
// races that are made on them.
package probe

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/statelock/statelock/internal/store/awscall"
	"github.com/statelock/statelock/internal/store/s3store"
	"github.com/statelock/statelock/internal/text"
	"github.com/statelock/statelock/lock"
)

// requestTimeout bounds one request.
const requestTimeout = 10 * time.Second

// Denied reports whether a policy refused the request. Credentials that were not
// accepted say nothing of any policy.
func Denied(err error) bool {
	denial, ok := errors.AsType[*lock.AccessDeniedError](err)
	if !ok {
		return false
	}
	code := awscall.Code(denial)
	return strings.Contains(code, "AccessDenied") || code == "Forbidden"
}

// WithGrace returns a context that ends grace after ctx does. That gives a write time
// to finish, where a cancelled one could land after the clean-up.
func WithGrace(ctx context.Context, grace time.Duration) (context.Context, context.CancelFunc) {
	graceful, cancel := context.WithCancelCause(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, func() { time.AfterFunc(grace, func() { cancel(context.Cause(ctx)) }) })
	return graceful, func() { stop(); cancel(nil) }
}

// NewlyVersioned is why an object that exists may read as missing.
const NewlyVersioned = "for up to 15 minutes after versioning is first turned on, AWS may answer 404 for a new object"

// VersioningCommand returns the AWS CLI's command that turns versioning on.
func VersioningCommand(b *s3store.Bucket) string {
	words := []string{"aws", "s3api", "put-bucket-versioning", "--bucket", b.Name(), "--versioning-configuration", "Status=Enabled"}
	if endpoint := b.CustomEndpoint(); endpoint != "" && !b.OnAWS() {
		words = append(words, "--endpoint-url", endpoint)
	}
	return text.Command(words...)
}
