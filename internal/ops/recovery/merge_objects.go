package recovery

import (
	"crypto/sha256"
	"encoding/hex"
)

// A merger works out which objects the merged state has. It starts from the stored ones.
// Throughout, b, f and s are objects of the base, of the failed run's state and of the stored state.
type merger struct {
	base                    Base
	baseDoc, failed, stored *document
	depose                  bool

	// result has the merged state's objects, by their places.
	result map[place]*object
	// changed is set once result differs from the stored state.
	changed bool
	// moves are the trios whose object is to go where the failed run has it, by that place.
	moves map[place]*trio
	// failedAt has the failed run's current objects at the addresses where it also has deposed ones.
	failedAt map[string]*object
	// destroyed has the stored objects that were removed, by their places.
	destroyed map[place]*object
	// providers has the provider of each resource that keeps its stored one.
	providers map[string]string
	storedIDs map[string]bool
	// duplicateIDs are those of the objects that the failed run created where a later run created another.
	duplicateIDs map[string]bool
	findings     []Finding
}

// mergeObjects returns the objects of the merged state.
func (m *merger) mergeObjects() []*object {
	match([3]*document{m.baseDoc, m.failed, m.stored})
	m.index()
	for _, s := range m.stored.objects {
		switch b, f := s.trio[inBase], s.trio[inFailed]; {
		case f != nil:
			m.reconcile(b, f, s)
		case b != nil:
			m.remove(b, s)
		}
	}
	m.move()
	// Current objects go first, because a deposed one may depend on its replacement.
	for _, deposed := range []bool{false, true} {
		for _, f := range m.failed.objects {
			if f.trio[inStored] == nil && (f.deposed != "") == deposed {
				m.add(f.trio[inBase], f)
			}
		}
	}
	for _, s := range m.destroyed {
		m.note(Remove, nil, s, "")
	}
	return m.ordered()
}

func (m *merger) index() {
	m.result, m.storedIDs = make(map[place]*object, len(m.stored.objects)), make(map[string]bool, len(m.stored.objects))
	m.moves, m.destroyed, m.failedAt, m.providers = map[place]*trio{}, map[place]*object{}, map[string]*object{}, map[string]string{}
	for _, s := range m.stored.objects {
		m.result[s.place], m.storedIDs[s.id] = s, true
		// The instances of a resource share a provider. The failed run may change it only
		// if nobody else has touched any of them.
		if b := s.trio[inBase]; b == nil || !sameProvider(b, s) || !samePlace(b, s) || !sameAttributes(b, s) {
			m.providers[s.resource.address] = s.resource.provider
		}
	}
	m.duplicateIDs = map[string]bool{}
	for _, f := range m.failed.objects {
		if f.deposed != "" {
			m.failedAt[f.address] = nil
		} else if s := m.result[f.place]; s != nil && f.id != "" && f.trio[inBase] == nil && s.trio[inBase] == nil && s.trio != f.trio {
			m.duplicateIDs[f.id] = true
		}
	}
	for _, f := range m.failed.objects {
		if _, wanted := m.failedAt[f.address]; wanted && f.deposed == "" {
			m.failedAt[f.address] = f
		}
	}
}

// note reports a finding, unless it is about a data source, which every plan reads afresh.
func (m *merger) note(action Action, f, s *object, reason string) {
	if f != nil && !f.resource.isData || s != nil && !s.resource.isData {
		m.findings = append(m.findings, finding(action, f, s, reason))
	}
}

func (m *merger) put(o *object) { m.result[o.place], m.changed = o, true }

// fits reports whether the failed run's object can be among the stored instances of its resource.
func (m *merger) fits(f *object) bool {
	provider, fixed := m.providers[f.resource.address]
	return !fixed || provider == f.resource.provider
}

const otherProvider = "the two states give its resource different providers"

// reconcile chooses between two records of one object. b is nil if the base does not have it.
func (m *merger) reconcile(b, f, s *object) {
	switch {
	case b != nil && same(b, f):
		// The failed run may still have changed its dependencies, or what is marked as sensitive.
		if s.place == f.place && sameProvider(s, f) && !sameJSON(b.json, f.json) && sameJSON(b.json, s.json) {
			m.put(f)
		}
	case same(f, s):
	// The stored state left it alone, or has only the move that the failed run made before it changed it.
	case b != nil && sameContent(b, s) && (samePlace(b, s) || samePlace(f, s)) && (sameProvider(b, s) || sameProvider(f, s)):
		m.take(f, s)
	case b != nil && sameContent(b, f):
		m.note(Skip, f, s, "")
	case !sameProvider(f, s):
		m.note(Undecided, f, s, otherProvider)
	case sameAttributes(f, s) && f.tainted == s.tainted:
		if f.address != s.address {
			m.note(Skip, f, s, "")
		}
	case f.id == "" && !sameAttributes(f, s):
		m.note(Undecided, f, s, "both states have it with different values, and it has no ID to tell whether it is one object")
	case f.address != s.address && contradict(f, s):
		m.note(Undecided, f, s, "the stored state has its ID at another address with different values, so they may be two objects")
	case refersElsewhere(f, s, m.duplicateIDs):
		m.note(Undecided, f, s, "it belongs to an object that both runs created, so there may be two of it with one ID")
	case f.tainted && !s.tainted:
		m.note(Skip, f, s, "it is tainted only in the failed run's state")
	default:
		m.note(Skip, f, s, "")
	}
}

