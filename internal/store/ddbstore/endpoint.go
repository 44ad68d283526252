package ddbstore

import (
	"context"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
)

// Addresses returns the schemes and hosts at which any client with these settings may
// reach the table. In a host, "*" stands for any text.
func (t *Table) Addresses(ctx context.Context) ([]url.URL, error) {
	// Newer clients use a host of their account's own, and we may not know the account.
	const anyAccount = "000000000000"
	o := t.client.Options()
	var addresses []url.URL
	for choices := range 1 << 3 {
		chosen := func(bit int) *bool { return new(choices&(1<<bit) != 0) }
		parameters := dynamodb.EndpointParameters{Region: &o.Region, Endpoint: o.BaseEndpoint, UseFIPS: chosen(0), UseDualStack: chosen(1)}
		if *chosen(2) {
			parameters.AccountId, parameters.AccountIdEndpointMode = new(anyAccount), new("preferred")
		}
		endpoint, err := o.EndpointResolverV2.ResolveEndpoint(ctx, parameters.WithDefaults())
		address := url.URL{Scheme: endpoint.URI.Scheme, Host: strings.Replace(endpoint.URI.Host, anyAccount, "*", 1)}
		if err == nil && !slices.Contains(addresses, address) {
			addresses = append(addresses, address)
		}
	}
	if len(addresses) == 0 {
		return nil, fmt.Errorf("the address of table %q is not known", t.name)
	}
	return addresses, nil
}

// HasCustomEndpoint reports whether anything has set where the table is.
func (t *Table) HasCustomEndpoint() bool { return t.client.Options().BaseEndpoint != nil }
