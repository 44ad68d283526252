package tfdir

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/function"
)

// maxReferenceDepth bounds a chain of locals.
const maxReferenceDepth = 100

var errNotReference = errors.New("is not known before a plan (text needs quotes)")

// scope evaluates what OpenTofu can evaluate before it has a state: variables,
// locals and functions. Only what an expression refers to is looked at.
type scope struct {
	// module is nil in a constantScope.
	module *module
	budget *budget
	// functions is nil in a constantScope too. Most backends are plain, and never need them made.
	functions func() map[string]function.Function
	// workspace is "" where the directory is read for all its workspaces.
	workspace string
	variables *variables
	locals    map[string]hcl.Expression
	results   map[string]result
	depth     int
	// variableUses grows with each reference that leads to an input variable.
	variableUses int
}

type result struct {
	value cty.Value
	err   error
	// usesVariable is set for an input variable, and for a local that is computed from one.
	usesVariable bool
}

func newScope(mod *module, in inputs) *scope {
	return &scope{module: mod, budget: mod.dir.budget, workspace: in.workspace, results: map[string]result{},
		functions: sync.OnceValue(func() map[string]function.Function { return functions(mod.dir) }),
		variables: &variables{module: mod, options: in.environment.variables, unit: in.unit}}
}

// constantScope allows constants alone, as Terraform does in a backend block.
func constantScope(b *budget) *scope { return &scope{budget: b} }

// constant evaluates an expression that may refer to nothing.
func (b *budget) constant(expr hcl.Expression) (cty.Value, error) {
	value, diags, err := b.evaluate(expr, nil)
	if diags.HasErrors() {
		return cty.NilVal, errors.New("only a constant is allowed here (text needs quotes)")
	}
	return value, err
}

func (s *scope) evaluate(expr hcl.Expression) (cty.Value, error) {
	if s.module == nil {
		return s.budget.constant(expr)
	}
	at := placeOf(expr.Range())
	expr, err := s.budget.inNativeSyntax(expr)
	if err != nil {
		return cty.NilVal, err
	}
	if template, ok := expr.(*hclsyntax.TemplateExpr); ok && template.IsStringLiteral() {
		return s.budget.constant(expr)
	}
	if _, ok := expr.(*hclsyntax.LiteralValueExpr); ok {
		return s.budget.constant(expr)
	}
	roots := map[string]map[string]cty.Value{}
	for _, traversal := range expr.Variables() {
		root, name := traversal.RootName(), secondStep(traversal)
		value, err := s.reference(root, name)
		if err != nil {
			return cty.NilVal, err
		}
		if roots[root] == nil {
			roots[root] = map[string]cty.Value{}
		}
		roots[root][name] = value
	}
	context := &hcl.EvalContext{Variables: map[string]cty.Value{}, Functions: s.functions()}
	for root, values := range roots {
		context.Variables[root] = cty.ObjectVal(values)
	}
	value, diags, err := s.budget.evaluate(expr, context)
	if diags.HasErrors() {
		return cty.NilVal, failure(diags[0], at)
	}
	if err != nil {
		return cty.NilVal, fmt.Errorf("at %s, %w", at, err)
	}
	return value, nil
}

// failure leaves out a diagnostic's detail where that could quote a value.
func failure(diag *hcl.Diagnostic, at place) error {
	if unknown, ok := hcl.DiagnosticExtra[hclsyntax.FunctionCallUnknownDiagExtra](diag); ok {
		return fmt.Errorf("%w %s%s at %s", errUnknownFunction, unknown.CalledFunctionNamespace(), unknown.CalledFunctionName(), at)
	}
	if call, ok := hcl.DiagnosticExtra[hclsyntax.FunctionCallDiagExtra](diag); ok && errors.Is(call.FunctionCallError(), errUnknownFunction) {
		return fmt.Errorf("%w at %s", call.FunctionCallError(), at)
	}
	return fmt.Errorf("%s at %s", diag.Summary, at)
}

