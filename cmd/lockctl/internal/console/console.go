// Package console is lockctl's terminal: results on standard output, and messages,
// prompts and progress on standard error.
package console

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"unicode"
	"unicode/utf16"

	"golang.org/x/term"

	"github.com/statelock/statelock/internal/text"
)

// The reasons that Confirm gives no consent.
var (
	ErrNoTerminal = errors.New("this needs consent, and there is no terminal to ask at; pass --yes")
	ErrDeclined   = errors.New("not confirmed, so nothing was changed")
)

// A Console is safe for concurrent use, except for Out.
type Console struct {
	Streams

	mu sync.Mutex
	// progressLine is what standard error is showing on its last line.
	progressLine string
}

// Streams are what a Console reads and writes, and which of them are terminals.
type Streams struct {
	In io.Reader
	// Out takes results, in which text from a store must be escaped. Err is for the Console's methods alone.
	Out, Err io.Writer
	// InIsTerminal is set if someone can type an answer on In.
	InIsTerminal bool
	// OutColumns and ErrColumns are the terminals' widths, or 0 for a pipe or a file.
	OutColumns, ErrColumns int
	// Dumb is set if the terminal understands no control codes.
	Dumb     bool
	NoColour bool
}

// New returns a Console on these files, and finds out which are terminals.
func New(in, out, err *os.File) *Console {
	return On(Streams{
		In: in, Out: out, Err: err,
		InIsTerminal: isTerminal(in), OutColumns: columnsOf(out), ErrColumns: columnsOf(err),
		Dumb: os.Getenv("TERM") == "dumb", NoColour: os.Getenv("NO_COLOR") != "",
	})
}

// On returns a Console on any streams.
func On(s Streams) *Console { return &Console{Streams: s} }

func isTerminal(file *os.File) bool { return term.IsTerminal(int(file.Fd())) }

// Print writes a result, which is already escaped, to standard output.
func (c *Console) Print(result string) error {
	if _, err := fmt.Fprint(c.Out, result); err != nil {
		return fmt.Errorf("writing the result: %w", err)
	}
	return nil
}

// JSON prints a result as indented JSON. Characters that JSON allows and a terminal
// would act on are escaped too.
func JSON[Result any](c *Console, result Result) error {
	var encoded, escaped strings.Builder
	encoder := json.NewEncoder(&encoded)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	if err := encoder.Encode(result); err != nil {
		return err
	}
	for _, r := range encoded.String() {
		if r == '\n' || unicode.IsGraphic(r) {
			escaped.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&escaped, `\u%04x`, unit)
		}
	}
	return c.Print(escaped.String())
}

// Say prints a message to standard error, with its control characters escaped.
func (c *Console) Say(message string) {
	c.Aside("lockctl: " + text.Escape(message) + "\n")
}

// Warn is Say for something that may need attention.
func (c *Console) Warn(message string) { c.Say("warning: " + message) }

// Aside prints lines that are already escaped to standard error, above any progress line.
func (c *Console) Aside(lines string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	line := c.progressLine
	c.setProgressLine("")
	fmt.Fprint(c.Err, lines)
	c.setProgressLine(line)
}

// setProgressLine replaces the progress line. The caller holds mu.
func (c *Console) setProgressLine(line string) {
	if line != c.progressLine {
		fmt.Fprint(c.Err, "\r\x1b[K", line)
		c.progressLine = line
	}
}

// Confirm returns nil if yes is set, or if the user answers the question with yes.
func (c *Console) Confirm(ctx context.Context, yes bool, question string) error {
	if yes {
		return nil
	}
	if !c.InIsTerminal || c.ErrColumns == 0 {
		return ErrNoTerminal
	}
	c.Aside(text.Escape(question) + " [y/N] ")
	answers := make(chan string, 1)
	go func() {
		line, _ := bufio.NewReader(c.In).ReadString('\n') // The end of input is a no.
		answers <- strings.ToLower(strings.TrimSpace(line))
	}()
	select {
	case <-ctx.Done():
		c.Aside("\n")
		return context.Cause(ctx)
	case answer := <-answers:
		if answer != "y" && answer != "yes" {
			return ErrDeclined
		}
		return nil
	}
}
