package eval

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	hcljson "github.com/hashicorp/hcl/v2/json"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// ReadText returns a file as UTF-8 with no byte-order mark and plain line ends.
func ReadText(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, Unreadable(path, err)
	}
	defer file.Close()
	raw, err := io.ReadAll(io.LimitReader(file, maxFileSize+1))
	if err != nil {
		return nil, Unreadable(path, err)
	}
	if len(raw) > maxFileSize {
		return nil, Place{File: path}.Errorf("the file is over the limit of 4 MiB; split it, %s", limitRemedy)
	}
	decoded, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), raw)
	if err != nil || bytes.IndexByte(decoded, 0) >= 0 {
		return nil, Place{File: path}.Errorf("the file is not text in a known encoding; save it as UTF-8")
	}
	return bytes.ReplaceAll(decoded, []byte("\r\n"), []byte("\n")), nil
}

// ReadRegular is ReadText for a file that the user did not name. It refuses a pipe, which would block.
func ReadRegular(path string) ([]byte, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, Unreadable(path, err)
	}
	if !info.Mode().IsRegular() {
		return nil, Place{File: path}.Errorf("is not a regular file; remove or rename it")
	}
	return ReadText(path)
}

// Parse parses a file within the limits. It is JSON if its name or its first character says so.
func (b *Budget) Parse(path string, src []byte) (hcl.Body, error) {
	asJSON := strings.HasSuffix(path, ".json") || bytes.HasPrefix(bytes.TrimSpace(src), []byte("{"))
	if err := b.admit(path, src, asJSON); err != nil {
		return nil, err
	}
	parse := hclsyntax.ParseConfig
	if asJSON {
		if err := checkJSON(path, src); err != nil {
			return nil, err
		}
		parse = hcljson.ParseWithStartPos
	}
	file, diags := parse(src, path, hcl.InitialPos)
	if diags.HasErrors() {
		return nil, Place{File: path}.Diagnosed(diags)
	}
	return file.Body, nil
}

// checkJSON bounds the depth too, which HCL's JSON parser does not.
func checkJSON(path string, src []byte) error {
	syntax, ok := errors.AsType[*json.SyntaxError](json.Unmarshal(src, new(json.RawMessage)))
	if !ok {
		return nil
	}
	before := src[:max(0, min(int(syntax.Offset)-1, len(src)))]
	at := Place{path, 1 + bytes.Count(before, []byte("\n"))}
	switch reason := syntax.Error(); {
	case strings.Contains(reason, "max depth"):
		return at.Errorf("the JSON is nested too deeply; simplify it")
	case strings.Contains(reason, "unexpected end"):
		return at.Errorf("the JSON is empty or cut short; complete it")
	}
	column := len(before) - bytes.LastIndexByte(before, '\n')
	return at.Errorf("the JSON is not valid at column %d; correct it (JSON has no comments, trailing commas or bare words)", column)
}

// ParseExpression reads a value that was given on a command line or in the environment.
func (b *Budget) ParseExpression(src string, at Place) (hcl.Expression, error) {
	if err := b.admit(at.File, []byte(src), false); err != nil {
		return nil, err
	}
	expr, diags := hclsyntax.ParseExpression([]byte(src), at.File, hcl.InitialPos)
	return expr, at.Diagnosed(diags)
}

// ParseAttributes parses a file that holds only NAME = VALUE lines.
func (b *Budget) ParseAttributes(path string, src []byte) (hcl.Attributes, error) {
	body, err := b.Parse(path, src)
	if err != nil {
		return nil, err
	}
	return AttributesOf(body, path)
}

// AttributesOf returns the attributes of a body that may hold no blocks.
func AttributesOf(body hcl.Body, file string) (hcl.Attributes, error) {
	if native, ok := body.(*hclsyntax.Body); ok && len(native.Blocks) > 0 {
		block := native.Blocks[0]
		if block.Type == "terraform" || block.Type == "backend" {
			return nil, PlaceOf(block.TypeRange).Errorf("a %s block does not belong here; write only the arguments, as NAME = VALUE", block.Type)
		}
		return nil, PlaceOf(block.TypeRange).Errorf("%s is written as a block; write %[1]s = { … }", block.Type)
	}
	attributes, diags := body.JustAttributes()
	return attributes, Place{File: file}.Diagnosed(diags)
}

// IsDirectory reports whether path is a directory, or a link to one.
func IsDirectory(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

// RealPath returns the absolute path with links followed, as far as that can be found out.
func RealPath(path string) string {
	absolute, _ := filepath.Abs(path) // Empty after an error.
	resolved, _ := filepath.EvalSymlinks(absolute)
	return cmp.Or(resolved, absolute, path)
}

// IsWithin reports whether path is dir, or lies under it. Both are clean.
func IsWithin(dir, path string) bool {
	const separator = string(filepath.Separator)
	return path == dir || strings.HasPrefix(path, strings.TrimSuffix(dir, separator)+separator)
}
