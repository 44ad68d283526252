// Package doctor tests a store, its lock table and the caller's permissions on
// scratch keys, and says which of the library's promises hold there.
//
// Only an answer is evidence. A check that meets a passing failure starts again on
// a fresh key, and one that keeps meeting them ends the run with an error.
package doctor

import (
	"context"
	"errors"
	"fmt"

	"github.com/statelock/statelock/internal/engine"
	"github.com/statelock/statelock/internal/ops/check/probe"
	"github.com/statelock/statelock/internal/retry"
	"github.com/statelock/statelock/internal/store/awscall"
	"github.com/statelock/statelock/internal/text"
	"github.com/statelock/statelock/lock"
)

// Options say what to examine.
type Options struct {
	// Key is the target's state, and empty for a target that is a Prefix.
	Key, Prefix string
	// Unlocked is set for a directory whose backend declares no lock.
	Unlocked bool
	// UnlockedIn names the directories of such backends, if the target has many.
	UnlockedIn []string
	// SetupCommand is advised for a missing bucket or table.
	SetupCommand string
	// Checked, unless nil, is called after each check.
	Checked func()
}

// An exam is one run. Once err is set, no further check is made.
type exam struct {
	Options
	backend *engine.Backend
	scratch *probe.Scratch
	report  Report
	err     error
	// outOfReach is set once a policy is found that may admit the real lock, and admits no scratch key.
	outOfReach bool
}

// Run makes every check and removes the scratch keys. With an error there is no
// verdict, and the report has only Leftovers.
func Run(ctx context.Context, b *engine.Backend, opts Options) (Report, error) {
	scratch, err := probe.NewScratch(b, opts.Key, opts.Prefix)
	if err != nil {
		return Report{}, err
	}
	e := &exam{Options: opts, backend: b, scratch: scratch}
	e.report = Report{Bucket: b.Bucket().Name(), Key: opts.Key, Mode: b.Mode(), Scratch: scratch.URL()}
	if opts.Unlocked {
		e.check(ctx, "backend", "", e.unlockedBackend)
	}
	e.examineBucket(ctx)
	if b.Table() != nil {
		e.report.Table = b.Table().Name()
		e.examineTable(ctx)
	}
	var obstacle string
	if e.report.Count(Failed) > 0 {
		obstacle = "an earlier check failed"
	} else if e.outOfReach {
		obstacle = noScratchKeys
	}
	e.check(ctx, "lock", obstacle, e.realLock)

	e.report.Leftovers = scratch.Clean(ctx)
	if e.err != nil {
		return Report{Leftovers: e.report.Leftovers}, e.err
	}
	e.report.conclude()
	return e.report, nil
}

// check records what try finds, unless there is an obstacle to trying. A denial
// that try does not judge itself shows as not checked.
func (e *exam) check(ctx context.Context, id, obstacle string, try func(context.Context) (Check, error)) Status {
	found := skipped(obstacle)
	if e.err == nil && obstacle == "" {
		var err error
		found, err = retry.Do(ctx, e.backend.Retry(), func() (Check, error) { return try(ctx) })
		switch {
		case ctx.Err() != nil:
			e.err = context.Cause(ctx)
		case probe.Denied(err):
			found = skipped(notAllowed(err))
		case err != nil:
			e.err = fmt.Errorf("no verdict, because check %s could not be finished: %w", id, err)
		}
	}
	found.ID = id
	e.report.Checks = append(e.report.Checks, found)
	if e.Checked != nil {
		e.Checked()
	}
	return found.Status
}

func deniedAction(err error) string {
	denial, _ := errors.AsType[*lock.AccessDeniedError](err)
	return denial.Action
}

func notAllowed(err error) string { return "not allowed: it needs " + deniedAction(err) }

func (e *exam) unlockedBackend(context.Context) (Check, error) {
	which := "the backend"
	if len(e.UnlockedIn) > 0 {
		which += " in " + text.AndMore(e.UnlockedIn)
	}
	return warning(which+" sets neither use_lockfile nor dynamodb_table", "Set use_lockfile = true in the backend: until then, Terraform takes no lock.").
		breaks(exclusion, "Terraform and OpenTofu take no lock in this directory, and obey none"), nil
}

// optional takes a store's refusal to answer a question as no finding. Many stores
// lack the parts of the API that locks do not use.
func optional(err error) (Check, error) {
	if retry.Transient(err) || errors.Is(err, lock.ErrAccessDenied) {
		return Check{}, err
	}
	if awscall.Code(err) == "NotImplemented" {
		return skipped("the store does not implement the request"), nil
	}
	return skipped("the store does not say: " + err.Error()), nil
}

func (e *exam) realLock(ctx context.Context) (Check, error) {
	switch err := e.scratch.TryLock(ctx); {
	case probe.Denied(err):
		return failure(err.Error(), "Allow "+deniedAction(err)+" on the lock."), nil
	case errors.Is(err, lock.ErrUnsafeStore) || errors.Is(err, lock.ErrLost):
		return failure(err.Error(), useAnotherStore).breaks(exclusion, "a trial lock did not hold"), nil
	case err != nil:
		return Check{}, err
	}
	return passed("locked, refused a second client, and unlocked"), nil
}
