package backendargs

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/agext/levenshtein"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"
	"github.com/zclconf/go-cty/cty/gocty"

	"github.com/statelock/statelock/internal/tf/eval"
)

// argumentTypes has the type of each argument in arguments.go.
var argumentTypes = func() map[string]cty.Type {
	types, objects := maps.Clone(ignoredTypes), map[string]map[string]cty.Type{}
	for _, a := range new(decoded).all() {
		for _, name := range a.Names {
			types[name], _ = gocty.ImpliedType(a.target) // A test decodes every argument.
		}
	}
	for name, t := range types {
		if object, inner, isField := strings.Cut(name, "."); isField {
			if objects[object] == nil {
				objects[object] = map[string]cty.Type{}
			}
			objects[object][inner] = t
			delete(types, name)
		}
	}
	for name, fields := range objects {
		types[name] = cty.ObjectWithOptionalAttrs(fields, slices.Collect(maps.Keys(fields)))
	}
	return types
}()

// TypeOf returns an argument's type, or cty.NilType if there is no such argument.
func TypeOf(name string) cty.Type { return argumentTypes[name] }

// plausibleName matches what may be a misspelt name. Anything else may be a secret that was
// pasted in its place, and is not quoted.
var plausibleName = regexp.MustCompile(`^([a-z_][a-z0-9_.-]{0,39}|[A-Z_]{1,40})$`)

// CheckName refuses a name that no argument has, or that the layer may not set.
func CheckName(name string, from Layer, at eval.Place) error {
	if name == trustStore && from != FromFlag {
		return at.Errorf("%s is lockctl's own argument, which Terraform and OpenTofu refuse; pass it as --backend-config %[1]s=true", name)
	}
	if _, known := argumentTypes[name]; known {
		return nil
	}
	if outer, inner, dotted := strings.Cut(name, "."); dotted && argumentTypes[outer] != cty.NilType && plausibleName.MatchString(name) {
		return at.Errorf(`%s cannot be set in parts; write %[1]s={%s="…"}`, outer, inner)
	}
	if suggestion := nearest(name, argumentTypes); suggestion != "" {
		return at.Errorf("the s3 backend has no argument %q; did you mean %q?", name, suggestion)
	}
	if !plausibleName.MatchString(name) {
		return at.Errorf("this is no argument of the s3 backend; write NAME=VALUE")
	}
	return at.Errorf("the s3 backend has no argument %q; remove it", name)
}

// nearest returns the known name that name is probably a typo of, or "".
func nearest(name string, known map[string]cty.Type) string {
	if len(name) > 64 {
		return ""
	}
	best, least := "", min(4, 2+len(name)/5, len(name))
	if len(name) <= 3 {
		least = 2
	}
	for _, candidate := range slices.Sorted(maps.Keys(known)) {
		distance := levenshtein.Distance(strings.ToLower(name), candidate, nil)
		if distance == 2 && sortedLetters(name) == sortedLetters(candidate) {
			distance = 1
		}
		if distance < least {
			best, least = candidate, distance
		}
	}
	return best
}

func sortedLetters(s string) string { return string(slices.Sorted(slices.Values([]rune(s)))) }

// conform gives a value its argument's type. The clients drop a field that an
// object does not have; so do we, unless it looks misspelt.
func conform(name string, value cty.Value, at eval.Place) (cty.Value, error) {
	want := argumentTypes[name]
	if eval.Size(value) > eval.MaxArgumentSize {
		return cty.NilVal, at.Errorf("%s is over the limit of 64 KiB, or holds a huge number; shorten it", name)
	}
	if want.IsObjectType() && !value.IsNull() && (value.Type().IsObjectType() || value.Type().IsMapType()) {
		for _, field := range slices.Sorted(maps.Keys(value.AsValueMap())) {
			if suggestion := nearest(field, want.AttributeTypes()); suggestion != "" && suggestion != field {
				return cty.NilVal, at.Errorf("%s has no field %q; did you mean %q?", name, field, suggestion)
			}
		}
	}
	converted, err := convert.Convert(value, want)
	if err != nil || eval.Size(converted) > eval.MaxValueSize {
		return cty.NilVal, at.Errorf("%s must be %s", name, Describe(name))
	}
	return converted, nil
}

// Describe says what an argument's value must be, in words that follow "must be".
func Describe(name string) string {
	t := argumentTypes[name]
	switch {
	case t == cty.Bool:
		return "true or false"
	case t.IsListType():
		return `a list of strings, as in ["a", "b"]`
	case t.IsMapType():
		return `a map of strings, as in {name="value"}`
	case t.IsObjectType():
		fields := slices.Sorted(maps.Keys(t.AttributeTypes()))
		return `an object, as in {name="value"}, with fields among ` + strings.Join(fields, ", ")
	}
	return "a " + t.FriendlyName()
}
