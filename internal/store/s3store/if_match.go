package s3store

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"

	"github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/statelock/statelock/internal/protocol"
	"github.com/statelock/statelock/internal/retry"
	"github.com/statelock/statelock/internal/text"
	"github.com/statelock/statelock/lock"
)

// errBareIgnored means that a store refused a right ETag in quotes, and then applied
// the request on a wrong one without them.
var errBareIgnored = errors.New("it refuses a quoted If-Match that is true, and ignores one without quotes")

// onETag calls send with the If-Match header for etag. Some stores refuse the standard,
// quoted form even when the ETag is right, so after a refusal it goes on:
//
//  1. It reads the object's ETag. If that is another, the refusal stands.
//  2. It sends a wrong ETag without quotes. The store must refuse that, or it ignores such conditions.
//  3. It sends the right ETag without quotes. On success it sets bare, and later calls send only that form.
//
// Each write follows a refusal of the one before, so at most one is applied.
func (b *Bucket) onETag(ctx context.Context, key, etag string, bare *atomic.Bool, send func(ifMatch string) error) error {
	if bare.Load() {
		return send(unquoted(etag))
	}
	err := send(etag)
	if !errors.Is(err, protocol.ErrRefused) || etag == unquoted(etag) {
		return err
	}
	if err := b.stillHasETag(ctx, key, etag); err != nil {
		return err
	}
	if err = send(unquoted(protocol.WrongRevision)); err == nil {
		return errBareIgnored
	} else if !errors.Is(err, protocol.ErrRefused) {
		return err
	}
	if err = send(unquoted(etag)); err == nil {
		bare.Store(true)
	}
	return err
}

func unquoted(etag string) string { return strings.Trim(etag, `"`) }

// stillHasETag is called after a request on condition of etag was refused. It returns nil
// if the object has that ETag, so that the refusal was wrong. Otherwise it returns what
// to report for the request: the refusal, or a passing failure that makes it worth repeating.
func (b *Bucket) stillHasETag(ctx context.Context, key, etag string) error {
	if b.onAWS || etag == protocol.WrongRevision {
		return protocol.ErrRefused
	}
	current, err := b.etag(ctx, key)
	if fault := retry.FaultOf(err); fault.Effect != 0 {
		fault.Effect = retry.NotApplied
		return &fault
	}
	if err != nil || current != etag {
		return protocol.ErrRefused
	}
	return nil
}

// swap is an upload on condition of an ETag. It returns the new one.
func (b *Bucket) swap(ctx context.Context, u Upload) (etag string, err error) {
	err = b.onETag(ctx, u.Key, u.ifMatch, &b.quirks.bareOnPut, func(ifMatch string) (err error) {
		u.ifMatch = ifMatch
		etag, err = b.putChecked(ctx, u)
		return err
	})
	if errors.Is(err, errBareIgnored) {
		// The object was written, just after it was seen to have the right ETag.
		return "", &retry.Fault{Effect: retry.MaybeApplied, Err: fmt.Errorf("%w: on %s %w; upgrade the server, or lock with a DynamoDB table",
			lock.ErrUnsafeStore, text.Escape(b.url(u.Key)), err)}
	}
	return etag, err
}

// errNoConditionalDelete is a store's 501 for a delete with a condition.
var errNoConditionalDelete = errors.New("it does not implement conditional deletes")

// Delete removes the object with this ETag. Once the store is known to have no
// conditional deletes, the caller's read beforehand is the only check.
func (b *Bucket) Delete(ctx context.Context, key, etag string) error {
	if b.quirks.noConditionalDelete.Load() != nil && !b.Trusted() {
		return b.deleteOnce(ctx, key, nil)
	}
	refusals := 0
	err := b.onETag(ctx, key, etag, &b.quirks.bareOnDelete, func(ifMatch string) error {
		err := b.deleteOnce(ctx, key, &ifMatch)
		if errors.Is(err, protocol.ErrRefused) {
			refusals++
		}
		return err
	})
	quirk := refusesTrueDeletes
	switch {
	case errors.Is(err, errBareIgnored):
		b.quirks.noConditionalDelete.Store(&quirk)
		return nil // It is gone, just after it was seen to have the right ETag.
	case errors.Is(err, errNoConditionalDelete):
		quirk = lacksConditionalDeletes
	case errors.Is(err, protocol.ErrRefused) && (refusals > 1 || etag == unquoted(etag)):
		// The quoted and the bare ETag were both refused, which is right only if the object has changed meanwhile.
		if err := b.stillHasETag(ctx, key, etag); err != nil {
			return err
		}
	default:
		return err
	}
	b.quirks.noConditionalDelete.Store(&quirk)
	if b.Trusted() {
		return fmt.Errorf("%w: it %s, so it must not be declared trusted", lock.ErrUnsafeStore, quirk)
	}
	// The caller reads again before it repeats the delete, now without the condition.
	return &retry.Fault{Effect: retry.NotApplied, Err: fmt.Errorf("%s was not deleted: the store %s", text.Escape(b.url(key)), quirk)}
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
