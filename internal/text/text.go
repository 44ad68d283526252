// Package text keeps other people's strings from acting on a terminal or a shell, and keeps
// secrets out of what is printed.
package text

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Escape spells out, in Go's notation, every control character, invisible
// formatting character and invalid byte. The result is one line.
func Escape(s string) string {
	var out strings.Builder
	for len(s) > 0 {
		r, size := utf8.DecodeRuneInString(s)
		switch {
		case r == utf8.RuneError && size == 1:
			fmt.Fprintf(&out, `\x%02x`, s[0])
		case unicode.IsGraphic(r):
			out.WriteRune(r)
		default:
			out.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
		s = s[size:]
	}
	return out.String()
}

// Reword returns an error with this message, escaped, in place of err's. errors.Is and
// errors.As still find err.
func Reword(err error, format string, args ...any) error {
	return &reworded{Escape(fmt.Sprintf(format, args...)), err}
}

type reworded struct {
	message string
	err     error
}

func (e *reworded) Error() string { return e.message }

func (e *reworded) Unwrap() error { return e.err }

var plainWord = regexp.MustCompile(`^[\w@%+:,./-][\w@%+=:,./-]*$`)

// Command joins words into a line that a shell splits into the same words.
// A word that Escape would change is written as $'…', which bash, zsh and ksh read.
func Command(words ...string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		quoted[i] = quote(word)
	}
	return strings.Join(quoted, " ")
}

func quote(word string) string {
	if plainWord.MatchString(word) {
		return word
	}
	if Escape(word) == word {
		return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
	}
	var out strings.Builder
	for _, b := range []byte(word) {
		if b < ' ' || b > '~' || b == '\'' || b == '\\' {
			fmt.Fprintf(&out, `\%03o`, b)
		} else {
			out.WriteByte(b)
		}
	}
	return "$'" + out.String() + "'"
}

// AndMore names the first of some things, and counts the rest. There must be one.
func AndMore(names []string) string {
	if len(names) == 1 {
		return names[0]
	}
	return fmt.Sprintf("%s and %d more", names[0], len(names)-1)
}

// blank reports whether r leaves no mark: white space of any kind, a control
// character, or an invisible one such as a zero-width space or a byte order mark.
func blank(r rune) bool {
	return unicode.In(r, unicode.White_Space, unicode.Cc, unicode.Cf, unicode.Other_Default_Ignorable_Code_Point)
}

// Trim removes white space, control characters and invisible characters from both ends.
func Trim(s string) string { return strings.TrimFunc(s, blank) }

// Visible returns s as someone would type it after seeing it: trimmed, with plain
// spaces for all kinds of space, and without control or invisible characters.
func Visible(s string) string {
	return strings.Map(func(r rune) rune {
		switch {
		case unicode.Is(unicode.Zs, r):
			return ' '
		case blank(r):
			return -1
		}
		return r
	}, Trim(s))
}
