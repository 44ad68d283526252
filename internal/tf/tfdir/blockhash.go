package tfdir

import (
	"maps"
	"slices"
	"strings"

	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"
)

const (
	// maxRemoved bounds the arguments whose every subset is tried against the hash.
	maxRemoved = 12
	// maxHashed bounds the bytes of all those trials.
	maxHashed = 24 << 20
)

// removedFrom returns the arguments that have been removed from the block since init.
//
// An argument that is in the record and not in the block was either removed, or came from
// -backend-config. The record's hash covers the block alone, so this puts back each subset of
// those arguments until the hash matches. If none does, the block has changed in another way
// too, and explained is false.
func (i *initialised) removedFrom(block settings) (removed []string, explained bool) {
	values := map[string]cty.Value{}
	for name := range i.raw {
		values[name] = cty.NullVal(cty.String)
	}
	for name, s := range block {
		recorded, known := i.settings[name]
		switch {
		case s.err != nil && known && recorded.err == nil:
			values[name] = i.asHashed(name, recorded.value)
		case s.err == nil && !s.value.IsNull():
			values[name] = i.asHashed(name, s.value)
		}
	}
	var absent []string
	for _, name := range slices.Sorted(maps.Keys(i.settings)) {
		if values[name].IsNull() && i.settings[name].err == nil {
			absent = append(absent, name)
		}
	}
	// The skip_ checks matter least, so they are the first to be left untried.
	slices.SortStableFunc(absent, func(a, b string) int { return strings.Count(a, "skip_") - strings.Count(b, "skip_") })
	absent = absent[:min(len(absent), maxRemoved)]
	hashed := 0
	for subset := 0; i.hash != 0 && subset < 1<<len(absent) && hashed < maxHashed; subset++ {
		trial := maps.Clone(values)
		removed = nil
		for bit, name := range absent {
			if subset>>bit&1 == 1 {
				trial[name] = i.asHashed(name, i.settings[name].value)
				removed = append(removed, name)
			}
		}
		arguments := cty.ObjectVal(trial)
		size, _ := measure(arguments) // Past the limit, it is the size so far.
		hashed += size.bytes
		if uint32(cty.TupleVal([]cty.Value{cty.StringVal("s3"), arguments}).Hash()) == uint32(i.hash) {
			return removed, true
		}
	}
	return nil, false
}

// asHashed shapes a value as the client that ran init did: the clients differ
// in the fields of their objects, and keep some lists as sets.
func (i *initialised) asHashed(name string, value cty.Value) cty.Value {
	recorded, ok := i.raw[name]
	if !ok {
		return value
	}
	return shapedLike(value, recorded)
}

func shapedLike(value, recorded cty.Value) cty.Value {
	switch {
	case value.IsNull() || recorded.IsNull():
	case value.Type().IsObjectType() && recorded.Type().IsObjectType():
		fields := recorded.AsValueMap()
		for name, field := range fields {
			fields[name] = cty.NullVal(cty.String)
			if value.Type().HasAttribute(name) {
				fields[name] = shapedLike(value.GetAttr(name), field)
			}
		}
		return cty.ObjectVal(fields)
	case value.Type().IsListType() && recorded.Type().IsTupleType():
		if ordered, err := convert.Convert(recorded, value.Type()); err == nil && slices.Equal(members(value), members(ordered)) {
			return ordered
		}
	}
	return value
}

func members(sequence cty.Value) []string {
	var result []string
	for _, element := range sequence.AsValueSlice() {
		result = append(result, element.GoString())
	}
	slices.Sort(result)
	return slices.Compact(result)
}
