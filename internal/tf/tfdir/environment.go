package tfdir

import (
	"bytes"
	"context"
	"errors"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"
)

// environment holds environment variables by name. It is never changed once made.
type environment map[string]string

// newEnvironment takes NAME=VALUE items, later over earlier. Nil means the process's.
func newEnvironment(environ []string) environment {
	if environ == nil {
		environ = os.Environ()
	}
	env := environment{}
	for _, variable := range environ {
		if name, value, _ := strings.Cut(variable, "="); name != "" {
			env[name] = value
		}
	}
	return env
}

func (e environment) lookup(name string) (string, bool) {
	value, ok := e[name]
	if !ok && runtime.GOOS == "windows" {
		for other, value := range e {
			if strings.EqualFold(other, name) {
				return value, true
			}
		}
	}
	return value, ok
}

func (e environment) get(name string) string {
	value, _ := e.lookup(name)
	return value
}

func (e environment) with(more environment) environment {
	merged := environment{}
	maps.Copy(merged, e)
	maps.Copy(merged, more)
	return merged
}

func (e environment) list() []string {
	list := make([]string, 0, len(e))
	for _, name := range slices.Sorted(maps.Keys(e)) {
		list = append(list, name+"="+e[name])
	}
	return list
}

// forConfig returns the value of backend.Config.Environ, which is nil for the process's own.
func (e environment) forConfig() []string {
	if maps.Equal(e, newEnvironment(nil)) {
		return nil
	}
	return e.list()
}

// resolvePath expands a leading ~ and makes a relative path relative to dir.
func (e environment) resolvePath(dir, path string) string {
	home := e.get("HOME")
	if runtime.GOOS == "windows" {
		home = e.get("USERPROFILE")
	}
	if rest, ok := strings.CutPrefix(path, "~"); ok && home != "" && (rest == "" || os.IsPathSeparator(rest[0])) {
		return filepath.Join(home, rest)
	}
	if path == "" || filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(dir, path)
}

// configPath is resolvePath for a backend argument, in which the clients expand $NAME too.
func (e environment) configPath(dir, path string) string {
	return escapeDollars(e.resolvePath(dir, os.Expand(path, e.get)))
}

// escapeDollars keeps backend.Open from expanding a path a second time.
func escapeDollars(path string) string { return strings.ReplaceAll(path, "$", "$$") }

// lookPath is exec.LookPath on this environment's PATH, for a program to be run in dir.
func (e environment) lookPath(dir, program string) (string, error) {
	if filepath.Base(program) != program {
		return filepath.Abs(e.resolvePath(dir, program))
	}
	for _, entry := range filepath.SplitList(e.get("PATH")) {
		if path, err := exec.LookPath(filepath.Join(entry, program)); err == nil && filepath.IsAbs(path) {
			return path, nil
		}
	}
	return "", exec.ErrNotFound
}

const (
	commandTimeout = 2 * time.Minute
	// commandGrace bounds the wait for a command's child that keeps its output open.
	commandGrace = 3 * time.Second
)

var (
	errNoAnswer   = errors.New("it gave no answer in 2 minutes")
	errLongAnswer = errors.New("it printed more than the limit of 16 MiB")
)

const maxOutput = 16 << 20

// run runs a command in dir and returns what it printed. Prompts get no answer.
func (e environment) run(ctx context.Context, dir string, words ...string) (stdout, stderr []byte, err error) {
	program, err := e.lookPath(dir, words[0])
	if err != nil {
		return nil, nil, err
	}
	absolute, err := filepath.Abs(dir)
	if err != nil {
		return nil, nil, err
	}
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	ctx, cancel := context.WithTimeoutCause(ctx, commandTimeout, errNoAnswer)
	defer cancel()
	out, log := &output{stop: stop}, &output{stop: stop}
	cmd := exec.CommandContext(ctx, program, words[1:]...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = dir, out, log
	cmd.Env, cmd.WaitDelay = e.with(environment{"PWD": absolute}).list(), commandGrace
	endWithChildren(cmd)
	switch err = cmd.Run(); {
	case ctx.Err() != nil:
		err = context.Cause(ctx)
	case errors.Is(err, exec.ErrWaitDelay):
		err = nil
	}
	return out.text.Bytes(), log.text.Bytes(), err
}

// output collects what a command prints, and stops one that prints too much.
type output struct {
	text bytes.Buffer
	stop context.CancelCauseFunc
}

func (o *output) Write(p []byte) (int, error) {
	if o.text.Len()+len(p) > maxOutput {
		o.stop(errLongAnswer)
		return 0, errLongAnswer
	}
	return o.text.Write(p)
}
