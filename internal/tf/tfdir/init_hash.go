package tfdir

import (
	"slices"

	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"

	"github.com/statelock/statelock/internal/tf/backendargs"
)

// isOf reports whether the block is still the one that init saw. The record's hash covers the
// block alone, without the -backend-config options.
func (i *initialised) isOf(block backendargs.Settings) bool {
	values := map[string]cty.Value{}
	for name := range i.raw {
		values[name] = cty.NullVal(cty.String)
	}
	for name, s := range block {
		recorded, known := i.settings[name]
		switch {
		case s.Err != nil && known && recorded.Err == nil:
			values[name] = shapedLike(recorded.Value, i.raw[name])
		case s.Err == nil && !s.Value.IsNull():
			values[name] = shapedLike(s.Value, i.raw[name])
		}
	}
	matches := func() bool {
		return uint32(cty.TupleVal([]cty.Value{cty.StringVal("s3"), cty.ObjectVal(values)}).Hash()) == uint32(i.hash)
	}
	if i.hash == 0 || matches() {
		return true
	}
	// The block may have arguments that we do not know, and so have left out.
	for name, value := range i.raw {
		if backendargs.TypeOf(name) == cty.NilType {
			values[name] = value
		}
	}
	return matches()
}

// shapedLike shapes a value as the client that ran init did. The clients differ in the fields
// of their objects, and keep some lists as sets.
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
