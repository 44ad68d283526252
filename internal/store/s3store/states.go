package s3store

import (
	"context"
	"errors"
	"io"
	"iter"
	"time"

	"github.com/statelock/statelock/internal/state"
)

const (
	// stallTimeout ends a transfer that has stopped moving. One that moves may take
	// as long as its size needs.
	stallTimeout = 15 * time.Second
	// settleRate is how fast, in bytes a second, a store is taken to finish an upload
	// that has left this machine's hands.
	settleRate = 1 << 20
)

// States is the state.Objects of a Bucket.
type States struct {
	bucket    *Bucket
	inherited inheritance
}

// States returns the bucket as a store of states.
func (b *Bucket) States() States { return States{bucket: b} }

// Trusted implements state.Objects.
func (s States) Trusted() bool { return s.bucket.Trusted() }

// Get implements state.Objects.
func (s States) Get(ctx context.Context, key string, into func(size int64) (io.Writer, error)) (string, error) {
	ctx, alive, stop := untilStalled(ctx, stallTimeout)
	defer stop()
	var (
		etag    string
		refusal error
	)
	err := s.bucket.get(ctx, key, func(object Download) error {
		var w io.Writer
		if w, refusal = into(object.Size); refusal != nil {
			return nil
		}
		etag = object.ETag
		_, err := io.Copy(w, io.LimitReader(progress{object.Body, alive}, state.MaxSize+1))
		return err
	})
	if err = errors.Join(refusal, err); err != nil {
		return "", err
	}
	return etag, nil
}

// ETag implements state.Objects.
func (s States) ETag(ctx context.Context, key string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, stallTimeout)
	defer cancel()
	return s.bucket.etag(ctx, key)
}

// Checksum is ETag, and also returns the state's MD5 if that is known without a download.
func (s States) Checksum(ctx context.Context, key string) (etag, md5 string, err error) {
	ctx, cancel := context.WithTimeout(ctx, stallTimeout)
	defer cancel()
	// Ask without the customer's key first, since a bucket may also have states that are not under it.
	if etag, md5, err = s.bucket.head(ctx, key, customerKey{}); errors.Is(err, errNoReason) {
		etag, err = s.bucket.etag(ctx, key)
	}
	return etag, md5, err
}

// Pages is [Bucket.Pages].
func (s States) Pages(ctx context.Context, prefix string) iter.Seq2[[]Summary, error] {
	return s.bucket.Pages(ctx, prefix)
}

// Put implements state.Objects.
func (s States) Put(ctx context.Context, key string, data []byte, ifETag string) (string, error) {
	return s.put(ctx, onCondition(key, data, nil, ifETag))
}

// Overwrite implements state.Objects.
func (s States) Overwrite(ctx context.Context, key string, data []byte) (string, error) {
	return s.put(ctx, Upload{Key: key, Data: data})
}

func (s States) put(ctx context.Context, u Upload) (string, error) {
	ctx, alive, stop := untilStalled(ctx, stallTimeout+time.Duration(len(u.Data)/settleRate)*time.Second)
	defer stop()
	u.Tags, u.moving = s.bucket.opts.StateTags, alive
	return s.inherited.put(ctx, s.bucket, u)
}

// Delete implements state.Objects.
func (s States) Delete(ctx context.Context, key, etag string) error {
	ctx, cancel := context.WithTimeout(ctx, stallTimeout)
	defer cancel()
	return s.bucket.Delete(ctx, key, etag)
}

// untilStalled returns a context that ends when alive has not been called for patience.
func untilStalled(ctx context.Context, patience time.Duration) (_ context.Context, alive, stop func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	timer := time.AfterFunc(patience, func() { cancel(context.DeadlineExceeded) })
	return ctx, func() { timer.Reset(patience) }, func() { timer.Stop(); cancel(nil) }
}

// progress reports each read.
type progress struct {
	from  io.Reader
	alive func()
}

func (p progress) Read(buf []byte) (int, error) {
	p.alive()
	return p.from.Read(buf)
}
