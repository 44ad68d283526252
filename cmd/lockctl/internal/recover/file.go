package recovercmd

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/statelock/statelock/cmd/lockctl/internal/target"
	"github.com/statelock/statelock/internal/ops/recovery"
	"github.com/statelock/statelock/internal/protocol"
	"github.com/statelock/statelock/internal/run/unfinished"
	"github.com/statelock/statelock/internal/state"
)

// readFile returns a state file as UTF-8, or an error if it cannot be merged.
func readFile(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(transform.NewReader(file, unicode.BOMOverride(transform.Nop)), state.MaxSize+1))
	switch {
	case err != nil:
		return nil, err
	case len(data) > state.MaxSize:
		return nil, fmt.Errorf("%s is over the limit of 1 GiB for a state", path)
	}
	if err := (recovery.Run{Errored: data}).Check(); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return data, nil
}

// writePrivate refuses a file that exists, which others may be able to read, or which may be another run's only state.
func writePrivate(path string, data []byte) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = file.Write(data)
	if err = errors.Join(err, file.Sync(), file.Close()); err != nil {
		return errors.Join(err, os.Remove(path))
	}
	return nil
}

// outputOrDiscard does --output and then --discard, to the oldest copy.
func (j *job) outputOrDiscard(ctx context.Context) error {
	copies, err := j.waiting(ctx)
	if err != nil || len(copies) == 0 {
		return err
	}
	if j.discard && !j.dryRun {
		if err := j.Target.CheckLockIsKnown(); err != nil {
			return err
		}
		// A job that is run again would otherwise delete the next copy unseen.
		if j.yes && j.output == "" && len(copies) > 1 {
			return target.Usage(fmt.Sprintf("%d copies wait, so --discard --yes could delete the wrong one; leave out --yes, or add --output FILE", len(copies)))
		}
	}
	oldest := copies[0]
	run, err := oldest.Load(ctx, j.Backend)
	// A copy that cannot be read can still be discarded.
	if err != nil && (j.output != "" || !errors.Is(err, recovery.ErrUnreadable)) {
		return fmt.Errorf("%s: %w", j.url(oldest), err)
	}
	r := resultOf(source{waiting: &oldest, run: run})
	if j.output != "" {
		if err := writePrivate(j.output, run.Errored); err != nil {
			return err
		}
		r.Output = j.output
		j.Console.Say("wrote the state in " + j.url(oldest) + " to " + j.output + ", with all its secrets")
	}
	if j.discard {
		if err := j.show(r); err != nil {
			return err
		}
		if j.dryRun {
			j.Console.Say("dry run: the copy was not deleted")
		} else if r.CopyDeleted, err = j.discardCopy(ctx, oldest); err != nil {
			return err
		}
		j.reportLaterCopies(len(copies) - 1)
	}
	j.result.Runs = append(j.result.Runs, r)
	return nil
}

func (j *job) discardCopy(ctx context.Context, c recovery.Copy) (deleted bool, err error) {
	if err := j.Console.Confirm(ctx, j.yes, "Objects that only this copy records will be in no state. Delete it?"); err != nil {
		return false, err
	}
	err = j.Locked(ctx, j.request, func(hold *protocol.Hold) error {
		// The copy was all that kept the failed run's plan from being applied again.
		if err := unfinished.RaiseSerial(ctx, j.Backend, j.Target.Key, hold, false); err != nil {
			j.Console.Warn("do not apply a plan that was saved before now, since it could not be made stale: " + err.Error())
		}
		return c.Delete(ctx, j.Backend)
	})
	if err != nil {
		return false, err
	}
	j.Console.Say("deleted " + j.url(c))
	return true, nil
}
