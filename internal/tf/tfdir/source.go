package tfdir

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"os"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	hcljson "github.com/hashicorp/hcl/v2/json"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// readText returns a file as UTF-8 with no byte-order mark and plain line ends.
func readText(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, unreadable(path, err)
	}
	defer file.Close()
	raw, err := io.ReadAll(io.LimitReader(file, maxFileSize+1))
	if err != nil {
		return nil, unreadable(path, err)
	}
	if len(raw) > maxFileSize {
		return nil, place{file: path}.problem("the file is over the limit of 4 MiB; split it, or name the state as s3://BUCKET/KEY")
	}
	decoded, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), raw)
	if err != nil || bytes.IndexByte(decoded, 0) >= 0 {
		return nil, place{file: path}.problem("the file is not text in a known encoding; save it as UTF-8")
	}
	if endsLinesWithCR(decoded) {
		return bytes.ReplaceAll(decoded, []byte("\r"), []byte("\n")), nil
	}
	return bytes.ReplaceAll(decoded, []byte("\r\n"), []byte("\n")), nil
}

// endsLinesWithCR reports whether text has only carriage returns between its lines. To HCL
// that is one line, so a comment swallows the rest of the file.
func endsLinesWithCR(text []byte) bool {
	return !bytes.Contains(text, []byte("\n")) && bytes.Contains(bytes.TrimSpace(text), []byte("\r"))
}

// readRegular is readText for a file that the user did not name. It refuses a pipe, which would block.
func readRegular(path string) ([]byte, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, unreadable(path, err)
	}
	if !info.Mode().IsRegular() {
		return nil, place{file: path}.problem("is not a regular file; remove or rename it")
	}
	return readText(path)
}

func isJSON(path string) bool { return strings.HasSuffix(path, ".json") }

func (b *budget) parse(path string, src []byte, asJSON bool) (hcl.Body, error) {
	if err := b.admit(path, src, asJSON); err != nil {
		return nil, err
	}
	var (
		file  *hcl.File
		diags hcl.Diagnostics
	)
	if asJSON {
		if err := checkJSON(path, src); err != nil {
			return nil, err
		}
		file, diags = hcljson.Parse(src, path)
	} else {
		file, diags = hclsyntax.ParseConfig(src, path, hcl.InitialPos)
	}
	if diags.HasErrors() {
		return nil, place{file: path}.diagnosed(diags)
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
	at := place{path, 1 + bytes.Count(before, []byte("\n"))}
	switch reason := syntax.Error(); {
	case strings.Contains(reason, "max depth"):
		return at.problem("the JSON is nested too deeply; simplify it")
	case strings.Contains(reason, "unexpected end"):
		return at.problem("the JSON is empty or cut short; complete it")
	}
	column := len(before) - bytes.LastIndexByte(before, '\n')
	return at.problem("the JSON is not valid at column %d; correct it (JSON has no comments, trailing commas or bare words)", column)
}

// parseExpression reads a value that was given on a command line or in the environment.
func (b *budget) parseExpression(src string, at place) (hcl.Expression, error) {
	if err := b.admit(at.file, []byte(src), false); err != nil {
		return nil, err
	}
	expr, diags := hclsyntax.ParseExpression([]byte(src), at.file, hcl.InitialPos)
	return expr, at.diagnosed(diags)
}

// attributesOf returns the attributes of a body that may hold no blocks.
func attributesOf(body hcl.Body, file string) (hcl.Attributes, error) {
	if native, ok := body.(*hclsyntax.Body); ok && len(native.Blocks) > 0 {
		block := native.Blocks[0]
		if block.Type == "terraform" || block.Type == "backend" {
			return nil, placeOf(block.TypeRange).problem("a %s block does not belong here; write only the arguments, as NAME = VALUE", block.Type)
		}
		return nil, placeOf(block.TypeRange).problem("%s is written as a block; write %[1]s = { … }", block.Type)
	}
	attributes, diags := body.JustAttributes()
	return attributes, place{file: file}.diagnosed(diags)
}
