package history

import (
	"crypto/sha256"
	"encoding/json"
	"maps"
	"slices"
	"strconv"
)

// stateFormat is the format of every state since Terraform 0.12, and of OpenTofu's.
const stateFormat = 4

// Changes are the sorted addresses of the resource instances in which two states differ.
// They carry none of the instances' values, which may be secret. No list is nil.
// Its JSON names are a promise to scripts.
type Changes struct {
	Added   []string `json:"added"`
	Removed []string `json:"removed"`
	Changed []string `json:"changed"`
}

// Lines returns each address after the indent and the sign that a plan has for it. They are not escaped.
func (c Changes) Lines(indent string) (lines []string) {
	list := func(sign string, addresses []string) {
		for _, address := range addresses {
			lines = append(lines, indent+sign+" "+address)
		}
	}
	list("+", c.Added)
	list("-", c.Removed)
	list("~", c.Changed)
	return lines
}

// compare returns nil if either state's resources cannot be read. An empty from is no state.
func compare(from, to []byte) *Changes {
	before, readBefore := instances(from)
	after, readAfter := instances(to)
	if !readBefore || !readAfter {
		return nil
	}
	return difference(before, after)
}

func difference(before, after map[string]fingerprint) *Changes {
	c := &Changes{Added: []string{}, Removed: []string{}, Changed: []string{}}
	for _, address := range slices.Sorted(maps.Keys(after)) {
		if old, existed := before[address]; !existed {
			c.Added = append(c.Added, address)
		} else if old != after[address] {
			c.Changed = append(c.Changed, address)
		}
	}
	for _, address := range slices.Sorted(maps.Keys(before)) {
		if _, remains := after[address]; !remains {
			c.Removed = append(c.Removed, address)
		}
	}
	return c
}

type fingerprint = [sha256.Size]byte

// instances returns a fingerprint of each resource instance, by its address.
func instances(data []byte) (found map[string]fingerprint, readable bool) {
	var parsed struct {
		Version   int
		Resources []struct {
			Module, Mode, Type, Name string
			Instances                []instance
		}
	}
	if len(data) > 0 && (json.Unmarshal(data, &parsed) != nil || parsed.Version != stateFormat) {
		return nil, false
	}
	found = map[string]fingerprint{}
	for _, r := range parsed.Resources {
		address := r.Type + "." + r.Name
		if r.Mode == "data" {
			address = "data." + address
		}
		if r.Module != "" {
			address = r.Module + "." + address
		}
		for _, i := range r.Instances {
			found[address+i.suffix] = i.content
		}
	}
	return found, true
}

// An instance is one object of a resource, reduced to what a comparison needs.
type instance struct {
	// suffix tells it from the resource's others, such as `["a"]`.
	suffix string
	// content covers its attributes and whether it is tainted. It leaves out the client's
	// bookkeeping, which changes for every instance when the client is upgraded.
	content fingerprint
}

func (i *instance) UnmarshalJSON(data []byte) error {
	var fields struct {
		// IndexKey is a number under count, and a string under for_each.
		IndexKey        json.RawMessage `json:"index_key"`
		Deposed, Status string
		Attributes      json.RawMessage
		Flat            json.RawMessage `json:"attributes_flat"`
	}
	if err := json.Unmarshal(data, &fields); err != nil {
		return err
	}
	var key string
	if json.Unmarshal(fields.IndexKey, &key) == nil {
		i.suffix = "[" + strconv.Quote(key) + "]"
	} else if len(fields.IndexKey) > 0 {
		i.suffix = "[" + string(fields.IndexKey) + "]"
	}
	if fields.Deposed != "" {
		i.suffix += " (deposed " + fields.Deposed + ")"
	}
	compact, err := json.Marshal([]json.RawMessage{fields.Attributes, fields.Flat})
	i.content = sha256.Sum256(append(compact, fields.Status...))
	return err
}
