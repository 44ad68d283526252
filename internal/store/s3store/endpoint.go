package s3store

import (
	"context"
	"fmt"
	"net/url"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
)

// Addresses returns the schemes and hosts at which any client with these settings may
// reach the bucket. In a host, "*" stands for any text.
func (b *Bucket) Addresses(ctx context.Context) ([]url.URL, error) {
	o := b.client.Options()
	var addresses []url.URL
	// Clients differ in these four choices, so each combination that exists is listed.
	for choices := range 1 << 4 {
		chosen := func(bit int) *bool { return new(choices&(1<<bit) != 0) }
		endpoint, err := o.EndpointResolverV2.ResolveEndpoint(ctx, s3.EndpointParameters{
			Bucket: &b.opts.Bucket, Region: &o.Region, Endpoint: o.BaseEndpoint,
			ForcePathStyle: chosen(0), UseFIPS: chosen(1), UseDualStack: chosen(2), UseGlobalEndpoint: chosen(3),
		}.WithDefaults())
		if address := (url.URL{Scheme: endpoint.URI.Scheme, Host: endpoint.URI.Host}); err == nil && !slices.Contains(addresses, address) {
			addresses = append(addresses, address)
		}
	}
	if len(addresses) == 0 {
		return nil, fmt.Errorf("the address of bucket %q is not known", b.opts.Bucket)
	}
	if b.onAWS {
		// AWS may redirect a client to another of the bucket's names.
		addresses = append(addresses, url.URL{Scheme: "https", Host: b.opts.Bucket + ".s3*.amazonaws.com"})
	}
	return addresses, nil
}

// HasCustomEndpoint reports whether anything has set where the bucket is.
func (b *Bucket) HasCustomEndpoint() bool { return b.client.Options().BaseEndpoint != nil }

// CustomEndpoint returns the URL that was set for the bucket, or "".
func (b *Bucket) CustomEndpoint() string { return aws.ToString(b.client.Options().BaseEndpoint) }