func secondStep(traversal hcl.Traversal) string {
	if len(traversal) > 1 {
		switch step := traversal[1].(type) {
		case hcl.TraverseAttr:
			return step.Name
		case hcl.TraverseIndex:
			if step.Key.Type() == cty.String {
				return step.Key.AsString()
			}
		}
	}
	return ""
}

// reference resolves ROOT.NAME once.
func (s *scope) reference(root, name string) (cty.Value, error) {
	if name == "" {
		return cty.NilVal, fmt.Errorf("a bare word %w", errNotReference)
	}
	full := root + "." + name
	if known, ok := s.results[full]; ok {
		if known.usesVariable {
			s.variableUses++
		}
		return known.value, known.err
	}
	if s.depth >= maxReferenceDepth {
		return cty.NilVal, fmt.Errorf("%s is at the end of too long a chain of locals", full)
	}
	s.results[full] = result{err: fmt.Errorf("%s depends on itself", full)}
	before := s.variableUses
	if root == "var" {
		s.variableUses++
	}
	s.depth++
	value, err := s.resolve(root, name)
	s.depth--
	s.results[full] = result{value, err, s.variableUses > before}
	return value, err
}

func (s *scope) resolve(root, name string) (cty.Value, error) {
	searched := len(s.module.dir.names)
	for _, file := range s.module.files() {
		searched += len(file.blocks)
	}
	if !s.budget.spend(searched * elementSize) {
		return cty.NilVal, errTooMuchWork
	}
	if root == "var" || root == "local" {
		for _, file := range s.module.overrides {
			if file.err != nil {
				return cty.NilVal, fmt.Errorf("%s.%s may be overridden in %w", root, name, file.err)
			}
		}
	}
	switch full := root + "." + name; {
	case root == "var":
		return s.variables.value(name)
	case root == "local":
		return s.local(name)
	case full == "path.module", full == "path.root":
		return cty.StringVal("."), nil
	case full == "path.cwd":
		return s.workingDirectory()
	case full == "terraform.workspace", full == "tofu.workspace":
		if s.workspace == "" {
			return cty.NilVal, fmt.Errorf("%s differs from run to run", full)
		}
		return cty.StringVal(s.workspace), nil
	default:
		return cty.NilVal, fmt.Errorf("%s %w", full, errNotReference)
	}
}

// workingDirectory is path.cwd, which is certain only when we run in the directory.
func (s *scope) workingDirectory() (cty.Value, error) {
	cwd, err := os.Getwd()
	if dir, _ := filepath.Abs(s.module.dir.path); err != nil || dir != cwd || s.variables.unit != nil {
		return cty.NilVal, errors.New("path.cwd depends on where the client is started")
	}
	return cty.StringVal(filepath.ToSlash(cwd)), nil
}

func (s *scope) local(name string) (cty.Value, error) {
	if s.locals == nil {
		s.locals = map[string]hcl.Expression{}
		for i, file := range s.module.files() {
			for _, block := range file.blocks.OfType("locals") {
				attributes, _ := block.Body.JustAttributes() // A block among them defines no local.
				for name, attribute := range attributes {
					if _, twice := s.locals[name]; twice && i < len(s.module.primaries) {
						s.locals[name] = nil
					} else {
						s.locals[name] = attribute.Expr
					}
				}
			}
		}
	}
	expr, ok := s.locals[name]
	switch {
	case !ok:
		return cty.NilVal, s.module.undeclared("local." + name)
	case expr == nil:
		return cty.NilVal, fmt.Errorf("local.%s is defined twice", name)
	}
	return s.evaluate(expr)
}

func (m *module) undeclared(reference string) error {
	for _, file := range m.files() {
		if file.err != nil {
			return fmt.Errorf("%s is not declared, unless in %w", reference, file.err)
		}
	}
	return fmt.Errorf("%s is not declared", reference)
}
