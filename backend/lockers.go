package backend

import (
	"cmp"

	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/statelock/statelock/backend/ddblock"
	"github.com/statelock/statelock/backend/migrate"
	"github.com/statelock/statelock/backend/s3lock"
	"github.com/statelock/statelock/internal/engine"
	"github.com/statelock/statelock/internal/protocol"
	"github.com/statelock/statelock/internal/retry"
	"github.com/statelock/statelock/internal/state"
	"github.com/statelock/statelock/internal/store/ddbstore"
)

// assemble builds a Backend from the Lockers of s3lock, ddblock and migrate.
func (c Config) assemble(awsCfg aws.Config, closeIdle func()) (*engine.Backend, error) {
	parts := engine.BackendParts{
		Mode:   cmp.Or(protocol.ModeOf(c.UseLockfile, c.DynamoDBTable), protocol.ModeS3),
		Layout: state.NewLayout(c.Key, c.WorkspaceKeyPrefix), Close: closeIdle,
	}
	lockfiles, err := s3lock.New(c.s3Client(awsCfg), s3lock.Config{
		Bucket: c.Bucket, TrustStore: c.TrustStore, Logger: c.Logger, Observer: c.Observer,
		Encrypt: c.Encrypt, KMSKeyID: c.KMSKeyID, SSECustomerKey: c.SSECustomerKey,
		ACL: c.ACL, LockTags: c.LockTags, SkipS3Checksum: c.SkipS3Checksum,
	})
	if err != nil {
		return nil, err
	}
	parts.Lockfiles = (*engine.Locker)(lockfiles)
	parts.Lockfiles.SetRetry(c.retryPolicy())
	parts.Lockfiles.Parts().Bucket.SetStateTags(c.StateTags)
	if parts.Mode == protocol.ModeS3 {
		return engine.NewBackend(parts), nil
	}

	items, err := ddblock.New(c.dynamoDBClient(awsCfg), ddblock.Config{Table: c.DynamoDBTable, Bucket: c.Bucket, Logger: c.Logger, Observer: c.Observer})
	if err != nil {
		return nil, err
	}
	parts.Items = (*engine.Locker)(items)
	parts.Items.SetRetry(c.retryPolicy())
	parts.Items.ShareQueues(parts.Lockfiles)
	if parts.Mode == protocol.ModeDynamoDB {
		return engine.NewBackend(parts), nil
	}

	dual, err := migrate.New(lockfiles, items)
	if err != nil {
		return nil, err
	}
	parts.Dual = (*engine.Locker)(dual)
	return engine.NewBackend(parts), nil
}

// bareTable opens the table alone, for lockctl's commands on the locks of every bucket.
func (c Config) bareTable(awsCfg aws.Config, closeIdle func()) (*engine.Backend, error) {
	table, err := ddbstore.New(c.dynamoDBClient(awsCfg), c.DynamoDBTable)
	if err != nil {
		return nil, err
	}
	table.SetRetry(c.retryPolicy())
	return engine.NewBareTable(table, closeIdle), nil
}

func (c Config) retryPolicy() retry.Policy { return retry.Policy{MaxRetries: c.MaxRetries} }
