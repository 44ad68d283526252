package tfdir

import (
	"bytes"
	"encoding/json"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
)

// HCL's time and memory follow the number of tokens and not of bytes, and it cannot be
// stopped once started. So a source is measured before it is parsed. docs/reference/directories.md
// states these limits, and BenchmarkConfigurationLimits measures what they allow.
const (
	maxFileSize      = 4 << 20
	maxDirectorySize = 16 << 20
	// A token here is a word, a number, a symbol or a line end.
	maxFileTokens      = 500_000
	maxDirectoryTokens = 1_000_000
	// bytesPerFile is what opening a file counts for.
	bytesPerFile = 1024
	// largeDirectoryTokens is where a directory begins to take tens of MiB.
	largeDirectoryTokens = 50_000

	// maxNesting keeps HCL's recursive parser far from the end of the stack.
	maxNesting = 2000
	// JSON is decoded again at each level, and a number again for each digit.
	maxJSONNesting = 100
	maxDigits      = 10_000
)

// A budget counts what reading one directory has cost. It is not safe for concurrent use.
type budget struct {
	bytes, tokens int
	// work is the cost of evaluation. See maxWork.
	work int
	// exceeded is the limit that the current evaluation has passed, if any.
	exceeded error
	// onLarge, if set, is called once, before the directory passes largeDirectoryTokens.
	onLarge func()
}

const limitRemedy = "or name the state as s3://BUCKET/KEY"

func (b *budget) isOutOfBytes() bool { return b.bytes > maxDirectorySize }

func (b *budget) admitBytes(at place, count int) error {
	if b.bytes += count; b.isOutOfBytes() {
		return at.problem("with this file the directory is over the limit of 16 MiB; move part of it into a module, %s", limitRemedy)
	}
	return nil
}

// admit counts a source against the limits, and refuses one that passes any.
func (b *budget) admit(path string, src []byte, asJSON bool) error {
	at := place{file: path}
	if err := b.admitBytes(at, len(src)); err != nil {
		return err
	}
	tokens, digits := countTokens(src)
	if digits > maxDigits {
		return at.problem("a number is over the limit of 10,000 digits; shorten it")
	}
	if err := b.admitTokens(at, 0, tokens); err != nil || asJSON || len(src) <= maxNesting {
		return err
	}
	lexed, _ := hclsyntax.LexConfig(src, path, hcl.InitialPos) // The parser reports bad tokens.
	if err := checkNesting(lexed); err != nil {
		return err
	}
	return b.admitTokens(at, tokens, joiningCost(lexed))
}

// admitTokens counts more tokens of a file, some of which are counted already.
func (b *budget) admitTokens(at place, counted, more int) error {
	switch {
	case counted+more > maxFileTokens:
		return at.problem("the file is over the limit of 500,000 words and symbols, where a very long heredoc counts extra; split it, %s", limitRemedy)
	case b.tokens+more > maxDirectoryTokens:
		return at.problem("with this file the directory is over the limit of 1,000,000 words and symbols; move part of it into a module, %s", limitRemedy)
	}
	if b.tokens += more; b.tokens > largeDirectoryTokens && b.onLarge != nil {
		b.onLarge()
		b.onLarge = nil
	}
	return nil
}

// countTokens returns about the most tokens that src can have, and its longest run of digits.
func countTokens(src []byte) (tokens, longestNumber int) {
	inWord, digits := false, 0
	for _, c := range src {
		isLetter := c == '_' || 'a' <= c|0x20 && c|0x20 <= 'z'
		if '0' <= c && c <= '9' {
			if digits++; digits == 1 && !inWord {
				tokens++
			}
			longestNumber = max(longestNumber, digits)
			continue
		}
		if c != ' ' && c != '\t' && (!isLetter || !inWord) {
			tokens++
		}
		inWord, digits = isLetter, 0
	}
	return tokens, longestNumber
}

// joiningCost returns how many tokens could be parsed in the time that HCL takes to join the
// pieces of strings and heredocs. For each piece it copies the text so far and the list of the rest.
func joiningCost(tokens hclsyntax.Tokens) int {
	const copiedPerToken, listEntrySize = 4096, 16
	var copied int64
	text := 0
	var pieces []int // For each string that is open.
	for _, token := range tokens {
		switch token.Type {
		case hclsyntax.TokenOQuote, hclsyntax.TokenOHeredoc:
			pieces, text = append(pieces, 0), 0
		case hclsyntax.TokenCQuote, hclsyntax.TokenCHeredoc:
			pieces = pieces[:max(0, len(pieces)-1)]
		case hclsyntax.TokenQuotedLit, hclsyntax.TokenStringLit, hclsyntax.TokenTemplateSeqEnd:
			if text += len(token.Bytes); token.Type == hclsyntax.TokenTemplateSeqEnd {
				text = 0
			}
			if last := len(pieces) - 1; last >= 0 {
				pieces[last]++
				copied += int64(text + listEntrySize*pieces[last])
			}
		default:
		}
	}
	return int(copied / copiedPerToken)
}

// jsonDepth returns how deeply src is nested, as far as it is valid.
func jsonDepth(src []byte) (deepest int) {
	decoder := json.NewDecoder(bytes.NewReader(src))
	decoder.UseNumber()
	for depth := 0; deepest <= maxJSONNesting; deepest = max(deepest, depth) {
		switch token, err := decoder.Token(); {
		case err != nil:
			return deepest
		case token == json.Delim('['), token == json.Delim('{'):
			depth++
		case token == json.Delim(']'), token == json.Delim('}'):
			depth--
		}
	}
	return deepest
}

var closers = map[hclsyntax.TokenType]hclsyntax.TokenType{
	hclsyntax.TokenOBrace:          hclsyntax.TokenCBrace,
	hclsyntax.TokenOBrack:          hclsyntax.TokenCBrack,
	hclsyntax.TokenOParen:          hclsyntax.TokenCParen,
	hclsyntax.TokenOQuote:          hclsyntax.TokenCQuote,
	hclsyntax.TokenOHeredoc:        hclsyntax.TokenCHeredoc,
	hclsyntax.TokenTemplateInterp:  hclsyntax.TokenTemplateSeqEnd,
	hclsyntax.TokenTemplateControl: hclsyntax.TokenTemplateSeqEnd,
}

// operators are the characters with which an expression grows a level without
// an open bracket, as in !!x, a?b:c?d:e, x[a][b] and %{if a}%{if b}.
const operators = "!-+*/%?<>=&|["

// checkNesting refuses tokens whose syntax tree could be deeper than maxNesting.
func checkNesting(tokens hclsyntax.Tokens) error {
	type level struct {
		closer    hclsyntax.TokenType
		operators int
	}
	levels, depth := []level{{closer: hclsyntax.TokenNil}}, 0
	for _, token := range tokens {
		top := &levels[len(levels)-1]
		switch token.Type {
		case top.closer:
			depth -= 1 + top.operators
			levels = levels[:len(levels)-1]
		case hclsyntax.TokenComma, hclsyntax.TokenEqual:
			depth -= top.operators
			top.operators = 0
		case hclsyntax.TokenComment, hclsyntax.TokenQuotedLit, hclsyntax.TokenStringLit:
		default:
			if len(token.Bytes) > 0 && strings.IndexByte(operators, token.Bytes[0]) >= 0 {
				top.operators++
				depth++
			}
			if closer, opens := closers[token.Type]; opens {
				levels = append(levels, level{closer: closer})
				depth++
			}
		}
		if depth > maxNesting {
			return placeOf(token.Range).problem("the expression is nested too deeply; simplify it")
		}
	}
	return nil
}
