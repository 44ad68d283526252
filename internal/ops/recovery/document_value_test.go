package recovery

import (
	"bytes"
	"encoding/json"
	"testing"
	"unicode/utf8"
)

// FuzzValue holds the reading of members and elements to encoding/json's.
func FuzzValue(f *testing.F) {
	for _, text := range []string{`{}`, `[ ]`, `{"a\"":"}\\","b" : [1,-2e3 ,{"c":null}],"\u0064":true}`, "[\r\n\"\",[[]],0\t]"} {
		f.Add([]byte(text))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		if !json.Valid(data) || !utf8.Valid(data) {
			t.Skip("parse refuses it")
		}
		var (
			v        = value(bytes.TrimSpace(data))
			members  map[string]json.RawMessage
			elements []json.RawMessage
		)
		_, _ = json.Unmarshal(data, &members), json.Unmarshal(data, &elements) // At most one of them fits.
		got := v.toMap()
		for name, want := range members {
			if !bytes.Equal(got[name], want) || len(got) != len(members) {
				t.Errorf("member %q of %d is %s, want %s of %d", name, len(got), got[name], want, len(members))
			}
		}
		for element := range v.elements() {
			if !bytes.Equal(element, elements[0]) {
				t.Errorf("got the element %s, want %s", element, elements[0])
			}
			elements = elements[1:]
		}
		var indented bytes.Buffer
		if err := json.Indent(&indented, v, "", " "); err != nil || len(elements) > 0 || !sameJSON(v, indented.Bytes()) {
			t.Errorf("%d elements are missing, or the layout changes the hash: %v", len(elements), err)
		}
	})
}

func TestValuesThatDifferHaveDifferentHashes(t *testing.T) {
	seen := map[uint64]string{}
	for _, text := range []string{`1`, `"1"`, `[1]`, `[1,2]`, `[2,1]`, `[null,1]`, `[[1],2]`, `{"a":1,"b":2}`, `{"a":2,"b":1}`, `false`, `0`, `null`} {
		h := value(text).hash(true)
		if other, taken := seen[h]; taken {
			t.Errorf("%s and %s have one hash", text, other)
		}
		seen[h] = text
	}
	if sameJSON(value(`{"a":""}`), value(`{"a":null}`)) {
		t.Error("an output that changes from empty to null has changed")
	}
}
