package setup

import (
	"context"
	"errors"
	"fmt"

	"github.com/statelock/statelock/internal/ops/check/probe"
	"github.com/statelock/statelock/internal/protocol"
	"github.com/statelock/statelock/internal/retry"
	"github.com/statelock/statelock/lock"
)

// tryLock succeeds once locks work.
func (j *job) tryLock(ctx context.Context) error {
	if j.backend.Table() != nil {
		if err := j.ensureTable(ctx); err != nil {
			return err
		}
	}
	for _, place := range probe.LockPlaces(j.backend.Mode()) {
		if err := j.scratch.TryDelete(ctx, place); err != nil {
			return err
		}
	}
	if j.backend.Mode() == protocol.ModeDynamoDB {
		return j.scratch.TryLock(ctx)
	}
	if err := j.readNewObject(ctx); err != nil {
		return err
	}
	if err := j.race(ctx); err != nil {
		return err
	}
	err := j.scratch.TryLock(ctx)
	// Creates are known to be exclusive by now, so a lock that is lost or shows no holder has read as missing.
	if j.mayHideNewObjects() && j.backend.Bucket().ConditionalDeletes() && (errors.Is(err, lock.ErrLost) || errors.Is(err, lock.ErrUnsafeStore)) {
		return objectNotFound
	}
	return err
}

// mayHideNewObjects reports whether versioning may just have been turned on, by this run
// or, on AWS, by any.
func (j *job) mayHideNewObjects() bool { return j.newBucket || j.backend.Bucket().OnAWS() }

func (j *job) readNewObject(ctx context.Context) error {
	store, key := j.scratch.Store(probe.Lockfile), j.scratch.Key()
	if _, err := store.Put(ctx, key, probe.Record(), ""); errors.Is(err, protocol.ErrRefused) {
		return fmt.Errorf("%w: it refuses to create a lockfile that does not exist", lock.ErrUnsafeStore)
	} else if err != nil {
		return err
	}
	switch found, err := store.Read(ctx, key); {
	case err != nil || found.Exists():
		return err
	case j.mayHideNewObjects():
		return objectNotFound
	}
	return fmt.Errorf("%w: a lockfile that was just written reads as missing", lock.ErrUnsafeStore)
}

// race finds a store that refuses a second create, but not a simultaneous one.
func (j *job) race(ctx context.Context) error {
	race, err := j.scratch.Store(probe.Lockfile).Race(ctx)
	switch {
	case race.Winners == probe.Racers:
		return fmt.Errorf("%w: it ignores If-None-Match, so two clients could hold a lock at once; upgrade the server, or lock with a DynamoDB table alone",
			lock.ErrUnsafeStore)
	case race.Winners > 1:
		return fmt.Errorf("%w: %d of %d simultaneous clients created the same lockfile, so two clients could hold a lock at once (%s); lock with a DynamoDB table alone",
			lock.ErrUnsafeStore, race.Winners, race.Racers, probe.SeveralPools)
	case race.Winners == 1 && retry.FaultOf(err).Throttled:
		j.warn("could not check that only one of several simultaneous clients gets a lock: the store throttled them")
		return nil
	}
	return err
}
