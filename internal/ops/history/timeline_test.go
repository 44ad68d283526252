package history_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/statelock/statelock/internal/ops/history"
	"github.com/statelock/statelock/internal/store/s3store"
	"github.com/statelock/statelock/internal/testbed"
)

func readAll(t *testing.T, m *model, q history.Query) (rows []string, more bool) {
	t.Helper()
	log, err := history.ReadAll(t.Context(), m, wholeBucket, q, func(int) {})
	testbed.Must(t, err)
	for _, r := range log.Rows {
		rows = append(rows, r.Key+":"+r.Holder.ID)
	}
	return rows, log.More
}

func TestATimelineHasTheNewestHoldsOfAllItsStates(t *testing.T) {
	t.Parallel()
	type hold struct {
		name  string
		ended time.Time
	}
	for seed := range uint64(100) {
		m, random := newModel(), rand.New(rand.NewPCG(seed, 0))
		var holds []*hold
		held := map[string]*hold{}
		for i := range 1 + random.IntN(200) {
			m.wait(1)
			state := fmt.Sprint("s", random.IntN(50))
			if h := held[state]; h != nil {
				m.put(state, "state")
				m.put(state+s3store.LockSuffix, "")
				h.ended, held[state] = m.now, nil
				continue
			}
			m.put(state+s3store.LockSuffix, lockOf(fmt.Sprint(i), "apply"))
			held[state] = &hold{name: fmt.Sprint(state, ":", i)}
			holds = slices.Insert(holds, 0, held[state])
		}
		since, limit := epoch.Add(time.Duration(random.IntN(200))*time.Second), 1+random.IntN(30)
		for _, q := range []history.Query{{}, {Limit: limit}, {Since: since}, {Since: since, Limit: limit}} {
			var want []string
			for _, h := range holds {
				if (h.ended.IsZero() || !h.ended.Before(q.Since)) && (q.Limit == 0 || len(want) < q.Limit) {
					want = append(want, h.name)
				}
			}
			if got, more := readAll(t, m, q); !slices.Equal(got, want) || more != (len(want) < len(holds)) {
				t.Fatalf("seed %d, %+v:\n got %q, more: %t\nwant %q of %d", seed, q, got, more, want, len(holds))
			}
		}
	}
}

func TestATimelineReadsNothingOfStatesThatWereIdle(t *testing.T) {
	t.Parallel()
	m := newModel()
	for i := range 300 {
		m.wait(1)
		m.put(fmt.Sprint(i, s3store.LockSuffix), lockOf("id", "apply"))
		m.put(fmt.Sprint(i, s3store.LockSuffix), "")
	}
	for _, q := range []history.Query{{Limit: 2}, {Since: m.now.Add(-time.Second)}} {
		m.reads.Store(0)
		rows, _ := readAll(t, m, q)
		testbed.Equal(t, "the rows", fmt.Sprint(rows), "[299:id 298:id]")
		if reads := m.reads.Load(); reads > 16 {
			t.Errorf("%+v: %d versions were read", q, reads)
		}
	}
}

func TestWhatIsKeptBesideAStateIsNoStateAndACopyIsNeverPruned(t *testing.T) {
	t.Parallel()
	m, copied, turn := newModel(), s3store.CopyKey(key, epoch, nil), key+".joined"+s3store.LockSuffix
	for _, other := range []string{copied, turn, key + s3store.QueueSuffix, "folder/"} {
		m.put(other, lockOf("other", "apply"))
		m.put(other, "")
	}
	m.put(lockfile, lockOf("own", "apply"))
	rows, _ := readAll(t, m, history.Query{})
	testbed.Equal(t, "the rows", fmt.Sprint(rows), "["+key+":own]")

	m.wait(1)
	only := history.Scope{Only: key, Contains: func(k string) bool { return k == key }}
	for _, in := range []history.Scope{wholeBucket, only} {
		objects, err := history.FindOld(t.Context(), m, in, m.now, func(int) {})
		testbed.Must(t, err)
		var old []string
		for _, o := range objects {
			old = append(old, o.State+" "+o.Key)
		}
		testbed.Equal(t, "what is old", fmt.Sprint(old), fmt.Sprint([]string{key + " " + turn, key + " " + key + s3store.QueueSuffix}))
	}
}

func TestAnArchivedLockfileStopsNeitherTheHistoryNorAPruning(t *testing.T) {
	t.Parallel()
	m := newModel()
	for _, id := range []string{"archived", "readable"} {
		m.put(lockfile, lockOf(id, id+id[:len(m.keys[lockfile])]))
		m.keys[lockfile][0].archived = id == "archived"
		m.put(lockfile, "")
		m.wait(1)
	}
	log, err := history.Read(t.Context(), m, key, history.Query{})
	testbed.Must(t, err)
	testbed.Equal(t, "the rows", fmt.Sprint(len(log.Rows), log.Rows[0].Archived, log.Rows[1].Archived, " ", log.Rows[0].Holder.ID), "2 false true readable")
	testbed.Equal(t, "the pruning", prune(t, m, m.now), history.Tally{Removed: 1, Kept: 3})
	testbed.Equal(t, "the lockfile", m.current(lockfile), "")
}

func TestRowsYieldsOnePastWhateverHappensMeanwhile(t *testing.T) {
	t.Parallel()
	m := newModel()
	hold := func(id int) {
		m.wait(1)
		m.put(lockfile, lockOf(fmt.Sprint(id), "apply"))
		m.put(lockfile, "")
	}
	for id := range 100 {
		hold(id)
	}
	next := 99
	for row, err := range history.Rows(t.Context(), m, key) {
		testbed.Must(t, err)
		testbed.Equal(t, "the holder", row.Holder.ID, fmt.Sprint(next))
		hold(1000 + next)
		next--
	}
	testbed.Equal(t, "the holds left", next, -1)
	testbed.Equal(t, "the versions read", m.reads.Load(), 100)
}
