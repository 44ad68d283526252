package terragrunt

import (
	"bytes"
	"context"
	"errors"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/statelock/statelock/internal/tf/eval"
)

// lookPath is exec.LookPath on e's PATH, for a program to be run in dir.
func lookPath(e eval.Env, dir, program string) (string, error) {
	if filepath.Base(program) != program {
		return filepath.Abs(e.ResolvePath(dir, program))
	}
	for _, entry := range filepath.SplitList(e.Get("PATH")) {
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
func run(ctx context.Context, e eval.Env, dir string, words ...string) (stdout, stderr []byte, err error) {
	program, err := lookPath(e, dir, words[0])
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
	cmd.Env, cmd.WaitDelay = e.With(eval.Env{"PWD": absolute}).List(), commandGrace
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
