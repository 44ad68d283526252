package recovery_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/statelock/statelock/internal/ops/recovery"
	"github.com/statelock/statelock/internal/state"
	"github.com/statelock/statelock/internal/testbed"
)

func TestTheRulesOfAMerge(t *testing.T) {
	const noBase = "?"
	// Every case asks to depose, so it also shows what is never deposed.
	for _, c := range []struct{ name, base, failed, stored, want, findings string }{
		{"left alone", "a=1 b=2 c=3", "a=1 b=2 c=3", "a=1:new c=4 d=5", "a=1:new c=4 d=5", ""},
		{"created", "", `a=1 m/b[0]=2 c["x"]=3!`, "d=4", `a=1 c["x"]=3! d=4 m/b[0]=2`, `add:m/b[0] add:a add:c["x"]`},
		{"changed", "a=1:old", "a=1:new", "a=1:old b=2", "a=1:new b=2", "update:a"},
		{"tainted", "a=1", "a=1!", "a=1", "a=1!", "update:a"},
		{"replaced", "a=1!", "a=2", "a=1!", "a=2", "replace:a"},
		{"destroyed", "a=1 b=2", "b=2", "a=1 b=2", "b=2", "remove:a"},
		{"moved", "a=1", "m/b=1", "a=1", "m/b=1", "move:m/b"},
		{"swapped", "a=1 b=2", "a=2 b=1", "a=1 b=2", "a=2 b=1", "move:a move:b"},
		{"moved with no ID", "a=:x", "b=:x", "a=:x", "b=:x", "move:b"},
		{"moved by both, and changed", "a=1", "b=1:new", "b=1", "b=1:new", "update:b"},
		{"moved, and changed since", "a=1", "b=1", "a=1:new", "a=1:new", "skip:b"},
		{"moved onto another", "a=1 b=2", "b=1 c=2", "a=1 b=2 c=3", "a=1 b=2 c=3", "undecided:b undecided:c"},
		{"created before destroying", "a=1", "a=2 a~=1", "a=1", "a=2 a~=1", "add:a move:a"},
		{"created before destroying, with no ID", "a=:x", "a=:y a~=:x", "a=:x", "a=:y a~=:x", "add:a move:a"},
		{"deposed, but its replacement is in use elsewhere", "a=1", "a=2 a~=1", "a=1 b=2", "a=1 b=2", "skip:a skip:a"},
		{"deposed with no ID, and changed since", "a=:x", "a=:y a~=:x", "a=:z", "a=:z", "undecided:a skip:a"},
		{"saved after creating", "", "a=1 b=2", "a=1", "a=1 b=2", "add:b"},
		{"saved between destroying and creating", "a=1", "a=2", "", "a=2", "add:a"},
		{"saved between creating and destroying", "a=1", "a=2", "a=2 a~=1", "a=2", "remove:a"},
		{"both wrote one object", "", "a=key:ours", "a=key:theirs", "a=key:theirs", "skip:a"},
		{"imported elsewhere since", "", "a=1", "b=1:more", "b=1:more", "skip:a"},
		{"one ID in two namespaces", "", "a=1:east", "b=1:west", "b=1:west", "undecided:a"},
		{"one ID under two providers", "", "a@east=1", "b@west=1", "a@east=1 b@west=1", "add:a"},
		{"an ID that the base shows to be shared", "a=1:x", "a=1:x b=1:y", "a=1:x", "a=1:x b=1:y", "add:b"},
		{"two passwords", "", "a=none:x", "b=none:y", "a=none:x b=none:y", "add:a"},
		{"two passwords at one address", "", "a=none:x", "a=none:y", "a=none:y", "undecided:a"},
		{"both created", "", "a=1", "a=2", "a=2 a~=1", "depose:a"},
		{"both replaced", "a=1", "a=2", "a=3", "a=3 a~=2", "depose:a"},
		{"both replaced, creating first", "a=1", "a=2 a~=1", "a=3 a~=1", "a=3 a~=1 a~=2", "depose:a"},
		{"both created, with different providers", "", "a@east=1", "a@west=2", "a@west=2", "undecided:a"},
		{"both created, and the ID is in use under another provider", "", "a=1", "a=2 b@east=1", "a=2 b@east=1", "undecided:a"},
		{"another provider for a resource that has grown", "", "a[0]@east=1", "a[1]@west=2", "a[1]@west=2", "undecided:a[0]"},
		{"changed its provider", "a=1", "a@east=1", "a=1", "a@east=1", "update:a"},
		{"replaced, and the old one changed since", "a=1", "a=2", "a=1:new", "a=1:new", "undecided:a undecided:a"},
		{"changed, and destroyed since", "a=1", "a=1:new", "", "", "undecided:a"},
		{"made good a tainted one that is gone since", "a=1!", "a=1", "", "", "undecided:a"},
		{"destroyed a tainted one that was made again", "a=1!", "", "a=1", "a=1", "undecided:a"},
		{"replaced one that is still in use", "a=1 u=9:1", "a=2 a~=1 u=9:2", "a=1:new u=9:1", "a=1:new u=9:2", "undecided:a skip:a update:u"},
		{"one ID inside two duplicates", "", "b=A o=key:A", "b=B o=key:B", "b=B b~=A o=key:B", "depose:b undecided:o"},
		{"data sources are never a conflict", "data1=1", "data1=2 data2=3", "data1=4", "data1=4 data2=3", ""},
		{"with no base it only adds", noBase, "a=1:ours b=2", "a=1:theirs c=3", "a=1:theirs b=2 c=3", "skip:a add:b"},
		{"with no base nothing is a duplicate", noBase, "a=2", "a=1", "a=1", "undecided:a"},
	} {
		t.Run(c.name, func(t *testing.T) {
			run, stored := runOf(c.base, c.failed), stateOf(9, things(c.stored))
			if c.base == noBase {
				run.Base = recovery.Base{}
			}
			m, err := run.Merge(stored, true)
			testbed.Must(t, err)
			testbed.Equal(t, "the state", spec(thingsIn(t, merged(m, stored))), c.want)
			testbed.Equal(t, "the findings", findings(m), c.findings)
			testbed.Equal(t, "settled", m.Settled(), !strings.Contains(c.findings, "undecided"))
			testbed.Equal(t, "written", m.Content != nil, c.want != c.stored)
		})
	}
}

