package tfdir

import (
	"crypto/md5"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/ext/customdecode"
	"github.com/hashicorp/hcl/v2/ext/tryfunc"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/function"
	"github.com/zclconf/go-cty/cty/function/stdlib"
)

// pureFunctions holds only functions that give what OpenTofu's of the same name give.
var pureFunctions = map[string]function.Function{
	"abs": stdlib.AbsoluteFunc, "ceil": stdlib.CeilFunc, "floor": stdlib.FloorFunc,
	"max": stdlib.MaxFunc, "min": stdlib.MinFunc, "parseint": stdlib.ParseIntFunc,

	"chomp": stdlib.ChompFunc, "format": stdlib.FormatFunc, "formatlist": stdlib.FormatListFunc,
	"join": stdlib.JoinFunc, "lower": stdlib.LowerFunc, "regex": stdlib.RegexFunc, "regexall": stdlib.RegexAllFunc,
	"split": stdlib.SplitFunc, "strrev": stdlib.ReverseFunc, "substr": stdlib.SubstrFunc, "title": stdlib.TitleFunc,
	"trim": stdlib.TrimFunc, "trimprefix": stdlib.TrimPrefixFunc, "trimspace": stdlib.TrimSpaceFunc,
	"trimsuffix": stdlib.TrimSuffixFunc, "upper": stdlib.UpperFunc, "replace": replaceFunc,
	"startswith": predicate(strings.HasPrefix), "endswith": predicate(strings.HasSuffix), "strcontains": predicate(strings.Contains),

	"coalesce": coalesceFunc, "coalescelist": stdlib.CoalesceListFunc, "compact": stdlib.CompactFunc,
	"concat": stdlib.ConcatFunc, "contains": stdlib.ContainsFunc, "distinct": stdlib.DistinctFunc,
	"element": stdlib.ElementFunc, "flatten": stdlib.FlattenFunc, "keys": stdlib.KeysFunc, "length": lengthFunc,
	"lookup": lookupFunc, "merge": stdlib.MergeFunc, "reverse": stdlib.ReverseListFunc, "slice": stdlib.SliceFunc,
	"sort": stdlib.SortFunc, "values": stdlib.ValuesFunc, "zipmap": stdlib.ZipmapFunc,

	"tobool": stdlib.MakeToFunc(cty.Bool), "tonumber": stdlib.MakeToFunc(cty.Number), "tostring": stdlib.MakeToFunc(cty.String),
	"tolist": stdlib.MakeToFunc(cty.List(cty.DynamicPseudoType)), "tomap": stdlib.MakeToFunc(cty.Map(cty.DynamicPseudoType)),
	"toset": stdlib.MakeToFunc(cty.Set(cty.DynamicPseudoType)),
	"can":   withKnownFunctions(tryfunc.CanFunc), "try": withKnownFunctions(tryfunc.TryFunc),

	"jsondecode": stdlib.JSONDecodeFunc, "jsonencode": stdlib.JSONEncodeFunc,
	"basename": mapping(filepath.Base), "dirname": mapping(filepath.Dir),
	"base64encode": mapping(func(s string) string { return base64.StdEncoding.EncodeToString([]byte(s)) }),
	"md5":          mapping(func(s string) string { return fmt.Sprintf("%x", md5.Sum([]byte(s))) }),
	"sha1":         mapping(func(s string) string { return fmt.Sprintf("%x", sha1.Sum([]byte(s))) }),
	"sha256":       mapping(func(s string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(s))) }),
}

// functions adds those that depend on the module's directory or environment.
func functions(dir *directory) map[string]function.Function {
	all := maps.Clone(pureFunctions)
	all["abspath"] = fallible(func(path string) (string, error) {
		absolute, err := filepath.Abs(dir.env.resolvePath(dir.path, filepath.Clean(path)))
		return filepath.ToSlash(absolute), err
	})
	all["file"] = fallible(func(path string) (string, error) { return fileContents(dir.env.resolvePath(dir.path, path)) })
	all["pathexpand"] = mapping(func(path string) string {
		if strings.HasPrefix(path, "~") {
			return dir.env.resolvePath("", path)
		}
		return path
	})
	for name, cost := range functionCosts {
		all[name] = dir.budget.charged(all[name], cost)
	}
	return all
}

// fileContents returns a file's bytes as they are, line ends and all.
func fileContents(path string) (string, error) {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() || info.Size() > maxValueSize {
		return "", errors.New("not a regular file of at most 1 MiB")
	}
	contents, err := os.ReadFile(path)
	return string(contents), err
}

