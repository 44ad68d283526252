package history_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/statelock/statelock/internal/ops/history"
	"github.com/statelock/statelock/internal/store/s3store"
	"github.com/statelock/statelock/internal/testbed"
)

// read returns each row as its ID, outcome and versions. A question mark stands for a doubt.
func read(t *testing.T, m *model, q history.Query) (rows []string, more bool) {
	t.Helper()
	log, err := history.Read(t.Context(), m, key, q)
	testbed.Must(t, err)
	testbed.Must(t, log.NotesErr)
	for _, r := range log.Rows {
		row := r.Holder.ID + ":" + string(r.Outcome)
		if r.Gap {
			row += "?"
		}
		for _, w := range r.Writes {
			row += " " + w.ID
			for _, other := range w.OtherHolders {
				row += "?" + other.ID
			}
		}
		rows = append(rows, row)
	}
	return rows, log.More
}

func wantRows(t *testing.T, m *model, q history.Query, want ...string) {
	t.Helper()
	got, _ := read(t, m, q)
	testbed.Equal(t, "the history", strings.Join(got, ", "), strings.Join(want, ", "))
}

func noteOn(id string) string {
	return `{"Format":1,"Reason":"why","Locks":[` + lockOf(id, "apply") + `]}`
}

// randomPast plays holds of every kind, a second apart, and returns their rows and when each ended.
func randomPast(m *model, random *rand.Rand) (rows []string, ends []time.Time) {
	put := func(key, body string) string { m.wait(1); return m.put(key, body) }
	holds := 1 + random.IntN(12)
	for i := range holds {
		id, writes := fmt.Sprint("h", i), ""
		put(lockfile, lockOf(id, "apply"))
		for range random.IntN(8) {
			if random.IntN(4) == 0 {
				writes = " " + put(key, "state") + writes
			}
			put(lockfile, lockOf(id, "apply"))
		}
		outcome := []history.Outcome{history.Released, history.Broken, history.TakenOver}[random.IntN(3)]
		if outcome == history.TakenOver && i == holds-1 {
			outcome = history.Held
		}
		rows, ends = append(rows, id+":"+string(outcome)+writes), append(ends, m.now.Add(time.Second))
		if outcome == history.TakenOver || outcome == history.Held {
			continue
		}
		put(lockfile, "")
		if outcome == history.Broken {
			m.put(key+s3store.NoteSuffix, noteOn(id))
		}
		if random.IntN(4) == 0 {
			rows, ends = append(rows, ":no_lockfile "+put(key, "state")), append(ends, m.now)
		}
	}
	slices.Reverse(rows)
	slices.Reverse(ends)
	return rows, ends
}

func TestAnyPastIsReadBackWholeOrCutWhereAsked(t *testing.T) {
	t.Parallel()
	for seed := range uint64(500) {
		m, random := newModel(), rand.New(rand.NewPCG(seed, 0))
		m.pageSize = 1 + random.IntN(30)
		want, ends := randomPast(m, random)
		cut := 1 + random.IntN(len(want))
		for q, rows := range map[history.Query]int{{}: len(want), {Limit: cut}: cut, {Since: ends[cut-1]}: cut, {Since: epoch, Limit: cut}: cut} {
			if got, more := read(t, m, q); !slices.Equal(got, want[:rows]) || more != (rows < len(want)) {
				t.Fatalf("seed %d, %+v:\n got %q, more: %t\nwant %q of %d", seed, q, got, more, want[:rows], len(want))
			}
		}
	}
}

func TestRenewalsAndOlderHoldsAreNotRead(t *testing.T) {
	t.Parallel()
	m := newModel()
	for i := range 1000 {
		m.put(lockfile, lockOf(fmt.Sprint(i), "apply"))
		m.put(lockfile, "")
		m.wait(1)
	}
	for _, id := range []string{"dead", "successor"} {
		for range 1000 {
			m.wait(1)
			m.put(lockfile, lockOf(id, "apply"))
		}
	}
	m.pageSize = 300
	wantRows(t, m, history.Query{Limit: 3}, "successor:held", "dead:taken_over", "999:released")
	if reads, pages := m.reads.Load(), m.pages.Load(); reads > 25 || pages > 9 {
		t.Errorf("%d versions were read, from %d pages", reads, pages)
	}
}

