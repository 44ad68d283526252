package tfdir

import (
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/ext/typeexpr"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"
)

// variables finds the values of a module's input variables.
type variables struct {
	module  *module
	options []option
	unit    *unit
	// inChild is set for a module whose caller, unseen, gives the values.
	inChild bool
	// everyRun is set where a value must hold whatever -var-file a run is given.
	everyRun bool

	files map[string]hcl.Attributes
}

var variableSchema = &hcl.BodySchema{Attributes: []hcl.AttributeSchema{{Name: "default"}, {Name: "type"}, {Name: "nullable"}}}

// declaration returns a variable's attributes, with override files applied.
func (v *variables) declaration(name string) (hcl.Attributes, error) {
	var merged hcl.Attributes
	for i, file := range v.module.files() {
		for _, block := range file.blocks {
			if block.Type != "variable" || block.Labels[0] != name {
				continue
			}
			if merged == nil {
				merged = hcl.Attributes{}
			} else if i < len(v.module.primaries) {
				return nil, fmt.Errorf("var.%s is declared twice", name)
			}
			content, _, _ := block.Body.PartialContent(variableSchema) // The rest is not ours to check.
			maps.Copy(merged, content.Attributes)
		}
	}
	if merged == nil {
		return nil, v.module.undeclared("var." + name)
	}
	return merged, nil
}

func (v *variables) value(name string) (cty.Value, error) {
	if v.inChild {
		return cty.NilVal, fmt.Errorf("var.%s may be set by the module's caller", name)
	}
	declared, err := v.declaration(name)
	if err != nil {
		return cty.NilVal, err
	}
	want, literal := cty.DynamicPseudoType, true
	var defaults *typeexpr.Defaults
	if attribute := declared["type"]; attribute != nil {
		var diags hcl.Diagnostics
		if want, defaults, diags = v.budget().variableType(attribute.Expr); diags.HasErrors() {
			return cty.NilVal, fmt.Errorf("var.%s has an invalid type at %s", name, placeOf(attribute.Range))
		}
		literal = want.IsPrimitiveType()
	}
	given, err := v.given(name, literal)
	if err != nil {
		return cty.NilVal, err
	}
	if fallback := declared["default"]; fallback != nil && (given == nil || v.isConstant(given, cty.NullVal(cty.DynamicPseudoType)) &&
		declared["nullable"] != nil && v.isConstant(declared["nullable"].Expr, cty.False)) {
		given = fallback.Expr
	}
	if given == nil {
		return cty.NilVal, fmt.Errorf("var.%s has no default, and neither TF_VAR_%[1]s nor terraform.tfvars sets it", name)
	}
	value, err := v.budget().constant(given)
	if err != nil {
		return cty.NilVal, fmt.Errorf("var.%s at %s: %w", name, placeOf(given.Range()), err)
	}
	if defaults != nil && !value.IsNull() {
		value = defaults.Apply(value)
	}
	if value, err = convert.Convert(value, want); err != nil {
		return cty.NilVal, fmt.Errorf("the value of var.%s at %s is not of its type", name, placeOf(given.Range()))
	}
	if _, err := measure(value); err != nil {
		return cty.NilVal, fmt.Errorf("var.%s at %s: %w", name, placeOf(given.Range()), err)
	}
	return value, nil
}

func (v *variables) budget() *budget { return v.module.dir.budget }

func (b *budget) variableType(expr hcl.Expression) (cty.Type, *typeexpr.Defaults, hcl.Diagnostics) {
	invalid := hcl.Diagnostics{{Severity: hcl.DiagError}}
	if at := expr.Range(); at.End.Byte-at.Start.Byte > maxArgumentSize {
		return cty.NilType, nil, invalid
	}
	if _, native := expr.(hclsyntax.Expression); !native {
		// In JSON a type is a string that holds its native spelling.
		text, err := b.constant(expr)
		if err != nil || text.Type() != cty.String || text.IsNull() {
			return cty.NilType, nil, invalid
		}
		if expr, err = b.parseExpression(text.AsString(), placeOf(expr.Range())); err != nil {
			return cty.NilType, nil, invalid
		}
	}
	b.meter(expr) // For the defaults of optional fields.
	switch hcl.ExprAsKeyword(expr) {
	case "list":
		return cty.List(cty.DynamicPseudoType), nil, nil
	case "map":
		return cty.Map(cty.DynamicPseudoType), nil, nil
	}
	return typeexpr.TypeConstraintWithDefaults(expr)
}

