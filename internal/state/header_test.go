package state_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/statelock/statelock/internal/state"
)

func TestWithSerialChangesOnlyTheDigitsOfTheTopLevelSerial(t *testing.T) {
	for _, form := range []string{
		`{"version":4,"serial":N,"lineage":"a"}`,
		"\r\n{\r\n\t\"lineage\" : \"a\",\r\n\t\"serial\" :\t N \r\n}\r\n",
		`{"outputs":{"serial":9,"x":"\"serial\": 9"},"resources":[{"serial":9}],"lineage":"a","serial":N}`,
		`{"big":"` + strings.Repeat("é", 10_000) + `","ser\u0069al":N,"lineage":"a","n":1.0e2,"z":null}`,
	} {
		got, err := state.WithSerial([]byte(strings.Replace(form, "N", "9", 1)), 10)
		if want := strings.Replace(form, "N", "10", 1); err != nil || string(got) != want {
			t.Errorf("got %.200q, %v; want %.200q", got, err, want)
		}
	}
}

func TestWhatIsNoStateHasNoHeader(t *testing.T) {
	for _, data := range []string{
		``, `null`, `[]`, `{}`, `{"serial":1}`, `{"lineage":"a"}`, `{"serial":1,"lineage":"a"`, `{"serial":1,"lineage":"a"} {}`,
		`{"serial":"1","lineage":"a"}`, `{"serial":-1,"lineage":"a"}`, `{"serial":1.5,"lineage":"a"}`, `{"serial":null,"lineage":"a"}`,
		`{"serial":1,"serial":2,"lineage":"a"}`, `{"serial":1,"lineage":2}`, `{"serial":18446744073709551615,"lineage":"a"}`,
	} {
		if h, err := state.ParseHeader([]byte(data)); !errors.Is(err, state.ErrNotState) {
			t.Errorf("%s: got %+v, %v", data, h, err)
		}
	}
}

func TestAnEncryptedStateHasAHeaderAndKeepsItsSerial(t *testing.T) {
	data := []byte(`{"serial":3,"lineage":"a","meta":{},"encrypted_data":"AAAA","encryption_version":"v0"}`)
	if h, err := state.ParseHeader(data); err != nil || !h.Encrypted || h.Serial != 3 || h.Lineage != "a" {
		t.Errorf("got %+v, %v", h, err)
	}
	if _, err := state.WithSerial(data, 4); err == nil {
		t.Error("the serial was changed")
	}
}

func TestASerialIsPeekedOnlyOnceItIsWhole(t *testing.T) {
	for _, whole := range []string{`{"serial":123,"lineage":"a","outputs":{}}`, `{"lineage":"a","serial":123}`} {
		for n := range len(whole) + 1 {
			if serial, found := state.PeekSerial([]byte(whole[:n])); found && serial != 123 || !found && n == len(whole) {
				t.Errorf("%s gave %d, %v", whole[:n], serial, found)
			}
		}
	}
}
