package s3store

import (
	"context"
	"errors"
	"regexp"
	"slices"
)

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
