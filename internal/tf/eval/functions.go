package eval

import (
	"crypto/md5"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"unicode/utf8"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/ext/customdecode"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	yaml "github.com/zclconf/go-cty-yaml"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/function"
	"github.com/zclconf/go-cty/cty/function/stdlib"
)

// pureFunctions holds only functions that give what OpenTofu's of the same name give.
var pureFunctions = map[string]function.Function{
	"abs": stdlib.AbsoluteFunc, "ceil": stdlib.CeilFunc, "floor": stdlib.FloorFunc,
	"max": stdlib.MaxFunc, "min": stdlib.MinFunc, "parseint": stdlib.ParseIntFunc,
	"log": stdlib.LogFunc, "pow": stdlib.PowFunc, "signum": stdlib.SignumFunc,

	"chomp": stdlib.ChompFunc, "join": stdlib.JoinFunc, "lower": stdlib.LowerFunc, "regex": stdlib.RegexFunc, "regexall": stdlib.RegexAllFunc,
	"split": stdlib.SplitFunc, "strrev": stdlib.ReverseFunc, "substr": stdlib.SubstrFunc, "title": stdlib.TitleFunc,
	"trim": stdlib.TrimFunc, "trimprefix": stdlib.TrimPrefixFunc, "trimspace": stdlib.TrimSpaceFunc,
	"trimsuffix": stdlib.TrimSuffixFunc, "upper": stdlib.UpperFunc, "replace": replaceFunc,
	"startswith": predicate(strings.HasPrefix), "endswith": predicate(strings.HasSuffix), "strcontains": predicate(strings.Contains),

	"coalesce": coalesceFunc, "coalescelist": stdlib.CoalesceListFunc, "compact": stdlib.CompactFunc,
	"concat": stdlib.ConcatFunc, "contains": stdlib.ContainsFunc, "distinct": stdlib.DistinctFunc,
	"element": stdlib.ElementFunc, "flatten": stdlib.FlattenFunc, "keys": stdlib.KeysFunc, "length": lengthFunc,
	"lookup": lookupFunc, "merge": stdlib.MergeFunc, "reverse": stdlib.ReverseListFunc, "slice": stdlib.SliceFunc,
	"sort": stdlib.SortFunc, "values": stdlib.ValuesFunc, "zipmap": stdlib.ZipmapFunc, "one": oneFunc,
	"chunklist": stdlib.ChunklistFunc, "range": stdlib.RangeFunc, "setunion": stdlib.SetUnionFunc, "setproduct": stdlib.SetProductFunc,
	"setintersection": stdlib.SetIntersectionFunc, "setsubtract": stdlib.SetSubtractFunc,

	"tobool": stdlib.MakeToFunc(cty.Bool), "tonumber": stdlib.MakeToFunc(cty.Number), "tostring": stdlib.MakeToFunc(cty.String),
	"tolist": stdlib.MakeToFunc(cty.List(cty.DynamicPseudoType)), "tomap": stdlib.MakeToFunc(cty.Map(cty.DynamicPseudoType)),
	"toset": stdlib.MakeToFunc(cty.Set(cty.DynamicPseudoType)),

	"jsonencode": stdlib.JSONEncodeFunc, "csvdecode": stdlib.CSVDecodeFunc, "yamldecode": yaml.YAMLDecodeFunc, "yamlencode": yaml.YAMLEncodeFunc,
	"formatdate": stdlib.FormatDateFunc, "timeadd": stdlib.TimeAddFunc, "urlencode": mapping(url.QueryEscape),
	"basename": mapping(filepath.Base), "dirname": mapping(filepath.Dir),
	"base64encode": mapping(func(s string) string { return base64.StdEncoding.EncodeToString([]byte(s)) }),
	"md5":          mapping(func(s string) string { return fmt.Sprintf("%x", md5.Sum([]byte(s))) }),
	"sha1":         mapping(func(s string) string { return fmt.Sprintf("%x", sha1.Sum([]byte(s))) }),
	"sha256":       mapping(func(s string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(s))) }),
}

