package backend

import (
	"cmp"

	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/statelock/statelock/internal/engine"
	"github.com/statelock/statelock/internal/protocol"
	"github.com/statelock/statelock/internal/retry"
	"github.com/statelock/statelock/internal/state"
	"github.com/statelock/statelock/internal/store/ddbstore"
	"github.com/statelock/statelock/internal/store/s3store"
)

func (c Config) newEngine(awsCfg aws.Config, closeIdle func()) (*engine.Backend, error) {
	bucket, err := s3store.New(c.s3Client(awsCfg), c.bucketOptions())
	if err != nil {
		return nil, err
	}
	opts := engine.Options{
		Mode:   cmp.Or(protocol.ModeOf(c.UseLockfile, c.DynamoDBTable), protocol.ModeS3),
		Layout: state.NewLayout(c.Key, c.WorkspaceKeyPrefix),
		Bucket: bucket, Lockfiles: bucket.Lockfiles(), Queues: bucket.Queues(), Objects: bucket.States(), Versions: bucket,
		Retry: bucket.Retry(), Logger: c.Logger, Observer: c.Observer, Close: closeIdle,
		OwnProxies: c.HTTPProxy+c.HTTPSProxy+c.NoProxy != "" || c.DisableHTTPProxy || c.DisableHTTPSProxy,
	}
	if c.DynamoDBTable != "" {
		if opts.Table, err = ddbstore.New(c.dynamoDBClient(awsCfg), c.DynamoDBTable, opts.Retry); err != nil {
			return nil, err
		}
		opts.Items, opts.Digests = opts.Table.Locks(c.Bucket), opts.Table.Digests(c.Bucket)
	}
	return engine.New(opts)
}

func (c Config) bucketOptions() s3store.Options {
	return s3store.Options{
		Bucket: c.Bucket, Trusted: c.TrustStore, Encrypt: c.Encrypt, KMSKeyID: c.KMSKeyID, CustomerKey: c.SSECustomerKey,
		ACL: c.ACL, LockTags: c.LockTags, StateTags: c.StateTags, SkipChecksum: c.SkipS3Checksum,
		Retry: retry.Policy{MaxRetries: c.MaxRetries},
	}
}
