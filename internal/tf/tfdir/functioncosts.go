package tfdir

import (
	"errors"
	"regexp"
	"strings"

	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"
	"github.com/zclconf/go-cty/cty/function"
)

// A functionCost gives the most work that a call can do, from its arguments and their size in bytes.
type functionCost func(args []cty.Value, size float64) float64

// functionCosts holds the functions whose work can outgrow their arguments. They are charged before they run.
var functionCosts = map[string]functionCost{
	"join": pairwise, "replace": matching, "regex": matching, "regexall": matching, "trim": pairwise,
	"distinct": pairwise, "toset": pairwise, "parseint": pairwise, "format": formatting, "formatlist": formatting,
	// These two are charged only so that their number is measured once it is converted.
	"ceil": pairwise, "floor": pairwise,
	"split": func(_ []cty.Value, size float64) float64 { return size * elementSize },
	"jsondecode": func(args []cty.Value, size float64) float64 {
		if depth := jsonDepth([]byte(args[0].AsString())); depth <= maxJSONNesting {
			return size * float64(depth+8)
		}
		return maxWork
	},
}

func pairwise(_ []cty.Value, size float64) float64 { return size * size / 4 }

// matching allows for a pattern such as a{1000}, which is compiled written out.
func matching(args []cty.Value, size float64) float64 {
	if longRepeat.MatchString(args[0].AsString() + args[1].AsString()) {
		return 100 * size * size
	}
	return size * size
}

var (
	longRepeat = regexp.MustCompile(`\{[\d,]+\}`)
	// wideVerb matches a width or precision of 1,000 or more.
	wideVerb = regexp.MustCompile(`%[^a-zA-Z%]*\d{4}`)
	// numberVerb matches a verb that turns a string into a number.
	numberVerb = regexp.MustCompile(`%[^a-zA-Z%]*[bdoxXeEfgG]`)
)

func formatting(args []cty.Value, size float64) float64 {
	format, hugeNumber := args[0].AsString(), false
	if numberVerb.MatchString(format) {
		for _, value := range cty.DeepValues(cty.TupleVal(args[1:])) {
			if number, err := convert.Convert(value, cty.Number); err == nil {
				_, err = measure(number)
				hugeNumber = hugeNumber || errors.Is(err, errTooLarge)
			}
		}
	}
	if hugeNumber || wideVerb.MatchString(format) {
		return maxWork
	}
	return float64(strings.Count(format, "%")) * size / elementSize * max(size, 1000)
}

// charged returns inner, paying its cost before each call.
func (b *budget) charged(inner function.Function, cost functionCost) function.Function {
	return function.New(&function.Spec{
		Params: inner.Params(), VarParam: inner.VarParam(),
		Type: function.StaticReturnType(cty.DynamicPseudoType),
		Impl: func(args []cty.Value, _ cty.Type) (cty.Value, error) {
			size, err := measure(cty.TupleVal(args))
			if errors.Is(err, errTooLarge) {
				b.exceeded = err
			}
			if err != nil || !b.pay(int(min(cost(args, float64(size.bytes)), maxWork))) {
				return cty.NilVal, errTooMuchWork
			}
			return inner.Call(args)
		},
	})
}
