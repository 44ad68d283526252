//go:build linux || darwin

package child

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"
)

// The test binary plays two more parts, chosen by its first argument.
func TestMain(m *testing.M) {
	if len(os.Args) > 1 {
		switch os.Args[1] {
		case "supervise":
			syscall.Exit(supervise(os.Args[2], os.Args[3:]))
		case "count":
			syscall.Exit(count(os.Args[2:]))
		}
	}
	os.Exit(m.Run())
}

// supervise stands for lockctl. SIGUSR1 makes it lose its lock.
func supervise(grace string, args []string) int {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGUSR1)
	defer stop()
	signal.Notify(make(chan os.Signal, 1), syscall.SIGINT, syscall.SIGTERM)
	c := Command{Args: args, Notify: func(msg string) { fmt.Fprintln(os.Stderr, "notice:", msg) }}
	c.Client, c.Liveness = os.Getenv("CLIENT") != "", os.Getenv("LIVENESS")
	c.Grace, _ = time.ParseDuration(grace)
	fmt.Fprintf(os.Stderr, "supervisor=%d.\n", os.Getpid())
	result, err := Run(ctx, c)
	fmt.Fprintf(os.Stderr, "result %+v %v\n", result, err)
	return result.Status
}

// count stands for Terraform. It survives interrupts, and on SIGUSR2 tells how many it had.
func count(options []string) int {
	signals := make(chan os.Signal, 64)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGQUIT, syscall.SIGUSR2)
	for _, option := range options {
		switch option {
		case "own-group":
			_ = syscall.Setpgid(0, 0)
		case "prompt":
			go func() {
				for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
					fmt.Fprintf(os.Stderr, "read <%s>\n", lines.Text())
				}
			}()
		}
	}
	fmt.Fprintf(os.Stderr, "counter=%d.\n", os.Getpid())
	for n := 0; ; n++ {
		sig := <-signals
		if sig == syscall.SIGUSR2 {
			fmt.Fprintf(os.Stderr, "total=%d.\n", n)
			return 7
		}
		fmt.Fprintln(os.Stderr, "got", sig)
	}
}

// session is a process under test in a session of its own, and all that it prints.
type session struct {
	t        *testing.T
	keyboard io.Writer
	mu       sync.Mutex
	output   []byte
}

// script is sh running line, where $T is the test binary.
func script(t *testing.T, line string) *exec.Cmd {
	t.Helper()
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	cmd := exec.Command("sh", "-c", line)
	cmd.Dir = t.TempDir()
	cmd.Env = append(os.Environ(), "T="+self, "HISTFILE=/dev/null", "TERM=dumb")
	return cmd
}

func withoutTerminal(t *testing.T, line string) *session {
	t.Helper()
	r, w, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer w.Close()
	cmd := script(t, line)
	cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = w, w, &syscall.SysProcAttr{Setsid: true}
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	return watch(t, cmd, r)
}

// atShellPrompt types line into an interactive bash.
func atShellPrompt(t *testing.T, line string) *session {
	t.Helper()
	cmd := script(t, "PS1='ready> ' exec bash --norc --noprofile --noediting -i")
	terminal, err := pty.Start(cmd)
	if err != nil {
		t.Fatal(err)
	}
	s := watch(t, cmd, terminal)
	s.expect("ready> ")
	s.press(line + "\n")
	return s
}

func watch(t *testing.T, cmd *exec.Cmd, output *os.File) *session {
	s := &session{t: t, keyboard: output}
	go func() { _, _ = io.Copy(s, output) }()
	t.Cleanup(func() {
		// The leader is not reaped yet, so its ID still names this session alone.
		for _, p := range listProcesses() {
			if id, _ := unix.Getsid(p.pid); id == cmd.Process.Pid {
				_ = syscall.Kill(p.pid, syscall.SIGKILL)
			}
		}
		_ = output.Close()
		_ = cmd.Wait()
	})
	return s
}

func (s *session) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.output = append(s.output, p...)
	return len(p), nil
}

func (s *session) String() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return string(s.output)
}

func (s *session) until(what string, holds func() bool) {
	s.t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			s.t.Fatalf("waited in vain for %s; output:\n%s", what, s)
		}
	}
}

func (s *session) expect(text string) {
	s.t.Helper()
	s.until(strconv.Quote(text), func() bool { return strings.Contains(s.String(), text) })
}

// value waits for "name=N." and returns N.
func (s *session) value(name string) int {
	s.t.Helper()
	pattern := regexp.MustCompile(name + `=(\d+)\.`)
	s.until(name, func() bool { return pattern.MatchString(s.String()) })
	n, _ := strconv.Atoi(pattern.FindStringSubmatch(s.String())[1])
	return n
}

func (s *session) press(keys string) {
	s.t.Helper()
	if _, err := io.WriteString(s.keyboard, keys); err != nil {
		s.t.Fatal(err)
	}
}

func (s *session) kill(pid int, sig syscall.Signal) {
	s.t.Helper()
	if err := syscall.Kill(pid, sig); err != nil {
		s.t.Fatalf("send %v to %d: %v; output:\n%s", sig, pid, err, s)
	}
}

// expectStopped looks at every thread, where /proc shows them. The first may have stopped while
// another still waits in a read, and would take the next line typed for the shell.
func (s *session) expectStopped(pid int, stopped bool) {
	s.t.Helper()
	s.until(fmt.Sprintf("process %d to have stopped=%t", pid, stopped), func() bool {
		threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/stat", pid))
		return !slices.ContainsFunc(threads, func(path string) bool {
			stat, err := os.ReadFile(path)
			return err == nil && strings.Contains(string(stat), ") T ") != stopped
		})
	})
}

// expectOnce ends the counter, and checks that it had sig once and that Run waited for it.
func (s *session) expectOnce(sig syscall.Signal) {
	s.t.Helper()
	s.expect("got " + sig.String())
	time.Sleep(3 * relayDelay) // Room for a second one. A slow machine can only hide it.
	if strings.Contains(s.String(), "result ") {
		s.t.Fatalf("Run returned while the counter ran:\n%s", s)
	}
	s.kill(s.value("counter"), syscall.SIGUSR2)
	if n := s.value("total"); n != 1 {
		s.t.Fatalf("the command had %d signals, want 1:\n%s", n, s)
	}
}

// expectWorkingShell checks that the interactive shell has its terminal.
func (s *session) expectWorkingShell() {
	s.t.Helper()
	s.press("echo back$((6*7))\n")
	s.expect("back42")
}
