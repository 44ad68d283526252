package eval

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strconv"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/function"
	ctyjson "github.com/zclconf/go-cty/cty/json"
)

// The limits on what an expression computes.
const (
	MaxValueSize    = 1 << 20
	MaxArgumentSize = 64 << 10
	// maxLooped ends nested for expressions, which HCL has no way to stop.
	maxLooped = 16 << 20
	// elementSize is what a value counts for besides its text.
	elementSize = 32
	// maxExponent, in bits, bounds a number, since 1e99999999 takes 100 MB as text.
	maxExponent = 1024
	// maxJSONNesting is low because cty decodes JSON again at each level.
	maxJSONNesting = 100
)

var (
	errTooLarge = errors.New("a value is too large: the limit is 1 MiB, or 300 digits")
	errLooped   = errors.New("its loops are over the limit of 16 MiB of values")
)

// Size returns the size of a value. It stops counting once that is past MaxValueSize.
func Size(value cty.Value) int {
	size := elementSize
	switch {
	case !value.IsKnown() || value.IsNull():
	case value.Type() == cty.String:
		size += len(value.AsString())
	case value.Type() == cty.Number:
		if exponent := value.AsBigFloat().MantExp(nil); max(exponent, -exponent) > maxExponent {
			size += MaxValueSize
		}
	case value.CanIterateElements():
		for key, element := range value.Elements() {
			if key.Type() == cty.String {
				size += len(key.AsString())
			}
			if size += Size(element); size > MaxValueSize {
				break
			}
		}
	}
	return size
}

// IsEmptyString reports whether value is "".
func IsEmptyString(value cty.Value) bool { return value.RawEquals(cty.StringVal("")) }

// DecodeJSON returns the value that src holds.
func DecodeJSON(src []byte) (cty.Value, error) {
	if isDeepJSON(src) {
		return cty.NilVal, errDeepJSON
	}
	var value ctyjson.SimpleJSONValue
	err := value.UnmarshalJSON(src)
	return value.Value, err
}

var errDeepJSON = errors.New("the JSON is nested past the limit of 100 levels")

func isDeepJSON(src []byte) bool {
	decoder := json.NewDecoder(bytes.NewReader(src))
	decoder.UseNumber()
	for depth := 0; depth <= maxJSONNesting; {
		switch token, err := decoder.Token(); {
		case err != nil:
			return false
		case token == json.Delim('['), token == json.Delim('{'):
			depth++
		case token == json.Delim(']'), token == json.Delim('}'):
			depth--
		}
	}
	return true
}

// stop ends the current evaluation with an error that the configuration cannot catch. OpenTofu has
// none of our limits, so a fallback that try chose because of one would not be the client's value.
func (b *Budget) stop(err error) error {
	b.stopped = cmp.Or(b.stopped, err)
	return err
}

// value is expr.Value within the limits. It returns HCL's diagnostics or a limit's error, never both.
func (b *Budget) value(expr hcl.Expression, context *hcl.EvalContext) (cty.Value, hcl.Diagnostics, error) {
	b.looped, b.stopped = 0, nil
	b.measureParts(expr)
	value, diags := expr.Value(context)
	switch {
	case b.stopped != nil:
		return cty.NilVal, nil, b.stopped
	case diags.HasErrors():
		return cty.NilVal, diags, nil
	case Size(value) > MaxValueSize:
		return cty.NilVal, nil, errTooLarge
	case !value.IsWhollyKnown():
		return cty.NilVal, nil, errors.New("a value is not known yet")
	}
	return value, nil, nil
}

// measureParts rewrites expr in place, so that a value is measured before a function, a loop or a template uses it.
func (b *Budget) measureParts(expr hcl.Expression) {
	native, ok := expr.(hclsyntax.Expression)
	if !ok {
		return // JSON holds only constants, until inNativeSyntax has parsed its strings.
	}
	wrap := func(part *hclsyntax.Expression, inLoop bool) {
		if _, done := (*part).(measuredExpr); !done {
			*part = measuredExpr{&hclsyntax.ParenthesesExpr{Expression: *part, SrcRange: (*part).Range()}, b, inLoop}
		}
	}
	_ = hclsyntax.VisitAll(native, func(node hclsyntax.Node) hcl.Diagnostics {
		var parts []hclsyntax.Expression
		switch node := node.(type) {
		case *hclsyntax.ForExpr:
			wrap(&node.CollExpr, true)
			wrap(&node.ValExpr, true)
		case *hclsyntax.FunctionCallExpr:
			parts = node.Args
		case *hclsyntax.TemplateExpr:
			parts = node.Parts
		}
		for i := range parts {
			wrap(&parts[i], false)
		}
		return nil
	})
}

