package s3store

import (
	"context"
	"fmt"
	"iter"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"

	"github.com/statelock/statelock/internal/retry"
	"github.com/statelock/statelock/internal/store/awscall"
)

const pageTimeout = 30 * time.Second

// impossibleName is MinIO's answer to a prefix with "./" or "//", which no object there can have.
var impossibleName = []string{"XMinioInvalidResourceName", "XMinioInvalidObjectName"}

// A Summary is what a listing says of an object.
type Summary struct {
	Key  string
	ETag string
	Size int64
}

// Pages yields the objects under prefix, a page at a time and in no promised order, and
// stops after an error. The options apply to each request.
func (b *Bucket) Pages(ctx context.Context, prefix string, options ...func(*s3.Options)) iter.Seq2[[]Summary, error] {
	return func(yield func([]Summary, error) bool) {
		in := b.listInput(prefix)
		for {
			out, err := retry.Do(ctx, b.opts.Retry, func() (*s3.ListObjectsV2Output, error) { return b.page(ctx, in, options...) })
			if err != nil {
				yield(nil, err)
				return
			}
			page, err := summarize(out)
			page = slices.DeleteFunc(page, func(object Summary) bool { return !strings.HasPrefix(object.Key, prefix) })
			if !yield(page, err) || err != nil || !aws.ToBool(out.IsTruncated) {
				return
			}
			if next := aws.ToString(out.NextContinuationToken); next == "" || next == aws.ToString(in.ContinuationToken) {
				yield(nil, fmt.Errorf("the listing of bucket %q broke off with no way to continue it", b.opts.Bucket))
				return
			}
			in.ContinuationToken = out.NextContinuationToken
		}
	}
}

// TryList asks once for the objects under prefix, which shows that the bucket exists and may be listed.
func (b *Bucket) TryList(ctx context.Context, prefix string) error {
	ctx, cancel := context.WithTimeout(ctx, manageTimeout)
	defer cancel()
	_, err := b.page(ctx, b.listInput(prefix))
	return err
}

func (b *Bucket) listInput(prefix string) *s3.ListObjectsV2Input {
	// Keys are asked for URL-encoded, since XML cannot carry every character.
	return &s3.ListObjectsV2Input{Bucket: &b.opts.Bucket, Prefix: new(b.listablePrefix(prefix)), EncodingType: types.EncodingTypeUrl}
}

func (b *Bucket) page(ctx context.Context, in *s3.ListObjectsV2Input, options ...func(*s3.Options)) (*s3.ListObjectsV2Output, error) {
	ctx, cancel := context.WithTimeout(ctx, pageTimeout)
	defer cancel()
	call := b.request("s3:ListBucket", "")
	out, err := b.client.ListObjectsV2(ctx, in, append([]func(*s3.Options){call.Options}, options...)...)
	if err != nil && slices.Contains(impossibleName, awscall.Code(err)) {
		return &s3.ListObjectsV2Output{}, nil
	} else if err != nil {
		return nil, call.Classify(err)
	}
	if out.Name == nil && out.IsTruncated == nil {
		return nil, call.WrongServer()
	}
	return out, nil
}

func summarize(out *s3.ListObjectsV2Output) ([]Summary, error) {
	page := make([]Summary, len(out.Contents))
	for i, object := range out.Contents {
		key := aws.ToString(object.Key)
		if out.EncodingType == types.EncodingTypeUrl {
			var err error
			if key, err = url.QueryUnescape(key); err != nil {
				return nil, fmt.Errorf("the listing has a badly encoded key: %w", err)
			}
		}
		page[i] = Summary{Key: key, ETag: aws.ToString(object.ETag), Size: aws.ToInt64(object.Size)}
	}
	return page, nil
}
