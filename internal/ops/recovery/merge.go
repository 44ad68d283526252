package recovery

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/google/uuid"

	"github.com/statelock/statelock/internal/state"
)

// The reasons, besides state.ErrNotState, for which two states cannot be merged.
var (
	ErrOtherLineage = errors.New("they are not versions of one state")
	ErrEncrypted    = errors.New("an encrypted state cannot be merged")
	ErrStateGone    = errors.New("the state that the failed run started from has been deleted")
)

// A Merge is what bringing a failed run's work into the stored state would do.
type Merge struct {
	// Content is the state to store, or nil if the stored one needs no change.
	Content []byte
	// Serial is that of Content or, if that is nil, of the stored state.
	Serial uint64
	// BaseKnown is false if objects can only be added, for want of the state that the run started from.
	BaseKnown bool
	// Encrypted is set if the failed run's state is taken whole, since it cannot be read.
	Encrypted bool
	// Findings are sorted by address.
	Findings []Finding
	// Outputs names the outputs that change.
	Outputs []string
}

// Settled reports whether the failed run's state has nothing more to give once Content is stored.
func (m Merge) Settled() bool {
	return !slices.ContainsFunc(m.Findings, func(f Finding) bool { return !f.Settled() })
}

// Merge brings what the run did, compared with its base, into the stored state, which is empty
// if there is none. With depose, duplicates are attached as deposed objects. Merging into the
// result again changes nothing. docs/guides/recovery.md has the rules.
func (r Run) Merge(stored []byte, depose bool) (Merge, error) {
	m := &merger{base: r.Base, depose: depose}
	var err error
	if m.failed, err = r.parse(); err != nil {
		return Merge{}, err
	}
	if m.stored, err = parse(stored); err != nil {
		return Merge{}, fmt.Errorf("the stored object cannot be merged, because %w", err)
	}
	if m.baseDoc, err = parse(r.Base.data); err != nil || len(r.Base.data) > 0 && m.baseDoc.lineage != m.failed.lineage {
		m.base, m.baseDoc = Base{}, &document{}
	}
	// Two runs that both start from no state each choose a lineage, if they get that far.
	startedEmpty := m.base.known && m.base.data == nil || m.failed.lineage == ""
	switch {
	case len(stored) == 0 && m.base.data != nil:
		return Merge{}, ErrStateGone
	case len(stored) > 0 && m.failed.lineage != m.stored.lineage && !startedEmpty:
		return Merge{}, fmt.Errorf("the failed run's state has the lineage %q and the stored state has %q, so %w", m.failed.lineage, m.stored.lineage, ErrOtherLineage)
	case m.failed.encrypted || m.stored.encrypted || m.baseDoc.encrypted:
		return m.takeWhole(r.Errored, stored)
	}
	m.base.known = m.base.known || startedEmpty
	return m.run(), nil
}

func (r Run) parse() (*document, error) {
	if len(r.Errored) == 0 {
		return nil, fmt.Errorf("the failed run's file cannot be merged, because %w: it is empty", state.ErrNotState)
	}
	failed, err := parse(r.Errored)
	if err != nil {
		return nil, fmt.Errorf("the failed run's file cannot be merged, because %w", err)
	}
	return failed, nil
}

// Check returns the error that Merge would if the run's own state cannot be read.
func (r Run) Check() error {
	_, err := r.parse()
	return err
}

// takeWhole is the merge of encrypted states, which is possible only if nobody has written since the base.
func (m *merger) takeWhole(failed, stored []byte) (Merge, error) {
	whole := Merge{Serial: m.failed.serial, BaseKnown: m.base.known, Encrypted: true}
	switch {
	case bytes.Equal(stored, failed):
	case m.failed.encrypted && (len(stored) == 0 || bytes.Equal(stored, m.base.data)):
		whole.Content = failed
	default:
		return Merge{}, fmt.Errorf("%w, and the stored state may have changed since the failed run started", ErrEncrypted)
	}
	return whole, nil
}

func (m *merger) run() Merge {
	merged := &document{
		serial:  max(m.baseDoc.serial, m.failed.serial, m.stored.serial) + 1,
		lineage: cmp.Or(m.stored.lineage, m.failed.lineage, uuid.NewString()),
		objects: m.mergeObjects(),
	}
	result := Merge{Serial: m.stored.serial, BaseKnown: m.base.known, Findings: m.findings}
	slices.SortFunc(result.Findings, func(a, b Finding) int {
		return cmp.Or(cmp.Compare(a.Address, b.Address), cmp.Compare(a.Action, b.Action))
	})
	merged.outputs, result.Outputs = mergeMembers(m.baseDoc.outputs, m.failed.outputs, m.stored.outputs)
	merged.fields, _ = mergeMembers(m.baseDoc.fields, m.failed.fields, m.stored.fields)
	if m.changed || len(result.Outputs) > 0 {
		result.Content, result.Serial = merged.encode(), merged.serial
	}
	return result
}

// mergeMembers returns the stored members, except where only the failed run changed one, and the names of those.
func mergeMembers(base, failed, stored map[string]value) (merged map[string]value, changed []string) {
	merged = map[string]value{}
	maps.Copy(merged, stored)
	names := slices.AppendSeq(slices.Collect(maps.Keys(base)), maps.Keys(failed))
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		if sameJSON(base[name], failed[name]) || !sameJSON(base[name], stored[name]) {
			continue
		}
		changed, merged[name] = append(changed, name), failed[name]
		if failed[name] == nil {
			delete(merged, name)
		}
	}
	return merged, changed
}

// othersWrote reports whether the stored state has an object that is neither in the run's base
// nor in its result. No earlier save of the run can have one.
func (r Run) othersWrote(stored []byte) bool {
	if !r.Base.known || bytes.Equal(stored, r.Base.data) {
		return false
	}
	var states [3]*document
	for side, data := range [3][]byte{r.Base.data, r.Errored, stored} {
		var err error
		if states[side], err = parse(data); err != nil {
			return false
		}
	}
	match(states)
	return slices.ContainsFunc(states[inStored].objects, func(s *object) bool {
		return !s.resource.isData && s.trio[inBase] == nil && s.trio[inFailed] == nil
	})
}
