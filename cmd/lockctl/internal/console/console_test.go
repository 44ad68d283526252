package console_test

import (
	"context"
	"errors"
	"io"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/statelock/statelock/cmd/lockctl/internal/console"
	"github.com/statelock/statelock/cmd/lockctl/internal/console/consoletest"
)

func TestMessagesGoToStandardErrorAndCannotActOnTheTerminal(t *testing.T) {
	screen := consoletest.New(console.Streams{})
	screen.Say("a\x1b[2J\nb")
	log := screen.Logger().With("key", "k")
	log.Debug("hidden")
	log.Warn("slow", "tries", 3)
	want := `lockctl: a\x1b[2J\nb` + "\nlockctl: warning: slow; tries: 3; key: k\n"
	if got := screen.Stderr.String(); got != want || screen.Stdout.Len() > 0 {
		t.Errorf("got %q and %q, want %q on standard error alone", got, &screen.Stdout, want)
	}
}

func TestAWaitIsAnnouncedInASentence(t *testing.T) {
	screen := consoletest.New(console.Streams{})
	screen.Logger().Info("waiting for the lock", "wait", 90*time.Second, "reason", errors.New("it is locked by ann"))
	if got, want := screen.Stderr.String(), "lockctl: waiting for the lock for up to 1m30s: it is locked by ann\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestOnlyAYesTypedAtATerminalIsConsent(t *testing.T) {
	for typed, want := range map[string]error{
		"y\n": nil, "YES\r\n": nil,
		"\n": console.ErrDeclined, "": console.ErrDeclined, "no\n": console.ErrDeclined, "yes?\n": console.ErrDeclined,
	} {
		screen := consoletest.New(console.Streams{In: strings.NewReader(typed), InIsTerminal: true, ErrColumns: 80})
		if err := screen.Confirm(t.Context(), false, "Break it?"); !errors.Is(err, want) || screen.Stderr.String() != "Break it? [y/N] " {
			t.Errorf("%q: got %v after %q, want %v", typed, err, &screen.Stderr, want)
		}
	}
	for name, streams := range map[string]console.Streams{"piped input": {ErrColumns: 80}, "an unseen question": {InIsTerminal: true}} {
		streams.In = strings.NewReader("yes\n")
		screen := consoletest.New(streams)
		if err := screen.Confirm(t.Context(), false, "Break it?"); !errors.Is(err, console.ErrNoTerminal) {
			t.Errorf("%s: got %v", name, err)
		}
		if err := screen.Confirm(t.Context(), true, "Break it?"); err != nil || screen.Stderr.Len() > 0 {
			t.Errorf("%s, with --yes: got %v after %q", name, err, &screen.Stderr)
		}
	}
}

func TestASignalEndsAQuestion(t *testing.T) {
	silent, keyboard := io.Pipe()
	defer keyboard.Close()
	ctx, cancel := context.WithCancelCause(t.Context())
	interrupted := errors.New("interrupted")
	cancel(interrupted)
	screen := consoletest.New(console.Streams{In: silent, InIsTerminal: true, ErrColumns: 80})
	if err := screen.Confirm(ctx, false, "Break it?"); !errors.Is(err, interrupted) {
		t.Errorf("got %v", err)
	}
}

func TestProgressShowsOnATerminalAloneAndMakesWayForMessages(t *testing.T) {
	const erase, message = "\r\x1b[K", "lockctl: note\n"
	for _, c := range []struct {
		streams console.Streams
		takes   time.Duration
		want    string
	}{
		{console.Streams{ErrColumns: 80}, time.Second, erase + "Done: 2 of 5" + erase + message + erase + "Done: 2 of 5" + erase},
		{console.Streams{ErrColumns: 80}, time.Millisecond, message},
		{console.Streams{ErrColumns: 80, Dumb: true}, time.Second, message},
		{console.Streams{OutColumns: 80}, time.Second, message},
	} {
		synctest.Test(t, func(t *testing.T) {
			screen := consoletest.New(c.streams)
			progress := screen.Progress("Done", 5)
			progress.Add(2)
			time.Sleep(c.takes)
			screen.Say("note")
			progress.Done()
			if got := screen.Stderr.String(); got != c.want {
				t.Errorf("%+v: got %q", c, got)
			}
		})
	}
}

func TestATableIsAlignedByWhatTheTerminalShows(t *testing.T) {
	wide := strings.Repeat("w", console.WidestAligned+1)
	rows := [][]console.Cell{console.Cells("鍵", "1"), console.Cells("a\tb", "2"), nil, console.Cells(wide, "3")}
	want := "鍵    1\n" + `a\tb  2` + "\n\n" + wide + "  3\n"
	if got := consoletest.New(console.Streams{}).Table(rows); got != want {
		t.Errorf("got:\n%swant:\n%s", got, want)
	}
	if got := console.TableWidth(rows); got != len(wide)+3 {
		t.Errorf("the width is %d", got)
	}
}

func TestColourNeedsATerminalThatWantsIt(t *testing.T) {
	for streams, want := range map[console.Streams]string{
		{OutColumns: 80}:                 "\x1b[31mbad\x1b[0m\n",
		{OutColumns: 80, NoColour: true}: "bad\n",
		{OutColumns: 80, Dumb: true}:     "bad\n",
		{ErrColumns: 80}:                 "bad\n",
	} {
		if got := consoletest.New(streams).Table([][]console.Cell{{{Text: "bad", Tone: console.Bad}}}); got != want {
			t.Errorf("%+v: got %q", streams, got)
		}
	}
}

func TestACutKeepsCharactersWhole(t *testing.T) {
	const accented = "e\u0301"
	for _, c := range []struct{ text, end, middle string }{
		{"abcde", "abcde", "abcde"},
		{"abcdef", "abcd…", "ab…ef"},
		{"a鍵鍵鍵", "a鍵…", "a…鍵"},
		{"a\nbcd", `a\nb…`, `a\…cd`},
		{strings.Repeat(accented, 6), strings.Repeat(accented, 4) + "…", accented + accented + "…" + accented + accented},
	} {
		if end, middle := console.Cut(c.text, 5), console.CutMiddle(c.text, 5); end != c.end || middle != c.middle {
			t.Errorf("%q: got %q and %q", c.text, end, middle)
		}
	}
}

func TestJSONEscapesWhatATerminalWouldActOnAndNothingElse(t *testing.T) {
	screen := consoletest.New(console.Streams{})
	err := console.JSON(screen.Console, "a&b 鍵 \u009b\u202e\U000e0001")
	if want := `"a&b 鍵 \u009b\u202e\udb40\udc01"` + "\n"; err != nil || screen.Stdout.String() != want {
		t.Errorf("got %q, %v", &screen.Stdout, err)
	}
}

func TestAResultThatCannotBeWrittenIsAnError(t *testing.T) {
	reader, out := io.Pipe()
	reader.Close()
	c := console.On(console.Streams{Out: out})
	for _, err := range []error{c.Print("id\n"), console.JSON(c, "id")} {
		if !errors.Is(err, io.ErrClosedPipe) {
			t.Errorf("got %v", err)
		}
	}
}
