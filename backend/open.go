package backend

import (
	"cmp"
	"context"
	"fmt"

	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/statelock/statelock/internal/engine"
	"github.com/statelock/statelock/internal/engine/handle"
	"github.com/statelock/statelock/internal/protocol"
	"github.com/statelock/statelock/internal/retry"
	"github.com/statelock/statelock/internal/state"
	"github.com/statelock/statelock/internal/store/ddbstore"
	"github.com/statelock/statelock/internal/store/s3store"
)

// Open checks cfg and obtains credentials. It sends nothing to the bucket or the
// table. A Config that is incomplete or contradicts itself gives [lock.ErrInvalid].
func Open(ctx context.Context, cfg Config) (*Backend, error) {
	if cfg.Bucket != "" && cfg.Key == "" {
		return nil, refuse(true, "key is required")
	}
	return OpenBucket(ctx, cfg)
}

// OpenBucket is [Open] for a program that works on many states, so cfg.Key may be empty. Without
// one, use [Backend.States], [Backend.Locker] and [Backend.WithKey]: the methods that are about a
// workspace give [lock.ErrInvalid].
func OpenBucket(ctx context.Context, cfg Config) (*Backend, error) {
	cfg = cfg.withEnvironment()
	if err := cfg.check(); err != nil {
		return nil, err
	}
	awsCfg, closeIdle, err := cfg.awsConfig(ctx)
	if err != nil {
		return nil, err
	}
	opened, err := cfg.withProfileEndpoints(ctx, awsCfg).open(ctx, awsCfg, closeIdle)
	if err != nil {
		closeIdle()
		return nil, err
	}
	return handle.Wrap[Backend](opened), nil
}

func (c Config) open(ctx context.Context, awsCfg aws.Config, closeIdle func()) (*engine.Backend, error) {
	var err error
	if awsCfg.Region == "" || !fitsInHost(awsCfg.Region) {
		// A guessed or unusual region is harmless only where it chooses no server.
		if c.s3Client(awsCfg).Options().BaseEndpoint == nil ||
			c.DynamoDBTable != "" && c.dynamoDBClient(awsCfg).Options().BaseEndpoint == nil {
			return nil, cmp.Or(refuse(awsCfg.Region == "", "no region is set; give one, or set AWS_REGION"),
				refuse(true, fmt.Sprintf("%q is not a region of AWS; correct it, or give the store's endpoint", awsCfg.Region)))
		}
		awsCfg.Region = cmp.Or(awsCfg.Region, fallbackRegion)
	}
	if awsCfg.Credentials, err = c.credentials(ctx, awsCfg); err != nil {
		return nil, err
	}
	if err := c.checkAccount(ctx, awsCfg); err != nil {
		return nil, err
	}
	return c.newEngine(awsCfg, closeIdle)
}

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
