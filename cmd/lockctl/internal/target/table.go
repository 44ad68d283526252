package target

import (
	"context"
	"log/slog"

	"github.com/statelock/statelock/internal/protocol"
	"github.com/statelock/statelock/internal/store/ddbstore"
)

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
