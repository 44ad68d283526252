package tfdir

import (
	"errors"
	"fmt"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"
)

// A short expression can ask for any amount of work, as nested for expressions do, and HCL
// has no way to stop one. So each step of an evaluation is charged to the directory's budget.
const (
	// maxWork counts the bytes of all values that are made on the way, and functionCosts.
	maxWork         = 32 << 20
	maxValueSize    = 1 << 20
	maxArgumentSize = 64 << 10
	// elementSize is what a value counts for besides its text.
	elementSize = 32
	// maxExponent, in bits, bounds a number, since 1e99999999 takes 100 MB as text.
	maxExponent = 1024
)

var (
	errTooMuchWork = errors.New("the directory's expressions are over the limit of 32 MiB of intermediate values")
	errTooLarge    = errors.New("a value is too large: the limit is 1 MiB, or 300 digits")
	errNotKnown    = errors.New("a value is not known yet")
)

// spend reports whether the budget allows this much more work. Once it has refused, it always does.
func (b *budget) spend(work int) bool {
	b.work = min(b.work+min(work, maxWork+1), maxWork+1)
	return !b.isOutOfWork()
}

func (b *budget) isOutOfWork() bool { return b.work > maxWork }

type valueSize struct{ bytes, elements int }

// measure stops at the first part of a value that is unknown or past a limit.
func measure(value cty.Value) (size valueSize, err error) {
	err = size.add(value)
	return size, err
}

func (s *valueSize) add(value cty.Value) error {
	s.bytes, s.elements = s.bytes+elementSize, s.elements+1
	switch {
	case !value.IsKnown():
		return errNotKnown
	case value.IsNull():
	case value.Type() == cty.String:
		s.bytes += len(value.AsString())
	case value.Type() == cty.Number:
		exponent := value.AsBigFloat().MantExp(nil)
		if max(exponent, -exponent) > maxExponent {
			return errTooLarge
		}
	case value.CanIterateElements():
		for key, element := range value.Elements() {
			if key.Type() == cty.String {
				s.bytes += len(key.AsString())
			}
			if err := s.add(element); err != nil {
				return err
			}
		}
	}
	if s.bytes > maxValueSize {
		return errTooLarge
	}
	return nil
}

// conversionCost is for finding a collection's type, in which cty compares each element with each.
func (s valueSize) conversionCost() int { return s.elements * s.elements / 8 }

// evaluate is expr.Value within the budget. It returns HCL's diagnostics or the error of a limit, never both.
func (b *budget) evaluate(expr hcl.Expression, context *hcl.EvalContext) (cty.Value, hcl.Diagnostics, error) {
	b.meter(expr)
	b.exceeded = nil
	value, diags := expr.Value(context)
	if !diags.HasErrors() {
		b.charge(value, true)
	}
	// An expression that passed a limit has no value, even if try went on to another.
	if b.exceeded != nil {
		return cty.NilVal, nil, b.exceeded
	}
	if !diags.HasErrors() && !value.IsWhollyKnown() {
		return cty.NilVal, nil, errNotKnown
	}
	return value, diags, nil
}

// charge pays for a value, and perhaps for converting it. It reports whether evaluation may go on.
func (b *budget) charge(value cty.Value, converted bool) bool {
	size, err := measure(value)
	if converted {
		size.bytes += size.conversionCost()
	}
	if errors.Is(err, errTooLarge) {
		b.exceeded = err
	}
	return b.pay(size.bytes)
}

// pay is spend during an evaluation.
func (b *budget) pay(work int) bool {
	if !b.spend(work) && b.exceeded == nil {
		b.exceeded = errTooMuchWork
	}
	return b.exceeded == nil
}

// A meteredExpr is a part of an expression that is charged each time it is evaluated.
type meteredExpr struct {
	// The parentheses make a walk of the syntax tree go on into the part.
	*hclsyntax.ParenthesesExpr
	budget *budget
	use    use
}

// A use is what the enclosing expression does with a part's value.
type use int

const (
	asIs use = iota
	asNumber
	unified
)

