package freeze

import (
	"context"
	"strings"

	"github.com/statelock/statelock/internal/engine"
	"github.com/statelock/statelock/internal/ops/scope"
	"github.com/statelock/statelock/internal/protocol"
	"github.com/statelock/statelock/internal/record"
	"github.com/statelock/statelock/internal/store/s3store"
)

// StoredKeys returns the keys of the scope's states in the bucket, in no order and perhaps
// twice. A state's key can have any ending, so every object counts unless it is empty or is
// statelock's own. A lockfile counts for its state, whose first apply may be under way.
func StoredKeys(ctx context.Context, b *engine.Backend, within scope.Scope, scanned func(n int)) (keys []string, err error) {
	for _, prefix := range within.Prefixes {
		for page, err := range b.Objects().Pages(ctx, prefix) {
			if err != nil {
				return nil, err
			}
			for _, object := range page {
				key := strings.TrimSuffix(object.Key, s3store.LockSuffix)
				own := s3store.IsCompanion(key) || strings.HasSuffix(object.Key, record.JoinedSuffix+s3store.LockSuffix)
				if object.Size > 0 && !own && within.Contains(key) && protocol.CheckNewKey(key, "", false) == nil {
					keys = append(keys, key)
				}
			}
			scanned(len(page))
		}
	}
	return keys, nil
}
