//go:build linux

package parity_test

import (
	"syscall"
	"time"

	"github.com/statelock/statelock/internal/testbed"
	"github.com/statelock/statelock/internal/testbed/clients"
)

var both = []string{"first", "slow"}

// stopScenarios stop an apply while a real provider has a resource in flight.
var stopScenarios = []scenario{
	{name: "cancelled-behind-a-wrapper", stored: both, play: func(t *trial) {
		cancel(t, t.checkoutWithProvider().behindNode(), "lockctl wrap -- "+apply, syscall.SIGTERM)
	}},
	// GitHub Actions sends SIGINT, and SIGTERM a few seconds later.
	{name: "cancelled-twice", onlyLong: true, stored: both, play: func(t *trial) {
		cancel(t, t.checkoutWithProvider(), "lockctl wrap -- "+apply, syscall.SIGINT, syscall.SIGTERM)
	}},
	{name: "cancelled-twice-in-a-script-behind-a-wrapper", onlyLong: true, stored: both, play: func(t *trial) {
		cancel(t, t.checkoutWithProvider().behindNode(), "lockctl wrap -- sh -c '"+apply+"; exit'", syscall.SIGINT, syscall.SIGTERM)
	}},
	{name: "cancelled-under-run-behind-a-wrapper", onlyLong: true, stored: both, play: func(t *trial) {
		cancel(t, t.checkoutWithProvider().behindNode(), "lockctl run -- "+apply, syscall.SIGTERM)
	}},
	{name: "hung-up", onlyLong: true, stored: both, play: func(t *trial) {
		cancel(t, t.checkoutWithProvider(), "lockctl wrap -- "+apply, syscall.SIGHUP)
	}},
	{name: "hung-up-under-nohup", onlyLong: true, stored: []string{"first", "slow", "last"}, play: func(t *trial) {
		c := t.checkout()
		c.WriteFile(t, "last.tf", `resource "terraform_data" "last" { depends_on = [terraform_data.slow] }`)
		cmd := c.command("lockctl wrap -- " + apply)
		cmd.Args[2] = "trap '' HUP; " + cmd.Args[2]
		j := c.untilHalfway(func() *job { return c.startCommand(cmd, false) })
		j.Signal(t, syscall.SIGHUP)
		time.Sleep(headStart)
		t.wantExit(0, 0, j.finish())
	}},
	{name: "process-group-is-terminated", onlyLong: true, stored: []string{"first"}, play: func(t *trial) {
		j := t.checkoutWithProvider().startHalfway("lockctl wrap -- " + apply)
		testbed.Must(t, syscall.Kill(-j.pid, syscall.SIGTERM))
		j.awaitInterrupt()
		time.Sleep(headStart) // A second copy of the signal would have arrived by now.
		j.finish()
	}},
	{name: "force-unlocked-behind-a-wrapper", onlyLong: true, mayBeShutOut: true, play: func(t *trial) {
		c := t.checkoutWithProvider().behindNode()
		j := c.startHalfway("lockctl wrap --lease 1h -- " + apply)
		t.store.RunCommand(0, "unlock", key, "--id", t.lock().ID)
		if t.wrapped {
			clients.OutlastConfirmation(time.Now())
		}
		t.wantExit(1, 76, j.finish())
	}},
	{name: "ctrl-c", onlyLong: true, stored: both, play: func(t *trial) {
		j, keyboard := t.checkoutWithProvider().startHalfwayOnTerminal("lockctl wrap -- " + apply)
		_, err := keyboard.WriteString("\x03")
		testbed.Must(t, err)
		j.awaitInterrupt()
		time.Sleep(headStart)
		j.finish()
	}},
	{name: "second-ctrl-c", play: func(t *trial) {
		j, keyboard := t.checkoutWithProvider().startHalfwayOnTerminal("lockctl wrap -- " + apply)
		for _, answer := range []string{"Interrupt received", "Two interrupts received"} {
			_, err := keyboard.WriteString("\x03")
			testbed.Must(t, err)
			j.WaitFor(t, answer)
		}
		j.end() // Were the resource to end first, it would race with the client's exit, plain or wrapped.
		j.finishSlow()
	}},
}

// cancel sends signals to the job's first process, as a CI runner does, and then lets the provider's call end.
func cancel(t *trial, c *checkout, line string, signals ...syscall.Signal) {
	j := c.startHalfway(line)
	for _, s := range signals {
		if !j.ended() {
			_ = syscall.Kill(j.pid, s) // It may have ended just now.
		}
		if t.wrapped { // A plain shell script keeps the signal from its client.
			j.awaitInterrupt()
		}
		time.Sleep(headStart)
	}
	if j.finish(); t.wrapped {
		t.wantFree()
	}
}
