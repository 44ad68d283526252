package target

import (
	"context"
	"errors"
	"log/slog"
	"strings"

	"github.com/statelock/statelock/backend"
	"github.com/statelock/statelock/internal/engine"
	"github.com/statelock/statelock/internal/engine/handle"
	"github.com/statelock/statelock/internal/protocol"
	"github.com/statelock/statelock/internal/store/ddbstore"
	"github.com/statelock/statelock/internal/store/s3store"
	"github.com/statelock/statelock/lock"
)

// Open connects in the target's mode. The caller closes the backend.
func (t *Target) Open(ctx context.Context, logger *slog.Logger) (*engine.Backend, error) {
	return t.OpenIn(ctx, t.Mode, logger)
}

// OpenIn connects in another mode than the target's.
func (t *Target) OpenIn(ctx context.Context, mode protocol.Mode, logger *slog.Logger) (*engine.Backend, error) {
	c := t.Config
	c.Logger, c.UseLockfile = logger, mode != protocol.ModeDynamoDB
	if mode == protocol.ModeS3 {
		c.DynamoDBTable = ""
	} else if c.DynamoDBTable == "" {
		return nil, Usage("this needs the lock table; name it with --table")
	}
	// Open refuses these keys as typos, but a client accepts them in a directory's backend.
	if t.Dir != "" && (strings.Contains(c.Key, "//") || strings.HasSuffix(c.Key, s3store.LockSuffix)) {
		c.Key = ""
	}
	b, err := backend.OpenBucket(ctx, c)
	if errors.Is(err, lock.ErrInvalid) && t.Dir == "" {
		return nil, UsageError{err}
	} else if err != nil {
		// What a directory gets wrong is no mistake on the command line.
		return nil, errors.New(err.Error())
	}
	return handle.Unwrap(b), nil
}

// OpenTable connects to the target's table, for a command on the locks of every bucket. The
// caller calls done afterwards.
func (t *Target) OpenTable(ctx context.Context, logger *slog.Logger) (table *ddbstore.Table, done func(), err error) {
	// A Backend has a bucket. No request goes to this one, and its endpoint spares it a region.
	withBucket := *t
	withBucket.Config.Bucket, withBucket.Config.Endpoints.S3 = "unused", "https://unused.invalid"
	b, err := withBucket.OpenIn(ctx, protocol.ModeDynamoDB, logger)
	if err != nil {
		return nil, nil, err
	}
	return b.Table(), b.Close, nil
}
