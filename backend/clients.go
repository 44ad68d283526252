package backend

import (
	"cmp"
	"context"
	"net/url"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/sts"
	"github.com/aws/smithy-go/middleware"

	"github.com/statelock/statelock/internal/store/s3store"
)

// fallbackRegion signs requests to custom endpoints when no region is set.
const fallbackRegion = "us-east-1"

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

func (c Config) stsClient(awsCfg aws.Config) *sts.Client {
	return sts.NewFromConfig(awsCfg, c.configureSTS, sts.WithAPIOptions(func(stack *middleware.Stack) error {
		return stack.Initialize.Add(middleware.InitializeMiddlewareFunc("statelockTimeout", withTimeout), middleware.Before)
	}))
}

func (c Config) configureSTS(o *sts.Options) {
	if o.Region = cmp.Or(c.STSRegion, o.Region); onlySigns(o.Region, override(o.BaseEndpoint, c.Endpoints.STS)) {
		sts.WithSigV4SigningRegion(o.Region)(o)
		o.Region = fallbackRegion
	}
	if c.Endpoints.STS != "" {
		o.BaseEndpoint, o.EndpointResolver = &c.Endpoints.STS, nil //nolint:staticcheck // As for S3.
	}
	if c.MaxRetries > 0 {
		o.RetryMaxAttempts = 1 + c.MaxRetries
	}
	e := &o.EndpointOptions
	e.UseFIPSEndpoint, e.UseDualStackEndpoint = c.variants(o.BaseEndpoint, e.UseFIPSEndpoint, e.UseDualStackEndpoint)
}

// withTimeout bounds a call that the SDK's credential cache makes with no deadline.
func withTimeout(ctx context.Context, in middleware.InitializeInput, next middleware.InitializeHandler) (middleware.InitializeOutput, middleware.Metadata, error) {
	ctx, cancel := context.WithTimeout(ctx, credentialTimeout)
	defer cancel()
	return next.HandleInitialize(ctx, in)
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
	return endpoint != nil && (!fitsInHost(region) || strings.Contains(region, "fips"))
}

func override(endpoint *string, configured string) *string {
	if configured != "" {
		return &configured
	}
	return endpoint
}
