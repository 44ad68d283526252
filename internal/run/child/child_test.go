//go:build linux || darwin

package child

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"
)

func TestMissingAndUnusableCommandsAreToldApart(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("PATH", dir)
	for name, file := range map[string]struct {
		text string
		mode os.FileMode
	}{"plain": {"#!/bin/sh\n", 0o644}, "garbage": {"\x00\x01", 0o755}, "orphan": {"#!/no/such/shell\n", 0o755}} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(file.text), file.mode); err != nil {
			t.Fatal(err)
		}
	}
	for _, c := range []struct {
		name      string
		find, run error
	}{
		{"", ErrNotFound, ErrNotFound},
		{"absent", ErrNotFound, ErrNotFound},
		{dir + "/absent", ErrNotFound, ErrNotFound},
		{"plain", ErrNotExecutable, ErrNotExecutable},
		{dir + "/plain", ErrNotExecutable, ErrNotExecutable},
		{dir, ErrNotExecutable, ErrNotExecutable},
		{"garbage", nil, ErrNotExecutable},
		{"orphan", nil, ErrNotFound},
	} {
		if _, err := Find(c.name); !errors.Is(err, c.find) {
			t.Errorf("Find(%q) = %v, want %v", c.name, err, c.find)
		}
		if _, err := Run(t.Context(), Command{Args: []string{c.name}}); !errors.Is(err, c.run) {
			t.Errorf("Run(%q) = %v, want %v", c.name, err, c.run)
		}
	}
}

func TestStatusIsTheCommands(t *testing.T) {
	t.Setenv("KEPT", "2")
	t.Setenv("ADDED", "9")
	for line, want := range map[string]int{"true": 0, "exit $KEPT$ADDED": 23, "kill -KILL $$": 137} {
		got, err := Run(t.Context(), Command{Args: []string{"sh", "-c", line}, Env: []string{"ADDED=3"}})
		if err != nil || got != (Result{Status: want}) {
			t.Errorf("%s: got %+v, %v; want status %d", line, got, err, want)
		}
	}
}

func TestNothingStartsOnceTheLockIsLost(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	mark := filepath.Join(t.TempDir(), "ran")
	got, err := Run(ctx, Command{Args: []string{"touch", mark}})
	if _, statErr := os.Stat(mark); err != nil || !got.Stopped || statErr == nil {
		t.Errorf("got %+v, %v; the command ran: %t", got, err, statErr == nil)
	}
}

func TestInputAndOtherDescriptorsReachTheCommand(t *testing.T) {
	s := withoutTerminal(t, `echo three >f; echo zero | "$T" supervise 1m sh -c 'cat; cat <&3' 3<f`)
	s.expect("zero\nthree\nresult {Status:0 ")
}

func TestBackgroundProcessesOutliveAnUndisturbedCommand(t *testing.T) {
	s := withoutTerminal(t, `exec "$T" supervise 1m sh -c '"$T" count &'`)
	s.expect("result {Status:0 ")
	s.kill(s.value("counter"), syscall.SIGUSR2)
	s.expect("total=0.")
}

func TestOneSignalArrivesOnce(t *testing.T) {
	targets := map[string][]int{"process": {1}, "group": {-1}, "process then group": {1, -1}}
	check := func(name, command string, sig syscall.Signal, result string) {
		for target, signs := range targets {
			t.Run(name+" to "+target, func(t *testing.T) {
				t.Parallel()
				s := withoutTerminal(t, `exec "$T" supervise 1ms `+command)
				s.value("counter")
				supervisor := s.value("supervisor")
				for _, sign := range signs {
					s.kill(sign*supervisor, sig)
				}
				s.expectOnce(sig)
				s.expect("result {Status:" + result + " Stopped:false Killed:false Aborted:false} <nil>")
			})
		}
	}
	for _, sig := range []syscall.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGQUIT} {
		if sig != syscall.SIGHUP || !signal.Ignored(sig) { // as under nohup
			check(sig.String(), `"$T" count`, sig, "7")
		}
	}
	check("command in its own group", `"$T" count own-group`, syscall.SIGTERM, "7")
	if runtime.GOOS == "linux" { // Elsewhere a grandchild is known only after a poll.
		check("grandchild of a shell that dies", `sh -c '"$T" count; true'`, syscall.SIGTERM, "143")
	}
}

func TestSecondSignalArrivesToo(t *testing.T) {
	s := withoutTerminal(t, `exec "$T" supervise 1m "$T" count`)
	s.value("counter")
	for n := 1; n <= 2; n++ {
		s.kill(s.value("supervisor"), syscall.SIGTERM)
		s.until("the signal", func() bool { return strings.Count(s.String(), "got terminated") == n })
	}
}

func TestAClientGetsOneSignalAndSIGTERMForAHangup(t *testing.T) {
	if signal.Ignored(syscall.SIGHUP) {
		t.Skip("SIGHUP is ignored, as under nohup")
	}
	s := withoutTerminal(t, `CLIENT=1 exec "$T" supervise 1m "$T" count`)
	s.value("counter")
	supervisor := s.value("supervisor")
	s.kill(supervisor, syscall.SIGHUP)
	s.expect("got terminated")
	s.kill(supervisor, syscall.SIGINT)
	// SIGQUIT is always passed on. Once it has arrived, so would the one before have.
	s.kill(supervisor, syscall.SIGQUIT)
	s.expect("got quit")
	s.kill(s.value("counter"), syscall.SIGUSR2)
	s.expect("total=2.")
}

