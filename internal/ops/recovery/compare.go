package recovery

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"maps"
	"reflect"
	"strings"
)

// decode returns a piece of JSON that is known to be valid as maps, slices and scalars. Numbers keep their digits.
func decode(v value) (decoded any) {
	decoder := json.NewDecoder(bytes.NewReader(v))
	decoder.UseNumber()
	_ = decoder.Decode(&decoded)
	return decoded
}

// sameJSON ignores layout, in which the clients differ. A missing value equals null.
func sameJSON(a, b value) bool { return bytes.Equal(a, b) || reflect.DeepEqual(decode(a), decode(b)) }

// withoutEmpty removes the members that are null or empty, and returns nil if v itself is.
// A refresh often turns one of these into another while the object stays as it was.
func withoutEmpty(v any) any {
	switch v := v.(type) {
	case map[string]any:
		for name, member := range v {
			v[name] = withoutEmpty(member)
		}
		if maps.DeleteFunc(v, func(_ string, member any) bool { return member == nil }); len(v) == 0 {
			return nil
		}
	case []any:
		for i, element := range v {
			v[i] = withoutEmpty(element)
		}
		if len(v) == 0 {
			return nil
		}
	case string:
		if v == "" {
			return nil
		}
	}
	return v
}

// fingerprint is equal for objects of one type with the same attributes.
func (o *object) fingerprint() string {
	if o.hash == "" {
		hash := sha256.New()
		_ = json.NewEncoder(hash).Encode(withoutEmpty(decode(o.attributes))) // What was decoded encodes.
		o.hash = string(hash.Sum([]byte(o.resource.kind)))
	}
	return o.hash
}

func sameAttributes(a, b *object) bool {
	return bytes.Equal(a.attributes, b.attributes) || a.fingerprint() == b.fingerprint()
}

func sameContent(a, b *object) bool { return a.tainted == b.tainted && sameAttributes(a, b) }

// samePlace ignores a deposed object's key, which is random.
func samePlace(a, b *object) bool {
	return a.address == b.address && (a.deposed == "") == (b.deposed == "")
}

func sameProvider(a, b *object) bool { return a.resource.provider == b.resource.provider }

func same(a, b *object) bool { return samePlace(a, b) && sameProvider(a, b) && sameContent(a, b) }

// texts returns the attributes that are strings, and not empty.
func (o *object) texts() map[string]string {
	var attributes map[string]value
	_ = json.Unmarshal(o.attributes, &attributes) // readObject has decoded it once.
	texts := map[string]string{}
	for name, v := range attributes {
		if text, isText := scalar(v); isText && text != "" {
			texts[name] = text
		}
	}
	return texts
}

// contradict reports whether two objects give one attribute different text. Many IDs are unique
// only within a region, a bucket or a namespace, so such objects may be two although they share one.
func contradict(a, b *object) bool {
	others := b.texts()
	for name, text := range a.texts() {
		if other, has := others[name]; has && other != text {
			return true
		}
	}
	return false
}

// shownID returns the object's ID, unless that contains an attribute that is marked as sensitive.
func (o *object) shownID() string {
	var marks struct {
		Paths [][]struct{ Value value } `json:"sensitive_attributes"`
	}
	const hidden = "(sensitive)"
	if json.Unmarshal(o.json, &marks) != nil {
		return hidden
	}
	texts := o.texts()
	for _, path := range marks.Paths {
		if len(path) == 0 {
			return hidden
		}
		if name, _ := scalar(path[0].Value); name == "id" || texts[name] != "" && strings.Contains(o.id, texts[name]) {
			return hidden
		}
	}
	return o.id
}
