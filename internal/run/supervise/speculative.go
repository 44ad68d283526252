package supervise

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/statelock/statelock/internal/record"
	"github.com/statelock/statelock/lock"
)

// speculativeInterval is how often a speculative plan looks whether an apply has ended.
const speculativeInterval = 500 * time.Millisecond

// speculate runs a plan with no lock, and fails if a writer may have overtaken it. It only
// reads. Ran is false if the client's state is in doubt, and nothing was started.
func (j *job) speculate(ctx context.Context) (result Result, ran bool) {
	// In a workspace that has no state, the client would create one.
	if missing, err := j.lacksState(ctx); missing || err != nil {
		return result, false
	}
	if j.client.wrapped() {
		if stored, err := j.state.States().ReadUnchecked(ctx, j.state.Key); err != nil || !j.client.reads(ctx, stored) {
			return result, false
		}
	}
	before, err := j.awaitNoWriter(ctx)
	if err == nil {
		err = j.checkUnchanged(ctx)
	}
	if err != nil {
		return failed(j.state.Explain(err)), true
	}
	go j.warnOfCopy(ctx)
	result = j.runToEnd(ctx, j.client.withoutLocking())
	if planned := result.Status == 0 || result.Status == 2 && j.client.DetailedExitCode; result.Err != nil || !planned {
		return result, true
	}
	const advice = "Make a new plan."
	switch after, writer, err := j.look(ctx); {
	case err != nil:
		return failed(fmt.Errorf("cannot tell whether this plan is outdated: %w", err)), true
	case writer != nil:
		return failed(refusal{"this plan is outdated: " + writer.Error(), advice}), true
	case after != before:
		return failed(refusal{"this plan is outdated: " + j.state.URL + " changed while it ran", advice}), true
	}
	return result, true
}

// awaitNoWriter returns the state's ETag at a time when nobody was writing it.
func (j *job) awaitNoWriter(ctx context.Context) (etag string, err error) {
	wait := j.waitOf(j.client)
	for deadline, announced := time.Now().Add(wait), false; ; announced = true {
		etag, writer, err := j.look(ctx)
		switch {
		case err != nil || writer == nil:
			return etag, err
		case writer.Entry.Sealed():
			return "", SealedError{writer}
		case !time.Now().Before(deadline):
			return "", writer
		case !announced:
			j.Say("waiting for the lock for up to " + wait.String() + ": " + writer.Error())
		}
		if !sleep(ctx, min(speculativeInterval, time.Until(deadline))) {
			return "", context.Cause(ctx)
		}
	}
}

// look reads the lock, and then the state's ETag. In the other order, an apply could save and
// release between the two reads. Writer is nil unless a holder may be changing something.
func (j *job) look(ctx context.Context) (etag string, writer *lock.HeldError, err error) {
	entry, err := j.state.Locker().Inspect(ctx, j.state.Key)
	if err != nil {
		return "", nil, err
	}
	// Under lockctl lock, a client that has joined may be at work. A role that cannot read its lock goes by the ETag.
	if !entry.Sealed() && slices.ContainsFunc(entry.Records, isManual) && !slices.ContainsFunc(entry.Records, mayWrite) {
		entry, _ = j.state.Locker().Inspect(ctx, j.state.Key+record.JoinedSuffix)
	}
	if slices.ContainsFunc(entry.Records, mayWrite) {
		return "", &lock.HeldError{Entry: entry}, nil
	}
	etag, err = j.state.etag(ctx)
	return etag, nil, err
}

func isManual(r lock.Record) bool { return record.IsManual(r.Info) }

func isPlan(r lock.Record) bool { return record.ParseOperation(r.Info.Operation).IsPlan() }

func mayWrite(r lock.Record) bool {
	return r.Status != lock.StatusExpired && !isPlan(r) && !isManual(r)
}
