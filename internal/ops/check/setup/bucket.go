package setup

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/statelock/statelock/internal/ops/check/probe"
	"github.com/statelock/statelock/internal/retry"
	"github.com/statelock/statelock/internal/store/awscall"
	"github.com/statelock/statelock/internal/store/s3store"
	"github.com/statelock/statelock/lock"
)

// versioningGrace is how long setup goes on turning a new bucket's versioning on, after an interrupt
// or the time-out. The next run would find a bucket that exists, and leave it unversioned.
const versioningGrace = 10 * time.Second

func (j *job) ensureBucket(ctx context.Context) error {
	if err := j.firstRequest(ctx, j.lookAtBucket); err != nil {
		return err
	}
	b := j.backend.Bucket()
	if b.Directory() {
		return j.useDirectoryBucket()
	}
	if j.result.BucketStatus == "" {
		if err := j.createVersioned(ctx); err != nil || j.result.BucketStatus == Created {
			return err
		}
		// Someone else has just created it.
		err := j.repeat(ctx, func(ctx context.Context) error {
			if err := j.readVersioning(ctx); retry.Transient(err) {
				return err
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	// This includes a bucket whose setup was killed just after creating it.
	if v := j.result.Versioning; v != string(NotChecked) && v != string(s3store.VersioningEnabled) {
		j.warn("versioning is " + v + " in bucket " + b.Name() +
			", and setup changes no bucket that exists; to turn it on, run: " + probe.VersioningCommand(b))
	}
	return nil
}

// useDirectoryBucket accepts one that exists. setup creates none, since they cannot keep versions.
func (j *job) useDirectoryBucket() error {
	if j.result.BucketStatus == "" {
		return fmt.Errorf("directory bucket %s does not exist, and setup creates only buckets that can keep versions; create it yourself, and run setup again",
			j.backend.Bucket().Name())
	}
	j.warn("a directory bucket has no versioning, so an overwritten state cannot be recovered")
	return nil
}

// lookAtBucket leaves the status empty only if the store answers that there is no
// bucket. In us-east-1, creating one that exists succeeds and resets its ACL.
//
// It asks in two ways, since a policy may deny either, and MinIO 2024.02 sometimes lists a missing bucket as empty.
func (j *job) lookAtBucket(ctx context.Context) error {
	err := j.scratch.List(ctx)
	listed := err == nil
	if listed || probe.Denied(err) {
		err = j.readVersioning(ctx)
	}
	switch {
	case errors.Is(err, lock.ErrNoBucket):
	case err == nil || listed && !retry.Transient(err):
		j.result.BucketStatus = Existed
	case probe.Denied(err):
		j.result.BucketStatus = NotChecked
	default:
		return err
	}
	return nil
}

func (j *job) readVersioning(ctx context.Context) error {
	status, err := j.backend.Bucket().Versioning(ctx)
	if err == nil {
		j.result.Versioning = string(status)
	}
	return err
}

// A creation is the CreateBucket requests of one run.
type creation struct {
	*job
	// mayHaveLanded is set once one of them may have been applied although its reply was lost.
	mayHaveLanded bool
	// omitRegion is set once the store has refused a request that names a region.
	omitRegion bool
}

func (j *job) createVersioned(ctx context.Context) error {
	graceful, stop := probe.WithGrace(ctx, versioningGrace)
	defer stop()
	c, b := &creation{job: j}, j.backend.Bucket()
	err := j.repeat(ctx, func(context.Context) error { return c.try(graceful) })
	if err != nil && c.mayHaveLanded && c.lookAgain(graceful) != nil {
		j.warn("bucket " + b.Name() + " may have been created, without versioning; if so, run: " + probe.VersioningCommand(b))
	}
	if j.result.BucketStatus != Created {
		return err
	}
	j.Say("created bucket " + b.Name())
	if err := j.repeat(graceful, j.turnVersioningOn); err != nil {
		return fmt.Errorf("%w; bucket %s was created without versioning, and setup changes no bucket that exists, so run: %s",
			err, b.Name(), probe.VersioningCommand(b))
	}
	return err
}

// lookAgain looks for the bucket after a request whose reply was lost. It was missing a moment
// ago, so if it is there and we may see it, that request made it.
func (c *creation) lookAgain(ctx context.Context) error {
	err := c.lookAtBucket(ctx)
	if c.result.BucketStatus == Existed {
		c.result.BucketStatus, c.newBucket = Created, true
	} else {
		c.result.BucketStatus = ""
	}
	return err
}

func (c *creation) try(ctx context.Context) error {
	if c.mayHaveLanded {
		if err := c.lookAgain(ctx); err != nil || c.result.BucketStatus == Created {
			return err
		}
	}
	b := c.backend.Bucket()
	err := b.Create(ctx, !c.omitRegion)
	switch code := awscall.Code(err); {
	case err == nil || code == "BucketAlreadyOwnedByYou" && c.mayHaveLanded:
		c.result.BucketStatus, c.newBucket = Created, true
	case code == "BucketAlreadyOwnedByYou":
		c.result.BucketStatus, c.newBucket = Existed, true
	case code == "BucketAlreadyExists":
		// Some stores say this of the caller's own buckets too.
		if err := c.lookAtBucket(ctx); err != nil || c.result.BucketStatus == Existed {
			return err
		}
		return fmt.Errorf("the name of bucket %s is taken by another account; choose another", b.Name())
	case code == "InvalidLocationConstraint" && !b.OnAWS() && !c.omitRegion:
		c.omitRegion = true // Such a store has regions for signing only.
		return c.try(ctx)
	default:
		// OperationAborted is another caller's request under way, not ours.
		c.mayHaveLanded = c.mayHaveLanded || retry.Uncertain(err) && code != "OperationAborted"
		return err
	}
	return nil
}

func (j *job) turnVersioningOn(ctx context.Context) error {
	err := j.backend.Bucket().EnableVersioning(ctx)
	if awscall.Code(err) == "NotImplemented" {
		j.result.Versioning = "off"
		j.warn("this store has no versioning, so an overwritten state cannot be recovered")
		return nil
	}
	if err == nil {
		j.result.Versioning = "enabled"
	}
	return err
}
