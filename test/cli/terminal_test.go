//go:build unix

package cli_test

import (
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/creack/pty"
	"github.com/rivo/uniseg"

	"github.com/statelock/statelock/internal/testbed"
	"github.com/statelock/statelock/internal/testbed/clients"
	"github.com/statelock/statelock/internal/testbed/faultproxy"
	"github.com/statelock/statelock/internal/testbed/tools"
)

const columns = 100

// A terminal is a command on a pseudo-terminal of its own.
type terminal struct {
	t      *testing.T
	cmd    *exec.Cmd
	keys   *os.File
	closed chan struct{}

	mu     sync.Mutex
	screen strings.Builder
}

func onTerminal(t *testing.T, cmd *exec.Cmd, env ...string) *terminal {
	t.Helper()
	cmd.Env = append(append(cmd.Env, "TERM=xterm", "NO_COLOR="), env...)
	keys, err := pty.StartWithSize(cmd, &pty.Winsize{Rows: 40, Cols: columns})
	if err != nil {
		t.Fatal(err)
	}
	term := &terminal{t: t, cmd: cmd, keys: keys, closed: make(chan struct{})}
	go func() {
		defer close(term.closed)
		_, _ = io.Copy(term, keys) // It ends with an error when the command does.
	}()
	t.Cleanup(func() { _ = cmd.Process.Kill(); _ = keys.Close() })
	return term
}

func (term *terminal) Write(p []byte) (int, error) {
	term.mu.Lock()
	defer term.mu.Unlock()
	return term.screen.Write(p)
}

func (term *terminal) text() string {
	term.mu.Lock()
	defer term.mu.Unlock()
	return term.screen.String()
}

func (term *terminal) await(text string) *terminal {
	term.t.Helper()
	for deadline := time.Now().Add(time.Minute); !strings.Contains(term.text(), text); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			term.t.Fatalf("no %q in:\n%s", text, term.text())
		}
	}
	return term
}

// finish types the keys, and returns the screen once the command has exited with code.
func (term *terminal) finish(keys string, code int) string {
	term.t.Helper()
	if _, err := term.keys.WriteString(keys); err != nil && keys != "" {
		term.t.Fatal(err)
	}
	_ = term.cmd.Wait() // The code is checked below.
	<-term.closed
	if got := term.cmd.ProcessState.ExitCode(); got != code {
		term.t.Fatalf("exit %d, want %d:\n%s", got, code, term.text())
	}
	return term.text()
}

func TestUnlockAsksAndRemovesOnlyWhatItShowed(t *testing.T) {
	inEveryMode(t, func(b *sandbox) {
		ask := func(id string) *terminal { return onTerminal(b.T, b.Command("unlock", key)).await(id).await("[y/N]") }
		first := b.lock(key)
		ask(first).finish("\n", 2)
		ask(first).finish("\x03", 130)

		pending := ask(first)
		b.RunCommand(0, "unlock", key, "--id", first)
		second := b.lock(key)
		testbed.WantText(b.T, pending.finish("y\n", 75), "changed hands", second)

		ask(second).finish("yes\n", 0)
		b.wantStatus(key, "free")
	})
}

func TestColourAndProgressAppearOnlyOnATerminal(t *testing.T) {
	t.Parallel()
	b := newSandbox(t, clients.Lockfile)
	b.lock(key)
	slow := faultproxy.New(t, b.Servers.S3.Endpoint)
	slow.SetDelay(700 * time.Millisecond)
	list := func() *exec.Cmd { return b.Command("list", "", "--endpoint", slow.URL) }

	testbed.WantText(t, onTerminal(t, list()).finish("", 0), "Keys scanned: ", "\x1b[33mheld")
	if screen := onTerminal(t, list(), "NO_COLOR=1").finish("", 0); strings.Contains(screen, "\x1b[33m") {
		t.Errorf("colour despite NO_COLOR: %q", screen)
	}
	if piped := clients.Run(t, list()); piped.Stderr != "" || strings.Contains(piped.Stdout, "\x1b") {
		t.Errorf("without a terminal: %q", piped.Output)
	}
}

