// Package api_test keeps api.txt, the list of every exported name, equal to the source. Each
// line is a promise: a change may add lines, and one that removes or alters a line breaks users.
package api_test

import (
	"flag"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"testing"
)

var update = flag.Bool("update", false, "write api.txt from the source")

func TestTheListingHasEveryExportedName(t *testing.T) {
	found := exported(t)
	if *update {
		if err := os.WriteFile("api.txt", []byte(strings.Join(found, "\n")+"\n"), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	listing, err := os.ReadFile("api.txt")
	if err != nil {
		t.Fatal(err)
	}
	listed := strings.FieldsFunc(string(listing), func(r rune) bool { return r == '\n' || r == '\r' })
	for _, line := range listed {
		if !slices.Contains(found, line) {
			t.Errorf("gone or changed, which breaks users: %s", line)
		}
	}
	for _, line := range found {
		if !slices.Contains(listed, line) {
			t.Errorf("new; if it is meant to stay for good, run make api: %s", line)
		}
	}
}

// exported returns a sorted line for each exported name of the public packages.
func exported(t *testing.T) (lines []string) {
	t.Helper()
	visit := func(file string, _ fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(file, ".go") || strings.HasSuffix(file, "_test.go") {
			return err
		}
		parsed, err := parser.ParseFile(token.NewFileSet(), "../"+file, nil, 0)
		if err != nil {
			return err
		}
		ast.FileExports(parsed)
		for _, declaration := range parsed.Decls {
			for _, line := range describe(declaration) {
				lines = append(lines, path.Dir(file)+": "+line)
			}
		}
		return nil
	}
	for _, root := range []string{"backend", "lock"} {
		if err := fs.WalkDir(os.DirFS(".."), root, visit); err != nil {
			t.Fatal(err)
		}
	}
	slices.Sort(lines)
	return lines
}

func describe(declaration ast.Decl) (lines []string) {
	switch d := declaration.(type) {
	case *ast.FuncDecl:
		if d.Recv == nil {
			return []string{d.Name.Name + " " + types.ExprString(d.Type)}
		}
		if receiver, isPointer := strings.CutPrefix(types.ExprString(d.Recv.List[0].Type), "*"); ast.IsExported(receiver) {
			kind := map[bool]string{false: " method ", true: " pointer method "}[isPointer]
			return []string{receiver + "." + d.Name.Name + kind + types.ExprString(d.Type)}
		}
	case *ast.GenDecl:
		for _, spec := range d.Specs {
			switch spec := spec.(type) {
			case *ast.TypeSpec:
				lines = append(lines, describeType(spec)...)
			case *ast.ValueSpec:
				lines = append(lines, describeValues(d.Tok, spec)...)
			}
		}
	}
	return lines
}

func describeType(spec *ast.TypeSpec) (lines []string) {
	name, kind, members := spec.Name.Name, types.ExprString(spec.Type), &ast.FieldList{}
	switch t := spec.Type.(type) {
	case *ast.StructType:
		kind, members = "struct", t.Fields
	case *ast.InterfaceType:
		kind, members = "interface", t.Methods
	}
	for _, member := range members.List {
		if member.Names == nil {
			lines = append(lines, name+" embeds "+types.ExprString(member.Type))
		}
		for _, each := range member.Names {
			lines = append(lines, name+"."+each.Name+" "+types.ExprString(member.Type))
		}
	}
	return append(lines, name+" type "+kind)
}

func describeValues(keyword token.Token, spec *ast.ValueSpec) (lines []string) {
	for i, name := range spec.Names {
		line := name.Name + " " + keyword.String()
		if spec.Type != nil {
			line += " " + types.ExprString(spec.Type)
		}
		if keyword == token.CONST && i < len(spec.Values) {
			line += " = " + types.ExprString(spec.Values[i])
		}
		lines = append(lines, line)
	}
	return lines
}
