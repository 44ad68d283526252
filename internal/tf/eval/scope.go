package eval

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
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

// ErrNotReference is in the error for a name that is no variable, local or path.
var ErrNotReference = errors.New("is not known before a plan (text needs quotes)")

// A Run is what a client is given besides the module's files and the environment.
type Run struct {
	// Workspace is "" where the directory is read for all its workspaces.
	Workspace string
	// Options has the -var and -var-file options in order.
	Options []Option
	// Input is set if Terragrunt starts the client. It returns nil for a variable that the unit does not set.
	Input func(name string) (hcl.Expression, []Choice, error)
	// IsChild is set for a module whose caller, unseen, gives the variables their values.
	IsChild bool
	// IsAnyRun is set where a value must hold whatever -var-file a run is given.
	IsAnyRun bool
}

// A Scope evaluates what OpenTofu can evaluate before it has a state: variables, locals and
// functions. It looks only at what an expression refers to.
type Scope struct {
	module *Module
	run    Run
	// functions are made on first use, since most backends are plain.
	functions func() map[string]function.Function
	locals    map[string]hcl.Expression
	// variableFiles has the attributes of each file of variables that has been read.
	variableFiles map[string]hcl.Attributes
	results       map[string]Result
	depth         int
}

// A Result is the value of an expression, or why it has none.
type Result struct {
	Value cty.Value
	Err   error
	// Choices are the inputs of the value that another run could set otherwise.
	Choices []Choice
}

// Scope returns the scope of the module's expressions in one run.
func (m *Module) Scope(run Run) *Scope {
	return &Scope{module: m, run: run, functions: sync.OnceValue(m.Dir.Functions), results: map[string]Result{}, variableFiles: map[string]hcl.Attributes{}}
}

// Instance returns the scope of one element of a for_each.
func (s *Scope) Instance(key, value cty.Value) *Scope {
	instance := *s
	instance.results = maps.Clone(s.results)
	instance.results["each.key"], instance.results["each.value"] = Result{Value: key}, Result{Value: value}
	return &instance
}

// Constant evaluates an expression that may refer to nothing, as Terraform does in a backend block.
func (b *Budget) Constant(expr hcl.Expression) Result {
	value, diags, err := b.value(expr, nil)
	if diags.HasErrors() {
		err = errors.New("only a constant is allowed here (text needs quotes)")
	}
	return Result{Value: value, Err: err}
}

// Evaluate returns the value of an expression of the module.
func (s *Scope) Evaluate(expr hcl.Expression) Result {
	at := PlaceOf(expr.Range())
	expr, err := inNativeSyntax(expr)
	if err != nil {
		return Result{Err: err}
	}
	if template, ok := expr.(*hclsyntax.TemplateExpr); ok && template.IsStringLiteral() {
		return Result{Value: template.Parts[0].(*hclsyntax.LiteralValueExpr).Val}
	} else if _, ok := expr.(*hclsyntax.LiteralValueExpr); ok {
		return s.module.Dir.Budget.Constant(expr)
	}
	var choices []Choice
	roots := map[string]map[string]cty.Value{}
	for _, traversal := range expr.Variables() {
		root, name := traversal.RootName(), append(Steps(traversal[1:]), "")[0]
		referred := s.reference(root, name)
		if referred.Err != nil {
			return referred
		}
		if roots[root] == nil {
			roots[root] = map[string]cty.Value{}
		}
		roots[root][name], choices = referred.Value, AddChoices(choices, referred.Choices...)
	}
	context := &hcl.EvalContext{Variables: map[string]cty.Value{}, Functions: s.functions()}
	for root, values := range roots {
		context.Variables[root] = cty.ObjectVal(values)
	}
	value, diags, err := s.module.Dir.Budget.value(expr, context)
	if diags.HasErrors() {
		return Result{Err: failure(diags[0], at)}
	} else if err != nil {
		return Result{Err: fmt.Errorf("at %s, %w", at, err)}
	}
	return Result{Value: value, Choices: choices}
}

// failure leaves out a diagnostic's detail, which could quote a value.
func failure(diag *hcl.Diagnostic, at Place) error {
	return fmt.Errorf("%w at %s", cmp.Or(unknownFunction(diag), errors.New(diag.Summary)), at)
}

// Steps returns the names that a traversal goes through, as far as they are names.
func Steps(traversal hcl.Traversal) (names []string) {
	for _, step := range traversal {
		if attribute, ok := step.(hcl.TraverseAttr); ok {
			names = append(names, attribute.Name)
		} else if index, ok := step.(hcl.TraverseIndex); ok && index.Key.Type() == cty.String {
			names = append(names, index.Key.AsString())
		} else {
			break
		}
	}
	return names
}

// reference resolves ROOT.NAME once.
func (s *Scope) reference(root, name string) Result {
	full := root + "." + name
	switch known, isKnown := s.results[full]; {
	case name == "":
		return Result{Err: fmt.Errorf("a bare word %w", ErrNotReference)}
	case isKnown:
		return known
	case s.depth >= maxReferenceDepth:
		return Result{Err: fmt.Errorf("%s is at the end of too long a chain of locals", full)}
	}
	s.results[full] = Result{Err: fmt.Errorf("%s depends on itself", full)}
	s.depth++
	s.results[full] = s.resolve(root, name)
	s.depth--
	return s.results[full]
}

func (s *Scope) resolve(root, name string) Result {
	for _, file := range s.module.overrides {
		if file.Err != nil && (root == "var" || root == "local") {
			return Result{Err: fmt.Errorf("%s.%s may be overridden in %w", root, name, file.Err)}
		}
	}
	switch full := root + "." + name; {
	case root == "var":
		return s.variable(name)
	case root == "local":
		return s.local(name)
	case full == "path.module", full == "path.root":
		return Result{Value: cty.StringVal(".")}
	case full == "path.cwd":
		return s.workingDirectory()
	case full != "terraform.workspace" && full != "tofu.workspace":
		return Result{Err: fmt.Errorf("%s %w", full, ErrNotReference)}
	case s.run.Workspace == "":
		return Result{Err: fmt.Errorf("%s differs from run to run", full)}
	}
	return Result{Value: cty.StringVal(s.run.Workspace), Choices: []Choice{{ByEnvironment, "TF_WORKSPACE"}}}
}

// workingDirectory is path.cwd, which is certain only when we run in the directory.
func (s *Scope) workingDirectory() Result {
	cwd, err := os.Getwd()
	if dir, _ := filepath.Abs(s.module.Dir.Path); err != nil || dir != cwd || s.run.Input != nil {
		return Result{Err: errors.New("path.cwd depends on where the client is started")}
	}
	return Result{Value: cty.StringVal(filepath.ToSlash(cwd))}
}

func (s *Scope) local(name string) Result {
	if s.locals == nil {
		s.locals = map[string]hcl.Expression{}
		for i, file := range s.module.Files() {
			for _, block := range file.Blocks.OfType("locals") {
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
		return Result{Err: s.module.undeclared("local." + name)}
	case expr == nil:
		return Result{Err: fmt.Errorf("local.%s is defined twice", name)}
	}
	return s.Evaluate(expr)
}

func (m *Module) undeclared(reference string) error {
	for _, file := range m.Files() {
		if file.Err != nil {
			return fmt.Errorf("%s is not declared, unless in %w", reference, file.Err)
		}
	}
	return fmt.Errorf("%s is not declared", reference)
}
