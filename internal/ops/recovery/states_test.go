package recovery_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/statelock/statelock/internal/ops/recovery"
	"github.com/statelock/statelock/internal/testbed"
)

// A thing is an object in a test's state, of the type "thing".
type thing struct {
	// address is NAME, NAME[KEY] or MODULE/NAME. A name that starts with "data" is a data source's.
	address, id, value string
	deposed, alias     string
	tainted            bool
	// truth names the real object. It is in a field that the merge does not know.
	truth string
}

// things reads a state such as "a=1:old b[0]=2! c~=3 d@east=4 e=:secret". That is ADDRESS=ID:VALUE,
// with ~ for a deposed object, @ for a provider's alias and ! for a tainted object.
func things(spec string) (all []thing) {
	for word := range strings.FieldsSeq(spec) {
		var t thing
		word, t.tainted = strings.CutSuffix(word, "!")
		t.address, word, _ = strings.Cut(word, "=")
		t.id, t.value, _ = strings.Cut(word, ":")
		t.address, t.alias, _ = strings.Cut(t.address, "@")
		if address, deposed := strings.CutSuffix(t.address, "~"); deposed {
			t.address, t.deposed = address, "00000001"
		}
		all = append(all, t)
	}
	return all
}

func (t thing) String() string {
	mark := func(sign, text string, set bool) string {
		if set {
			return sign + text
		}
		return ""
	}
	return t.address + mark("~", "", t.deposed != "") + mark("@", t.alias, t.alias != "") + "=" + t.id + mark(":", t.value, t.value != "") + mark("!", "", t.tainted)
}

func spec(all []thing) string {
	words := make([]string, len(all))
	for i, t := range all {
		words[i] = t.String()
	}
	slices.Sort(words)
	return strings.Join(words, " ")
}

type stateJSON struct {
	Version   int                        `json:"version"`
	Serial    uint64                     `json:"serial"`
	Lineage   string                     `json:"lineage"`
	Outputs   map[string]json.RawMessage `json:"outputs"`
	Resources []*resourceJSON            `json:"resources"`
}

type resourceJSON struct {
	Module    string         `json:"module,omitempty"`
	Mode      string         `json:"mode"`
	Type      string         `json:"type"`
	Name      string         `json:"name"`
	Provider  string         `json:"provider"`
	Instances []instanceJSON `json:"instances"`
}

type instanceJSON struct {
	Key        json.RawMessage `json:"index_key,omitempty"`
	Status     string          `json:"status,omitempty"`
	Deposed    string          `json:"deposed,omitempty"`
	Attributes struct {
		ID    string `json:"id,omitempty"`
		Value string `json:"value,omitempty"`
	} `json:"attributes"`
	Truth string `json:"truth,omitempty"`
}

const provider = `provider["registry.terraform.io/acme/things"]`

func stateOf(serial uint64, all []thing) []byte {
	s := stateJSON{Version: 4, Serial: serial, Lineage: "one", Outputs: map[string]json.RawMessage{}, Resources: []*resourceJSON{}}
	resources := map[string]*resourceJSON{}
	for _, t := range all {
		name, key, _ := strings.Cut(strings.TrimSuffix(t.address, "]"), "[")
		r := resources[name]
		if r == nil {
			r = &resourceJSON{Mode: "managed", Type: "thing", Name: name, Provider: strings.TrimSuffix(provider+"."+t.alias, ".")}
			if module, name, inModule := strings.Cut(name, "/"); inModule {
				r.Module, r.Name = "module."+module, name
			}
			if strings.HasPrefix(name, "data") {
				r.Mode = "data"
			}
			resources[name], s.Resources = r, append(s.Resources, r)
		}
		i := instanceJSON{Key: json.RawMessage(key), Deposed: t.deposed, Truth: t.truth}
		if i.Attributes.ID, i.Attributes.Value = t.id, t.value; t.tainted {
			i.Status = "tainted"
		}
		r.Instances = append(r.Instances, i)
	}
	data, _ := json.MarshalIndent(s, "", "  ")
	return data
}

func thingsIn(t testing.TB, data []byte) (all []thing) {
	t.Helper()
	var s stateJSON
	testbed.Must(t, json.Unmarshal(data, &s))
	for _, r := range s.Resources {
		for _, i := range r.Instances {
			address := strings.TrimPrefix(strings.TrimPrefix(r.Module, "module.")+"/"+r.Name, "/")
			if i.Key != nil {
				address += "[" + string(i.Key) + "]"
			}
			alias := strings.TrimPrefix(strings.TrimPrefix(r.Provider, provider), ".")
			all = append(all, thing{address, i.Attributes.ID, i.Attributes.Value, i.Deposed, alias, i.Status == "tainted", i.Truth})
		}
	}
	return all
}

// short undoes what stateOf adds to an address.
var short = strings.NewReplacer("module.", "", ".thing.", "/", "thing.", "").Replace

func findings(m recovery.Merge) string {
	var words []string
	for _, f := range m.Findings {
		address, _, _ := strings.Cut(short(f.Address), " ")
		words = append(words, fmt.Sprintf("%s:%s", f.Action, address))
	}
	return strings.Join(words, " ")
}

// merged returns the state after a merge.
func merged(m recovery.Merge, stored []byte) []byte {
	if m.Content == nil {
		return stored
	}
	return m.Content
}

func runOf(base, failed string) recovery.Run {
	return recovery.Run{Base: recovery.BaseOf(stateOf(5, things(base))), Errored: stateOf(6, things(failed))}
}

func encrypted(serial int, payload string) []byte {
	return []byte(`{"serial":` + strconv.Itoa(serial) + `,"lineage":"one","encrypted_data":"` + payload + `","encryption_version":"v0"}`)
}
