package target

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"net/url"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/agext/levenshtein"

	"github.com/statelock/statelock/internal/engine"
	"github.com/statelock/statelock/internal/record"
	"github.com/statelock/statelock/internal/store/s3store"
	"github.com/statelock/statelock/lock"
)

const (
	// hintTimeout bounds all the requests for a hint, which no answer depends on.
	hintTimeout = 5 * time.Second
	// maxPages bounds the search for near keys, whatever the size of the bucket.
	maxPages = 8
	// fullPage is the size of a page that may have more behind it.
	fullPage = 1000

	maxSuggestions = 3
	maxTypos       = 2
)

// A Presence says whether a free lock has a state behind it.
type Presence struct {
	// Exists is nil if the store would not say.
	Exists *bool
	// NoBucket is set if the state is missing because its bucket is.
	NoBucket bool
	// Near has the keys that may have been meant in place of a missing state, best first.
	Near []NearKey
}

// Missing reports whether there is known to be no state.
func (p Presence) Missing() bool { return p.Exists != nil && !*p.Exists }

// A NearKey is the key of a state or a lock that resembles the target's.
type NearKey struct {
	Key         string
	HasLockfile bool

	distance int
}

// FindState looks for the target's state in one request and, if there is none, for
// keys near it. A failure only leaves the result with less to say.
func (t *Target) FindState(ctx context.Context, s *engine.Backend) Presence {
	ctx, cancel := context.WithTimeout(ctx, hintTimeout)
	defer cancel()
	etag, err := s.Objects().ETag(ctx, strings.TrimSuffix(t.Key, record.JoinedSuffix))
	if err != nil {
		return Presence{}
	}
	p := Presence{Exists: new(etag != "")}
	if p.Missing() {
		p.Near, err = nearKeys(t.Key, t.Layout().WorkspacesPrefix(), func(prefix string) ([]s3store.Summary, error) {
			return firstPage(ctx, s, prefix)
		})
		p.NoBucket = errors.Is(err, lock.ErrNoBucket)
	}
	return p
}

// EmptyScope reports whether the target's Scope is known to have no object. It reads one
// page for each of the scope's prefixes, and a whole bucket is never called empty.
func (t *Target) EmptyScope(ctx context.Context, s *engine.Backend) bool {
	if t.Key == "" && t.Prefix == "" {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, hintTimeout)
	defer cancel()
	scope := t.Scope()
	inScope := func(object s3store.Summary) bool { return scope.Contains(object.Key) }
	for _, prefix := range scope.Prefixes {
		if page, err := firstPage(ctx, s, prefix); err != nil || len(page) >= fullPage || slices.ContainsFunc(page, inScope) {
			return false
		}
	}
	return true
}

func firstPage(ctx context.Context, s *engine.Backend, prefix string) ([]s3store.Summary, error) {
	for page, err := range s.Bucket().Pages(ctx, prefix) {
		return page, err
	}
	return nil, nil
}

// nearKeys searches at most maxPages pages, and returns what it found before any error.
//
// The first page covers a small bucket. In a large one, it goes down the key's folders until
// one page covers a folder. The last page is for a workspace that was left out.
func nearKeys(key, workspacesPrefix string, firstPage func(prefix string) ([]s3store.Summary, error)) ([]NearKey, error) {
	found, typed := map[string]NearKey{}, foldKey(key)
	var err error
	overflows := func(prefix string) bool {
		var page []s3store.Summary
		page, err = firstPage(prefix)
		for _, object := range page {
			other, isLockfile := strings.CutSuffix(object.Key, s3store.LockSuffix)
			if s3store.IsCompanion(other) || other == key || strings.HasSuffix(other, "/") || strings.HasSuffix(other, record.JoinedSuffix) {
				continue
			}
			if distance, near := keyDistance(typed, foldKey(other)); near {
				found[other] = NearKey{Key: other, HasLockfile: isLockfile || found[other].HasLockfile, distance: distance}
			}
		}
		return len(page) >= fullPage
	}
	parts, depth := strings.SplitAfterN(key, "/", maxPages-1), 0
	for depth < len(parts) && overflows(strings.Join(parts[:depth], "")) {
		depth++
	}
	if depth > 0 && err == nil && len(found) == 0 && workspacesPrefix != "" {
		overflows(workspacesPrefix)
	}
	return nearest(slices.Collect(maps.Values(found))), err
}

// nearest returns the best few. Of equally near keys, a locked one is more likely sought.
func nearest(keys []NearKey) []NearKey {
	unlocked := func(k NearKey) int {
		if k.HasLockfile {
			return 0
		}
		return 1
	}
	slices.SortFunc(keys, func(a, b NearKey) int {
		return cmp.Or(cmp.Compare(a.distance, b.distance), cmp.Compare(unlocked(a), unlocked(b)), strings.Compare(a.Key, b.Key))
	})
	keys = slices.DeleteFunc(slices.Clone(keys), func(k NearKey) bool { return k.distance > keys[0].distance && !k.HasLockfile })
	return keys[:min(len(keys), maxSuggestions)]
}

// foldKey removes the differences of case, URL encoding and invisible characters.
func foldKey(key string) string {
	if decoded, err := url.PathUnescape(key); err == nil {
		key = decoded
	}
	return strings.ToLower(visibleKey(key))
}

// keyDistance counts the typos between two keys. A part too many or too few at one
// end, such as a workspace or an extension, is near too, but less so than any typos.
func keyDistance(a, b string) (distance int, near bool) {
	if len(a) > len(b) {
		a, b = b, a
	}
	// In a short key, one letter is the difference between two names.
	allowed := min(maxTypos, utf8.RuneCountInString(a)/4)
	if utf8.RuneCountInString(b)-utf8.RuneCountInString(a) <= allowed {
		if distance = levenshtein.Distance(a, b, nil); distance <= allowed {
			return distance, true
		}
	}
	rest, starts := strings.CutPrefix(b, a)
	return maxTypos + 1, starts && strings.IndexAny(rest, "/.-") == 0 || strings.HasSuffix(b, "/"+a)
}
