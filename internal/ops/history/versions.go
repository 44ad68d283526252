package history

import (
	"context"
	"iter"

	"github.com/statelock/statelock/internal/store/s3store"
)

// requests is how many versions are read, or keys pruned, at once.
const requests = 48

// A Bucket is the part of an [s3store.Bucket] that deals in versions.
type Bucket interface {
	s3store.VersionReader
	VersionPages(ctx context.Context, prefix string) iter.Seq2[[]s3store.Version, error]
	NewestVersionPages(ctx context.Context, prefix string) iter.Seq2[[]s3store.Version, error]
	Remove(ctx context.Context, v s3store.Version) (marker bool, err error)
}

// A versionList is one key's versions and delete markers, newest first. It lists them
// only as far as it is asked to, and must be closed.
type versionList struct {
	key    string
	listed []s3store.Version
	// complete is set once nothing more will be listed, and err if that is because of a failure.
	complete bool
	err      error

	nextPage func() ([]s3store.Version, error, bool)
	close    func()
}

func listVersions(ctx context.Context, b s3store.VersionReader, key string) *versionList {
	l := &versionList{key: key}
	l.nextPage, l.close = iter.Pull2(b.KeyVersionPages(ctx, key))
	return l
}

// has reports whether there is an entry at index i, and lists as far as that.
func (l *versionList) has(i int) bool {
	for i >= len(l.listed) && !l.complete {
		page, err, more := l.nextPage()
		l.complete, l.err = !more || err != nil, err
		for _, v := range page {
			if v.Key != l.key {
				l.complete = true // A key sorts ahead of all that start with it.
				break
			}
			l.listed = append(l.listed, v)
		}
	}
	return i < len(l.listed)
}
