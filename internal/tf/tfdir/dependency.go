package tfdir

import (
	"bytes"
	"slices"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
)

const doubtfulOutput = "comes from a dependency's output, which is missing or may be a mock"

// inDoubt reports whether a rendered value, written in file under path, may not
// be the real one. Where a dependency's output cannot be read, render succeeds
// all the same, with the mock or an empty string in its place.
func (u *unit) inDoubt(value cty.Value, file string, path ...string) bool {
	if len(u.config.Dependency) == 0 {
		return false
	}
	for _, name := range slices.Concat(u.dependenciesAt(file, path), u.dependenciesAt(u.at.file, path)) {
		if hasBlank(value) {
			return true
		}
		for candidate, dependency := range u.config.Dependency {
			if (name == "" || name == candidate) && len(dependency.Value.MockOutputs) > 0 {
				return true
			}
		}
	}
	return false
}

func hasBlank(value cty.Value) bool {
	if value.IsNull() || isEmptyString(value) {
		return true
	}
	return value.CanIterateElements() && slices.ContainsFunc(value.AsValueSlice(), hasBlank)
}

// A unitSource is one of Terragrunt's files, as written.
type unitSource struct {
	// body is nil if the file mentions no dependency, or is unreadable.
	body       *hclsyntax.Body
	unreadable bool
}

func (u *unit) readSource(file string) unitSource {
	src, err := readRegular(file)
	if err != nil || !bytes.Contains(src, []byte("dependency")) {
		return unitSource{unreadable: err != nil}
	}
	body, _ := u.dir.budget.parse(file, src, false) // Nil after an error.
	native, ok := body.(*hclsyntax.Body)
	return unitSource{body: native, unreadable: !ok}
}

// dependenciesAt names the dependencies that a file refers to under path.
// An empty name stands for any of them.
func (u *unit) dependenciesAt(file string, path []string) []string {
	source, known := u.sources[file]
	if !known {
		source = u.readSource(file)
		u.sources[file] = source
	}
	if source.unreadable {
		return []string{""}
	}
	if source.body == nil {
		return nil
	}
	node := u.narrow(source.body, path)
	if node == nil {
		return nil
	}
	var names []string
	_ = hclsyntax.VisitAll(node, func(node hclsyntax.Node) hcl.Diagnostics {
		if reference, ok := node.(*hclsyntax.ScopeTraversalExpr); ok && reference.Traversal.RootName() == "dependency" {
			names = append(names, secondStep(reference.Traversal))
		}
		return nil
	})
	return names
}

// narrow follows path through blocks, labels and object literals as far as the
// syntax shows it. It returns nil if nothing is written there.
func (u *unit) narrow(node hclsyntax.Node, path []string) hclsyntax.Node {
	if len(path) == 0 {
		return node
	}
	switch node := node.(type) {
	case *hclsyntax.Body:
		if attribute := node.Attributes[path[0]]; attribute != nil {
			return u.narrow(attribute.Expr, path[1:])
		}
		for _, block := range node.Blocks {
			if head := append([]string{block.Type}, block.Labels...); len(head) <= len(path) && slices.Equal(head, path[:len(head)]) {
				return u.narrow(block.Body, path[len(head):])
			}
		}
		return nil
	case *hclsyntax.ObjectConsExpr:
		for _, item := range slices.Backward(node.Items) {
			key, err := u.dir.budget.constant(item.KeyExpr)
			if err != nil {
				return node
			}
			if key.RawEquals(cty.StringVal(path[0])) {
				return u.narrow(item.ValueExpr, path[1:])
			}
		}
		return nil
	}
	return node
}