func TestForceUnlockShowsTheHolderAndAsks(t *testing.T) {
	t.Parallel()
	b := newSandbox(t, clients.Lockfile)
	b.plant(key, clients.TerraformLock(uuid, "ci@build-1", 0))
	screen := onTerminal(t, b.Command("force-unlock", key, uuid)).await("ci@build-1").await("[y/N]").finish("yes\n", 0)
	testbed.Equal(t, "how often the record is shown", strings.Count(screen, "ci@build-1"), 1)
	b.wantStatus(key, "free")
}

func TestAListFitsTheTerminalAndIsCutNowhereElse(t *testing.T) {
	t.Parallel()
	b := newSandbox(t, clients.Dual)
	const link = "https://github.com/example-org/infrastructure/actions/runs/12345678901/attempts/2"
	longKey, huge := "env:/production/teams/payments/eu-west-1/network/terraform.tfstate", strings.Repeat("鍵", 3000)
	id := b.lock(key, "--info", link)
	b.plant(longKey, clients.TerraformLock(uuid, "runner@build-1", 50*time.Hour))
	b.plant(strings.Repeat("deep/", 40)+"end", clients.TerraformLock(huge, huge, 0))
	b.lock("verbose", "--info", huge)

	for _, cmd := range []*exec.Cmd{b.Command("list", ""), b.Command("unlock", "", "--who", "*", "--dry-run")} {
		screen := onTerminal(t, cmd, "TERM=dumb").finish("", 0)
		testbed.WantText(t, screen, key, id, link, longKey, uuid, "runner@build-1", "OperationTypeApply", "鍵…", "deep/end")
		for line := range strings.Lines(screen) {
			if uniseg.StringWidth(line) > columns {
				t.Errorf("too wide: %s", line)
			}
		}
	}
	piped := b.RunCommand(0, "list", "").Stdout
	if strings.Count(piped, huge) != 3 || strings.Count(piped, "\n") != 5 || !strings.Contains(piped, id+"\n") {
		t.Errorf("a pipe did not get one whole line for each lock, with the ID last:\n%s", piped)
	}
	if listed := onTerminal(t, b.Command("list", "", "--json")).finish("", 0); strings.Count(listed, huge) != 3 {
		t.Error("JSON was cut")
	}
}

func TestTerraformsPromptAndCtrlCWorkUnderRun(t *testing.T) {
	t.Parallel()
	b := newSandbox(t, clients.Dual)
	c := b.Client(tools.Terraform, key)
	c.Init(t)
	apply := func(value string) *terminal {
		return onTerminal(t, c.Lockctl(b, "run", "--", c.Path(), "apply", "-var=value="+value)).await("Enter a value:")
	}
	approving := apply("approved")
	if got := b.show(key); got.Operation != "lockctl run terraform apply" || got.LeaseSeconds != 0 { // No fence can stand on loopback.
		t.Errorf("the lock is %+v", got)
	}
	approving.finish("yes\n", 0)

	screen := apply("interrupted").finish("\x03", 1)
	// Terraform listens for Ctrl-C in two places, and its error names the one that was first.
	cancelled := strings.Contains(screen, "approval: interrupted") || strings.Contains(screen, "approval: context canceled")
	if !cancelled || strings.Contains(screen, "Two interrupts") {
		t.Errorf("Ctrl-C did not arrive once:\n%s", screen)
	}
	b.wantStatus(key, "free")
	if got := c.Value(t); got != "approved" {
		t.Errorf("the state has %q", got)
	}
}

func TestRenderingUnitsShowsItsProgress(t *testing.T) {
	testbed.OnlyLong(t)
	t.Parallel()
	r := newRepository(newSandbox(t, clients.Lockfile))
	r.stack("unit", r.backendAt(key, clients.Lockfile))
	r.write("unit/terragrunt.hcl", `locals { waited = run_cmd("sh", "-c", "until [ -e seen ]; do sleep 0.1; done") }`)
	path := filepath.Dir(tools.Path(t, tools.Terragrunt)) + string(os.PathListSeparator) + os.Getenv("PATH")
	term := onTerminal(t, r.Lockctl("list", "-r", r.dir), "PATH="+path).await("Terragrunt units rendered: 0 of 1")
	r.write("unit/seen", "")
	testbed.WantText(t, term.finish("", 0), "no locks")
}