func (m meteredExpr) UnwrapExpression() hcl.Expression { return m.Expression }

func (m meteredExpr) Value(context *hcl.EvalContext) (cty.Value, hcl.Diagnostics) {
	// A step takes about as long as two elements, even if it gives nothing.
	if m.budget.pay(2 * elementSize) {
		value, diags := m.Expression.Value(context)
		charged := value
		if m.use == asNumber && value.Type() == cty.String {
			if number, err := convert.Convert(value, cty.Number); err == nil {
				charged = number
			}
		}
		if m.budget.charge(charged, m.use == unified) {
			return value, diags[:min(1, len(diags))]
		}
	}
	return cty.DynamicVal, overLimit
}

var overLimit = hcl.Diagnostics{{Severity: hcl.DiagError, Summary: "Over a limit"}}

// meter rewrites expr in place, so that the parts which can multiply work are charged.
func (b *budget) meter(expr hcl.Expression) {
	wrap := func(use use, parts ...*hclsyntax.Expression) {
		for _, part := range parts {
			if _, done := (*part).(meteredExpr); !done && *part != nil {
				*part = meteredExpr{&hclsyntax.ParenthesesExpr{Expression: *part, SrcRange: (*part).Range()}, b, use}
			}
		}
	}
	wrapEach := func(parts []hclsyntax.Expression) {
		for i := range parts {
			wrap(asIs, &parts[i])
		}
	}
	native, ok := expr.(hclsyntax.Expression)
	if !ok {
		return // JSON holds only constants, until inNativeSyntax has parsed its strings.
	}
	_ = hclsyntax.VisitAll(native, func(node hclsyntax.Node) hcl.Diagnostics {
		switch node := node.(type) {
		case *hclsyntax.ForExpr:
			wrap(asIs, &node.CollExpr, &node.KeyExpr, &node.ValExpr, &node.CondExpr)
		case *hclsyntax.SplatExpr:
			wrap(asIs, &node.Source)
		case *hclsyntax.ConditionalExpr:
			wrap(unified, &node.TrueResult, &node.FalseResult)
		case *hclsyntax.BinaryOpExpr:
			if node.Op.Impl.Params()[0].Type == cty.Number {
				wrap(asNumber, &node.LHS, &node.RHS)
			}
			wrap(asIs, &node.LHS, &node.RHS)
		case *hclsyntax.FunctionCallExpr:
			for i := range node.Args {
				wrap(unified, &node.Args[i])
			}
		case *hclsyntax.TemplateExpr:
			wrapEach(node.Parts)
		case *hclsyntax.TupleConsExpr:
			wrapEach(node.Exprs)
		case *hclsyntax.ObjectConsExpr:
			for i := range node.Items {
				wrap(asIs, &node.Items[i].KeyExpr, &node.Items[i].ValueExpr)
			}
		}
		return nil
	})
}

// inNativeSyntax parses the templates in a JSON expression, which HCL would parse and run out of the meter's reach.
func (b *budget) inNativeSyntax(expr hcl.Expression) (hclsyntax.Expression, error) {
	if native, ok := expr.(hclsyntax.Expression); ok {
		return native, nil
	}
	at := expr.Range()
	if at.End.Byte-at.Start.Byte > maxArgumentSize {
		return nil, fmt.Errorf("the expression at %s is over 64 KiB", placeOf(at))
	}
	var failed error
	part := func(expr hcl.Expression) hclsyntax.Expression {
		native, err := b.inNativeSyntax(expr)
		if failed == nil {
			failed = err
		}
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
	if !b.spend(len(src) * elementSize) {
		return nil, errTooMuchWork
	}
	tokens, _ := hclsyntax.LexTemplate(src, at.Filename, at.Start) // The parser reports bad tokens.
	if err := checkNesting(tokens); err != nil {
		return nil, err
	}
	template, diags := hclsyntax.ParseTemplate(src, at.Filename, at.Start)
	if diags.HasErrors() {
		return nil, failure(diags[0], placeOf(at))
	}
	return template, nil
}
