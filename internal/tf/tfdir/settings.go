package tfdir

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"
)

// layer orders the places that an argument can come from, later over earlier.
type layer int

const (
	fromInit layer = iota
	fromBlock
	fromEnvironment
	fromFlag
)

// setting is one argument. One that could not be evaluated has an err, which
// counts only if the argument is needed and no later layer replaces it.
type setting struct {
	value cty.Value
	err   error
	from  layer
	at    place
	// usesVariable is set if the value was computed from an input variable.
	usesVariable bool
}

func (s setting) isSet() bool { return s.err != nil || !s.value.IsNull() }

// settings holds arguments by the name they were written with.
type settings map[string]setting

// overlay merges as init does: a later argument replaces an earlier one whole.
func overlay(layers ...settings) settings {
	merged := settings{}
	for _, layer := range layers {
		maps.Copy(merged, layer)
	}
	return merged
}

func newSetting(name string, value cty.Value, from layer, at place) setting {
	value, err := conform(name, value, at)
	return setting{value: value, err: err, from: from, at: at}
}

func attributeSettings(attributes hcl.Attributes, from layer, scope *scope) (settings, error) {
	inOrder := slices.SortedFunc(maps.Values(attributes), func(a, b *hcl.Attribute) int {
		return cmp.Compare(a.Range.Start.Byte, b.Range.Start.Byte)
	})
	result := settings{}
	for _, attribute := range inOrder {
		at := placeOf(attribute.NameRange)
		if err := checkName(attribute.Name, from, at); err != nil {
			return nil, err
		}
		result[attribute.Name] = evaluateSetting(attribute.Name, attribute.Expr, from, at, scope)
		if scope.budget.isOutOfWork() {
			return nil, at.problem("%s cannot be resolved: %v; simplify them, %s", attribute.Name, errTooMuchWork, limitRemedy)
		}
	}
	return result, nil
}

func evaluateSetting(name string, expr hcl.Expression, from layer, at place, scope *scope) setting {
	before := scope.variableUses
	value, err := scope.evaluate(expr)
	if err == nil {
		evaluated := newSetting(name, value, from, at)
		evaluated.usesVariable = scope.variableUses > before
		return evaluated
	}
	reason := err.Error()
	if errors.Is(err, errNotReference) && slices.Contains(secretArguments, name) {
		reason = "it is not a quoted string, a variable or a local"
	}
	cause := errUnknownValue
	if scope.module == nil {
		cause = errTofuOnly
	}
	return setting{from: from, at: at, err: at.because(cause,
		"%s cannot be resolved: %s; correct that, or pass --backend-config %[1]s=VALUE", name, reason)}
}

// find returns an argument under the first of its spellings, which may reach
// into an object as "endpoints.s3" does. The value is null if it is not set.
// Two spellings in one layer must agree.
func (s settings) find(spellings ...string) setting {
	found, foundAs := setting{value: cty.NullVal(cty.DynamicPseudoType)}, ""
	for _, spelling := range spellings {
		name, field, nested := strings.Cut(spelling, ".")
		candidate, ok := s[name]
		if !ok || foundAs != "" && candidate.from < found.from {
			continue
		}
		if candidate.err == nil && nested && !candidate.value.IsNull() {
			candidate.value = candidate.value.GetAttr(field)
		}
		switch {
		case candidate.err == nil && candidate.value.IsNull():
		case foundAs == "" || candidate.from > found.from:
			found, foundAs = candidate, spelling
		case found.err != nil || candidate.err != nil:
			found.err = cmp.Or(found.err, candidate.err)
		case isEmptyString(found.value):
			found, foundAs = candidate, spelling
		case !isEmptyString(candidate.value) && !found.value.RawEquals(candidate.value):
			found.err = candidate.at.problem("%s and %s are one setting and differ; keep only %[2]s", spelling, foundAs)
		}
	}
	return found
}

func isEmptyString(value cty.Value) bool { return value.RawEquals(cty.StringVal("")) }
