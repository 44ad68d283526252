package recovery

import (
	"bytes"
	"hash/maphash"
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

// shownID returns the object's ID, unless that contains an attribute that is marked as sensitive.
func (o *object) shownID() string {
	for path := range o.json.get("sensitive_attributes").elements() {
		secret := o.attributes
		for step := range path.elements() {
			secret = secret.get(step.get("value").text())
		}
		if text := secret.text(); text != "" && strings.Contains(o.id, text) {
			return "(sensitive)"
		}
	}
	return o.id
}
