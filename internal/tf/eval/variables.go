package eval

import (
	"cmp"
	"errors"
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

// An Option is a -var or a -var-file.
type Option struct {
	IsFile bool
	// Value is the file's name, or NAME=VALUE.
	Value string
	At    Place
	// Choices say what decided that the option was given.
	Choices []Choice
}

var variableSchema = &hcl.BodySchema{Attributes: []hcl.AttributeSchema{{Name: "default"}, {Name: "type"}, {Name: "nullable"}}}

// declaration returns a variable's attributes, with override files applied.
func (s *Scope) declaration(name string) (hcl.Attributes, error) {
	var merged hcl.Attributes
	for i, file := range s.module.Files() {
		for _, block := range file.Blocks {
			if block.Type != "variable" || block.Labels[0] != name {
				continue
			}
			if merged == nil {
				merged = hcl.Attributes{}
			} else if i < len(s.module.primaries) {
				return nil, fmt.Errorf("var.%s is declared twice", name)
			}
			content, _, _ := block.Body.PartialContent(variableSchema) // The rest is not ours to check.
			maps.Copy(merged, content.Attributes)
		}
	}
	if merged == nil {
		return nil, s.module.undeclared("var." + name)
	}
	return merged, nil
}

func (s *Scope) variable(name string) Result {
	if s.run.IsChild {
		return Result{Err: fmt.Errorf("var.%s may be set by the module's caller", name)}
	}
	declared, err := s.declaration(name)
	if err != nil {
		return Result{Err: err}
	}
	b, want, isLiteral := s.module.Dir.Budget, cty.DynamicPseudoType, true
	var defaults *typeexpr.Defaults
	if attribute := declared["type"]; attribute != nil {
		if want, defaults, err = b.variableType(attribute.Expr); err != nil {
			return Result{Err: fmt.Errorf("the type of var.%s at %s: %w", name, PlaceOf(attribute.Range), err)}
		}
		isLiteral = want.IsPrimitiveType()
	}
	given, choices, err := s.given(name, isLiteral)
	if err != nil {
		return Result{Err: err}
	}
	refusesNull := declared["nullable"] != nil && b.isConstant(declared["nullable"].Expr, cty.False)
	if fallback := declared["default"]; fallback != nil && (given == nil || refusesNull && b.isConstant(given, cty.NullVal(cty.DynamicPseudoType))) {
		given, choices = fallback.Expr, []Choice{{ByVariable, name}}
	}
	if given == nil {
		return Result{Err: fmt.Errorf("var.%s has no default, and neither TF_VAR_%[1]s nor terraform.tfvars sets it", name)}
	}
	result := b.Constant(given)
	if result.Err != nil {
		return Result{Err: fmt.Errorf("var.%s at %s: %w", name, PlaceOf(given.Range()), result.Err)}
	}
	if defaults != nil && !result.Value.IsNull() {
		result.Value = defaults.Apply(result.Value)
	}
	value, err := convert.Convert(result.Value, want)
	if err != nil {
		return Result{Err: fmt.Errorf("the value of var.%s at %s is not of its type", name, PlaceOf(given.Range()))}
	}
	return Result{Value: value, Choices: choices}
}

func (b *Budget) variableType(expr hcl.Expression) (cty.Type, *typeexpr.Defaults, error) {
	invalid := errors.New("it is not valid")
	if _, native := expr.(hclsyntax.Expression); !native {
		// In JSON, a type is a string that holds the native syntax.
		source := b.Constant(expr)
		if source.Err != nil || source.Value.Type() != cty.String || source.Value.IsNull() {
			return cty.NilType, nil, invalid
		}
		var err error
		if expr, err = b.ParseExpression(source.Value.AsString(), PlaceOf(expr.Range())); err != nil {
			return cty.NilType, nil, invalid
		}
	}
	switch hcl.ExprAsKeyword(expr) {
	case "list":
		return cty.List(cty.DynamicPseudoType), nil, nil
	case "map":
		return cty.Map(cty.DynamicPseudoType), nil, nil
	}
	b.looped, b.stopped = 0, nil
	b.measureParts(expr) // The defaults of optional fields are evaluated.
	want, defaults, diags := typeexpr.TypeConstraintWithDefaults(expr)
	if diags.HasErrors() {
		return cty.NilType, nil, cmp.Or(b.stopped, invalid)
	}
	return want, defaults, nil
}

func (b *Budget) isConstant(expr hcl.Expression, want cty.Value) bool {
	result := b.Constant(expr)
	return result.Err == nil && result.Value.RawEquals(want)
}

// given returns the expression that sets a variable, or nil. It looks from the strongest source
// to the weakest. Text is parsed as HCL unless isLiteral is set.
func (s *Scope) given(name string, isLiteral bool) (expr hcl.Expression, choices []Choice, err error) {
	dir, written := s.module.Dir, []Choice{{ByWrittenVariable, name}}
	fromText := func(text string, at Place) (hcl.Expression, error) {
		if isLiteral {
			return hcl.StaticExpr(cty.StringVal(text), hcl.Range{Filename: at.File}), nil
		}
		return dir.Budget.ParseExpression(text, at)
	}
	for _, option := range slices.Backward(s.run.Options) {
		if option.IsFile {
			expr, err = s.inFile(dir.Env.ResolvePath(dir.Path, option.Value), name)
		} else if text, ok := strings.CutPrefix(option.Value, name+"="); ok {
			expr, err = fromText(text, option.At)
		}
		if expr != nil || err != nil {
			return expr, AddChoices(option.Choices, written...), err
		}
	}
	automatic, optional := dir.variableFiles()
	if s.run.IsAnyRun {
		for _, path := range optional {
			if expr, err := s.inFile(path, name); expr != nil || err != nil {
				return nil, nil, fmt.Errorf("var.%s depends on whether a run is given -var-file=%s", name, filepath.Base(path))
			}
		}
	}
	for _, path := range slices.Backward(automatic) {
		if expr, err = s.inFile(path, name); expr != nil || err != nil {
			return expr, written, err
		}
	}
	if s.run.Input != nil {
		if expr, choices, err = s.run.Input(name); expr != nil || err != nil {
			return expr, AddChoices(choices, written...), err
		}
	}
	if text, ok := dir.Env.Lookup("TF_VAR_" + name); ok {
		expr, err = fromText(text, Place{File: "TF_VAR_" + name})
	}
	return expr, []Choice{{ByVariable, name}}, err
}

// inFile returns the expression that a file of variables has for one, or nil.
func (s *Scope) inFile(path, name string) (hcl.Expression, error) {
	if s.variableFiles[path] == nil {
		src, err := ReadRegular(path)
		if err != nil {
			return nil, err
		}
		if s.variableFiles[path], err = s.module.Dir.Budget.ParseAttributes(path, src); err != nil {
			return nil, err
		}
	}
	if attribute := s.variableFiles[path][name]; attribute != nil {
		return attribute.Expr, nil
	}
	return nil, nil
}

// variableFiles returns the files that every run reads, weakest first, and
// those that a run must ask for.
func (d *Directory) variableFiles() (automatic, optional []string) {
	var first []string
	for _, name := range d.Names {
		switch stem, path := strings.TrimSuffix(name, ".json"), filepath.Join(d.Path, name); {
		case stem == "terraform.tfvars":
			first = append(first, path)
		case strings.HasSuffix(stem, ".auto.tfvars"):
			automatic = append(automatic, path)
		case strings.HasSuffix(stem, ".tfvars"):
			optional = append(optional, path)
		}
	}
	return append(first, automatic...), optional
}