// take puts the failed run's record of an object in the place of the stored one.
func (m *merger) take(f, s *object) {
	switch {
	case !m.fits(f):
		m.note(Undecided, f, s, otherProvider)
	case m.base.inferred && f.id == "" && !sameAttributes(f, s):
		m.note(Undecided, f, s, "it has no ID, and the stored one may be a later run's")
	case f.place == s.place:
		m.put(f)
		m.note(Update, f, s, "")
	case f.deposed != "" && s.deposed == "" && !m.replacementArrives(f):
		m.note(Skip, f, s, "")
	default:
		m.moves[f.place] = f.trio
	}
}

// replacementArrives reports whether the object for which the failed run deposed f will take its
// place. Otherwise the next apply would destroy an object in use, with nothing to succeed it.
func (m *merger) replacementArrives(f *object) bool {
	if occupant := m.result[place{address: f.address}]; occupant != nil && occupant.trio[inBase] == nil {
		return false
	}
	replacement := m.failedAt[f.address]
	if replacement == nil {
		return true
	}
	b, s := replacement.trio[inBase], replacement.trio[inStored]
	return b == nil && s == nil || b != nil && s != nil && same(b, s)
}

// remove handles a stored object that the failed run destroyed.
func (m *merger) remove(b, s *object) {
	switch {
	case m.base.inferred:
		m.note(Undecided, nil, s, "the failed run's state lacks it, so that run destroyed it or a later run created it")
	case s.deposed == "" && !sameContent(b, s):
		m.note(Undecided, nil, s, "the failed run destroyed it, and the stored state has changed it")
	default:
		delete(m.result, s.place)
		m.destroyed[s.place], m.changed = s, true
	}
}

// move makes all moves at once, since objects may have swapped places. An object whose new
// place is taken stays where it is, which in turn may keep another from moving.
func (m *merger) move() {
	for _, t := range m.moves {
		delete(m.result, t[inStored].place)
	}
	for _, t := range m.moves {
		for t != nil && m.result[t[inFailed].place] != nil {
			f, s := t[inFailed], t[inStored]
			m.note(Undecided, f, s, "the failed run moved it to an address where the stored state has another object")
			delete(m.moves, f.place)
			m.result[s.place], t = s, m.moves[s.place]
		}
	}
	for _, t := range m.moves {
		m.put(t[inFailed])
		m.note(Move, t[inFailed], t[inStored], "")
	}
}

// add handles an object of the failed run's that the stored state lacks.
func (m *merger) add(b, f *object) {
	current := m.result[place{address: f.address}]
	switch {
	case b != nil && (f.deposed != "" || sameContent(b, f)):
		// Someone has destroyed it, and the failed run knew nothing more of it.
	case b != nil:
		m.note(Undecided, f, nil, "the failed run changed it, and the stored state no longer has it")
	case !m.fits(f):
		m.note(Undecided, f, current, otherProvider)
	case f.deposed != "":
		replaced := m.base.known && current != nil && current == m.failedAt[f.address]
		if m.storedIDs[f.id] && !replaced {
			m.note(Undecided, f, current, "the failed run deposed it, and it may be an object that the stored state uses")
			return
		}
		m.note(Add, m.attach(f), nil, "")
	case current != nil:
		m.meet(f, current)
	case m.destroyed[f.place] != nil:
		m.put(f)
		m.note(Replace, f, m.destroyed[f.place], "")
		delete(m.destroyed, f.place)
	default:
		m.put(f)
		m.note(Add, f, nil, "")
	}
}

// meet handles an object that the failed run created at an address where the stored state has
// another. Deposing it has it destroyed, so that needs it to be certain that it is spare.
func (m *merger) meet(f, s *object) {
	switch {
	case !m.base.known || m.base.doubtful[s.id]:
		m.note(Undecided, f, s, "the failed run either replaced the stored object or created a duplicate, and no earlier state tells which")
	case s.trio[inBase] != nil || s.trio[inFailed] != nil:
		m.note(Undecided, f, s, "the stored state has another object there, which is no duplicate because the failed run may have known of it")
	case sameIdentity(f, s):
		m.note(Undecided, f, s, "the stored object has another ID and the same identity, so they may be one object")
	case f.id == "" || s.id == "":
		m.note(Undecided, f, s, "the stored state has another object there, and one of the two has no ID")
	case m.storedIDs[f.id]:
		m.note(Undecided, f, s, "the stored state has another object there, and has this one's ID elsewhere")
	case !sameProvider(f, s):
		m.note(Undecided, f, s, otherProvider)
	case m.depose:
		m.attach(f)
		m.note(Depose, f, s, "")
	default:
		m.note(Duplicate, f, s, "")
	}
}

// attach adds f as a deposed object, under its own key if it has one that is free.
func (m *merger) attach(f *object) *object {
	key := f.deposed
	for key == "" || m.result[place{f.address, key}] != nil {
		sum := sha256.Sum256([]byte(key + f.id))
		key = hex.EncodeToString(sum[:4])
	}
	if key != f.deposed {
		deposed := f.deposedAs(key)
		f.trio[inFailed], f = deposed, deposed
	}
	m.put(f)
	return f
}

// ordered returns the result in the stored state's order, with what is new at the end.
func (m *merger) ordered() []*object {
	objects := make([]*object, 0, len(m.result))
	emit := func(p place) {
		if o := m.result[p]; o != nil {
			objects = append(objects, o)
			delete(m.result, p)
		}
	}
	for _, s := range m.stored.objects {
		emit(s.place)
	}
	for _, f := range m.failed.objects {
		emit(f.trio[inFailed].place)
	}
	return objects
}
