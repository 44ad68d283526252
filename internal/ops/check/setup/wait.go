package setup

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/statelock/statelock/internal/ops/check/probe"
	"github.com/statelock/statelock/internal/retry"
	"github.com/statelock/statelock/lock"
)

const (
	firstPause   = 100 * time.Millisecond
	longestPause = 2 * time.Second
)

// A Condition is a temporary failure that setup waits out.
type Condition string

// The conditions.
const (
	tableCreating  Condition = "table_creating"
	tableDeleting  Condition = "table_deleting"
	tableNotFound  Condition = "table_not_found"
	bucketNotFound Condition = "bucket_not_found"
	objectNotFound Condition = "object_not_found"
	accessDenied   Condition = "access_denied"
	throttled      Condition = "throttled"
	serverError    Condition = "server_error"
	noAnswer       Condition = "no_answer"
)

var wording = map[Condition]string{
	tableCreating: "table CREATING", tableDeleting: "table DELETING",
	tableNotFound: "table not found", bucketNotFound: "bucket not found", accessDenied: "access denied",
	objectNotFound: "a new object reads as missing",
	throttled:      "throttled", serverError: "server error", noAnswer: "no answer",
}

// Error lets a step return the condition that it met.
func (c Condition) Error() string { return wording[c] }

// conditionOf returns "" for a failure that waiting will not mend.
func (j *job) conditionOf(err error) Condition {
	if condition, ok := errors.AsType[Condition](err); ok {
		return condition
	}
	if denial, ok := errors.AsType[*lock.AccessDeniedError](err); ok {
		onTable := strings.HasPrefix(denial.Action, "dynamodb:")
		if probe.Denied(err) && (onTable && j.newTable || !onTable && j.newBucket) {
			return accessDenied
		}
		return ""
	}
	switch fault := retry.FaultOf(err); {
	case errors.Is(err, lock.ErrNoTable) && j.newTable:
		return tableNotFound
	case errors.Is(err, lock.ErrNoBucket) && j.newBucket:
		return bucketNotFound
	case fault.Throttled:
		return throttled
	case fault.Unreachable:
		return noAnswer
	case fault.Effect != 0:
		return serverError
	case errors.Is(err, lock.ErrUnknownOutcome):
		return noAnswer
	}
	return ""
}

// repeat runs a step until it succeeds, fails for good, or ctx ends.
func (j *job) repeat(ctx context.Context, step func(context.Context) error) error {
	clock := j.backend.Retry().Clock
	for pause := firstPause; ; pause = min(2*pause, longestPause) {
		err := step(ctx)
		if err == nil {
			return nil
		}
		if ctx.Err() != nil {
			return j.stopped(ctx)
		}
		condition := j.conditionOf(err)
		if condition == "" {
			return err
		}
		j.latest = err
		if !slices.Contains(j.result.WaitedFor, condition) {
			j.result.WaitedFor = append(j.result.WaitedFor, condition)
			j.Say("waiting: " + j.describe(condition))
		}
		if clock.Sleep(ctx, clock.Between(pause/2, pause)) != nil {
			return j.stopped(ctx)
		}
	}
}

// firstRequest is repeat for the first request to a service. If the service cannot be reached
// at all, its address is probably wrong, so the request gets only the usual few retries.
func (j *job) firstRequest(ctx context.Context, step func(context.Context) error) error {
	budget := j.backend.Retry().Start()
	return j.repeat(ctx, func(ctx context.Context) error {
		for {
			err := step(ctx)
			if fault := retry.FaultOf(err); !fault.Unreachable || fault.Effect != retry.NotApplied {
				return err
			} else if !budget.Again(ctx, err) {
				return fault.Err
			}
		}
	})
}

// describe adds the latest failure's own words, unless they would advise running setup.
func (j *job) describe(c Condition) string {
	switch c {
	case tableCreating, tableDeleting, tableNotFound, bucketNotFound:
		return c.Error()
	case objectNotFound:
		return c.Error() + " (" + probe.NewlyVersioned + ")"
	case accessDenied:
		return j.latest.Error()
	default:
		return c.Error() + " (" + j.latest.Error() + ")"
	}
}

func (j *job) stopped(ctx context.Context) error {
	if cause := context.Cause(ctx); !errors.Is(cause, ErrTimeout) {
		return cause
	}
	saw := "no answer in that time"
	if j.latest != nil {
		var conditions []string
		for _, c := range j.result.WaitedFor {
			conditions = append(conditions, c.Error())
		}
		saw = j.describe(j.conditionOf(j.latest))
		if len(conditions) > 1 {
			saw = strings.Join(conditions, ", ") + "; the last was: " + saw
		}
	}
	return fmt.Errorf("%w after %v with no working lock; saw: %s", ErrTimeout, j.Timeout, saw)
}
