//go:build unix

package migration_test

import (
	"bufio"
	"io"
	"os"
	"os/exec"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/creack/pty"

	"github.com/statelock/statelock/internal/testbed"
	"github.com/statelock/statelock/internal/testbed/faultproxy"
)

// A terminal is a command on a pseudo-terminal of its own.
type terminal struct {
	*fleet
	cmd    *exec.Cmd
	keys   *os.File
	screen *bufio.Reader
}

func (f *fleet) onTerminal(cmd *exec.Cmd) *terminal {
	cmd.Env = append(cmd.Env, "TERM=xterm")
	keys, err := pty.Start(cmd)
	testbed.Must(f, err)
	watchdog := time.AfterFunc(time.Minute, func() { _ = cmd.Process.Kill() })
	f.Cleanup(func() { watchdog.Stop(); _ = cmd.Process.Kill(); _ = keys.Close() })
	return &terminal{f, cmd, keys, bufio.NewReader(keys)}
}

// after reads up to the text, and then types.
func (term *terminal) after(text, keys string) *terminal {
	term.Helper()
	for seen := ""; !strings.HasSuffix(seen, text); {
		r, _, err := term.screen.ReadRune()
		if err != nil {
			term.Fatalf("no %q in:\n%s", text, seen)
		}
		seen += string(r)
	}
	_, err := term.keys.WriteString(keys)
	testbed.Must(term, err)
	return term
}

func (term *terminal) wantExit(code int) {
	term.Helper()
	rest, _ := io.ReadAll(term.screen) // It ends with an error when the command does.
	if err := term.cmd.Wait(); term.cmd.ProcessState.ExitCode() != code {
		term.Fatalf("want exit %d, got %v: %s", code, err, rest)
	}
}

func TestOnATerminalAChangeAsksAndShowsProgress(t *testing.T) {
	forEachVerb(t, func(f *fleet, verb string) {
		f.prepare(verb, "a.tfstate", "b.tfstate")
		question := verb + " 2 states? [y/N] "
		f.onTerminal(f.command(verb, "")).after("b.tfstate  to "+verb, "").after(question, "n\n").wantExit(2)
		f.wantNoWrites()

		shown := make(chan struct{})
		f.s3Proxy.Add(faultproxy.Rule{Match: faultproxy.All(faultproxy.Writes, faultproxy.S3("", "b.tfstate.tflock")), Before: func(faultproxy.Request) {
			select {
			case <-shown:
			case <-f.Context().Done():
			}
		}})
		term := f.onTerminal(f.command(verb, "")).after(question, "y\n").after("States done: 1 of 2", "")
		close(shown)
		term.wantExit(0)
		f.wantDone(verb, "a.tfstate", "b.tfstate")
	})
}

func TestAnInterruptedChangeLeavesNoLock(t *testing.T) {
	forEachVerb(t, func(f *fleet, verb string) {
		keys := numbered(40)
		f.prepare(verb, keys...)
		f.tableProxy.SetDelay(100 * time.Millisecond)
		var term atomic.Pointer[terminal]
		f.tableProxy.Add(faultproxy.Rule{Match: faultproxy.All(faultproxy.Writes, faultproxy.BodyContains("-md5")), Before: func(faultproxy.Request) {
			_, _ = term.Load().keys.WriteString("\x03") // The exit code shows whether it arrived.
		}})
		term.Store(f.onTerminal(f.command(verb, "")))
		term.Load().after("[y/N] ", "y\n").after("not reached", "").wantExit(130)
		f.tableProxy.SetDelay(0)
		for _, key := range keys {
			if f.Object(key+".tflock") != "" || f.Attribute(key, "Info") != "" && !f.sealed(key) {
				f.Errorf("%s is still locked", key)
			}
		}
	})
}

func TestDropTableLooksAgainAfterItsQuestion(t *testing.T) {
	f := newFleet(t)
	f.prepare("unseal", "a.tfstate")
	term := f.onTerminal(f.dropCommand()).after("and its 1 seal? [y/N] ", "")
	f.lockInTable("new.tfstate", "late")
	term.after("", "y\n").after("late", "").wantExit(75)
	f.wantNoWrites()
}
