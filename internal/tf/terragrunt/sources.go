package terragrunt

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"

	"github.com/statelock/statelock/internal/tf/eval"
)

// sources holds the Terragrunt files that one unit draws on, as they are written. Each is parsed once.
type sources struct {
	// unitFile is the unit's own terragrunt.hcl.
	unitFile string
	budget   eval.Budget
	byPath   map[string]source
}

type source struct {
	// text is nil if the file cannot be read, and body if it cannot be parsed as HCL's native syntax.
	text []byte
	body *hclsyntax.Body
}

func newSources(unitFile string) *sources {
	return &sources{unitFile: unitFile, byPath: map[string]source{}}
}

func (s *sources) read(file string) source {
	file = eval.RealPath(file)
	read, known := s.byPath[file]
	if !known {
		read.text, _ = eval.ReadRegular(file) // Terragrunt reports what is wrong with a file.
		body, _ := s.budget.Parse(file, read.text)
		if read.text != nil {
			read.body, _ = body.(*hclsyntax.Body)
		}
		s.byPath[file] = read
	}
	return read
}

// find returns what a file has under path, as far as narrow can follow it, or nil.
func (s *sources) find(file string, path ...string) (node hclsyntax.Node) {
	if body := s.read(file).body; body != nil {
		node, _ = s.narrow(body, path)
	}
	return node
}

// narrow follows path through blocks, labels and object literals as far as the syntax shows it,
// and returns the rest of the path too. It returns nil if nothing is written there.
func (s *sources) narrow(node hclsyntax.Node, path []string) (hclsyntax.Node, []string) {
	if len(path) == 0 {
		return node, nil
	}
	switch node := node.(type) {
	case *hclsyntax.Body:
		if attribute := node.Attributes[path[0]]; attribute != nil {
			return s.narrow(attribute.Expr, path[1:])
		}
		for _, block := range node.Blocks {
			if head := append([]string{block.Type}, block.Labels...); len(head) <= len(path) && slices.Equal(head, path[:len(head)]) {
				return s.narrow(block.Body, path[len(head):])
			}
		}
		return nil, nil
	case *hclsyntax.ObjectConsExpr:
		if item, isCertain := s.item(node, path[0]); item != nil {
			return s.narrow(item.ValueExpr, path[1:])
		} else if isCertain {
			return nil, nil
		}
	}
	return node, path
}

// item returns an object's item of this name, or nil. A key that is computed makes that uncertain.
func (s *sources) item(object *hclsyntax.ObjectConsExpr, name string) (_ *hclsyntax.ObjectConsItem, isCertain bool) {
	for _, item := range slices.Backward(object.Items) {
		if key, isLiteral := s.literal(item.KeyExpr); !isLiteral {
			return nil, false
		} else if key == name {
			return &item, true
		}
	}
	return nil, true
}

func (s *sources) literal(expr hclsyntax.Expression) (string, bool) {
	if len(expr.Variables()) == 0 {
		if result := s.budget.Constant(expr); result.Err == nil && result.Value.Type() == cty.String && !result.Value.IsNull() {
			return result.Value.AsString(), true
		}
	}
	return "", false
}

// included returns the files that the unit may include under a label. An empty label stands for all.
func (s *sources) included(label string) (files []string) {
	for _, path := range s.includePaths(label) {
		files = append(files, s.filesNamedBy(s.unitFile, path)...)
	}
	return files
}

func (s *sources) includePaths(label string) (paths []hclsyntax.Expression) {
	body := s.read(s.unitFile).body
	if body == nil {
		return nil
	}
	for _, block := range body.Blocks {
		path := block.Body.Attributes["path"]
		if block.Type == "include" && path != nil && (label == "" || len(block.Labels) == 0 || block.Labels[0] == label) {
			paths = append(paths, path.Expr)
		}
	}
	return paths
}

var fileName = regexp.MustCompile(`[\w./-]*\.hcl(\.json)?`)

// filesNamedBy returns the files that a path in a file may name. Only Terragrunt can evaluate the
// path, so we take each name that it holds, and look for that in the unit's directory, the
// file's, and those above them. A computed name, as in "${local.stage}.hcl", matches any.
func (s *sources) filesNamedBy(file string, path hclsyntax.Expression) (files []string) {
	if local, ok := path.(*hclsyntax.ScopeTraversalExpr); ok && local.Traversal.RootName() == "local" {
		value := s.find(file, append([]string{"locals"}, eval.Steps(local.Traversal[1:])...)...)
		if expr, ok := value.(hclsyntax.Expression); ok {
			path = expr
		}
	}
	names := fileName.FindAllString(string(path.Range().SliceBytes(s.read(file).text)), -1)
	if len(names) == 0 {
		names = unitFileNames // find_in_parent_folders looks for these when it is given no name.
	}
	for _, name := range names {
		if strings.HasPrefix(name, ".hcl") {
			name = "*" + name
		}
		for _, start := range []string{s.unitFile, file} {
			for dir, last := filepath.Dir(eval.RealPath(start)), ""; dir != last; dir, last = filepath.Dir(dir), dir {
				matches, _ := fs.Glob(os.DirFS(filepath.Join(dir, filepath.Dir(name))), filepath.Base(name)) // The name is a valid pattern.
				for _, match := range matches {
					files = append(files, eval.RealPath(filepath.Join(dir, filepath.Dir(name), match)))
				}
			}
		}
	}
	return files
}
