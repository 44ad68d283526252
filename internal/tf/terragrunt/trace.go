package terragrunt

import (
	"bytes"
	"cmp"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"

	"github.com/statelock/statelock/internal/tf/eval"
)

// Terragrunt renders values, and does not say what they were computed from. So we follow an
// expression through the files ourselves: through locals, includes and read_terragrunt_config.

// inputs is what a value is computed from, besides the files.
type inputs struct {
	choices []eval.Choice
	// dependencies has their names. An empty name stands for any of them.
	dependencies []string
}

const doubtfulOutput = "comes from a dependency's output, which is missing or may be a mock"

// inDoubt reports whether a rendered value may not be the real one. Where a dependency's output
// cannot be read, render succeeds all the same, with the mock or an empty string in its place.
func (u *Unit) inDoubt(value cty.Value, from inputs) bool {
	for name, dependency := range u.config.Dependency {
		isUsed := slices.Contains(from.dependencies, name) || slices.Contains(from.dependencies, "")
		if isUsed && (hasBlank(value) || len(dependency.Value.MockOutputs) > 0) {
			return true
		}
	}
	return false
}

func hasBlank(value cty.Value) bool {
	if value.IsNull() || eval.IsEmptyString(value) {
		return true
	}
	return value.CanIterateElements() && slices.ContainsFunc(value.AsValueSlice(), hasBlank)
}

// trace returns the inputs of what is written under path, in the file that Terragrunt names and in the unit's own.
func (u *Unit) trace(file string, path ...string) inputs {
	t := &tracer{sources: u.sources, seen: map[string]bool{}}
	t.inFile(cmp.Or(file, u.At.File), path)
	t.inFile(u.At.File, path)
	if file != "" && eval.RealPath(file) != eval.RealPath(u.At.File) {
		for _, included := range u.includePaths("") {
			t.follow(u.At.File, included, nil) // Another run may include another file.
		}
	}
	return t.inputs
}

type tracer struct {
	*sources
	inputs
	// seen has the files and paths that have been followed.
	seen map[string]bool
}

// commands matches the functions, besides get_env, whose result depends on who runs Terragrunt.
var commands = regexp.MustCompile(`\b(run_cmd|get_aws_\w+)\b`)

// maxPath ends a cycle that would lengthen the path for ever.
const maxPath = 20

func (t *tracer) inFile(file string, path []string) {
	path = path[:min(len(path), maxPath)]
	id := file + "\x00" + strings.Join(path, "\x00")
	if t.seen[id] {
		return
	}
	t.seen[id] = true
	if source := t.read(file); source.body != nil {
		t.follow(file, source.body, path)
	} else {
		// It is JSON, or past a limit, so whatever it mentions may bear on the value.
		if bytes.Contains(source.text, []byte("dependency")) || source.text == nil {
			t.dependencies = append(t.dependencies, "")
		}
		if commands.Match(source.text) || bytes.Contains(source.text, []byte("get_env")) {
			t.choose(eval.ByCommand, "a function in "+filepath.Base(file))
		}
	}
}

func (t *tracer) choose(kind eval.ChoiceKind, name string) {
	t.choices = eval.AddChoices(t.choices, eval.Choice{Kind: kind, Name: name})
}

// follow notes the inputs of the part of node that lies under path.
func (t *tracer) follow(file string, node hclsyntax.Node, path []string) {
	switch node, path := t.narrow(node, path); node := node.(type) {
	case nil:
	case *hclsyntax.ScopeTraversalExpr:
		t.reference(file, node.Traversal.RootName(), extend(node.Traversal[1:], path))
	case *hclsyntax.RelativeTraversalExpr:
		t.follow(file, node.Source, extend(node.Traversal, path))
	case *hclsyntax.FunctionCallExpr:
		t.call(file, node, path)
	case *hclsyntax.TemplateExpr:
		for _, part := range partsThatMaySet(node, path) {
			t.follow(file, part, nil)
		}
	default:
		children := &childWalker{}
		_ = hclsyntax.Walk(node, children) // It reports nothing.
		for _, child := range children.found {
			t.follow(file, child, nil)
		}
	}
}

// extend returns the names of a traversal and then path. It stops at a step that is no name.
func extend(traversal hcl.Traversal, path []string) []string {
	names := eval.Steps(traversal)
	if len(names) < len(traversal) {
		return names
	}
	return append(names, path...)
}

func (t *tracer) reference(file, root string, path []string) {
	name := append(slices.Clip(path), "")[0]
	switch root {
	case "dependency":
		t.dependencies = append(t.dependencies, name)
	case "feature":
		t.choose(eval.ByCommand, "a feature flag")
	case "local":
		t.inFile(file, append([]string{"locals"}, path...))
	case "include":
		// The label is left out where the only include has none.
		for _, included := range t.included(name) {
			t.inFile(included, path[min(1, len(path)):])
			t.inFile(included, path)
		}
	}
}

func (t *tracer) call(file string, call *hclsyntax.FunctionCallExpr, path []string) {
	switch {
	case call.Name == "get_env" && len(call.Args) > 0:
		if name, isLiteral := t.literal(call.Args[0]); isLiteral {
			t.choose(eval.ByEnvironment, name)
		} else {
			t.choose(eval.ByCommand, "get_env")
		}
	case commands.MatchString(call.Name):
		t.choose(eval.ByCommand, call.Name)
	case call.Name == "read_terragrunt_config" && len(call.Args) > 0:
		for _, read := range t.filesNamedBy(file, call.Args[0]) {
			t.inFile(read, path)
		}
	}
	if call.Name != "merge" && call.Name != "try" {
		path = nil // Only these two keep an argument's field under its own name.
	}
	for _, argument := range call.Args {
		t.follow(file, argument, path)
	}
}

// assigned matches the start of a line of HCL that sets an argument.
var assigned = regexp.MustCompile(`^\s*(\w+)\s*=`)

// partsThatMaySet returns the parts of a template, less those on a line that sets another argument than path names.
func partsThatMaySet(template *hclsyntax.TemplateExpr, path []string) (parts []hclsyntax.Expression) {
	var line string
	for _, part := range template.Parts {
		if literal, ok := part.(*hclsyntax.LiteralValueExpr); ok && literal.Val.Type() == cty.String {
			line += literal.Val.AsString()
			line = line[strings.LastIndexByte(line, '\n')+1:]
		} else if name := assigned.FindStringSubmatch(line); len(path) == 0 || name == nil || name[1] == path[0] {
			parts = append(parts, part)
		}
	}
	return parts
}

// A childWalker collects the direct children of the node that it walks.
type childWalker struct {
	depth int
	found []hclsyntax.Node
}

func (w *childWalker) Enter(node hclsyntax.Node) hcl.Diagnostics {
	if w.depth++; w.depth == 2 {
		w.found = append(w.found, node)
	}
	return nil
}

func (w *childWalker) Exit(hclsyntax.Node) hcl.Diagnostics {
	w.depth--
	return nil
}