func TestAWriteInASecondThatHoldsShareIsInDoubt(t *testing.T) {
	t.Parallel()
	m := newModel()
	m.put(lockfile, lockOf("plan", "OperationTypePlan"))
	m.wait(5)
	m.put(lockfile, "")
	m.put(lockfile, lockOf("first", "OperationTypeApply"))
	early := m.put(key, "state")
	m.wait(5)
	shared := m.put(key, "state")
	m.put(lockfile, "")
	m.put(lockfile, lockOf("second", "OperationTypeApply"))
	m.wait(5)
	own := m.put(key, "state")
	m.put(lockfile, "")

	want := []string{"second:released " + own, "first:released " + shared + "?second " + early + "?plan", "plan:released"}
	for limit := 1; limit <= len(want); limit++ {
		wantRows(t, m, history.Query{Limit: limit}, want[:limit]...)
	}
}

func TestAWriteWhoseLockfileMayBeGoneIsInDoubt(t *testing.T) {
	t.Parallel()
	m := newModel()
	hold := func(id string) (lock, write string) {
		lock = m.put(lockfile, lockOf(id, "apply"))
		m.wait(1)
		write = m.put(key, "state")
		m.wait(1)
		m.put(lockfile, "")
		m.wait(1)
		return lock, write
	}
	_, pruned := hold("pruned")
	prune(t, m, m.now)
	_, kept := hold("kept")
	unlocked := m.put(key, "state")
	m.wait(1)
	hold("next")
	lock, expired := hold("expired")
	testbed.Must(t, m.erase(s3store.Version{Key: lockfile, ID: lock})) // As a lifecycle rule does.

	rows, _ := read(t, m, history.Query{})
	testbed.Equal(t, "the history", fmt.Sprint(slices.Delete(rows, 1, 2)),
		fmt.Sprint([]string{":no_lockfile? " + expired, ":no_lockfile " + unlocked, "kept:released " + kept, ":no_lockfile? " + pruned}))
}

func TestANoteIsAboutOneHoldEvenIfItsIDIsReusedOrItIsStoredTwice(t *testing.T) {
	t.Parallel()
	m := newModel()
	for i := range 3 {
		m.put(lockfile, lockOf("same", "apply"))
		m.put(lockfile, "")
		if i == 1 {
			for _, note := range []string{noteOn("same"), noteOn("same"), "damaged", noteOn("table"), noteOn("table")} {
				m.put(key+s3store.NoteSuffix, note)
			}
		}
		m.wait(1)
	}
	wantRows(t, m, history.Query{}, "same:released", "same:broken", "same:released", "table:broken")
}

func TestAHoldThatEndedWhileVersioningWasSuspendedIsNotBlamedForLaterWrites(t *testing.T) {
	t.Parallel()
	m := newModel()
	put := func(key, body string) string { m.wait(1); return m.put(key, body) }
	put(lockfile, lockOf("first", "apply"))
	own := put(key, "state")
	m.suspended = true
	put(lockfile, "")
	put(lockfile, lockOf("forgotten", "apply"))
	put(key, "state")
	put(lockfile, "")
	wantRows(t, m, history.Query{}, ":no_lockfile? null", "first:released? "+own)

	put(lockfile, lockOf("last", "apply"))
	wantRows(t, m, history.Query{}, "last:held", ":no_lockfile? null", "first:released? "+own)
	put(key, "state")
	wantRows(t, m, history.Query{}, "last:held null", "first:released? "+own)
}

func TestAHoldThatWasBrokenWhileVersioningWasSuspendedHasOneRow(t *testing.T) {
	t.Parallel()
	m := newModel()
	m.put(lockfile, lockOf("first", "apply"))
	m.wait(1)
	m.suspended = true
	m.put(lockfile, "")
	m.put(key+s3store.NoteSuffix, noteOn("first"))
	m.wait(1)
	m.put(lockfile, lockOf("last", "apply"))
	wantRows(t, m, history.Query{}, "last:held", "first:broken?")
}
