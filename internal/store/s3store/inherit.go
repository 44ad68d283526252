package s3store

import (
	"cmp"
	"context"
	"errors"
	"log/slog"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"

	"github.com/statelock/statelock/internal/retry"
	"github.com/statelock/statelock/internal/state"
	"github.com/statelock/statelock/lock"
)

// An encryption is how the store encrypts an object with a key that the store has. The zero
// value asks for nothing, which leaves it to the bucket's default.
type encryption struct {
	algorithm types.ServerSideEncryption
	kmsKeyID  *string
	bucketKey *bool
}

// An inheritance is what an upload takes over from an earlier object.
type inheritance struct {
	encryption encryption
	tags       map[string]string
	// logger is told when the tags cannot be kept.
	logger *slog.Logger
}

// Inherit implements state.Inheritor. It fails if the encryption cannot be read, and only
// warns if the tags cannot.
func (s States) Inherit(ctx context.Context, key, fallbackVersion string, logger *slog.Logger) (state.Objects, error) {
	b, source := s.bucket, Version{Key: key}
	current, err := b.describe(ctx, source)
	if err != nil {
		return nil, err
	}
	var fallback Download
	if fallbackVersion != "" && current.encryption == (encryption{}) {
		if fallback, err = b.describe(ctx, Version{Key: key, ID: fallbackVersion}); err != nil {
			return nil, err
		}
	}
	s.inherited = inheritance{encryption: cmp.Or(current.encryption, fallback.encryption), logger: logger}
	if current.ETag == "" {
		source.ID, current = fallbackVersion, fallback
	}
	if len(b.opts.StateTags) > 0 || current.ETag == "" {
		return s, nil
	}
	// AWS tells the number of tags only to those who may read them.
	if s.inherited.tags, err = b.tags(ctx, source); err != nil && (current.tagCount > 0 || b.onAWS && errors.Is(err, lock.ErrAccessDenied)) {
		logger.WarnContext(ctx, "the state's tags cannot be read, so any that it has are not kept", "error", err)
	}
	return s, context.Cause(ctx)
}

// describe returns what the headers say of an object or of one version, or a zero Download if
// there is none. It uses a GET, because the answer to a HEAD gives no reason for a failure.
func (b *Bucket) describe(ctx context.Context, v Version) (found Download, err error) {
	err = retry.Run(ctx, b.opts.Retry, func() error {
		ctx, cancel := context.WithTimeout(ctx, stallTimeout)
		defer cancel()
		return b.versionRequest(v).get(ctx, v.Key, func(object Download) error { found = object; return nil })
	})
	return found, err
}

func (b *Bucket) encryptionOf(object *s3.GetObjectOutput) encryption {
	// AWS encrypts every object at least so. Asking for it would override a bucket's default KMS key.
	if b.onAWS && object.ServerSideEncryption == types.ServerSideEncryptionAes256 {
		return encryption{}
	}
	return encryption{object.ServerSideEncryption, object.SSEKMSKeyId, object.BucketKeyEnabled}
}

func (b *Bucket) tags(ctx context.Context, v Version) (map[string]string, error) {
	action, in := "s3:GetObjectTagging", &s3.GetObjectTaggingInput{Bucket: &b.opts.Bucket, Key: &v.Key}
	if v.ID != "" {
		action, in.VersionId = "s3:GetObjectVersionTagging", &v.ID
	}
	out, err := retry.Do(ctx, b.opts.Retry, func() (*s3.GetObjectTaggingOutput, error) {
		return send(ctx, b, action, v.Key, b.client.GetObjectTagging, in)
	})
	if err != nil {
		return nil, err
	}
	tags := map[string]string{}
	for _, tag := range out.TagSet {
		tags[aws.ToString(tag.Key)] = aws.ToString(tag.Value)
	}
	return tags, nil
}

// put uploads with what was inherited. A caller who may not write tags still gets the state
// stored. The encryption is never given up in that way.
func (i inheritance) put(ctx context.Context, b *Bucket, u Upload) (string, error) {
	u.encryption = i.encryption
	if len(i.tags) == 0 {
		return b.Put(ctx, u)
	}
	tagged := u
	tagged.Tags = i.tags
	etag, denial := b.Put(ctx, tagged)
	if !errors.Is(denial, lock.ErrAccessDenied) || retry.Transient(denial) {
		return etag, denial
	}
	etag, err := b.Put(ctx, u)
	if err == nil {
		i.logger.WarnContext(ctx, "the state was stored without its tags, which need s3:PutObjectTagging", "state", b.url(u.Key))
	}
	return etag, err
}