func TestADuplicateIsOnlyListedUnlessItIsToBeDeposed(t *testing.T) {
	m, err := runOf("", "a=1 b=3").Merge(stateOf(9, things("a=2")), false)
	testbed.Must(t, err)
	testbed.Equal(t, "the state", spec(thingsIn(t, m.Content)), "a=2 b=3")
	testbed.Equal(t, "the duplicate", m.Findings[0], recovery.Finding{Action: recovery.Duplicate, Address: "thing.a", ID: "1", StoredID: "2"})
	testbed.Equal(t, "settled", m.Settled(), false)
}

func TestTheSerialIsAboveAllThree(t *testing.T) {
	for stored, want := range map[uint64]uint64{2: 7, 6: 7, 9: 10} {
		m, err := runOf("", "a=1").Merge(stateOf(stored, nil), false)
		testbed.Must(t, err)
		header, err := state.ParseHeader(m.Content)
		testbed.Must(t, err)
		testbed.Equal(t, "the serial", [2]uint64{header.Serial, m.Serial}, [2]uint64{want, want})
	}
}

func replace(data []byte, old, with string) []byte {
	return bytes.Replace(data, []byte(old), []byte(with), 1)
}

func TestOutputsAreTheStoredOnesUnlessOnlyTheFailedRunChangedThem(t *testing.T) {
	with := func(outputs string) []byte {
		return replace(stateOf(5, nil), `"outputs": {}`, `"outputs": {`+outputs+`}`)
	}
	run := recovery.Run{
		Base:    recovery.BaseOf(with(`"ours": 1, "theirs": 1, "both": 1, "dropped": 1`)),
		Errored: with(`"ours": 2, "theirs": 1, "both": 2, "new": 2`),
	}
	m, err := run.Merge(with(`"ours": 1, "theirs": 3, "both": 3, "dropped": 1`), false)
	testbed.Must(t, err)
	testbed.Equal(t, "the outputs", fmt.Sprintf("%s", testbed.DecodeJSON[stateJSON](t, string(m.Content)).Outputs), "map[both:3 new:2 ours:2 theirs:3]")
	testbed.Equal(t, "their names", fmt.Sprint(m.Outputs), "[dropped new ours]")
}

