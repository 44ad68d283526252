package recovery_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/statelock/statelock/internal/ops/recovery"
	"github.com/statelock/statelock/internal/testbed"
)

// A world makes up what runs do to a state. The first letter of an address is the kind of its
// objects: g for IDs that the cloud generates, n for IDs that follow from the address, so that
// two runs write one object, and p for passwords, which have no ID and change only by replacement.
type world struct {
	*rand.Rand
	made int
}

func (w *world) address(kind byte) string {
	return string(kind) + []string{"a", "b", "c[0]", "c[1]", `d["x"]`}[w.IntN(5)]
}

func (w *world) create(address string) thing {
	w.made++
	t := thing{address: address, value: fmt.Sprint("v", w.made), truth: fmt.Sprint(address[:1], w.made), tainted: w.IntN(8) == 0}
	switch address[0] {
	case 'g':
		t.id = t.truth
	case 'n':
		t.id, t.truth = "id-"+address, "id-"+address
	case 'p':
		t.id = "none"
	}
	return t
}

// step returns the state after one more change.
func (w *world) step(before []thing) []thing {
	all, address := slices.Clone(before), w.address("ggnp"[w.IntN(4)])
	at := func(address string) int {
		return slices.IndexFunc(all, func(t thing) bool { return t.address == address && t.deposed == "" })
	}
	add := func() []thing {
		created := w.create(address)
		if slices.ContainsFunc(all, func(t thing) bool { return t.truth == created.truth }) {
			return all
		}
		return append(all, created)
	}
	i, other := at(address), w.address(address[0])
	switch action := w.IntN(8); {
	case i < 0:
		return add()
	case action == 0:
		return slices.Delete(all, i, i+1)
	case action == 1:
		all = slices.Delete(all, i, i+1)
		return add()
	case action == 2 && address[0] != 'n':
		all[i].deposed = fmt.Sprintf("%08x", w.Uint32())
		return add()
	case action == 3:
		return slices.DeleteFunc(all, func(t thing) bool { return t.address == address && t.deposed != "" })
	case action == 4:
		if j := at(other); j >= 0 {
			all[j].address = address
		}
		all[i].address = other
	case action == 5:
		all[i].tainted = !all[i].tainted
	case address[0] != 'p':
		w.made++
		all[i].value = fmt.Sprint("v", w.made)
	}
	return all
}

func (w *world) steps(all []thing, most int) []thing {
	for range w.IntN(most + 1) {
		all = w.step(all)
	}
	return all
}

func byTruth(all []thing) map[string]thing {
	index := map[string]thing{}
	for _, t := range all {
		index[t.truth] = t
	}
	return index
}

func TestPropertiesOfRandomMerges(t *testing.T) {
	seeds, seen := uint64(1000), map[recovery.Action]int{}
	if testbed.Long {
		seeds = 10_000
	}
	for seed := range seeds {
		w := &world{Rand: rand.New(rand.NewPCG(seed, 0))}
		base := w.steps(nil, 20)
		saved := w.steps(base, []int{0, 6}[w.IntN(2)])
		failed, stored := w.steps(saved, 10), w.steps(saved, []int{0, 10, 10}[w.IntN(3)])
		run, depose := recovery.Run{Errored: stateOf(6, failed)}, w.IntN(2) == 0
		if w.IntN(5) > 0 {
			run.Base = recovery.BaseOf(stateOf(5, base))
		} else {
			base = nil
		}
		m, err := run.Merge(stateOf(7, stored), depose)
		testbed.Must(t, err)
		after := merged(m, stateOf(7, stored))
		again, err := run.Merge(after, depose)
		testbed.Must(t, err)

		problem := violation(base, failed, stored, thingsIn(t, after), m)
		switch {
		case again.Content != nil:
			problem = "merging again gave " + spec(thingsIn(t, again.Content))
		// A password is known only by its value, so once that is removed, another may be taken for it.
		case m.Settled() && !again.Settled() && !strings.Contains(findings(again), "undecided:p"):
			problem = "merging again found " + findings(again)
		case m.BaseKnown && spec(stored) == spec(base) && (spec(thingsIn(t, after)) != spec(failed) || !m.Settled()):
			problem = "nobody wrote since, so the result should be the failed run's"
		}
		if problem != "" {
			t.Fatalf("seed %d: %s\nbase   %s\nfailed %s\nstored %s\nmerged %s\n%s",
				seed, problem, spec(base), spec(failed), spec(stored), spec(thingsIn(t, after)), findings(m))
		}
		for _, f := range m.Findings {
			seen[f.Action]++
		}
	}
	testbed.Equal(t, fmt.Sprint("the kinds of finding in ", seen), len(seen), 9)
}

// violation judges a merge by the real objects, which the merge cannot see.
func violation(base, failed, stored, result []thing, m recovery.Merge) string {
	inBase, inFailed, inResult := byTruth(base), byTruth(failed), byTruth(result)
	if len(inResult) != len(result) {
		return "an object appears twice"
	}
	listed := func(t thing, onlyUnsettled bool) bool {
		return slices.ContainsFunc(m.Findings, func(f recovery.Finding) bool {
			names := func(address string) bool { return strings.Split(short(address), " ")[0] == t.address }
			return (names(f.Address) || names(f.StoredAddress)) && (!onlyUnsettled || !f.Settled())
		})
	}
	for _, f := range failed {
		_, old := inBase[f.truth]
		if _, kept := inResult[f.truth]; !kept && !old && !listed(f, true) {
			return "the failed run created " + f.String() + ", and the copy would be deleted without it"
		}
	}
	for _, s := range stored {
		_, old := inBase[s.truth]
		f, failedHasIt := inFailed[s.truth]
		switch r, kept := inResult[s.truth]; {
		case !kept && (!old || failedHasIt || !listed(s, false)):
			return "the stored " + s.String() + " was dropped"
		case s.deposed == "" && r.deposed != "" && (f.deposed == "" || !old):
			// Only the failed run's own create_before_destroy may carry over.
			return "the stored " + s.String() + " was deposed"
		}
	}
	return ""
}