func onStrings(count int, returns cty.Type, call func([]cty.Value) (cty.Value, error)) function.Function {
	params := make([]function.Parameter, count)
	for i := range params {
		params[i].Type = cty.String
	}
	return function.New(&function.Spec{
		Params: params,
		Type:   function.StaticReturnType(returns),
		Impl:   func(args []cty.Value, _ cty.Type) (cty.Value, error) { return call(args) },
	})
}

func fallible(call func(string) (string, error)) function.Function {
	return onStrings(1, cty.String, func(args []cty.Value) (cty.Value, error) {
		s, err := call(args[0].AsString())
		return cty.StringVal(s), err
	})
}

func mapping(call func(string) string) function.Function {
	return fallible(func(s string) (string, error) { return call(s), nil })
}

func predicate(call func(string, string) bool) function.Function {
	return onStrings(2, cty.Bool, func(args []cty.Value) (cty.Value, error) {
		return cty.BoolVal(call(args[0].AsString(), args[1].AsString())), nil
	})
}

func onAnything(call func([]cty.Value) (cty.Value, error)) function.Function {
	return function.New(&function.Spec{
		VarParam: &function.Parameter{Type: cty.DynamicPseudoType, AllowNull: true, AllowDynamicType: true},
		Type:     function.StaticReturnType(cty.DynamicPseudoType),
		Impl:     func(args []cty.Value, _ cty.Type) (cty.Value, error) { return call(args) },
	})
}

var errUnknownFunction = errors.New("lockctl cannot evaluate the function")

// withKnownFunctions keeps try and can from taking a function that we lack for
// one that failed, where OpenTofu would have a value.
func withKnownFunctions(inner function.Function) function.Function {
	return function.New(&function.Spec{
		VarParam: &function.Parameter{Type: customdecode.ExpressionClosureType},
		Type:     function.StaticReturnType(cty.DynamicPseudoType),
		Impl: func(args []cty.Value, _ cty.Type) (cty.Value, error) {
			for _, arg := range args {
				if name := unknownFunction(customdecode.ExpressionClosureFromVal(arg)); name != "" {
					return cty.NilVal, fmt.Errorf("%w %s", errUnknownFunction, name)
				}
			}
			return inner.Call(args)
		},
	})
}

func unknownFunction(closure *customdecode.ExpressionClosure) (name string) {
	root := closure.EvalContext
	for root.Parent() != nil {
		root = root.Parent()
	}
	// A call is always in the native syntax, also inside a JSON string.
	if expr, ok := closure.Expression.(hclsyntax.Expression); ok {
		_ = hclsyntax.VisitAll(expr, func(node hclsyntax.Node) hcl.Diagnostics {
			if call, ok := node.(*hclsyntax.FunctionCallExpr); ok {
				if _, known := root.Functions[call.Name]; !known {
					name = call.Name
				}
			}
			return nil
		})
	}
	return name
}

var errArguments = errors.New("wrong arguments")

// replaceFunc takes a pattern between slashes as a regular expression.
var replaceFunc = onStrings(3, cty.String, func(args []cty.Value) (cty.Value, error) {
	if pattern := args[1].AsString(); len(pattern) > 1 && pattern[0] == '/' && pattern[len(pattern)-1] == '/' {
		return stdlib.RegexReplace(args[0], cty.StringVal(pattern[1:len(pattern)-1]), args[2])
	}
	return stdlib.Replace(args[0], args[1], args[2])
})

// coalesceFunc skips empty strings as well as nulls.
var coalesceFunc = onAnything(func(args []cty.Value) (cty.Value, error) {
	for i, arg := range args {
		if isEmptyString(arg) {
			args[i] = cty.NullVal(cty.String)
		}
	}
	return stdlib.Coalesce(args...)
})

var lengthFunc = onAnything(func(args []cty.Value) (cty.Value, error) {
	switch {
	case len(args) != 1 || args[0].IsNull():
		return cty.NilVal, errArguments
	case args[0].Type() == cty.String:
		return stdlib.Strlen(args[0])
	case args[0].Type().IsObjectType():
		return cty.NumberIntVal(int64(args[0].LengthInt())), nil
	}
	return stdlib.Length(args[0])
})

// lookupFunc allows a default that is missing or null.
var lookupFunc = onAnything(func(args []cty.Value) (cty.Value, error) {
	if len(args) < 2 || len(args) > 3 {
		return cty.NilVal, errArguments
	}
	key, err := stdlib.MakeToFunc(cty.String).Call(args[1:2])
	if err != nil {
		return cty.NilVal, err
	}
	if value, ok := args[0].AsValueMap()[key.AsString()]; ok {
		return value, nil
	}
	switch {
	case len(args) == 2:
		return cty.NilVal, errArguments
	case args[2].IsNull():
		return args[2], nil
	}
	return stdlib.Lookup(args[0], key, args[2])
})
