package recovery

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"unicode/utf8"

	"github.com/statelock/statelock/internal/state"
)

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
	hash uint64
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
	if !json.Valid(data) {
		return whyInvalid(data)
	}
	top := value(bytes.TrimSpace(data))
	if !top.is('{') {
		return errors.New("it is not a JSON object")
	}
	d.fields = top.toMap()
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
	serial, err := strconv.ParseUint(string(take("serial")), 10, 62)
	lineage, resources := take("lineage"), take("resources")
	switch {
	case err != nil:
		return errors.New("its serial is not a whole number")
	case !lineage.is('"'):
		return errors.New("it has no lineage")
	case !d.encrypted && !resources.is('['): // It must not pass for a run that destroyed everything.
		return errors.New("it has no list of resources")
	}
	d.serial, d.lineage, d.outputs = serial, lineage.text(), take("outputs").toMap()
	number, providers := 0, map[string]string{}
	for r := range resources.elements() {
		if number++; !d.readResource(r, providers) {
			return fmt.Errorf("its resource number %d is malformed", number)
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

// whyInvalid words a JSON error without the character that the error quotes.
func whyInvalid(data []byte) error {
	syntax, _ := errors.AsType[*json.SyntaxError](json.Unmarshal(data, &struct{}{}))
	if syntax == nil || syntax.Offset >= int64(len(data)) {
		return fmt.Errorf("it is cut off after %d bytes", len(data))
	}
	return fmt.Errorf("line %d is not valid JSON", 1+bytes.Count(data[:max(syntax.Offset-1, 0)], []byte("\n")))
}

var (
	registry = regexp.MustCompile(`provider\["registry\.(terraform\.io|opentofu\.org)/`)
	// providerKey is the end of the address of one of the providers of OpenTofu's for_each.
	providerKey = regexp.MustCompile(`(\]\.[^.\[]+)\[.*\]$`)
)

// readResource keeps in providers what each provider's address comes to, since there are few of them.
func (d *document) readResource(data value, providers map[string]string) (ok bool) {
	var (
		r                      resource
		module, name, provider string
		instances              value
	)
	for field, v := range data.members() {
		switch string(field) {
		case "module":
			module = v.text()
		case "mode":
			r.isData = v.text() == "data"
		case "type":
			r.kind = v.text()
		case "name":
			name = v.text()
		case "provider":
			provider = v.text()
		case "instances":
			instances = v
		}
	}
	if r.kind == "" || name == "" || !instances.is('[') {
		return false
	}
	if r.address = r.kind + "." + name; r.isData {
		r.address = "data." + r.address
	}
	if module != "" {
		r.address = module + "." + r.address
	}
	r.before, r.after, _ = bytes.Cut(data, instances)
	for instance := range instances.elements() {
		o := readObject(&r, instance)
		if !o.attributes.is('{') {
			return false
		}
		if provider == "" {
			provider = providerKey.ReplaceAllString(instance.get("provider").text(), "$1[]")
		}
		d.objects = append(d.objects, o)
	}
	if providers[provider] == "" {
		providers[provider] = registry.ReplaceAllString(provider, `provider["`)
	}
	r.provider = providers[provider]
	return true
}

// placeholderIDs are what some types, such as random_password, give all their objects.
var placeholderIDs = []string{"none", "-"}

func readObject(r *resource, data value) *object {
	o := &object{resource: r, place: place{address: r.address}, json: data}
	for field, v := range data.members() {
		switch string(field) {
		case "index_key":
			if v.is('"') {
				o.address += "[" + strconv.Quote(v.text()) + "]"
			} else if !v.is('n') {
				o.address += "[" + string(v) + "]"
			}
		case "deposed":
			o.deposed = v.text()
		case "status":
			o.tainted = v.text() == "tainted"
		case "attributes", "attributes_flat":
			if v.is('{') {
				o.attributes = v
			}
		}
	}
	if id := o.attributes.get("id").text(); !r.isData && !slices.Contains(placeholderIDs, id) {
		o.id = id
	}
	return o
}

// deposedAs returns the object as a deposed one with this key.
func (o *object) deposedAs(key string) *object {
	deposed := *o
	deposed.deposed, deposed.json = key, fmt.Appendf(nil, "{\n          \"deposed\": %q", key)
	for name, v := range o.json.members() {
		if string(name) != "deposed" {
			deposed.json = fmt.Appendf(deposed.json, ",\n          %s: %s", quoted(string(name)), v)
		}
	}
	deposed.json = append(deposed.json, "\n        }"...)
	return &deposed
}
