package eval

import (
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
	// A number is decoded again for each digit.
	maxDigits = 10_000
)

// A Budget counts what reading one directory has cost. It is not safe for concurrent use.
type Budget struct {
	bytes, tokens int
	// looped is the size of the values that the current evaluation's loops have taken and made.
	looped int
	// stopped is why the current evaluation has no value, whatever try and can make of it.
	stopped error
	// OnLarge, if set, is called once, before the directory passes largeDirectoryTokens.
	OnLarge func()
}

const limitRemedy = "or name the state as s3://BUCKET/KEY"

func (b *Budget) isOutOfBytes() bool { return b.bytes > maxDirectorySize }

func (b *Budget) admitBytes(at Place, count int) error {
	if b.bytes += count; b.isOutOfBytes() {
		return at.Errorf("with this file the directory is over the limit of 16 MiB; move part of it into a module, %s", limitRemedy)
	}
	return nil
}

// admit counts a source against the limits, and refuses one that passes any.
func (b *Budget) admit(path string, src []byte, asJSON bool) error {
	at := Place{File: path}
	if err := b.admitBytes(at, len(src)); err != nil {
		return err
	}
	tokens, digits := countTokens(src)
	if digits > maxDigits {
		return at.Errorf("a number is over the limit of 10,000 digits; shorten it")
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
func (b *Budget) admitTokens(at Place, counted, more int) error {
	switch {
	case counted+more > maxFileTokens:
		return at.Errorf("the file is over the limit of 500,000 words and symbols, where a very long heredoc counts extra; split it, %s", limitRemedy)
	case b.tokens+more > maxDirectoryTokens:
		return at.Errorf("with this file the directory is over the limit of 1,000,000 words and symbols; move part of it into a module, %s", limitRemedy)
	}
	if b.tokens += more; b.tokens > largeDirectoryTokens && b.OnLarge != nil {
		b.OnLarge()
		b.OnLarge = nil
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
			return PlaceOf(token.Range).Errorf("the expression is nested too deeply; simplify it")
		}
	}
	return nil
}
