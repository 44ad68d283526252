package recovery

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"unicode/utf8"

	"github.com/statelock/statelock/internal/state"
)

// A value is a piece of JSON. It shares the bytes of the state that it was read from.
type value []byte

func (v *value) UnmarshalJSON(data []byte) error {
	*v = data
	return nil
}

// A document is a state, read only as far as a merge needs. Everything else stays as bytes,
// so fields that are unknown here pass through. The zero document stands for no state.
type document struct {
	serial    uint64
	lineage   string
	encrypted bool
	// fields is the top level, less the serial, the lineage, the outputs and the resources.
	fields, outputs map[string]value
	objects         []*object
}

// A resource is what the instances of one resource block share.
type resource struct {
	address, kind string
	isData        bool
	// provider is the provider's configuration, less the registry, in which the clients differ.
	provider string
	// scope is the provider and the type, within which an ID usually names one object.
	scope string
	// before and after are the resource's JSON on either side of its list of instances.
	before, after []byte
}

// An object is the current object of a resource instance, or a deposed one.
type object struct {
	resource *resource
	place
	// id is empty if the object has none.
	id               string
	tainted          bool
	json, attributes value
	// hash is the fingerprint, once it is known.
	hash string
	// trio is set by match.
	trio *trio
}

// A place is where in a state an object is. The current object of an instance has no deposed key.
type place struct{ address, deposed string }

func (p place) String() string {
	if p.deposed != "" {
		return p.address + " (deposed " + p.deposed + ")"
	}
	return p.address
}

// parse reads a state. Its errors wrap state.ErrNotState, and quote none of the state's values.
func parse(data []byte) (*document, error) {
	d := &document{}
	if len(data) == 0 {
		return d, nil
	}
	if err := d.read(data); err != nil {
		return nil, fmt.Errorf("%w: %w", state.ErrNotState, err)
	}
	return d, nil
}

func (d *document) read(data []byte) error {
	if !utf8.Valid(data) {
		return errors.New("it is not UTF-8 text")
	}
	if err := json.Unmarshal(data, &d.fields); err != nil || d.fields == nil {
		return whyNoObject(data, err)
	}
	take := func(name string) value {
		defer delete(d.fields, name)
		return d.fields[name]
	}
	d.encrypted = d.fields["encrypted_data"] != nil
	switch version, err := strconv.Atoi(string(d.fields["version"])); {
	case d.encrypted:
	case d.fields["format_version"] != nil:
		return errors.New("it is the output of show -json; use errored.tfstate, or the output of state pull")
	case err != nil:
		return errors.New("it has no version number")
	case version != 4:
		return fmt.Errorf("its version is %d, and only version 4 can be merged", version)
	}
	var (
		resources []value
		err       error
	)
	if d.serial, err = strconv.ParseUint(string(take("serial")), 10, 62); err != nil {
		return errors.New("its serial is not a whole number")
	}
	if json.Unmarshal(take("lineage"), &d.lineage) != nil {
		return errors.New("it has no lineage")
	}
	if outputs := take("outputs"); outputs != nil && json.Unmarshal(outputs, &d.outputs) != nil {
		return errors.New("its outputs are malformed")
	}
	// A missing list must not pass for a run that destroyed everything.
	if !d.encrypted && json.Unmarshal(take("resources"), &resources) != nil {
		return errors.New("it has no list of resources")
	}
	for i, r := range resources {
		if !d.readResource(r) {
			return fmt.Errorf("its resource number %d is malformed", i+1)
		}
	}
	taken := make(map[place]bool, len(d.objects))
	for _, o := range d.objects {
		if taken[o.place] {
			return fmt.Errorf("it has %s twice", o.place)
		}
		taken[o.place] = true
	}
	return nil
}

// whyNoObject words a JSON error without the character that the error quotes.
func whyNoObject(data []byte, err error) error {
	syntax, isSyntax := errors.AsType[*json.SyntaxError](err)
	switch {
	case !isSyntax:
		return errors.New("it is not a JSON object")
	case syntax.Offset >= int64(len(data)):
		return fmt.Errorf("it is cut off after %d bytes", len(data))
	}
	return fmt.Errorf("line %d is not valid JSON", 1+bytes.Count(data[:max(syntax.Offset-1, 0)], []byte("\n")))
}

var (
	registry = regexp.MustCompile(`provider\["registry\.(terraform\.io|opentofu\.org)/`)
	// providerKey is the end of the address of one of the providers of OpenTofu's for_each.
	providerKey = regexp.MustCompile(`(\]\.[^.\[]+)\[.*\]$`)
)

