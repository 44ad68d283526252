package history_test

import (
	"errors"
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

var wholeBucket = history.Scope{Prefixes: []string{""}, Contains: func(string) bool { return true }}

// prune takes one object at a time, so that a seed decides the order of all requests.
func prune(t *testing.T, m *model, cutoff time.Time) (sum history.Tally) {
	objects, err := history.FindOld(t.Context(), m, wholeBucket, cutoff, func(int) {})
	sum.Err = err
	for _, o := range objects {
		tally := history.Pruner{Bucket: m, Done: func(int) {}}.Prune(t.Context(), []history.Object{o})[0]
		sum = history.Tally{Removed: sum.Removed + tally.Removed, Retained: sum.Retained + tally.Retained, Kept: sum.Kept + tally.Kept, Err: errors.Join(sum.Err, tally.Err)}
	}
	return sum
}

// A trial is a pruning among clients, an operator, other prunings and a bad network.
type trial struct {
	*testing.T
	*model
	seed   uint64
	random *rand.Rand
	// late are the deletes that were sent, and have not landed yet.
	late    []s3store.Version
	nested  bool
	removed int
}

// oddState is a state whose key ends as a lockfile's does.
const oddState = "odd.tflock"

func (tr *trial) oneIn(n int) bool { return tr.random.IntN(n) == 0 }

// step is one act of anyone but the pruner.
func (tr *trial) step() {
	switch tr.random.IntN(13) {
	case 0, 1, 2:
		tr.put(lockfile, lockOf(fmt.Sprint(tr.lastID), "apply"))
		tr.keys[lockfile][0].retained = !tr.suspended && tr.seed%3 == 0 && tr.oneIn(4)
	case 3, 4, 5:
		tr.put(lockfile, "")
	case 6:
		tr.put([]string{key, oddState}[tr.random.IntN(2)], stateOf("a", tr.lastID, ""))
	case 7:
		tr.put(key+s3store.QueueSuffix, []string{"", fmt.Sprint(tr.lastID)}[tr.random.IntN(2)])
	case 8:
		tr.put(key+s3store.NoteSuffix, "{}")
	case 9:
		tr.suspended = tr.seed%2 == 0 && !tr.suspended
	case 10:
		// A lifecycle rule expires a version that is not current, which may cut a listing short.
		if entries := tr.keys[lockfile]; len(entries) > 1 {
			_ = tr.erase(entries[1+tr.random.IntN(len(entries)-1)].Version)
		}
	default:
		tr.wait(1)
	}
}

// land applies a delete, which must not change what any client reads.
func (tr *trial) land(v s3store.Version) error {
	if v.Key == key || v.Key == oddState {
		tr.Errorf("seed %d: a version of the state %s was deleted", tr.seed, v.Key)
	}
	before := tr.current(v.Key)
	err := tr.erase(v)
	if after := tr.current(v.Key); after != before && (after != "" || !strings.HasSuffix(v.Key, s3store.NoteSuffix)) {
		tr.Errorf("seed %d: deleting %+v turned %q into %q", tr.seed, v, before, after)
	}
	tr.removed++
	return err
}

func (tr *trial) betweenRequests() error {
	for tr.oneIn(3) {
		tr.step()
	}
	if len(tr.late) > 0 && tr.oneIn(10) {
		_ = tr.land(tr.late[0])
		tr.late = tr.late[1:]
	}
	if !tr.nested && tr.oneIn(40) {
		tr.nested = true
		prune(tr.T, tr.model, tr.now.Add(time.Second))
		tr.nested = false
	}
	if tr.oneIn(60) {
		return errors.New("killed")
	}
	return nil
}

func (tr *trial) sendDelete(v s3store.Version) error {
	if tr.oneIn(30) {
		tr.late = append(tr.late, v)
		return errors.New("no answer")
	}
	return tr.land(v)
}

func TestNoDeleteOfAPruningChangesWhatAClientReads(t *testing.T) {
	t.Parallel()
	removed := 0
	for seed := range uint64(3000) {
		tr := &trial{T: t, model: newModel(), seed: seed, random: rand.New(rand.NewPCG(seed, 0))}
		tr.pageSize, tr.before, tr.remove = 1+tr.random.IntN(12), tr.betweenRequests, tr.sendDelete
		for range 3 {
			for range tr.random.IntN(20) {
				tr.step()
			}
			// The cutoff may be in the store's future, as with --older-than 0 and a clock that is ahead.
			prune(t, tr.model, tr.now.Add(time.Duration(tr.random.IntN(6)-2)*time.Second))
		}
		for _, v := range tr.late {
			tr.step()
			_ = tr.land(v)
		}
		if removed += tr.removed; t.Failed() {
			return
		}
	}
	if removed < 30_000 {
		t.Errorf("only %d deletes were tried", removed)
	}
}

// shape spells a key's entries oldest first: v for a version, and x for a marker.
func (m *model) shape(key string) (shape string) {
	for _, e := range slices.Backward(m.keys[key]) {
		shape += map[bool]string{false: "v", true: "x"}[e.Marker]
	}
	return shape
}

func TestPruningLeavesOnlyWhatItMust(t *testing.T) {
	t.Parallel()
	// In a script, R is a retained version, N and X are a null version and marker, and | is the cutoff.
	for _, c := range []struct {
		suffix, script, left string
		want                 history.Tally
	}{
		{s3store.LockSuffix, "vxvvx|", "", history.Tally{Removed: 5}},
		{s3store.LockSuffix, "vxvvv|", "v", history.Tally{Removed: 4}},
		{s3store.LockSuffix, "vxv|x", "vx", history.Tally{Removed: 2}},
		{s3store.LockSuffix, "vx|vx", "vx", history.Tally{Removed: 2}},
		{s3store.LockSuffix, "vxRvxvx|", "vxx", history.Tally{Removed: 4, Retained: 1, Kept: 2}},
		{s3store.LockSuffix, "Nxvx|", "vxx", history.Tally{Removed: 1, Kept: 3}},
		{s3store.LockSuffix, "vxvX|", "x", history.Tally{Removed: 3, Kept: 1}},
		{s3store.QueueSuffix, "vxvv|", "v", history.Tally{Removed: 3}},
		{s3store.NoteSuffix, "vv|", "", history.Tally{Removed: 2}},
		{s3store.NoteSuffix, "v|v", "v", history.Tally{Removed: 1}},
	} {
		m, object := newModel(), key+c.suffix
		var cutoff time.Time
		for _, act := range c.script {
			m.wait(1)
			m.suspended = act == 'N' || act == 'X'
			switch act {
			case '|':
				cutoff = m.now
			case 'x', 'X':
				m.put(object, "")
			default:
				m.put(object, lockOf("a", "apply"))
				m.keys[object][0].retained = act == 'R'
			}
		}
		testbed.Equal(t, c.script, prune(t, m, cutoff), c.want)
		testbed.Equal(t, "what is left of "+c.script, m.shape(object), c.left)
	}
}

func TestACurrentMarkerStaysIfTheListingMissedALockBehindIt(t *testing.T) {
	t.Parallel()
	m := newModel()
	m.put(lockfile, "missed")
	lastOfPage := m.put(lockfile, "expiring")
	m.put(lockfile, "")
	m.pageSize, m.before = 2, func() error {
		if m.pages.Load() == 1 {
			return m.erase(s3store.Version{Key: lockfile, ID: lastOfPage})
		}
		return nil
	}
	testbed.Equal(t, "the markers kept", prune(t, m, m.now.Add(time.Second)).Kept, 1)
	testbed.Equal(t, "the lockfile", m.current(lockfile), "")
}

func TestPruningGoesOldestFirst(t *testing.T) {
	t.Parallel()
	m := newModel()
	var written, deleted []string
	for i := range 9 {
		written = append(written, m.put(lockfile, []string{"a", "b", ""}[i%3]))
	}
	m.remove = func(v s3store.Version) error { deleted = append(deleted, v.ID); return m.erase(v) }
	prune(t, m, m.now.Add(time.Second))
	testbed.Equal(t, "the order", fmt.Sprint(deleted), fmt.Sprint(written))
}

func TestAStateWithALockfilesKeyIsSparedWhateverWasWrittenOverIt(t *testing.T) {
	t.Parallel()
	state := stateOf("a", 1, "")
	for _, later := range []string{"{", strings.Repeat("\x00", len(state)), lockOf("of the state odd", "apply")} {
		m := newModel()
		for _, body := range []string{state, later, ""} {
			m.put(oddState, body)
		}
		prune(t, m, m.now.Add(time.Second))
		testbed.Equal(t, fmt.Sprintf("what is left under %q", later), m.shape(oddState), "vvx")
	}
}

func TestPruningDoesNotReadEachRenewal(t *testing.T) {
	t.Parallel()
	m := newModel()
	for range 100 {
		m.put(lockfile, lockOf("a", "apply"))
	}
	testbed.Equal(t, "the versions removed", prune(t, m, m.now.Add(time.Second)).Removed, 99)
	testbed.Equal(t, "the versions read", m.reads.Load(), 1)
}
