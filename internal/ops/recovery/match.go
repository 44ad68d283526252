package recovery

// The three states of a merge.
const (
	inBase = iota
	inFailed
	inStored
)

// A trio is one real object as each of the three states has it, or nil where a state does not.
type trio [3]*object

// match gives every object its trio. The surer signs go first, because an ID need not be unique
// and an object need not have one.
func match(states [3]*document) {
	for side, d := range states {
		for _, o := range d.objects {
			o.trio = &trio{}
			o.trio[side] = o
		}
	}
	// A sign is what two objects must share to be taken for one. Each step uses some of its fields.
	type sign struct{ where, deposed, what string }
	for _, signOf := range []func(*object) (sign, bool){
		func(o *object) (sign, bool) { return sign{o.address, o.deposed, o.id}, o.id != "" || o.resource.isData },
		// It was deposed.
		func(o *object) (sign, bool) { return sign{where: o.address, what: o.id}, o.id != "" },
		// It was moved, or imported at another address.
		func(o *object) (sign, bool) { return sign{where: o.resource.scope, what: o.id}, o.id != "" },
		// The same three for an object whose ID is missing or shared, by its attributes.
		func(o *object) (sign, bool) { return sign{o.address, o.deposed, o.fingerprint()}, true },
		func(o *object) (sign, bool) { return sign{where: o.address, what: o.fingerprint()}, true },
		func(o *object) (sign, bool) { return sign{where: o.resource.scope, what: o.fingerprint()}, !o.resource.isData },
		// It has no ID and was changed or replaced, which look alike.
		func(o *object) (sign, bool) { return sign{where: o.address, deposed: o.deposed}, o.id == "" },
	} {
		joinBy(states, signOf)
	}
}

// joinBy joins two objects of different states if they have one key, and no other object of
// either state that still lacks a partner has it.
func joinBy[Key comparable](states [3]*document, keyOf func(*object) (Key, bool)) {
	for _, pair := range [][2]int{{inBase, inFailed}, {inBase, inStored}, {inFailed, inStored}} {
		left, right := lacking(states[pair[0]], pair[1]), lacking(states[pair[1]], pair[0])
		if len(left) == 0 || len(right) == 0 {
			continue
		}
		partners := byUniqueKey(right, keyOf)
		for key, o := range byUniqueKey(left, keyOf) {
			if partner := partners[key]; o != nil && partner != nil {
				join(o.trio, partner.trio)
			}
		}
	}
}

// lacking returns the objects of d that have no partner in the other state.
func lacking(d *document, other int) (objects []*object) {
	for _, o := range d.objects {
		if o.trio[other] == nil {
			objects = append(objects, o)
		}
	}
	return objects
}

// byUniqueKey has nil for a key that several objects share.
func byUniqueKey[Key comparable](objects []*object, keyOf func(*object) (Key, bool)) map[Key]*object {
	index := make(map[Key]*object, len(objects))
	for _, o := range objects {
		if key, has := keyOf(o); has {
			if _, shared := index[key]; shared {
				o = nil
			}
			index[key] = o
		}
	}
	return index
}

// join makes one trio of two, unless both have an object of the same state.
func join(a, b *trio) {
	for side := range a {
		if a[side] != nil && b[side] != nil {
			return
		}
	}
	for side, o := range b {
		if o != nil {
			a[side], o.trio = o, a
		}
	}
}
