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
	c := &checker{Options: opts, backend: b, scratch: scratch}
	c.report = Report{Bucket: b.Bucket().Name(), Key: opts.Key, Mode: b.Mode(), Scratch: scratch.URL()}
	if opts.Unlocked {
		c.record("backend", c.unlockedBackend())
	}
	c.checkBucket(ctx)
	if b.Table() != nil {
		c.report.Table = b.Table().Name()
		c.checkTable(ctx)
	}
	var skipReason string
	if c.report.Count(Failed) > 0 {
		skipReason = "an earlier check failed"
	} else if c.scratchDenied {
		skipReason = noScratchKeys
	}
	c.check(ctx, "lock", skipReason, c.trialLock)

	c.report.Leftovers = scratch.Clean(ctx)
	if c.err != nil {
		return Report{Leftovers: c.report.Leftovers}, c.err
	}
	c.report.conclude()
	return c.report, nil
}

// check runs try and records its finding. It records "not checked" if there is a
// skipReason, or if try returns a denial as its error.
func (c *checker) check(ctx context.Context, id, skipReason string, try func(context.Context) (Check, error)) Status {
	found := skipped(skipReason)
	if c.err == nil && skipReason == "" {
		var err error
		found, err = retry.Do(ctx, c.backend.Retry(), func() (Check, error) { return try(ctx) })
		switch {
		case ctx.Err() != nil:
			c.err = context.Cause(ctx)
		case probe.Denied(err):
			found = skipped(notAllowed(err))
		case err != nil:
			c.err = fmt.Errorf("no verdict, because check %s could not be finished: %w", id, err)
		}
	}
	return c.record(id, found)
}

// record adds a finding to the report.
func (c *checker) record(id string, found Check) Status {
	found.ID = id
	c.report.Checks = append(c.report.Checks, found)
	if c.Checked != nil {
		c.Checked()
	}
	return found.Status
}

func deniedAction(err error) string {
	denial, _ := errors.AsType[*lock.AccessDeniedError](err)
	return denial.Action
}

func notAllowed(err error) string { return "not allowed: it needs " + deniedAction(err) }

func (c *checker) unlockedBackend() Check {
	which := "the backend"
	if len(c.UnlockedIn) > 0 {
		which += " in " + text.AndMore(c.UnlockedIn)
	}
	return warning(which+" sets neither use_lockfile nor dynamodb_table", "Set use_lockfile = true in the backend: until then, Terraform takes no lock.").
		breaks(exclusion, "Terraform and OpenTofu take no lock in this directory, and obey none")
}

// skipIfRefused turns a store's refusal to answer a question into "not checked". Many stores
// lack the parts of the API that locks do not use.
func skipIfRefused(err error) (Check, error) {
	if retry.Transient(err) || errors.Is(err, lock.ErrAccessDenied) {
		return Check{}, err
	}
	if awscall.Code(err) == "NotImplemented" {
		return skipped("the store does not implement the request"), nil
	}
	return skipped("the store does not say: " + err.Error()), nil
}

func (c *checker) trialLock(ctx context.Context) (Check, error) {
	switch err := c.scratch.TryLock(ctx); {
	case probe.Denied(err):
		return failure(err.Error(), "Allow "+deniedAction(err)+" on the lock."), nil
	case errors.Is(err, lock.ErrUnsafeStore) || errors.Is(err, lock.ErrLost):
		return failure(err.Error(), useAnotherStore).breaks(exclusion, "a trial lock did not hold"), nil
	case err != nil:
		return Check{}, err
	}
	return passed("locked, refused a second client, and unlocked"), nil
}