// Functions returns the functions that the directory's expressions may call.
func (d *Directory) Functions() map[string]function.Function {
	all := maps.Clone(pureFunctions)
	all["abspath"] = fallible(func(path string) (string, error) {
		absolute, err := filepath.Abs(d.Env.ResolvePath(d.Path, filepath.Clean(path)))
		return filepath.ToSlash(absolute), err
	})
	all["file"] = fallible(d.fileContents)
	all["pathexpand"] = mapping(func(path string) string {
		if strings.HasPrefix(path, "~") {
			return d.Env.ResolvePath("", path)
		}
		return path
	})
	all["jsondecode"] = onStrings(1, cty.DynamicPseudoType, func(args []cty.Value) (cty.Value, error) {
		if isDeepJSON([]byte(args[0].AsString())) {
			return cty.NilVal, d.Budget.stop(errDeepJSON)
		}
		return stdlib.JSONDecode(args[0])
	})
	all["format"] = d.Budget.measuringPadding(stdlib.FormatFunc)
	all["formatlist"] = d.Budget.measuringPadding(stdlib.FormatListFunc)
	all["indent"] = d.Budget.measuringPadding(stdlib.IndentFunc)
	all["try"] = d.Budget.catching(func(value cty.Value, succeeded bool) (cty.Value, error) {
		if !succeeded {
			return cty.NilVal, errors.New("no expression succeeded")
		}
		return value, nil
	})
	all["can"] = d.Budget.catching(func(_ cty.Value, succeeded bool) (cty.Value, error) { return cty.BoolVal(succeeded), nil })
	return all
}

// fileContents returns a file's bytes as they are, line ends and all. The configuration can
// catch only the failures that the client would have too.
func (d *Directory) fileContents(name string) (string, error) {
	path := d.Env.ResolvePath(d.Path, name)
	switch info, err := os.Stat(path); {
	case errors.Is(err, fs.ErrNotExist) || err == nil && info.IsDir():
		return "", errors.New("no such file")
	case err == nil && (!info.Mode().IsRegular() || info.Size() > MaxValueSize):
		return "", d.Budget.stop(errors.New("file() is past its limit, which is a regular file of at most 1 MiB"))
	}
	contents, err := os.ReadFile(path)
	if err != nil {
		return "", d.Budget.stop(Unreadable(path, err))
	} else if !utf8.Valid(contents) {
		return "", errors.New("the file is not UTF-8")
	}
	return string(contents), nil
}

// catching makes try or can, given what to make of the first argument that succeeds. HCL's own would
// take a function that we lack for one that failed, and they evaluate each argument twice.
func (b *Budget) catching(result func(value cty.Value, succeeded bool) (cty.Value, error)) function.Function {
	return function.New(&function.Spec{
		VarParam: &function.Parameter{Type: customdecode.ExpressionClosureType},
		Type:     function.StaticReturnType(cty.DynamicPseudoType),
		Impl: func(args []cty.Value, _ cty.Type) (cty.Value, error) {
			for _, arg := range args {
				value, diags := customdecode.ExpressionClosureFromVal(arg).Value()
				if !diags.HasErrors() {
					return result(value, true)
				}
				for _, diag := range diags {
					if err := unknownFunction(diag); err != nil {
						return cty.NilVal, b.stop(err)
					}
				}
			}
			return result(cty.NilVal, false)
		},
	})
}

// unknownFunction returns an error if the diagnostic is about a function that we lack.
func unknownFunction(diag *hcl.Diagnostic) error {
	if unknown, ok := hcl.DiagnosticExtra[hclsyntax.FunctionCallUnknownDiagExtra](diag); ok {
		return fmt.Errorf("lockctl cannot evaluate the function %s%s", unknown.CalledFunctionNamespace(), unknown.CalledFunctionName())
	}
	return nil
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
		if IsEmptyString(arg) {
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

var oneFunc = onAnything(func(args []cty.Value) (cty.Value, error) {
	if len(args) != 1 || args[0].IsNull() || args[0].Type().IsObjectType() || args[0].Type().IsMapType() ||
		!args[0].CanIterateElements() || args[0].LengthInt() > 1 {
		return cty.NilVal, errArguments
	}
	return append(args[0].AsValueSlice(), cty.NullVal(cty.DynamicPseudoType))[0], nil
})
