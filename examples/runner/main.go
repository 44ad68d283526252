// Runner plans and applies a Terraform directory through terraform-exec, under one lock that
// heals if this process dies.
//
//	go run ./examples/runner [-terraform PATH] DIRECTORY
//
// If the lock is lost, a fence keeps Terraform from writing over the next holder's state, and
// what Terraform could not save is kept for "lockctl recover".
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/hashicorp/terraform-exec/tfexec"

	"github.com/statelock/statelock/backend"
	"github.com/statelock/statelock/backend/fence"
	"github.com/statelock/statelock/backend/tfconfig"
	"github.com/statelock/statelock/lock"
)

// errUnsaved marks a run whose changes may be in no stored state.
var errUnsaved = errors.New("the lock is left to expire, so that the next run knows that one did not finish")

func main() {
	req := lock.Request{Operation: "plan and apply", Queue: true}
	program := flag.String("terraform", "terraform", "the program to run")
	flag.DurationVar(&req.Wait, "wait", 10*time.Minute, "how long to wait for the lock")
	flag.DurationVar(&req.Lease, "lease", time.Minute, "how long the lock outlives this process")
	flag.Parse()
	if flag.NArg() != 1 {
		log.Fatal("usage: runner [-terraform PATH] DIRECTORY")
	}
	if err := run(flag.Arg(0), *program, req); err != nil {
		log.Fatal(err)
	}
}

func run(dir, program string, req lock.Request) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	tf, err := tfexec.NewTerraform(dir, program)
	if err != nil {
		return err
	}
	tf.SetStdout(os.Stdout)
	// terraform-exec interrupts Terraform when a context ends, and kills it after this delay.
	// It does not offer that on Windows.
	if err := errors.Join(tf.SetWaitDelay(time.Hour), tf.Init(ctx)); err != nil {
		return err
	}
	found, err := tfconfig.Load(ctx, dir, tfconfig.Options{Client: "terraform"})
	if err != nil {
		return err
	}
	b, err := backend.Open(ctx, found.Config)
	if err != nil {
		return err
	}
	defer b.Close()

	s, err := b.Lock(ctx, found.Workspace, req)
	if err != nil {
		return err
	}
	if err = runFenced(ctx, tf, s); errors.Is(err, errUnsaved) {
		err = errors.Join(err, s.Detach())
	}
	return errors.Join(err, s.Unlock(ctx)) // After a Detach, Unlock does nothing.
}

func runFenced(ctx context.Context, tf *tfexec.Terraform, s *backend.State) error {
	errored := filepath.Join(tf.WorkingDir(), "errored.tfstate")
	if _, err := os.Stat(errored); err == nil {
		return fmt.Errorf("an earlier run has left %s; merge it with lockctl recover --file", errored)
	}
	f, err := fence.Start(s)
	if _, tookOver := s.Replaced(); err != nil && tookOver && !errors.Is(err, fence.ErrNeedsRecovery) {
		return errors.Join(err, errUnsaved) // The dead run's plans may still be valid.
	} else if err != nil {
		return err
	}
	defer f.Close()

	// Terraform is interrupted when we are, or when the lock is lost. Behind the fence that is safe.
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(s.Context(), cancel)()
	err = planAndApply(ctx, tf, append(os.Environ(), f.Environ()...))
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && !exit.Exited() {
		err = errors.Join(err, errUnsaved) // It was killed.
	}
	return errors.Join(err, keep(ctx, f, errored))
}

func planAndApply(ctx context.Context, tf *tfexec.Terraform, environ []string) error {
	env := map[string]string{}
	for _, item := range environ {
		name, value, _ := strings.Cut(item, "=")
		env[name] = value
	}
	// This refuses the variables that terraform-exec sets itself, such as TF_WORKSPACE.
	if err := tf.SetEnv(env); err != nil {
		return err
	}
	const plan = "runner.tfplan"
	defer os.Remove(filepath.Join(tf.WorkingDir(), plan))
	if hasChanges, err := tf.Plan(ctx, tfexec.Lock(false), tfexec.Out(plan)); err != nil || !hasChanges {
		return err
	}
	// A review of the plan would go here. No one else can change the state meanwhile.
	return tf.Apply(ctx, tfexec.Lock(false), tfexec.DirOrPlan(plan))
}

// keep stores the file that Terraform writes if it cannot save its state.
func keep(ctx context.Context, f *fence.Fence, errored string) error {
	content, err := os.ReadFile(errored)
	if errors.Is(err, os.ErrNotExist) {
		return nil
	}
	var copyKey string
	if err == nil {
		copyKey, err = f.Keep(ctx, content)
	}
	switch {
	case err != nil:
		return errors.Join(fmt.Errorf("this run's work is only in %s: %w", errored, err), errUnsaved)
	case copyKey != "":
		log.Printf("this run's work is kept in %s; run lockctl recover", copyKey)
	default:
		log.Print("Terraform could not save its state, so the runner has stored it")
	}
	return os.Remove(errored)
}
