// Package ddbstore sends requests to a lock table, knows the stored form of its items,
// and puts DynamoDB's failures into the protocol's terms. It decides nothing about locks.
package ddbstore

import (
	"context"
	"fmt"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb"

	"github.com/statelock/statelock/internal/retry"
	"github.com/statelock/statelock/lock"
)

// tableName leaves the greatest length to its caller, since a large count takes a millisecond to compile at each start.
var tableName = regexp.MustCompile(`^(arn:[\w-]+:dynamodb:[\w-]*:\d*:table/)?[\w.-]{3,}$`)

// A Table is Terraform's lock table, which may serve many buckets.
type Table struct {
	client *dynamodb.Client
	name   string
	retry  retry.Policy
}

// CheckName refuses what is neither a table's name nor its ARN.
func CheckName(name string) error {
	if !tableName.MatchString(name) || len(path.Base(name)) > 255 {
		return fmt.Errorf("%w: %q is not a DynamoDB table's name or ARN", lock.ErrInvalid, name)
	}
	return nil
}

// New sends no request. The policy paces the repeats within a scan.
func New(client *dynamodb.Client, name string, policy retry.Policy) (*Table, error) {
	if client == nil {
		return nil, fmt.Errorf("%w: the DynamoDB client is nil", lock.ErrInvalid)
	}
	if err := CheckName(name); err != nil {
		return nil, err
	}
	return &Table{client: client, name: name, retry: policy}, nil
}

// Name returns the table's name or ARN.
func (t *Table) Name() string { return t.name }

// Region returns the region that requests are sent to.
func (t *Table) Region() string { return t.client.Options().Region }

// Retry returns the pace of repeats within a scan. Other requests are sent once.
func (t *Table) Retry() retry.Policy { return t.retry.WithDefaults() }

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
