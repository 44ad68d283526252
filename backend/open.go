package backend

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/statelock/statelock/internal/engine"
	"github.com/statelock/statelock/internal/engine/handle"
	"github.com/statelock/statelock/internal/store/s3store"
)

// fallbackRegion signs requests to custom endpoints when no region is set.
const fallbackRegion = "us-east-1"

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
	if awsCfg.Region == "" || !hostRegion.MatchString(awsCfg.Region) {
		// A guessed or unusual region is harmless only where it chooses no server.
		if c.s3Client(awsCfg).Options().BaseEndpoint == nil ||
			c.DynamoDBTable != "" && c.dynamoDBClient(awsCfg).Options().BaseEndpoint == nil {
			return nil, cmp.Or(refuse(awsCfg.Region == "", "no region is set; give one, or set AWS_REGION"),
				refuse(true, fmt.Sprintf("%q is not a region of AWS; correct it, or give the store's endpoint", awsCfg.Region)))
		}
		awsCfg.Region = cmp.Or(awsCfg.Region, fallbackRegion)
	}
	if awsCfg.Credentials, err = c.credentials(ctx, awsCfg); err != nil {
		return nil, c.explainSignIn(ctx, err)
	}
	if err := c.checkAccount(ctx, awsCfg); err != nil {
		return nil, c.explainAccountCheck(ctx, err)
	}
	return c.newEngine(awsCfg, closeIdle)
}

// variants returns the FIPS and dual-stack settings for a service. They choose
// among AWS's endpoints, so a custom one turns them off.
func (c Config) variants(endpoint *string, fips aws.FIPSEndpointState, dual aws.DualStackEndpointState) (aws.FIPSEndpointState, aws.DualStackEndpointState) {
	if endpoint != nil {
		return aws.FIPSEndpointStateDisabled, aws.DualStackEndpointStateDisabled
	}
	if c.UseFIPSEndpoint {
		fips = aws.FIPSEndpointStateEnabled
	}
	if c.UseDualStackEndpoint {
		dual = aws.DualStackEndpointStateEnabled
	}
	return fips, dual
}

// onlySigns reports whether a region must be kept from the SDK's endpoint rules, and used for
// signing alone. Even with a custom endpoint they refuse one that cannot be part of a host's
// name, or that they take as asking for FIPS.
func onlySigns(region string, endpoint *string) bool {
	return endpoint != nil && (!hostRegion.MatchString(region) || strings.Contains(region, "fips"))
}

func override(endpoint *string, configured string) *string {
	if configured != "" {
		return &configured
	}
	return endpoint
}

func (c Config) s3Client(awsCfg aws.Config) *s3.Client {
	return s3.NewFromConfig(awsCfg, func(o *s3.Options) {
		if onlySigns(o.Region, override(o.BaseEndpoint, c.Endpoints.S3)) {
			s3.WithSigV4SigningRegion(o.Region)(o)
			o.Region = fallbackRegion
		}
		if c.Endpoints.S3 != "" {
			o.BaseEndpoint, o.EndpointResolver = &c.Endpoints.S3, nil //nolint:staticcheck // One in the caller's aws.Config would win.
		}
		e := &o.EndpointOptions
		e.UseFIPSEndpoint, e.UseDualStackEndpoint = c.variants(o.BaseEndpoint, e.UseFIPSEndpoint, e.UseDualStackEndpoint)
		if c.UsePathStyle != nil {
			o.UsePathStyle = *c.UsePathStyle
		} else if custom, err := url.Parse(aws.ToString(o.BaseEndpoint)); err == nil && custom.Host != "" {
			o.UsePathStyle = !s3store.IsAWS(custom)
		}
	})
}

func (c Config) dynamoDBClient(awsCfg aws.Config) *dynamodb.Client {
	return dynamodb.NewFromConfig(awsCfg, func(o *dynamodb.Options) {
		if onlySigns(o.Region, override(o.BaseEndpoint, c.Endpoints.DynamoDB)) {
			dynamodb.WithSigV4SigningRegion(o.Region)(o)
			o.Region = fallbackRegion
		}
		if c.Endpoints.DynamoDB != "" {
			o.BaseEndpoint, o.EndpointResolver = &c.Endpoints.DynamoDB, nil //nolint:staticcheck // As for S3.
		}
		e := &o.EndpointOptions
		e.UseFIPSEndpoint, e.UseDualStackEndpoint = c.variants(o.BaseEndpoint, e.UseFIPSEndpoint, e.UseDualStackEndpoint)
	})
}
