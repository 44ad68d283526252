// Package doctor tests a store, its lock table and the caller's permissions on
// scratch keys, and says which of the library's promises hold there.
//
// A temporary failure, such as a time-out, proves nothing about the store. A check that meets
// one starts again on a fresh key. If the failures go on, the run ends with an error and no verdict.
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

// Options say what to check.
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

// A checker is one run of doctor. Once err is set, no further check is made.
type checker struct {
	Options
	backend *engine.Backend
	scratch *probe.Scratch
	report  Report
	err     error
	// scratchDenied is set if the policy denies the scratch keys but may allow the real lock.
	scratchDenied bool
}

// Run makes every check and removes the scratch keys. With an error there is no
// verdict, and the report has only Leftovers.
func Run(ctx context.Context, b *engine.Backend, opts Options) (Report, error) {
	scratch, err := probe.NewScratch(b, opts.Key, opts.Prefix)
	if err != nil {
		return Report{}, err
	}
	e := &checker{Options: opts, backend: b, scratch: scratch}
	e.report = Report{Bucket: b.Bucket().Name(), Key: opts.Key, Mode: b.Mode(), Scratch: scratch.URL()}
	if opts.Unlocked {
		e.check(ctx, "backend", "", e.unlockedBackend)
	}
	e.checkBucket(ctx)
	if b.Table() != nil {
		e.report.Table = b.Table().Name()
		e.checkTable(ctx)
	}
	var skipReason string
	if e.report.Count(Failed) > 0 {
		skipReason = "an earlier check failed"
	} else if e.scratchDenied {
		skipReason = noScratchKeys
	}
	e.check(ctx, "lock", skipReason, e.trialLock)

	e.report.Leftovers = scratch.Clean(ctx)
	if e.err != nil {
		return Report{Leftovers: e.report.Leftovers}, e.err
	}
	e.report.conclude()
	return e.report, nil
}

// check runs try and records its finding. It records "not checked" if there is a
// skipReason, or if try returns a denial as its error.
func (e *checker) check(ctx context.Context, id, skipReason string, try func(context.Context) (Check, error)) Status {
	found := skipped(skipReason)
	if e.err == nil && skipReason == "" {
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

func (e *checker) unlockedBackend(context.Context) (Check, error) {
	which := "the backend"
	if len(e.UnlockedIn) > 0 {
		which += " in " + text.AndMore(e.UnlockedIn)
	}
	return warning(which+" sets neither use_lockfile nor dynamodb_table", "Set use_lockfile = true in the backend: until then, Terraform takes no lock.").
		breaks(exclusion, "Terraform and OpenTofu take no lock in this directory, and obey none"), nil
}

// unanswered turns a store's refusal to answer a question into "not checked". Many stores
// lack the parts of the API that locks do not use.
func unanswered(err error) (Check, error) {
	if retry.Transient(err) || errors.Is(err, lock.ErrAccessDenied) {
		return Check{}, err
	}
	if awscall.Code(err) == "NotImplemented" {
		return skipped("the store does not implement the request"), nil
	}
	return skipped("the store does not say: " + err.Error()), nil
}

func (e *checker) trialLock(ctx context.Context) (Check, error) {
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