func TestUnknownFieldsAndLargeNumbersPassThrough(t *testing.T) {
	mark := func(data []byte, who string) []byte {
		data = replace(data, `"serial"`, `"top_`+who+`": 1, "serial"`)
		data = replace(data, `"mode"`, `"resource_`+who+`": [], "mode"`)
		return replace(data, `"attributes"`, `"instance_`+who+`": 12345678901234567890123, "attributes"`)
	}
	run := runOf("", "a=1 b=2")
	run.Errored = mark(run.Errored, "failed")
	m, err := run.Merge(mark(stateOf(9, things("b=3")), "stored"), true)
	testbed.Must(t, err)
	testbed.Equal(t, "the state", spec(thingsIn(t, m.Content)), "a=1 b=3 b~=2")
	for _, who := range []string{"failed", "stored"} {
		testbed.WantText(t, string(m.Content), `"top_`+who+`": 1`, `"resource_`+who+`": []`, `"instance_`+who+`": 12345678901234567890123`)
	}
}

func TestAnotherClientsLayoutAndARefreshAreNoChange(t *testing.T) {
	stored := bytes.ReplaceAll(stateOf(9, things("a=1:< b=2")), []byte("terraform.io"), []byte("opentofu.org"))
	stored = bytes.ReplaceAll(replace(stored, `\u003c`, "<"), []byte(`"attributes": {`), []byte(`"attributes": {"tags": {}, "note": "",`))
	var compact bytes.Buffer
	testbed.Must(t, json.Compact(&compact, stored))
	m, err := runOf("a=1:< b=2", "a=1:new b=3").Merge(compact.Bytes(), false)
	testbed.Must(t, err)
	testbed.Equal(t, "the findings", findings(m), "update:a replace:b")
}

func TestAChangeOfWhatIsSensitiveIsKept(t *testing.T) {
	run := runOf("a=1", "a=1")
	run.Errored = replace(run.Errored, `"attributes"`, `"sensitive_attributes": [[{"type": "get_attr", "value": "value"}]], "attributes"`)
	m, err := run.Merge(run.Base.Data(), false)
	testbed.Must(t, err)
	testbed.WantText(t, string(m.Content), "sensitive_attributes")
}

func TestAnIDThatHoldsASensitiveValueIsNotShown(t *testing.T) {
	for _, attribute := range []string{"id", "value"} {
		run := runOf("", "a=user/hunter2:hunter2")
		run.Errored = replace(run.Errored, `"attributes"`, `"sensitive_attributes": [[{"type": "get_attr", "value": "`+attribute+`"}]], "attributes"`)
		m, err := run.Merge(stateOf(9, things("a=2")), false)
		testbed.Must(t, err)
		testbed.Equal(t, "the IDs", m.Findings[0].ID+" "+m.Findings[0].StoredID, "(sensitive) 2")
	}
}

func TestAnIDThatHoldsASensitiveElementIsNotShown(t *testing.T) {
	for value, step := range map[string]string{
		`{"k": "hunter2"}`:   `, {"type": "index", "value": {"value": "k", "type": "string"}}`,
		`["x", "hunter2"]`:   `, {"type": "index", "value": {"value": 1, "type": "number"}}`,
		`[{"k": "hunter2"}]`: ``,
	} {
		run := runOf("", "a=user/hunter2")
		run.Errored = replace(run.Errored, `"attributes": {`,
			`"sensitive_attributes": [[{"type": "get_attr", "value": "m"}`+step+`]], "attributes": {"m": `+value+`,`)
		m, err := run.Merge(stateOf(9, things("a=2")), false)
		testbed.Must(t, err)
		testbed.Equal(t, "the ID with "+value, m.Findings[0].ID, "(sensitive)")
	}
}

