package history_test

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/statelock/statelock/internal/store/s3store"
)

const (
	key      = "app.tfstate"
	lockfile = key + s3store.LockSuffix
)

var epoch = time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC)

// A model is a bucket in memory that keeps versions as S3's documentation says, with times in whole seconds.
type model struct {
	// keys has each key's entries, newest first.
	keys      map[string][]entry
	now       time.Time
	suspended bool
	pageSize  int
	lastID    int

	reads, pages atomic.Int64
	// before, if set, runs ahead of each request, and may fail it.
	before func() error
	// remove is how a delete is carried out.
	remove func(s3store.Version) error
}

type entry struct {
	s3store.Version
	body               string
	retained, archived bool
}

func newModel() *model {
	m := &model{keys: map[string][]entry{}, now: epoch, pageSize: 1000, before: func() error { return nil }}
	m.remove = m.erase
	return m
}

func (m *model) wait(seconds int) { m.now = m.now.Add(time.Duration(seconds) * time.Second) }

// put stores a version, or a delete marker for the empty body, and returns its ID.
func (m *model) put(key, body string) string {
	m.lastID++
	id := fmt.Sprint("v", m.lastID)
	if m.suspended {
		id = s3store.NullVersion
		m.keys[key] = slices.DeleteFunc(m.keys[key], func(e entry) bool { return e.ID == id })
	}
	v := s3store.Version{Key: key, ID: id, Marker: body == "", Modified: m.now, Size: int64(len(body))}
	m.keys[key] = slices.Insert(m.keys[key], 0, entry{Version: v, body: body})
	return id
}

// current returns what a client reads at key.
func (m *model) current(key string) string {
	if len(m.keys[key]) == 0 {
		return ""
	}
	return m.keys[key][0].body
}

func (m *model) erase(v s3store.Version) error {
	i := slices.IndexFunc(m.keys[v.Key], func(e entry) bool { return e.ID == v.ID })
	switch {
	case i < 0:
	case m.keys[v.Key][i].retained:
		return s3store.ErrRetained
	default:
		m.keys[v.Key] = slices.Delete(m.keys[v.Key], i, i+1)
	}
	return nil
}

// VersionPages goes on from the last entry of the page before. If that is gone, it skips
// the rest of its key, which is the worst that a store could do to a pruning.
func (m *model) VersionPages(_ context.Context, prefix string) iter.Seq2[[]s3store.Version, error] {
	return func(yield func([]s3store.Version, error) bool) {
		for last := (s3store.Version{}); ; {
			if err := m.before(); err != nil {
				yield(nil, err)
				return
			}
			m.pages.Add(1)
			var page []s3store.Version
			for _, key := range slices.Sorted(maps.Keys(m.keys)) {
				past := key > last.Key
				for i, e := range m.keys[key] {
					if e.Current = i == 0; past && strings.HasPrefix(key, prefix) && len(page) <= m.pageSize {
						page = append(page, e.Version)
					}
					past = past || key == last.Key && e.ID == last.ID
				}
			}
			if len(page) <= m.pageSize {
				yield(page, nil)
				return
			}
			if last = page[m.pageSize-1]; !yield(page[:m.pageSize], nil) {
				return
			}
		}
	}
}

func (m *model) KeyVersionPages(ctx context.Context, key string) iter.Seq2[[]s3store.Version, error] {
	return m.VersionPages(ctx, key)
}

func (m *model) NewestVersionPages(ctx context.Context, prefix string) iter.Seq2[[]s3store.Version, error] {
	return m.VersionPages(ctx, prefix)
}

func (m *model) ReadVersion(_ context.Context, v s3store.Version, limit int64) ([]byte, error) {
	if err := m.before(); err != nil {
		return nil, err
	}
	m.reads.Add(1)
	switch i := slices.IndexFunc(m.keys[v.Key], func(e entry) bool { return e.ID == v.ID }); {
	case i < 0:
		return nil, s3store.ErrNoVersion
	case m.keys[v.Key][i].Marker:
		return nil, errors.New("a delete marker cannot be read")
	case m.keys[v.Key][i].archived:
		return nil, s3store.ErrArchived
	default:
		body := m.keys[v.Key][i].body
		return []byte(body[:min(int64(len(body)), limit)]), nil
	}
}

func (m *model) Remove(_ context.Context, v s3store.Version) (bool, error) {
	if err := m.before(); err != nil {
		return false, err
	}
	return v.Marker, m.remove(v)
}

func lockOf(id, operation string) string {
	return fmt.Sprintf(`{"ID":%q,"Operation":%q,"Who":"someone","Created":"2026-01-01T00:00:00Z"}`, id, operation)
}

func stateOf(lineage string, serial int, resources string) string {
	return fmt.Sprintf(`{"version":4,"serial":%d,"lineage":%q,"resources":[%s]}`, serial, lineage, resources)
}
