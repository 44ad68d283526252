// Package setup creates what is missing of a bucket and a lock table, and waits
// until a lock works. It never changes what was there before.
package setup

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/statelock/statelock/internal/engine"
	"github.com/statelock/statelock/internal/ops/check/probe"
	"github.com/statelock/statelock/internal/protocol"
	"github.com/statelock/statelock/internal/store/s3store"
)

// Options say where to try a lock, and for how long.
type Options struct {
	// Key is the target's state, and empty for a target that is a Prefix.
	Key, Prefix string
	Timeout     time.Duration
	// Say is told of each thing that is created or waited for, as it happens.
	Say func(message string)
}

// An Origin says how a bucket or a table came to be there.
type Origin string

// The origins.
const (
	Created Origin = "created"
	Existed Origin = "existed"
	// Adopted is a table that was missing at first, and that CreateTable then found there.
	// A request of ours whose reply was lost made it, or someone else did.
	Adopted Origin = "adopted"
	// NotChecked is a bucket that we may not ask about, in a mode that keeps no lock in it.
	NotChecked Origin = "not_checked"
)

// A Result is what setup did. Its JSON names are a promise to scripts.
type Result struct {
	Mode         protocol.Mode `json:"mode"`
	Bucket       string        `json:"bucket"`
	BucketStatus Origin        `json:"bucket_status"`
	// Versioning is enabled, suspended, off or not_checked.
	Versioning  string      `json:"versioning"`
	Table       string      `json:"table,omitempty"`
	TableStatus Origin      `json:"table_status,omitempty"`
	WaitedFor   []Condition `json:"waited_for"`
	Warnings    []string    `json:"warnings"`
	// Leftovers says what of the scratch keys could not be removed.
	Leftovers []string `json:"leftovers"`
}

// A job is one run.
type job struct {
	Options
	backend *engine.Backend
	scratch *probe.Scratch
	result  Result
	// newBucket and newTable are set for what was only just created. AWS may answer
	// "not found" or "denied" for it at first, so setup waits those out.
	newBucket, newTable bool
	// needTable is set until CreateTable has been answered.
	needTable bool
	// latest is the latest failure that was waited out.
	latest error
}

// ErrTimeout means that Options.Timeout has passed, so a longer wait might have succeeded.
var ErrTimeout = errors.New("timed out")

// Run is safe to repeat. With an error, only the result's Warnings and Leftovers count.
func Run(ctx context.Context, b *engine.Backend, opts Options) (Result, error) {
	scratch, err := probe.NewScratch(b, opts.Key, opts.Prefix)
	if err != nil {
		return Result{}, err
	}
	j := &job{Options: opts, backend: b, scratch: scratch, result: Result{
		Mode: b.Mode(), Bucket: b.Bucket().Name(), Versioning: string(NotChecked),
		WaitedFor: []Condition{}, Warnings: []string{},
	}}
	ctx, cancel := context.WithTimeoutCause(ctx, opts.Timeout, ErrTimeout)
	defer cancel()
	err = j.run(ctx)
	j.result.Leftovers = scratch.Clean(ctx)
	return j.result, err
}

func (j *job) run(ctx context.Context) error {
	// The table is looked at first, so that a wrong one is refused before anything is created.
	if j.backend.Table() != nil {
		j.result.Table, j.result.TableStatus = j.backend.Table().Name(), Existed
		if err := j.firstRequest(ctx, j.lookAtTable); err != nil {
			return err
		}
	}
	if j.backend.Bucket().MultiRegion() {
		const problem = s3store.MultiRegionWarning + "; point every client at one bucket, by its own name"
		if j.backend.Mode() == protocol.ModeS3 {
			return errors.New(problem)
		}
		j.warn(problem)
	}
	if err := j.ensureBucket(ctx); err != nil {
		return err
	}
	if err := j.repeat(ctx, j.tryLock); err != nil {
		return err
	}
	if j.result.BucketStatus == Created && j.backend.Bucket().OnAWS() || slices.Contains(j.result.WaitedFor, objectNotFound) {
		j.warn(probe.NewlyVersioned + ", so a lock may still read as free or lost; wait that long before the first real run")
	}
	if j.result.BucketStatus == NotChecked && j.backend.Mode() != protocol.ModeDynamoDB {
		j.result.BucketStatus = Existed
	} else if j.result.BucketStatus == NotChecked {
		j.warn("could not check that the bucket exists: that needs s3:ListBucket")
	}
	return nil
}

func (j *job) warn(message string) {
	if !slices.Contains(j.result.Warnings, message) {
		j.result.Warnings = append(j.result.Warnings, message)
	}
}
