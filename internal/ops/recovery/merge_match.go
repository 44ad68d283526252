package recovery

// The three states of a merge.
const (
	inBase = iota
	inFailed
	inStored
)

// A trio is one real object as each of the three states has it, or nil where a state does not.
type trio [3]*object

// match gives every object its trio. It tries several ways to recognise an object, the surest
// first, because an ID need not be unique and an object need not have one.
func match(states [3]*document) {
	for side, d := range states {
		for _, o := range d.objects {
			o.trio = &trio{}
			o.trio[side] = o
		}
	}
	for _, signOf := range []func(*object) (sign, bool){
		// It has the same place and the same ID.
		func(o *object) (sign, bool) {
			return sign{o.address, o.deposed, o.id, 0}, o.id != "" || o.resource.isData
		},
		// It was deposed.
		func(o *object) (sign, bool) { return sign{o.address, "", o.id, 0}, o.id != "" },
		// It was moved, or imported at another address.
		func(o *object) (sign, bool) { return sign{o.resource.provider, o.resource.kind, o.id, 0}, o.id != "" },
		// The same three for an object whose ID is missing or shared, by its attributes.
		func(o *object) (sign, bool) { return sign{o.address, o.deposed, "", o.fingerprint()}, true },
		func(o *object) (sign, bool) { return sign{o.address, "", "", o.fingerprint()}, true },
		func(o *object) (sign, bool) {
			return sign{o.resource.provider, "", "", o.fingerprint()}, !o.resource.isData
		},
		// It has no ID and was changed or replaced, which look alike.
		func(o *object) (sign, bool) { return sign{o.address, o.deposed, "", 0}, o.id == "" },
	} {
		joinBy(states, signOf)
	}
}

// A sign is what two objects must share to be taken for one.
type sign struct {
	// scope and subscope are an address and a deposed key, or a provider and a type.
	scope, subscope string
	id              string
	fingerprint     uint64
}

// joinBy joins two objects of different states if they have one sign, and no other object of
// either state that still lacks a partner has it.
func joinBy(states [3]*document, signOf func(*object) (sign, bool)) {
	// couples has the object of each side with a sign, or shared if there are several.
	var couples map[sign][2]*object
	shared := &object{}
	for _, pair := range [][2]int{{inBase, inFailed}, {inBase, inStored}, {inFailed, inStored}} {
		sides := [2][]*object{lacking(states[pair[0]], pair[1]), lacking(states[pair[1]], pair[0])}
		if len(sides[0]) == 0 || len(sides[1]) == 0 {
			continue
		}
		if clear(couples); couples == nil {
			couples = make(map[sign][2]*object, len(sides[0]))
		}
		for i, objects := range sides {
			for _, o := range objects {
				s, has := signOf(o)
				if couple := couples[s]; has && (i == 0 || couple[0] != nil) {
					if couple[i] != nil {
						o = shared
					}
					couple[i] = o
					couples[s] = couple
				}
			}
		}
		for _, couple := range couples {
			if couple[1] != nil && couple[0] != shared && couple[1] != shared {
				join(couple[0].trio, couple[1].trio)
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
