package recovery

import (
	"bytes"
	"hash/maphash"
	"slices"
	"strconv"
	"strings"
)

// fingerprint is equal for objects of one type with the same attributes. Null and empty values
// count as the same, because a refresh often turns one into the other.
func (o *object) fingerprint() uint64 {
	if o.hash == 0 {
		o.hash = o.attributes.hash(true) + maphash.String(seed, o.resource.kind)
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

// contradict reports whether two objects give one attribute different text. Many IDs are unique
// only within a region, a bucket or a namespace, so such objects may be two although they share one.
func contradict(a, b *object) bool {
	others := b.attributes.toMap()
	for name, attribute := range a.attributes.members() {
		if text, other := attribute.unquoted(), others[string(name)].unquoted(); len(text) > 0 && len(other) > 0 && !bytes.Equal(text, other) {
			return true
		}
	}
	return false
}

// refersElsewhere reports whether an attribute of a holds one of the IDs, and that of b does not.
func refersElsewhere(a, b *object, ids map[string]bool) bool {
	for name, attribute := range a.attributes.members() {
		if ids[string(attribute.unquoted())] && !sameJSON(attribute, b.attributes.get(string(name))) {
			return true
		}
	}
	return false
}

// sameIdentity reports whether the provider gave both objects a resource identity, and the same one.
func sameIdentity(a, b *object) bool {
	identity := a.json.get("identity").hash(true)
	return identity != 0 && identity == b.json.get("identity").hash(true)
}

// shownID returns the object's ID, unless that contains a value that is marked as sensitive.
func (o *object) shownID() string {
	for path := range o.json.get("sensitive_attributes").elements() {
		secret := o.attributes
		for step := range path.elements() {
			secret = follow(secret, step.get("value"))
		}
		if containsAny(o.id, secret) {
			return "(sensitive)"
		}
	}
	return o.id
}

// follow takes one step of a path, which is an attribute's name or an index with its type.
// An element of a set has no such index, so that step stays on the whole set.
func follow(v, step value) value {
	if step.is('{') {
		step = step.get("value")
	}
	if !v.is('[') {
		return v.get(step.text())
	}
	if i, err := strconv.Atoi(string(step)); err == nil && i >= 0 {
		if elements := slices.Collect(v.elements()); i < len(elements) {
			return elements[i]
		}
	}
	return v
}

// containsAny reports whether text contains any of the strings or numbers in v.
func containsAny(text string, v value) bool {
	for _, member := range v.members() {
		if containsAny(text, member) {
			return true
		}
	}
	for element := range v.elements() {
		if containsAny(text, element) {
			return true
		}
	}
	return v.text() != "" && strings.Contains(text, v.text())
}
