// Package edit changes the lock arguments in a file of HCL, and leaves every other byte
// as it is. Which changes are safe is for the caller to know.
package edit

import (
	"bytes"
	"cmp"
	"errors"
	"regexp"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/hashicorp/hcl/v2/hclwrite"

	"github.com/statelock/statelock/internal/tf/backendargs"
)

// A Kind is one of the two edits of a migration.
type Kind string

// The kinds.
const (
	// AddLockfile adds use_lockfile = true after the table or the key on its line, or turns on the use_lockfile there.
	AddLockfile Kind = "add-lockfile"
	RemoveTable Kind = "remove-table"
)

// A Change is an edit of the argument whose name is on this line.
type Change struct {
	Kind Kind
	Line int
}

const lockfileName = "use_lockfile"

var (
	errComputed = errors.New("it is computed, or given to init as an option")
	errJSON     = errors.New("the file is JSON")
	errSyntax   = errors.New("the file is not valid HCL")
)

// A splice replaces the bytes from start up to end.
type splice struct {
	start, end int
	text       string
}

// apply makes all the changes or, if it cannot make one, none.
//
// hclwrite cannot edit inside an object, and writes tabs as spaces. So the bytes are spliced
// at the parser's ranges, and hclwrite lines up a file that terraform fmt had left alone.
func apply(src []byte, changes []Change) ([]byte, error) {
	arguments, err := lockArguments(src)
	if err != nil {
		return nil, err
	}
	var splices []splice
	for _, c := range changes {
		a, err := arguments.find(c)
		if err != nil {
			return nil, err
		}
		switch isRemoved := slices.Contains(changes, Change{RemoveTable, c.Line}); {
		case c.Kind == RemoveTable && a.becomesLockfile(arguments, changes):
			splices = append(splices, splice{a.name.Start.Byte, a.value.Range().End.Byte, a.lockfileText()})
		case c.Kind == RemoveTable:
			splices = append(splices, a.removal())
		case a.isLockfile:
			splices = append(splices, splice{a.value.Range().Start.Byte, a.value.Range().End.Byte, "true"})
		case !isRemoved:
			splices = append(splices, a.addition()...)
		}
	}
	slices.SortFunc(splices, func(a, b splice) int { return cmp.Compare(b.start, a.start) })
	out := slices.Clone(src)
	for _, s := range splices {
		out = slices.Replace(out, s.start, s.end, []byte(s.text)...)
	}
	if _, err := lockArguments(out); err != nil {
		return nil, errors.New("the line has a layout that lockctl cannot edit")
	}
	if bytes.Equal(hclwrite.Format(src), src) {
		out = hclwrite.Format(out)
	}
	return out, nil
}

// An argument is a table, a key or a use_lockfile in the text: an attribute, or an item of an object.
type argument struct {
	src        []byte
	name       hcl.Range
	value      hclsyntax.Expression
	isLockfile bool
	isKey      bool
	inObject   bool
}

type arguments []argument

func lockArguments(src []byte) (found arguments, err error) {
	if bytes.HasPrefix(bytes.TrimSpace(src), []byte("{")) {
		return nil, errJSON
	}
	file, diags := hclsyntax.ParseConfig(src, "", hcl.InitialPos)
	if diags.HasErrors() {
		return nil, errSyntax
	}
	add := func(name string, a argument) {
		a.src, a.isLockfile, a.isKey = src, name == lockfileName, name == "key"
		if a.isLockfile || a.isKey || slices.Contains(backendargs.TableNames, name) {
			found = append(found, a)
		}
	}
	_ = hclsyntax.VisitAll(file.Body.(*hclsyntax.Body), func(node hclsyntax.Node) hcl.Diagnostics {
		switch node := node.(type) {
		case *hclsyntax.Attribute:
			add(node.Name, argument{name: node.NameRange, value: node.Expr})
		case *hclsyntax.ObjectConsExpr:
			for _, item := range node.Items {
				if name, ok := literalKey(item.KeyExpr); ok {
					add(name, argument{name: item.KeyExpr.Range(), value: item.ValueExpr, inObject: true})
				}
			}
		}
		return nil
	})
	return found, nil
}

func literalKey(key hclsyntax.Expression) (string, bool) {
	if name := hcl.ExprAsKeyword(key); name != "" {
		return name, true
	}
	if wrapper, ok := key.(*hclsyntax.ObjectConsKeyExpr); ok {
		if quoted, ok := wrapper.Wrapped.(*hclsyntax.TemplateExpr); ok && quoted.IsStringLiteral() {
			value, _ := quoted.Value(nil) // A literal has no errors.
			return value.AsString(), true
		}
	}
	return "", false
}

