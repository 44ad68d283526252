//go:build linux || darwin

package child

import (
	"strings"
	"syscall"
	"testing"
)

const (
	ctrlC = "\x03"
	ctrlZ = "\x1a"
)

// settings are the ways in which people run lockctl from a terminal.
var settings = map[string]string{
	"alone":         `"$T" supervise 1m "$T" count prompt`,
	"in a pipeline": `"$T" supervise 1m "$T" count prompt | cat`,
	"in a script":   `bash -c '"$T" supervise 1m "$T" count prompt; true'`,
	"over a script": `"$T" supervise 1m bash -c '"$T" count prompt; true'`,
}

func TestPromptWorksAndCtrlCArrivesOnce(t *testing.T) {
	for name, line := range settings {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := atShellPrompt(t, line)
			s.value("counter")
			s.press("yes\n")
			s.expect("read <yes>")
			s.press(ctrlC)
			s.expectOnce(syscall.SIGINT)
			s.expect("Stopped:false Killed:false Aborted:false} <nil>")
			s.expectWorkingShell()
		})
	}
}

func TestCtrlZStopsBothAndFgResumesBoth(t *testing.T) {
	for name, line := range settings {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := atShellPrompt(t, line)
			counter, supervisor := s.value("counter"), s.value("supervisor")
			s.press(ctrlZ)
			s.expectStopped(supervisor, true)
			s.expectStopped(counter, true)
			s.expectWorkingShell()
			s.press("fg\n")
			s.expectStopped(supervisor, false)
			s.expectStopped(counter, false)
			s.press("yes\n")
			s.expect("read <yes>")
		})
	}
}

func TestPagerKeepsTheTerminal(t *testing.T) {
	s := atShellPrompt(t, `"$T" supervise 1m "$T" count | "$T" count prompt </dev/tty`)
	s.value("supervisor")
	s.until("both counters", func() bool { return strings.Count(s.String(), "counter=") == 2 })
	s.press("q\n")
	s.expect("read <q>")
}

func TestTerminalComesBackFromAKilledShell(t *testing.T) {
	s := atShellPrompt(t, `sh -c '"$T" supervise 1m bash --norc -i -c "kill -KILL \$\$"; read -r word; echo "script read <$word>"'`)
	s.expect("result {Status:137 ")
	s.press("on\n")
	s.expect("script read <on>")
}