func TestObjectsWithOneIdentityAreNoDuplicates(t *testing.T) {
	for role, want := range map[string]string{"web": "undecided:a", "db": "depose:a"} {
		run := runOf("", "a=1")
		run.Errored = replace(run.Errored, `"attributes"`, `"identity": {"role": "web"}, "attributes"`)
		m, err := run.Merge(replace(stateOf(9, things("a=2")), `"attributes"`, `"identity": {"role": "`+role+`"}, "attributes"`), true)
		testbed.Must(t, err)
		testbed.Equal(t, "the findings", findings(m), want)
	}
}

func TestTwoFirstAppliesMergeUnderTheStoredLineage(t *testing.T) {
	for name, run := range map[string]recovery.Run{
		"a copy":                 {Base: recovery.BaseOf(nil), Errored: replace(stateOf(1, things("a=1")), `"one"`, `"two"`)},
		"a file with no lineage": {Errored: replace(stateOf(0, things("a=1")), `"one"`, `""`)},
	} {
		m, err := run.Merge(stateOf(1, things("a=2")), true)
		testbed.Must(t, err)
		testbed.Equal(t, name, spec(thingsIn(t, m.Content)), "a=2 a~=1")
		testbed.WantText(t, string(m.Content), `"lineage": "one"`)

		m, err = run.Merge(nil, false)
		testbed.Must(t, err)
		_, err = state.ParseHeader(m.Content)
		testbed.Must(t, err)
		testbed.Equal(t, name+", with no state", spec(thingsIn(t, m.Content)), "a=1")
	}
}

func TestBadInputIsNamedAndNotQuoted(t *testing.T) {
	good := stateOf(6, things("a=1:hunter2 b=2"))
	for cause, bad := range map[string][]byte{
		"it is empty":               nil,
		"cut off after 200 bytes":   good[:200],
		"line 16 is not valid JSON": replace(good, `"hunter2"`, "hunter2"),
		"its version is 3":          replace(good, `"version": 4`, `"version": 3`),
		"its version is 5":          replace(good, `"version": 4`, `"version": 5`),
		"no version number":         []byte(`{"hunter2": 1}`),
		"not a JSON object":         []byte(`["hunter2"]`),
		"output of show -json":      []byte(`{"format_version": "1.0"}`),
		"no list of resources":      replace(good, `"resources"`, `"other"`),
		"serial is not":             replace(good, `"serial": 6`, `"serial": -6`),
		"resource number 1":         replace(good, `"attributes"`, `"other"`),
		"thing.a twice":             replace(good, `"name": "b"`, `"name": "a"`),
		"not UTF-8":                 replace(good, "hunter2", "hunter\xe9"),
	} {
		run := runOf("", "")
		run.Errored = bad
		_, err := run.Merge(good, false)
		if testbed.WantError(t, err, state.ErrNotState, "failed run's", cause); strings.Contains(err.Error(), "hunter") {
			t.Errorf("%q quotes a value", err)
		}
		if bad != nil {
			_, err = runOf("", "").Merge(bad, false)
			testbed.WantError(t, err, state.ErrNotState, "stored object", cause)
		}
	}
	_, err := runOf("", "a=1").Merge(replace(good, `"one"`, `"two"`), false)
	testbed.WantError(t, err, recovery.ErrOtherLineage, `"one"`, `"two"`)
	_, err = runOf("a=1", "a=1 b=2").Merge(nil, false)
	testbed.WantError(t, err, recovery.ErrStateGone)
}

func TestAnEncryptedStateIsTakenOnlyIfNobodyWroteSince(t *testing.T) {
	base, failed := encrypted(1, "base"), encrypted(3, "failed")
	run := recovery.Run{Base: recovery.BaseOf(base), Errored: failed}
	m, err := run.Merge(base, false)
	testbed.Must(t, err)
	testbed.Equal(t, "the state", string(m.Content), string(failed))

	if m, err = run.Merge(failed, false); err != nil || m.Content != nil || !m.Settled() {
		t.Errorf("merging again gave %+v, %v", m, err)
	}
	_, err = run.Merge(encrypted(2, "later"), false)
	testbed.WantError(t, err, recovery.ErrEncrypted)
	run.Errored = stateOf(3, nil)
	_, err = run.Merge(base, false)
	testbed.WantError(t, err, recovery.ErrEncrypted)
}
