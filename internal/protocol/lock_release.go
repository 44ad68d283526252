package protocol

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/statelock/statelock/internal/retry"
	"github.com/statelock/statelock/lock"
)

// A release, a roll-back and a force-unlock all remove a record through remove. Each
// delete is conditional on a revision, but a store that is not trusted may ignore that.
//
//	What is known                                       Next step
//	──────────────────────────────────────────────────  ────────────────────────────────────
//	At the start
//	  trusted store, revision known, no delete in doubt delete
//	  anything else                                     read
//	After a delete
//	  it succeeded                                      done
//	  it was refused, or failed for a passing reason    pause and read, while retries last
//	  it failed for any other reason                    that error
//	After a read
//	  the record is there                               delete, on the revision just read
//	  the same, but the store is not trusted, and a     read again
//	    delete got no answer under settleTime ago
//	  gone or replaced, and a delete may have landed    done
//	  gone or replaced, and none can have               errNotThere
//	After a read that was denied, in a trusted store with a known revision
//	  our last delete was not refused                   delete, on the known revision
//	  S3 refused it, and the revision cannot change     as for "gone or replaced"
//	After any other failed read                         that error
//
// The denied read has rules of its own because S3 answers 403 for a missing key unless
// the caller has s3:ListBucket.

// settleTime is how long an unanswered delete is given to land before another is
// sent to a store that may ignore their conditions.
const settleTime = 3 * time.Second

// errNotThere means that a record was gone or replaced before any delete of ours.
var errNotThere = errors.New("the record is not there")

// A removal is what is known of the deletes sent for one record. It is kept when an Unlock
// fails, so that a second Unlock knows what the first may have done.
type removal struct {
	// uncertain is set once a delete may have been applied. unanswered is set once one got
	// no answer, so that it may still be applied.
	uncertain, unanswered bool
	// settled is settleTime after the latest unanswered delete, on the Mono clock.
	settled time.Duration
	done    bool
	// revisionMayChange is set if a write by the record's holder may land at any moment. A refused
	// delete then does not show that the record is gone.
	revisionMayChange bool
	// sealNonce is that of the seal that was sent to replace the record, if any.
	sealNonce string
}

// A finder reads the record to remove, and returns its revision, or "" if it is not there.
type finder func(ctx context.Context) (string, error)

// remove deletes one record and no other, as the table at the top of this file says.
// revision is the record's last known one, or empty if it has to be read.
func (l *Locker) remove(ctx context.Context, s *checkedStore, key, revision string, r *removal, find finder) error {
	budget := l.retry.Start()
	known := revision
	if !s.Trusted || r.uncertain {
		revision = ""
	}
	for refused := false; !r.done; revision = "" {
		if revision == "" {
			var err error
			revision, err = l.findAfterLateDelete(ctx, s, r, find)
			switch readDenied := denied(err) && s.Trusted && known != ""; {
			case readDenied && !refused:
				revision = known // If it has changed, the store refuses the delete.
			case readDenied && s.Kind == lock.StoreS3 && !r.revisionMayChange:
				// The refused delete shows that the record is gone, which also explains the 403.
				revision = ""
			case err != nil:
				return err
			}
		}
		if revision == "" {
			if r.done = r.uncertain; r.done {
				return nil
			}
			return errNotThere
		}
		err := l.sendDelete(ctx, s, key, revision, r)
		if refused = errors.Is(err, ErrRefused); refused {
			err = &retry.Fault{
				Effect: retry.NotApplied, Contended: true,
				Err: fmt.Errorf("%s keeps refusing to delete the lock on %s", s.Kind, l.url(key)),
			}
		}
		if err != nil && !budget.Again(ctx, err) {
			return err
		}
		known = revision
	}
	return nil
}

// findAfterLateDelete is find. On a store that is not trusted, it keeps reading while an
// unanswered delete may be about to land. If we sent a second one and the lock changed
// hands, the first could remove the new holder's lock.
func (l *Locker) findAfterLateDelete(ctx context.Context, s *checkedStore, r *removal, find finder) (string, error) {
	for {
		revision, err := find(ctx)
		if err != nil || revision == "" || s.Trusted || !r.unanswered || l.clock.Now().Mono >= r.settled {
			return revision, err
		}
		if err := l.clock.Sleep(ctx, l.clock.Between(minPoll, maxPoll)); err != nil {
			return "", err
		}
	}
}

func (l *Locker) sendDelete(ctx context.Context, s *checkedStore, key, revision string, r *removal) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	ctx, cancel := withWriteGrace(ctx, writeTimeout)
	defer cancel()
	err := s.Delete(ctx, key, revision)
	if err == nil && r.unanswered && !s.Trusted {
		l.log.WarnContext(ctx, "an earlier delete got no answer; if it arrives late, this store may remove the next holder's lock", "state", l.url(key))
	}
	r.done = err == nil
	r.uncertain = r.uncertain || retry.Uncertain(err)
	if retry.FaultOf(err).Effect == retry.Unanswered {
		r.unanswered, r.settled = true, l.clock.Now().Mono+settleTime
	}
	return err
}

// retryWarning returns a function that says, once, that removing a lock has met trouble.
func (l *Locker) retryWarning(ctx context.Context, key string) func(error) {
	warned := false
	return func(cause error) {
		if !warned {
			warned = true
			l.log.WarnContext(ctx, "could not release the lock; retrying for "+retry.PersistFor.String(), "state", l.url(key), "error", cause)
		}
	}
}

// release removes our record, whether or not ctx has ended, and calls warn if it has
// to keep trying. It returns lock.ErrLost if the record was not there.
func (c *claim) release(ctx context.Context, warn func(error)) error {
	ctx, cancel := context.WithTimeout(retry.Persist(context.WithoutCancel(ctx), warn), cleanUpTimeout)
	defer cancel()
	if !c.held() && !c.sent.unsure && !c.removal.uncertain && !c.removal.done {
		return c.lost(c.seen.Object)
	}
	revision := c.revision
	if c.sent.unsure || c.missed.Load() {
		revision = ""
	}
	c.removal.revisionMayChange = c.hasWriteInFlight()
	err := c.remove(ctx, c.store, c.key, revision, &c.removal, c.findOwn)
	// In a migration, a seal that replaced our record has released it.
	if c.sawOwnSeal() {
		c.removal.done, err = true, nil
	}
	if errors.Is(err, lock.ErrNoTable) {
		// The record went with its table, and no write in flight can bring it back.
		c.revision, c.sent.unsure, c.seen = "", false, sighting{}
		clear(c.sent.failed)
		return c.lostError(c.key, "the table "+c.store.Table+" no longer exists")
	}
	if err != nil && !errors.Is(err, errNotThere) {
		return err
	}
	if c.held() {
		c.revision, c.seen = "", sighting{}
	}
	if err != nil {
		return c.lost(c.seen.Object)
	}
	c.ruleOutLateWrites("")
	return nil
}

// findOwn is the finder for our own record. On a store that is not trusted it renews a
// stale lease first. Otherwise someone could take it over between this read and our
// delete, which would then remove their lock.
func (c *claim) findOwn(ctx context.Context) (string, error) {
	if err := c.readBack(ctx); err != nil {
		return "", err
	}
	if c.held() && !c.store.Trusted && c.leaseIsStale() && !c.removal.unanswered {
		err := retry.Run(ctx, c.retry, func() error { return c.renew(ctx, c.draft.Lease) })
		if err != nil && !errors.Is(err, lock.ErrLost) {
			return "", err
		}
	}
	return c.revision, nil
}
