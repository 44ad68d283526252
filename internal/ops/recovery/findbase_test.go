package recovery_test

import (
	"context"
	"iter"
	"slices"
	"strconv"
	"testing"

	"github.com/statelock/statelock/internal/ops/recovery"
	"github.com/statelock/statelock/internal/store/s3store"
	"github.com/statelock/statelock/internal/testbed"
)

// versions are a state's, oldest first. The first has the serial first, which is also its ID.
type versions struct {
	first  int
	states []string
}

func (v versions) KeyVersionPages(_ context.Context, key string) iter.Seq2[[]s3store.Version, error] {
	var page []s3store.Version
	for i := range slices.Backward(v.states) {
		page = append(page, s3store.Version{Key: key, ID: strconv.Itoa(v.first + i)})
	}
	return func(yield func([]s3store.Version, error) bool) { yield(page, nil) }
}

func (v versions) ReadVersion(_ context.Context, version s3store.Version, _ int64) ([]byte, error) {
	serial, err := strconv.ParseUint(version.ID, 10, 31)
	return stateOf(serial, things(v.states[int(serial)-v.first])), err
}

func TestAFilesBaseIsAVersionThatItIsKnownToDescendFrom(t *testing.T) {
	for _, c := range []struct {
		name             string
		bucket           versions
		serial           uint64
		failed           string
		version, results string
	}{
		{"nobody wrote since", versions{1, []string{"a=1 b=2"}}, 2, "a=3", "1", "undecided:a undecided:a undecided:b"},
		{"a successor has the same serial", versions{4, []string{"a=1", "a=1 b=2", "a=1 b=2 c=4"}}, 6, "b=2 c=3", "5", "undecided:a depose:c"},
		{"a successor has a lower serial", versions{4, []string{"a=1", "a=1 b=2", "a=1 b=2 c=4 d=5 e=key"}}, 7, "a=1 b=2 c=3 e=key", "5", "undecided:c"},
		{"such a successor only changed", versions{1, []string{"a=1", "a=1:new"}}, 3, "a=1 b=2", "1", "add:b"},
		{"such a successor only destroyed", versions{1, []string{"a=1", ""}}, 3, "a=1 b=2", "1", "add:b"},
		{"such a successor's last change was also the failed run's", versions{5, []string{"p=1:old", "p=1:old v=B d=D w=none:x", "p=1:new v=B d=D w=none:x"}},
			8, "p=1:new v=A w=none:y", "7", "undecided:d undecided:v undecided:v undecided:w"},
		{"a successor wrote serial 1", versions{0, []string{"", "d=D"}}, 2, "a=1", "1", "add:a undecided:d"},
		{"only the serial was raised", versions{4, []string{"", "a=1", "a=1"}}, 7, "a=1 b=2", "5", "add:b"},
		{"the bucket keeps no versions", versions{5, []string{"a=1 b=2"}}, 6, "a=1 c=3", "", "add:c"},
	} {
		t.Run(c.name, func(t *testing.T) {
			errored := stateOf(c.serial, things(c.failed))
			base, version, err := recovery.FindBase(t.Context(), c.bucket, key, errored)
			testbed.Must(t, err)
			testbed.Equal(t, "the version", version, c.version)
			m, err := recovery.Run{Errored: errored, Base: base}.Merge(stateOf(9, things(c.bucket.states[len(c.bucket.states)-1])), true)
			testbed.Must(t, err)
			testbed.Equal(t, "the findings", findings(m), c.results)
		})
	}
}
