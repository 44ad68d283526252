package s3store

import (
	"context"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"

	"github.com/statelock/statelock/internal/store/awscall"
)

// This file has the requests that locks and states do not need: those that create and
// examine a bucket. The store's own code for a failure stays within reach of awscall.Code.

// unnamedRegions are those that CreateBucket must not be told.
var unnamedRegions = []string{"us-east-1", "aws-global", "auto"}

// Create creates the bucket: in its region, or else wherever the store chooses.
func (b *Bucket) Create(ctx context.Context, inRegion bool) error {
	in := &s3.CreateBucketInput{Bucket: &b.opts.Bucket}
	if inRegion && !slices.Contains(unnamedRegions, b.Region()) {
		in.CreateBucketConfiguration = &types.CreateBucketConfiguration{LocationConstraint: types.BucketLocationConstraint(b.Region())}
	}
	_, err := send(ctx, b, "s3:CreateBucket", "", b.client.CreateBucket, in)
	return err
}

// Versioning says whether a bucket keeps versions. Setup's JSON has these words.
type Versioning string

// Besides these two, versioning can be "suspended".
const (
	VersioningEnabled Versioning = "enabled"
	// VersioningOff means that it was never turned on.
	VersioningOff Versioning = "off"
)

// Versioning asks whether the bucket keeps versions.
func (b *Bucket) Versioning(ctx context.Context) (Versioning, error) {
	if b.Directory() {
		return VersioningOff, nil
	}
	out, err := send(ctx, b, "s3:GetBucketVersioning", "", b.client.GetBucketVersioning, &s3.GetBucketVersioningInput{Bucket: &b.opts.Bucket})
	switch {
	case err != nil:
		return "", err
	case out.Status == "":
		return VersioningOff, nil
	}
	return Versioning(strings.ToLower(string(out.Status))), nil
}

// EnableVersioning turns versioning on.
func (b *Bucket) EnableVersioning(ctx context.Context) error {
	_, err := send(ctx, b, "s3:PutBucketVersioning", "", b.client.PutBucketVersioning, &s3.PutBucketVersioningInput{
		Bucket: &b.opts.Bucket, VersioningConfiguration: &types.VersioningConfiguration{Status: types.BucketVersioningStatusEnabled},
	})
	return err
}

// Replicas returns the buckets that an enabled rule replicates this one to.
func (b *Bucket) Replicas(ctx context.Context) (replicas []string, err error) {
	out, err := send(ctx, b, "s3:GetReplicationConfiguration", "", b.client.GetBucketReplication, &s3.GetBucketReplicationInput{Bucket: &b.opts.Bucket})
	if awscall.Code(err) == "ReplicationConfigurationNotFoundError" {
		return nil, nil
	}
	if err != nil || out.ReplicationConfiguration == nil {
		return nil, err
	}
	for _, rule := range out.ReplicationConfiguration.Rules {
		if rule.Status == types.ReplicationRuleStatusEnabled && rule.Destination != nil {
			replicas = append(replicas, aws.ToString(rule.Destination.Bucket))
		}
	}
	return replicas, nil
}