// find returns the argument that a change is about.
func (all arguments) find(c Change) (argument, error) {
	var tables, lockfiles, keys arguments
	for _, a := range all {
		switch {
		case a.name.Start.Line != c.Line:
		case a.isLockfile:
			lockfiles = append(lockfiles, a)
		case a.isKey:
			keys = append(keys, a)
		default:
			tables = append(tables, a)
		}
	}
	if len(tables) == 0 && c.Kind == AddLockfile {
		tables = keys // In a backend with no lock, it goes beside the key.
	}
	switch {
	case len(tables) > 1 || len(lockfiles) > 1:
		return argument{}, errors.New("the line sets it more than once")
	case c.Kind == AddLockfile && len(lockfiles) == 1 && isLiteral(lockfiles[0].value):
		return lockfiles[0], nil
	case len(tables) == 0 || c.Kind == AddLockfile && len(lockfiles) == 1:
		return argument{}, errComputed
	}
	return tables[0], nil
}

func isLiteral(value hclsyntax.Expression) bool {
	if quoted, ok := value.(*hclsyntax.TemplateExpr); ok {
		return quoted.IsStringLiteral()
	}
	_, ok := value.(*hclsyntax.LiteralValueExpr)
	return ok
}

// becomesLockfile reports whether a table that is removed is also where a lockfile is added.
func (a argument) becomesLockfile(all arguments, changes []Change) bool {
	add := Change{AddLockfile, a.name.Start.Line}
	at, err := all.find(add)
	return err == nil && !at.isLockfile && slices.Contains(changes, add)
}

// lockfileText returns the new argument, with its equals sign under the table's if that one is lined up.
func (a argument) lockfileText() string {
	between := string(a.src[a.name.End.Byte:a.value.Range().Start.Byte])
	gap := between[:len(between)-len(strings.TrimLeft(between, " \t"))]
	if strings.Trim(gap, " ") == "" && gap != "" && a.startsLine() {
		gap = strings.Repeat(" ", max(1, a.name.End.Byte-a.name.Start.Byte+len(gap)-len(lockfileName)))
	}
	return lockfileName + cmp.Or(gap, " ") + "= true"
}

func (a argument) lineStart() int { return bytes.LastIndexByte(a.src[:a.name.Start.Byte], '\n') + 1 }

func (a argument) indent() string { return string(a.src[a.lineStart():a.name.Start.Byte]) }

func (a argument) startsLine() bool { return strings.TrimSpace(a.indent()) == "" }

var (
	// separator matches what parts an argument from the next thing on its line.
	separator = regexp.MustCompile(`^[ \t]*(,[ \t]*)?`)
	// restOfLine matches a separator, any comments, and the end of the line.
	restOfLine = regexp.MustCompile(`^[ \t]*(,)?(?:[ \t]|/\*(?s:[^*]|\*+[^*/])*\*+/)*(?:(?:#|//)[^\r\n]*)?(\r?\n|$)`)
	lineEnd    = regexp.MustCompile(`^(\r?\n|$)`)
	// closesBlock matches the end of a block that is written on one line.
	closesBlock = regexp.MustCompile(`^[ \t]*}`)
)

// addition puts use_lockfile after the argument, on a line of its own if the argument has one.
func (a argument) addition() []splice {
	end, newline := a.value.Range().End.Byte, "\n"
	if bytes.Contains(a.src, []byte("\r\n")) {
		newline = "\r\n"
	}
	rest := restOfLine.FindSubmatch(a.src[end:])
	switch {
	case rest != nil && (a.startsLine() || !a.inObject):
		indent := a.indent()[:len(a.indent())-len(strings.TrimLeft(a.indent(), " \t"))]
		at := end + len(rest[0]) - len(rest[2])
		return []splice{{at, at, cmp.Or(string(rest[2]), newline) + indent + a.lockfileText() + string(rest[1])}}
	case !a.inObject && closesBlock.Match(a.src[end:]):
		// A block on one line can hold only one argument.
		return []splice{{a.name.Start.Byte, a.name.Start.Byte, newline}, {end, end, newline + a.lockfileText() + newline}}
	}
	return []splice{{end, end, ", " + a.lockfileText()}}
}

// removal takes out the table and its comma, and its line too unless a comment or more is on it.
func (a argument) removal() splice {
	start, end := a.name.Start.Byte, a.value.Range().End.Byte
	end += len(separator.Find(a.src[end:]))
	ending := lineEnd.FindIndex(a.src[end:])
	switch {
	case ending != nil && a.startsLine():
		return splice{a.lineStart(), end + ending[1], ""}
	case ending != nil:
		return splice{len(bytes.TrimRight(a.src[:start], " \t")), end, ""}
	}
	return splice{start, end, ""}
}
