package s3store

import (
	"context"
	"crypto/tls"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
)

// awsHost matches S3's own hosts, and not others in AWS's domain, such as a load
// balancer in front of MinIO.
var awsHost = regexp.MustCompile(`(^|\.)s3(-fips|-accesspoint(-fips)?|-accelerate|-external-1|express-[a-z0-9-]+|-[a-z]{2}(-[a-z]+)+-\d+)?` +
	`(\.dualstack)?(\.[a-z]{2,4}(-[a-z]+)+-\d+)?(\.vpce)?\.amazonaws\.(com|com\.cn|eu)$`)

// IsAWS reports whether endpoint is one of AWS's own for S3.
func IsAWS(endpoint *url.URL) bool { return awsHost.MatchString(strings.ToLower(endpoint.Hostname())) }

func reachesAWS(o s3.Options, bucket string) bool {
	if o.EndpointResolver != nil { //nolint:staticcheck // A caller's client may still have one, and it wins.
		return false
	}
	endpoint, err := o.EndpointResolverV2.ResolveEndpoint(context.Background(), s3.EndpointParameters{
		Bucket: &bucket, Region: &o.Region, Endpoint: o.BaseEndpoint, ForcePathStyle: &o.UsePathStyle,
	}.WithDefaults())
	return err == nil && IsAWS(&endpoint.URI)
}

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

// TLSConfig returns how the bucket's certificate is checked, or nil if the HTTP client does not show that.
func (b *Bucket) TLSConfig() *tls.Config {
	if client, ok := b.client.Options().HTTPClient.(*http.Client); ok {
		if transport, ok := client.Transport.(*http.Transport); ok {
			return transport.TLSClientConfig
		}
	}
	return nil
}