type measuredExpr struct {
	// The parentheses make a walk of the syntax tree go on into the part.
	*hclsyntax.ParenthesesExpr
	budget *Budget
	inLoop bool
}

func (m measuredExpr) UnwrapExpression() hcl.Expression { return m.Expression }

func (m measuredExpr) Value(context *hcl.EvalContext) (cty.Value, hcl.Diagnostics) {
	if b := m.budget; b.stopped == nil {
		value, diags := m.Expression.Value(context)
		size := Size(value)
		if m.inLoop {
			b.looped += size
		}
		switch {
		case size > MaxValueSize:
			_ = b.stop(errTooLarge)
		case b.looped > maxLooped:
			_ = b.stop(errLooped)
		default:
			return value, diags[:min(1, len(diags))]
		}
	}
	return cty.DynamicVal, hcl.Diagnostics{{Severity: hcl.DiagError, Summary: "Over a limit"}}
}

// measuringPadding guards a function whose first argument says how many characters to pad with.
// A few digits there could take gigabytes, so they count as a value's size before the call.
func (b *Budget) measuringPadding(f function.Function) function.Function {
	return function.New(&function.Spec{
		Params: f.Params(), VarParam: f.VarParam(), Type: f.ReturnTypeForValues,
		Impl: func(args []cty.Value, _ cty.Type) (cty.Value, error) {
			if padding(args[0]) > MaxValueSize {
				return cty.NilVal, b.stop(errTooLarge)
			}
			return f.Call(args)
		},
	})
}

// formatVerb matches "%%", or the start of a verb with its width and its precision.
var formatVerb = regexp.MustCompile(`%%|%[-+#0 ]*(\d*)\.?(\d*)`)

// padding returns a number, or the sum of a format's widths and precisions.
func padding(value cty.Value) (sum float64) {
	if value.Type() == cty.Number {
		sum, _ = value.AsBigFloat().Float64()
		return sum
	}
	for _, verb := range formatVerb.FindAllStringSubmatch(value.AsString(), -1) {
		width, _ := strconv.ParseFloat(verb[1], 64) // It is 0 for no digits, and infinite for too many.
		precision, _ := strconv.ParseFloat(verb[2], 64)
		sum += width + precision
	}
	return sum
}

// inNativeSyntax parses the templates in a JSON expression, which HCL would parse and run without our limits.
func inNativeSyntax(expr hcl.Expression) (hclsyntax.Expression, error) {
	if native, ok := expr.(hclsyntax.Expression); ok {
		return native, nil
	}
	at := expr.Range()
	if at.End.Byte-at.Start.Byte > MaxArgumentSize {
		return nil, fmt.Errorf("the expression at %s is over 64 KiB", PlaceOf(at))
	}
	var failed error
	part := func(expr hcl.Expression) hclsyntax.Expression {
		native, err := inNativeSyntax(expr)
		failed = cmp.Or(failed, err)
		return native
	}
	if elements, diags := hcl.ExprList(expr); !diags.HasErrors() {
		tuple := &hclsyntax.TupleConsExpr{SrcRange: at}
		for _, element := range elements {
			tuple.Exprs = append(tuple.Exprs, part(element))
		}
		return tuple, failed
	}
	if pairs, diags := hcl.ExprMap(expr); !diags.HasErrors() {
		object := &hclsyntax.ObjectConsExpr{SrcRange: at}
		for _, pair := range pairs {
			object.Items = append(object.Items, hclsyntax.ObjectConsItem{KeyExpr: part(pair.Key), ValueExpr: part(pair.Value)})
		}
		return object, failed
	}
	value, _ := expr.Value(nil) // Without a context, a string is taken as it is, and nothing fails.
	if value.Type() != cty.String {
		return &hclsyntax.LiteralValueExpr{Val: value, SrcRange: at}, nil
	}
	src := []byte(value.AsString())
	tokens, _ := hclsyntax.LexTemplate(src, at.Filename, at.Start) // The parser reports bad tokens.
	if err := checkNesting(tokens); err != nil {
		return nil, err
	}
	template, diags := hclsyntax.ParseTemplate(src, at.Filename, at.Start)
	if diags.HasErrors() {
		return nil, failure(diags[0], PlaceOf(at))
	}
	return template, nil
}
