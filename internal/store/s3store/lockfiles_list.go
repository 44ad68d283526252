package s3store

import (
	"context"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/statelock/statelock/internal/protocol"
	"github.com/statelock/statelock/internal/retry"
)

const (
	// readers is how many lockfiles a listing reads at once. More would delay the next page.
	readers = 48
	// backlog is how many keys the paging may be ahead of the readers.
	backlog           = 10_000
	listedReadTimeout = 10 * time.Second
)

// List implements protocol.Store. It reads lockfiles while the paging goes on.
func (l lockfiles) List(ctx context.Context, prefix string, scanned protocol.Scanned) (map[string]protocol.Object, error) {
	var (
		mu    sync.Mutex
		found = map[string]protocol.Object{}
		keys  = make(chan string, backlog)
	)
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		defer close(keys)
		return l.findKeys(ctx, prefix, scanned, keys)
	})
	// A goroutine for each key would spend as long growing its stack as signing its request.
	for range readers {
		group.Go(func() error {
			for key := range keys {
				object, err := l.readListed(ctx, key)
				if err != nil {
					return err
				}
				if object.Exists() {
					mu.Lock()
					found[key] = object
					mu.Unlock()
				}
			}
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	return found, nil
}

func (l lockfiles) findKeys(ctx context.Context, prefix string, scanned protocol.Scanned, keys chan<- string) error {
	var filter listingFilter
	for page, err := range l.bucket.Pages(ctx, prefix, filter.install) {
		if err != nil {
			return err
		}
		var copies []string
		for _, object := range page {
			if _, _, isCopy := ParseCopyKey(object.Key); isCopy {
				copies = append(copies, object.Key)
			}
			if key, ok := strings.CutSuffix(object.Key, LockSuffix); ok && key != "" && strings.HasPrefix(key, prefix) {
				select {
				case keys <- key:
				case <-ctx.Done():
					return context.Cause(ctx)
				}
			}
		}
		scanned(len(page)+filter.dropped, copies)
	}
	return nil
}

func (l lockfiles) readListed(ctx context.Context, key string) (protocol.Object, error) {
	if ctx.Err() != nil {
		return protocol.Object{}, context.Cause(ctx)
	}
	return retry.Do(ctx, l.bucket.Retry(), func() (protocol.Object, error) {
		ctx, cancel := context.WithTimeout(ctx, listedReadTimeout)
		defer cancel()
		return l.Read(ctx, key)
	})
}
