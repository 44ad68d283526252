package history

import (
	"context"
	"iter"
	"strings"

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

// A Scope is a set of states in one bucket.
type Scope struct {
	// Prefixes cover every key in the scope, and do not overlap.
	Prefixes []string
	// Contains tells the scope's keys from others under the prefixes.
	Contains func(key string) bool
	// Only is the key, if the scope is a single state.
	Only string
}

// stateOf returns the state that a lockfile, a queue or a note belongs to, and "" for any other key.
func stateOf(key string) string {
	for _, suffix := range []string{s3store.LockSuffix, s3store.QueueSuffix, s3store.NoteSuffix} {
		if state, ok := strings.CutSuffix(key, suffix); ok {
			return state
		}
	}
	return ""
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

// find lists as far as the version with this ID, and returns its index. If the listing
// ends or fails first, it returns the number of entries and false.
func (l *versionList) find(id string) (i int, found bool) {
	for l.has(i) && l.listed[i].ID != id {
		i++
	}
	return i, i < len(l.listed)
}