func (v *variables) isConstant(expr hcl.Expression, want cty.Value) bool {
	value, err := v.budget().constant(expr)
	return err == nil && value.RawEquals(want)
}

// given returns the expression that sets a variable, or nil. It looks from the
// strongest source to the weakest. Text is taken as HCL unless literal is set.
func (v *variables) given(name string, literal bool) (hcl.Expression, error) {
	fromText := func(text string, at place) (hcl.Expression, error) {
		if literal {
			return hcl.StaticExpr(cty.StringVal(text), hcl.Range{Filename: at.file}), nil
		}
		return v.budget().parseExpression(text, at)
	}
	automatic, chosen := v.module.dir.variableFiles()
	if !v.everyRun {
		chosen = nil
	}
	for _, path := range chosen {
		if expr, _ := v.inFile(path, name); expr != nil {
			return nil, fmt.Errorf("var.%s depends on whether a run is given -var-file=%s", name, filepath.Base(path))
		}
	}
	var sources []option
	for _, path := range automatic {
		sources = append(sources, option{name: "var-file", value: path})
	}
	for _, source := range v.options {
		if source.name == "var-file" {
			source.value = v.module.dir.env.resolvePath(v.module.dir.path, source.value)
		}
		sources = append(sources, source)
	}
	for _, source := range slices.Backward(sources) {
		if source.name == "var-file" {
			if expr, err := v.inFile(source.value, name); expr != nil || err != nil {
				return expr, err
			}
		} else if text, ok := strings.CutPrefix(source.value, name+"="); ok {
			return fromText(text, source.at)
		}
	}
	variable := "TF_VAR_" + name
	if v.unit != nil && v.unit.doubts[variable] != "" {
		return nil, fmt.Errorf("%s %s", variable, v.unit.doubts[variable])
	}
	if text, ok := v.module.dir.env.lookup(variable); ok {
		return fromText(text, place{file: variable})
	}
	if v.unit != nil {
		if input, ok := v.unit.config.Inputs[name]; ok && input.Value.Type() != cty.NilType && !input.Value.IsNull() {
			if v.unit.inDoubt(input.Value.Value, input.Metadata.File, "inputs", name) {
				return nil, fmt.Errorf("var.%s %s", name, doubtfulOutput)
			}
			return hcl.StaticExpr(input.Value.Value, hcl.Range{Filename: v.unit.at.file}), nil
		}
	}
	return nil, nil
}

func (v *variables) inFile(path, name string) (hcl.Expression, error) {
	attributes, ok := v.files[path]
	if !ok {
		src, err := readRegular(path)
		if err != nil {
			return nil, err
		}
		body, err := v.budget().parse(path, src, isJSON(path))
		if err != nil {
			return nil, err
		}
		if attributes, err = attributesOf(body, path); err != nil {
			return nil, err
		}
		if v.files == nil {
			v.files = map[string]hcl.Attributes{}
		}
		v.files[path] = attributes
	}
	if attribute := attributes[name]; attribute != nil {
		return attribute.Expr, nil
	}
	return nil, nil
}

// variableFiles returns the files that every run reads, weakest first, and
// those that a run must ask for.
func (d *directory) variableFiles() (automatic, chosen []string) {
	var first []string
	for _, name := range d.names {
		switch stem, path := strings.TrimSuffix(name, ".json"), filepath.Join(d.path, name); {
		case stem == "terraform.tfvars":
			first = append(first, path)
		case strings.HasSuffix(stem, ".auto.tfvars"):
			automatic = append(automatic, path)
		case strings.HasSuffix(stem, ".tfvars"):
			chosen = append(chosen, path)
		}
	}
	return append(first, automatic...), chosen
}