func TestWhatAKilledClientLeavesIsStopped(t *testing.T) {
	s := withoutTerminal(t, `CLIENT=1 exec "$T" supervise 1h sh -c 'sleep 600 & kill -KILL $$'`)
	s.expect("result {Status:137 Stopped:true Killed:false Aborted:true}")
}

func TestAHolderIsDeadOnlyWhenNoClientCanHaveOutlivedIt(t *testing.T) {
	path := filepath.Join(t.TempDir(), "alive")
	release, err := NewLiveness(path)
	if err != nil || Dead(path) || Dead(path+"-absent") {
		t.Fatalf("a live holder, or one with no file, counts as dead; error: %v", err)
	}
	release()
	self, _ := findProcess(os.Getpid())
	for content, want := range map[string]bool{
		"": true, fmt.Sprint(self.pid, self.start+1): true, fmt.Sprint(self.pid, self.start): false, unseenClient: false,
	} {
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil || Dead(path) != want {
			t.Errorf("with %q, Dead is %t; error: %v", content, !want, err)
		}
	}

	// This client is not recognised, as one in a container would not be.
	s := withoutTerminal(t, `CLIENT=1 LIVENESS='`+path+`' exec "$T" supervise 1m "$T" count`)
	counter, _ := findProcess(s.value("counter"))
	keeper, _ := findProcess(counter.parent)
	s.kill(-s.value("supervisor"), syscall.SIGKILL)
	s.until("the keeper's end", func() bool { return !keeper.alive() })
	if Dead(path) {
		t.Error("a client that was never seen counts as dead")
	}
}

func TestIgnoredHangupStaysIgnored(t *testing.T) {
	s := withoutTerminal(t, `trap '' HUP; exec "$T" supervise 1m sh -c 'kill -HUP 0; exit 5'`)
	s.expect("result {Status:5 ")
}

func TestInterruptDoesNotWaitForWhatIgnoresIt(t *testing.T) {
	s := withoutTerminal(t, `exec "$T" supervise 1m sh -c '(trap "" TERM; echo ready; exec sleep 600) & wait'`)
	s.expect("ready")
	s.kill(s.value("supervisor"), syscall.SIGTERM)
	s.expect("result {Status:143 ")
}

func TestProvidersAreLeftToTerraform(t *testing.T) {
	for _, sig := range []syscall.Signal{syscall.SIGTERM, syscall.SIGUSR1} {
		s := withoutTerminal(t, `cp "$(command -v bash)" terraform-provider-x; mkfifo never
			exec "$T" supervise 1h sh -c './terraform-provider-x -c "echo provider=\$\$.; read x <never" & exec "$T" count'`)
		provider := s.value("provider")
		s.value("counter")
		s.kill(s.value("supervisor"), sig)
		s.expect("got terminated")
		time.Sleep(relayDelay)
		if _, alive := findProcess(provider); !alive {
			t.Errorf("%v ended the provider under its Terraform", sig)
		}
		s.expectOnce(syscall.SIGTERM)
		s.expect("Killed:false Aborted:false} <nil>")
	}
}

func TestLossTellsGrandchildrenToStopAndWaitsForThem(t *testing.T) {
	for _, option := range []string{"", "own-group"} {
		s := withoutTerminal(t, `exec "$T" supervise 1h sh -c '"$T" count `+option+`; echo went on'`)
		s.value("counter")
		s.kill(s.value("supervisor"), syscall.SIGUSR1)
		s.expectOnce(syscall.SIGTERM)
		s.expect("result {Status:143 Stopped:true Killed:false Aborted:false} <nil>")
		if strings.Contains(s.String(), "went on") {
			t.Errorf("the shell went on to its next command:\n%s", s)
		}
	}
}

func TestLossKillsWhatOutlastsTheGrace(t *testing.T) {
	for command, status := range map[string]string{`"$T" count`: "137", `sh -c '"$T" count own-group; true'`: "143"} {
		s := withoutTerminal(t, `exec "$T" supervise 200ms `+command)
		counter := s.value("counter")
		s.kill(s.value("supervisor"), syscall.SIGUSR1)
		s.expect("notice: the command did not stop within 200ms")
		s.expect("result {Status:" + status + " Stopped:true Killed:true Aborted:false} <nil>")
		if _, alive := findProcess(counter); alive {
			t.Errorf("%s: still runs", command)
		}
	}
}

func TestKillingUsStopsTheCommandsWholeFamily(t *testing.T) {
	const command = ` sh -c '"$T" count; true'`
	s := withoutTerminal(t, `exec "$T" supervise 1h`+command)
	s.value("counter")
	s.kill(s.value("supervisor"), syscall.SIGKILL)
	s.expectOnce(syscall.SIGTERM)

	s = withoutTerminal(t, `exec "$T" supervise 100ms`+command)
	counter := s.value("counter")
	s.kill(s.value("supervisor"), syscall.SIGKILL)
	s.until("the kill", func() bool { _, alive := findProcess(counter); return !alive })
}

func TestKillingTheKeeperStopsTheCommand(t *testing.T) {
	s := withoutTerminal(t, `exec "$T" supervise 1h "$T" count`)
	counter, _ := findProcess(s.value("counter"))
	// A relayed signal shows that the keeper is past reporting the start.
	s.kill(s.value("supervisor"), syscall.SIGINT)
	s.expect("got interrupt")
	s.kill(counter.parent, syscall.SIGKILL)
	s.expect("got terminated")
	s.kill(counter.pid, syscall.SIGUSR2)
	s.expect("keeper died")
	if _, alive := findProcess(counter.pid); alive {
		t.Error("Run returned while the command ran")
	}
}
