package backendargs

import (
	"cmp"
	"maps"
	"strconv"
	"strings"

	"github.com/zclconf/go-cty/cty"

	"github.com/statelock/statelock/internal/tf/eval"
)

// A Layer is where an argument comes from. A later one replaces an earlier one.
type Layer int

// The layers.
const (
	// FromInit is the record that init left.
	FromInit Layer = iota
	FromBlock
	// FromEnvironment is an option that the environment, or Terragrunt, adds to every init.
	FromEnvironment
	// FromFile is a backend file that a scan found, and FromStacks an option on a line of a stacks file.
	FromFile
	FromStacks
	FromFlag
)

// A Setting is one argument. If it could not be evaluated it has an Err, which counts only
// if the argument is needed and no later layer replaces it.
type Setting struct {
	eval.Result
	From Layer
	At   eval.Place
	// IsPair is set for a NAME=VALUE option, which is on no line of HCL.
	IsPair bool
}

// IsSet reports whether the argument is given, and not null.
func (s Setting) IsSet() bool { return s.Err != nil || !s.Value.IsNull() }

// Settings holds arguments by the name they were written with.
type Settings map[string]Setting

// Overlay merges as init does: a later argument replaces an earlier one whole.
func Overlay(layers ...Settings) Settings {
	merged := Settings{}
	for _, layer := range layers {
		maps.Copy(merged, layer)
	}
	return merged
}

// NewSetting gives a result its argument's type.
func NewSetting(name string, result eval.Result, from Layer, at eval.Place) Setting {
	if result.Err == nil {
		result.Value, result.Err = conform(name, result.Value, at)
	}
	return Setting{Result: result, From: from, At: at}
}

// Find returns an argument under the first of its names, which may reach
// into an object as "endpoints.s3" does. The value is null if it is not set.
// Two names in one layer must agree.
func (s Settings) Find(names ...string) Setting {
	found, foundAs := Setting{Result: eval.Result{Value: cty.NullVal(cty.DynamicPseudoType)}}, ""
	for _, full := range names {
		name, field, nested := strings.Cut(full, ".")
		candidate, ok := s[name]
		if !ok || foundAs != "" && candidate.From < found.From {
			continue
		}
		if candidate.Err == nil && nested && !candidate.Value.IsNull() {
			candidate.Value = candidate.Value.GetAttr(field)
		}
		switch {
		case candidate.Err == nil && candidate.Value.IsNull():
		case foundAs == "" || candidate.From > found.From:
			found, foundAs = candidate, full
		case found.Err != nil || candidate.Err != nil:
			found.Err = cmp.Or(found.Err, candidate.Err)
		case eval.IsEmptyString(found.Value):
			found, foundAs = candidate, full
		case !eval.IsEmptyString(candidate.Value) && !found.Value.RawEquals(candidate.Value):
			found.Err = candidate.At.Errorf("%s and %s are one setting and differ; keep only %[2]s", full, foundAs)
		}
	}
	return found
}

// Origin is Find, except that it also finds an argument that is set to null.
func (s Settings) Origin(names ...string) (_ Setting, found bool) {
	if set := s.Find(names...); set.IsSet() {
		return set, true
	}
	name, _, _ := strings.Cut(names[0], ".")
	null, found := s[name]
	return null, found
}

// NamesState reports whether there is a bucket and a key.
func (s Settings) NamesState() bool { return s.Find("bucket").IsSet() && s.Find("key").IsSet() }

// Missing returns the first of "bucket" and "key" that is absent or empty, or "".
func (s Settings) Missing() string {
	for _, name := range []string{"bucket", "key"} {
		if found := s.Find(name); !found.IsSet() || found.Err == nil && eval.IsEmptyString(found.Value) {
			return name
		}
	}
	return ""
}

// Recorded takes the arguments that a client has written down, in init's record or in a plan.
func Recorded(raw map[string]cty.Value, at eval.Place) Settings {
	recorded := Settings{}
	for name, value := range raw {
		if _, known := argumentTypes[name]; known && name != trustStore && !value.IsNull() {
			recorded[name] = NewSetting(name, eval.Result{Value: value}, FromInit, at)
		}
	}
	return recorded
}

// Text returns the value of one of the Deciding arguments, in a form that can be compared.
func (s Settings) Text(a Argument) string {
	switch found := s.Find(a.Names...); {
	case found.Err != nil || found.Value.IsNull():
		return a.Unset
	case found.Value.Type() == cty.Bool:
		return strconv.FormatBool(found.Value.True())
	default:
		return found.Value.AsString()
	}
}

// IsOnlyRecorded reports whether one of the Deciding arguments has a value that nothing but init's record gives.
func (s Settings) IsOnlyRecorded(a Argument) bool {
	return s.Find(a.Names...).From == FromInit && s.Text(a) != a.Unset
}