func (d *document) readResource(data value) (ok bool) {
	var (
		head struct {
			Module, Mode, Type, Name, Provider string
			Instances                          value
		}
		instances []value
	)
	if json.Unmarshal(data, &head) != nil || json.Unmarshal(head.Instances, &instances) != nil || head.Type == "" || head.Name == "" {
		return false
	}
	r := &resource{address: head.Type + "." + head.Name, kind: head.Type, isData: head.Mode == "data"}
	if r.isData {
		r.address = "data." + r.address
	}
	if head.Module != "" {
		r.address = head.Module + "." + r.address
	}
	r.before, r.after, _ = bytes.Cut(data, head.Instances)
	for i, instance := range instances {
		o, ownProvider := readObject(r, instance)
		if o == nil {
			return false
		}
		if i == 0 {
			r.provider = registry.ReplaceAllString(cmp.Or(head.Provider, providerKey.ReplaceAllString(ownProvider, "$1[]")), `provider["`)
			r.scope = r.provider + r.kind
		}
		d.objects = append(d.objects, o)
	}
	return true
}

// placeholderIDs are what some types, such as random_password, give all their objects.
var placeholderIDs = []string{"none", "-"}

// readObject returns nil if data is malformed. It also returns the instance's own provider, if it has one.
func readObject(r *resource, data value) (*object, string) {
	var fields struct {
		Key                       value `json:"index_key"`
		Deposed, Status, Provider string
		Attributes                value
		Flat                      value `json:"attributes_flat"`
	}
	var attributes struct{ ID value }
	if json.Unmarshal(data, &fields) != nil {
		return nil, ""
	}
	o := &object{resource: r, place: place{r.address, fields.Deposed}, tainted: fields.Status == "tainted", json: data, attributes: fields.Attributes}
	if o.attributes == nil {
		o.attributes = fields.Flat
	}
	if json.Unmarshal(o.attributes, &attributes) != nil {
		return nil, ""
	}
	if key, isText := scalar(fields.Key); isText {
		o.address += "[" + strconv.Quote(key) + "]"
	} else if key != "" {
		o.address += "[" + key + "]"
	}
	if id, _ := scalar(attributes.ID); !r.isData && !slices.Contains(placeholderIDs, id) {
		o.id = id
	}
	return o, fields.Provider
}

// scalar returns a string's text or a number's digits, and "" for any other value.
func scalar(v value) (text string, isText bool) {
	switch {
	case len(v) == 0:
	case v[0] == '"' && !bytes.Contains(v, []byte(`\`)):
		return string(v[1 : len(v)-1]), true
	case v[0] == '"':
		return text, json.Unmarshal(v, &text) == nil
	case v[0] == '-' || '0' <= v[0] && v[0] <= '9':
		return string(v), false
	}
	return "", false
}

// deposedAs returns the object as a deposed one with this key.
func (o *object) deposedAs(key string) *object {
	var fields map[string]json.RawMessage
	_ = json.Unmarshal(o.json, &fields) // readObject has decoded it once, so neither call fails.
	fields["deposed"] = quoted(key)
	deposed := *o
	deposed.deposed = key
	deposed.json, _ = json.MarshalIndent(fields, "        ", "  ")
	return &deposed
}

func quoted(text string) []byte {
	encoded, _ := json.Marshal(text) // A string always encodes.
	return encoded
}

// encode lays a state out as Terraform does. The first object of each resource gives the resource's own fields.
func (d *document) encode() []byte {
	var (
		resources [][]*object
		index     = map[string]int{}
	)
	for _, o := range d.objects {
		i, seen := index[o.resource.address]
		if !seen {
			i, index[o.resource.address], resources = len(resources), len(resources), append(resources, nil)
		}
		resources[i] = append(resources[i], o)
	}
	// A first pass counts the bytes, so that a large state is never copied to make room.
	size := 0
	d.write(resources, func(part []byte) { size += len(part) })
	out := make([]byte, 0, size)
	d.write(resources, func(part []byte) { out = append(out, part...) })
	return out
}

func (d *document) write(resources [][]*object, put func([]byte)) {
	var scratch []byte
	text := func(s string) {
		scratch = append(scratch[:0], s...)
		put(scratch)
	}
	// item starts the i-th member of a list or an object.
	item := func(i int, indent string) {
		text(",\n"[1-min(i, 1):])
		text(indent)
	}
	member := func(i int, indent, name string, v value) {
		item(i, indent)
		put(quoted(name))
		text(": ")
		put(v)
	}
	text("{")
	leading := []string{"version", "terraform_version"}
	for i, name := range leading {
		if v := d.fields[name]; v != nil {
			member(i, "  ", name, v)
		}
	}
	member(1, "  ", "serial", strconv.AppendUint(nil, d.serial, 10))
	member(1, "  ", "lineage", quoted(d.lineage))
	member(1, "  ", "outputs", value("{"))
	for i, name := range slices.Sorted(maps.Keys(d.outputs)) {
		member(i, "    ", name, d.outputs[name])
	}
	text("\n  }")
	member(1, "  ", "resources", value("["))
	for i, objects := range resources {
		item(i, "    ")
		put(objects[0].resource.before)
		text("[")
		for j, o := range objects {
			item(j, "        ")
			put(o.json)
		}
		text("\n      ]")
		put(objects[0].resource.after)
	}
	text("\n  ]")
	for _, name := range slices.Sorted(maps.Keys(d.fields)) {
		if !slices.Contains(leading, name) {
			member(1, "  ", name, d.fields[name])
		}
	}
	text("\n}\n")
}
