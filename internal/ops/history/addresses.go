package history

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"maps"
	"slices"
	"strconv"
)

// stateFormat is the format of every state since Terraform 0.12, and of OpenTofu's.
const stateFormat = 4

// Changes are the sorted addresses of the resource instances in which two states differ.
// They carry none of the instances' values, which may be secret.
type Changes struct {
	Added, Removed, Changed []string
}

// compare returns nil if either state's resources cannot be read. An empty from is no state.
func compare(from, to []byte) *Changes {
	before, readBefore := instances(from)
	after, readAfter := instances(to)
	if !readBefore || !readAfter {
		return nil
	}
	c := &Changes{}
	for _, address := range slices.Sorted(maps.Keys(after)) {
		if old, existed := before[address]; !existed {
			c.Added = append(c.Added, address)
		} else if old != after[address] {
			c.Changed = append(c.Changed, address)
		}
		delete(before, address)
	}
	c.Removed = slices.Sorted(maps.Keys(before))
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

// An instance is what is kept of one in a state.
type instance struct {
	// suffix tells it from the resource's others, such as `["a"]`.
	suffix  string
	content fingerprint
}

func (i *instance) UnmarshalJSON(data []byte) error {
	var names struct {
		// IndexKey is a number under count, and a string under for_each.
		IndexKey json.RawMessage `json:"index_key"`
		Deposed  string
	}
	if err := json.Unmarshal(data, &names); err != nil {
		return err
	}
	var key string
	if json.Unmarshal(names.IndexKey, &key) == nil {
		i.suffix = "[" + strconv.Quote(key) + "]"
	} else if len(names.IndexKey) > 0 {
		i.suffix = "[" + string(names.IndexKey) + "]"
	}
	if names.Deposed != "" {
		i.suffix += " (deposed " + names.Deposed + ")"
	}
	var compact bytes.Buffer
	err := json.Compact(&compact, data)
	i.content = sha256.Sum256(compact.Bytes())
	return err
}
