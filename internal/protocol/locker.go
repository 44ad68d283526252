package protocol

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-multierror"

	"github.com/statelock/statelock/internal/retry"
	"github.com/statelock/statelock/internal/text"
	"github.com/statelock/statelock/lock"
)

const (
	readTimeout  = 5 * time.Second
	writeTimeout = 10 * time.Second
	// writeGrace lets a write finish after its caller has given up, so that an
	// interrupt does not turn a known outcome into an unknown one.
	writeGrace = 2 * time.Second
	// cleanUpTimeout bounds the removal of one record, which outlives its caller.
	cleanUpTimeout = retry.PersistFor + 30*time.Second
)

// Options are the optional parts of a Locker.
type Options struct {
	Retry    retry.Policy
	Logger   *slog.Logger
	Observer lock.Observer
	// Queues keeps the queues of waiters. Without it, a call that asks to queue gets a warning.
	Queues QueueStore
	// UnlockCommand words lock.UnknownOutcomeError.Command. Without it, that stays empty.
	UnlockCommand func(LeftLock) string
}

// A LeftLock is a lock of ours that may remain after the call that should have removed it.
type LeftLock struct {
	Bucket, Key, ID string
	// Table is empty if the lock is only a lockfile, and TableOnly is set if it has none.
	Table     string
	TableOnly bool
}

// A Mode says which locks are taken: the lockfile, the table's item, or both.
type Mode string

// The modes, as lockctl names them.
const (
	ModeS3       Mode = "s3"
	ModeDynamoDB Mode = "dynamodb"
	ModeDual     Mode = "dual"
)

// ModeOf returns the mode that a backend's use_lockfile and dynamodb_table declare, or
// "" if they declare no lock.
func ModeOf(useLockfile bool, table string) Mode {
	switch {
	case useLockfile && table != "":
		return ModeDual
	case table != "":
		return ModeDynamoDB
	case useLockfile:
		return ModeS3
	}
	return ""
}

// A Locker implements lock.Locker on one store, or on S3 and the table together.
type Locker struct {
	stores []*checkedStore
	retry  retry.Policy
	clock  retry.Clock
	log    *slog.Logger
	events *notifier
	queues QueueStore

	unlockCommand func(LeftLock) string
	slots         *renewalSlots
}

// A checkedStore is a store, and what has been proved about it.
type checkedStore struct {
	Store
	Traits
	createProved, swapProved atomic.Bool
}

// New returns a Locker on one store.
func New(store Store, opts Options) *Locker {
	policy := opts.Retry.WithDefaults()
	if opts.Logger == nil {
		opts.Logger = slog.New(slog.DiscardHandler)
	}
	return &Locker{
		stores: []*checkedStore{{Store: store, Traits: store.Traits()}},
		retry:  policy, clock: policy.Clock, log: opts.Logger, unlockCommand: opts.UnlockCommand, slots: &renewalSlots{clock: policy.Clock},
		events: &notifier{observer: opts.Observer, log: opts.Logger}, queues: opts.Queues,
	}
}

// Dual returns a Locker that takes the lockfile and then the table's item, which
// is Terraform's order. It has the options of lockfile.
func Dual(lockfile, table *Locker) (*Locker, error) {
	if a, b := lockfile.bucket(), table.bucket(); a != b {
		return nil, fmt.Errorf("%w: the lockfiles are for bucket %q and the table's locks for %q", lock.ErrInvalid, a, b)
	}
	dual := *lockfile
	dual.stores = slices.Concat(lockfile.stores, table.stores)
	dual.slots = &renewalSlots{clock: dual.clock} // A table that hangs must not hold up lockfile's own leases.
	return &dual, nil
}

func (l *Locker) bucket() string { return l.stores[0].Bucket }

func (l *Locker) url(key string) string { return text.Escape("s3://" + l.bucket() + "/" + key) }

// lostError says why the lock on key is no longer ours.
func (l *Locker) lostError(key, reason string) error {
	return fmt.Errorf("%w on %s: %s", lock.ErrLost, l.url(key), reason)
}

// table returns the name of the Locker's table, if it has one.
func (l *Locker) table() string { return l.stores[len(l.stores)-1].Table }

func (l *Locker) storeOf(r lock.Record) (*checkedStore, error) {
	for _, s := range l.stores {
		if s.Kind == r.Store && r.Revision != "" {
			return s, nil
		}
	}
	return nil, fmt.Errorf("%w: the entry has a record in %q that this Locker did not read", lock.ErrInvalid, r.Store)
}

// read is one request for a record.
func (s *checkedStore) read(ctx context.Context, key string) (Object, error) {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	return s.Read(ctx, key)
}

// read asks for a record until there is an answer or the retries are spent.
func (l *Locker) read(ctx context.Context, s *checkedStore, key string) (Object, error) {
	return retry.Do(ctx, l.retry, func() (Object, error) { return s.read(ctx, key) })
}

// inParallel calls do with each number below n, and returns the errors in order. The first call
// is made on this goroutine, so a Locker with one store starts none.
func inParallel(n int, do func(i int) error) []error {
	errs := make([]error, n)
	var others sync.WaitGroup
	for i := 1; i < n; i++ {
		others.Go(func() { errs[i] = do(i) })
	}
	if n > 0 {
		errs[0] = do(0)
	}
	others.Wait()
	return errs
}

// join returns nil, the only error, or all of them on one line.
func join(errs ...error) error {
	all := multierror.Append(&multierror.Error{ErrorFormat: oneLine}, errs...)
	if all.Len() == 1 {
		return all.Errors[0]
	}
	return all.ErrorOrNil()
}

func oneLine(errs []error) string {
	messages := make([]string, len(errs))
	for i, err := range errs {
		messages[i] = err.Error()
	}
	return strings.Join(slices.Compact(messages), "; ")
}

func denied(err error) bool { return errors.Is(err, lock.ErrAccessDenied) }
