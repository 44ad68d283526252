package s3store

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"regexp"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/statelock/statelock/internal/retry"
	"github.com/statelock/statelock/internal/store/awscall"
	"github.com/statelock/statelock/lock"
)

// NullVersion is the ID of a version that was written while versioning was off or suspended.
// Unlike any other ID it is reused: the next such write of the key replaces that version.
const NullVersion = "null"

var (
	// ErrNoVersion means that a version does not exist, or no longer does.
	ErrNoVersion = errors.New("there is no such version")
	// ErrArchived means that a version is in a storage class, such as Glacier, from which it cannot be read at once.
	ErrArchived = errors.New("the version is archived")
	// ErrRetained is Object Lock's refusal to delete a version.
	ErrRetained = errors.New("the version is under Object Lock")
)

// A Version is one version of an object, or a delete marker.
type Version struct {
	Key string
	// ID is empty to mean the object itself.
	ID     string
	Marker bool
	// Current is set if nothing newer had this key when it was listed.
	Current bool
	// Modified is by the store's clock. AWS gives whole seconds.
	Modified time.Time
	Size     int64
}

// A VersionReader lists and reads the versions of one key, as a [Bucket] does.
type VersionReader interface {
	KeyVersionPages(ctx context.Context, key string) iter.Seq2[[]Version, error]
	ReadVersion(ctx context.Context, v Version, limit int64) ([]byte, error)
}

// ReadVersion returns at most limit bytes of a listed version. It repeats a request that fails in passing.
func (b *Bucket) ReadVersion(ctx context.Context, v Version, limit int64) ([]byte, error) {
	return retry.Do(ctx, b.opts.Retry, func() ([]byte, error) {
		ctx, alive, stop := untilStalled(ctx, stallTimeout)
		defer stop()
		var body *bytes.Buffer
		err := b.versionRequest(v).get(ctx, v.Key, func(object Download) error {
			body = bytes.NewBuffer(make([]byte, 0, max(0, min(object.Size, limit))+bytes.MinRead))
			_, err := body.ReadFrom(io.LimitReader(progress{object.Body, alive}, limit))
			return err
		})
		switch {
		case err != nil:
			return nil, err
		case body == nil:
			return nil, ErrNoVersion
		}
		return body.Bytes(), nil
	})
}

func (b *Bucket) versionRequest(v Version) *request {
	call := b.readRequest(v.Key)
	if v.ID != "" {
		call.Action, call.versionID = "s3:GetObjectVersion", &v.ID
	}
	return call
}

// KeptVersion returns the ID of the current version of the object at key, if the bucket is
// known to keep that version once it is replaced. Otherwise it returns "".
func (b *Bucket) KeptVersion(ctx context.Context, key string) string {
	current, _ := b.describe(ctx, Version{Key: key})
	if id := cmp.Or(current.versionID, NullVersion); id != NullVersion {
		return id
	}
	if status, _ := b.Versioning(ctx); status == VersioningEnabled && current.ETag != "" {
		return NullVersion
	}
	return ""
}

// Object Lock's refusal has no code of its own. AWS calls it a denial, and MinIO a bad request.
var retained = regexp.MustCompile(`(?i)by object lock|WORM protected`)

// Remove deletes an object or one version of it, with no condition. Removing a key's
// current version makes the one before it current. It reports whether the store spoke
// of a delete marker.
func (b *Bucket) Remove(ctx context.Context, v Version) (marker bool, err error) {
	action, in := "s3:DeleteObject", &s3.DeleteObjectInput{Bucket: &b.opts.Bucket, Key: &v.Key}
	if v.ID != "" {
		action, in.VersionId = "s3:DeleteObjectVersion", &v.ID
	}
	out, err := send(ctx, b, action, v.Key, b.client.DeleteObject, in)
	switch {
	case retained.MatchString(awscall.Message(err)):
		return false, ErrRetained
	case awscall.Code(err) == "NoSuchVersion":
		return false, nil
	case errors.Is(err, lock.ErrAccessDenied) && v.ID != "" && !b.onAWS:
		return false, fmt.Errorf("%w (MinIO also wants s3:DeleteObject)", err)
	}
	return err == nil && aws.ToBool(out.DeleteMarker), err
}
