package recovery

import (
	"bytes"
	"encoding/json"
	"hash/maphash"
	"iter"
)

// A value is a piece of a JSON text that json.Valid has accepted, or nil for a missing one. Its
// methods allocate next to nothing, where decoding three large states would need many times their size.
type value []byte

func (v value) is(opening byte) bool { return len(v) > 0 && v[0] == opening }

// first splits off the value or name that v starts with, after any space and separators. It
// returns nil at the end of an object or a list.
func (v value) first() (head, rest value) {
	v = bytes.TrimLeft(v, " \t\r\n,:")
	if !v.is('{') && !v.is('[') && !v.is('"') {
		if end := bytes.IndexAny(v, " \t\r\n,]}"); end > 0 {
			return v[:end], v[end:]
		}
		return nil, nil
	}
	for i, depth := 0, 0; ; i++ {
		switch v[i] {
		case '{', '[':
			depth++
		case '}', ']':
			depth--
		case '"':
			for i++; v[i] != '"'; i++ {
				if v[i] == '\\' {
					i++
				}
			}
		}
		if depth == 0 {
			return v[:i+1], v[i+1:]
		}
	}
}

// elements yields nothing unless v is a list.
func (v value) elements() iter.Seq[value] {
	return func(yield func(value) bool) {
		if v.is('[') {
			for element, rest := v[1:].first(); element != nil && yield(element); {
				element, rest = rest.first()
			}
		}
	}
}

// members yields the names and values of an object, and nothing for any other value.
func (v value) members() iter.Seq2[[]byte, value] {
	return func(yield func([]byte, value) bool) {
		if !v.is('{') {
			return
		}
		for name, rest := v[1:].first(); name != nil; name, rest = rest.first() {
			var member value
			if member, rest = rest.first(); !yield(name.unquoted(), member) {
				return
			}
		}
	}
}

func (v value) get(name string) value {
	for n, member := range v.members() {
		if string(n) == name {
			return member
		}
	}
	return nil
}

func (v value) toMap() map[string]value {
	members := map[string]value{}
	for name, member := range v.members() {
		members[string(name)] = member
	}
	return members
}

// unquoted returns a string's text, and nil for any other value.
func (v value) unquoted() []byte {
	if !v.is('"') {
		return nil
	}
	if bytes.IndexByte(v, '\\') < 0 {
		return v[1 : len(v)-1]
	}
	var text string
	_ = json.Unmarshal(v, &text) // It is valid.
	return []byte(text)
}

// text returns a string's text or a number's digits, and "" for any other value.
func (v value) text() string {
	if len(v) > 0 && (v[0] == '-' || '0' <= v[0] && v[0] <= '9') {
		return string(v)
	}
	return string(v.unquoted())
}

func quoted(text string) value {
	encoded, _ := json.Marshal(text) // A string always encodes.
	return encoded
}

var seed = maphash.MakeSeed()

// hash is equal for values that differ only in layout, escapes and the order of members, as
// the clients' do. If loose, it is 0 for null and for anything empty, and such members are ignored.
func (v value) hash(loose bool) (sum uint64) {
	mix := func(a, b uint64) uint64 { return maphash.Comparable(seed, [2]uint64{a, b}) }
	switch {
	case len(v) == 0 || loose && (v.is('n') || string(v) == `""`):
		return 0
	case v.is('{'):
		for name, member := range v.members() {
			if h := member.hash(loose); h != 0 {
				sum += mix(maphash.Bytes(seed, name), h)
			}
		}
	case v.is('['):
		for element := range v.elements() {
			sum = mix(sum, element.hash(loose))
		}
	case v.is('"'):
		sum = maphash.Bytes(seed, v.unquoted())
	default:
		sum = maphash.Bytes(seed, v)
	}
	if loose && sum == 0 {
		return 0
	}
	return mix(uint64(v[0]), sum)
}

func sameJSON(a, b value) bool { return bytes.Equal(a, b) || a.hash(false) == b.hash(false) }
