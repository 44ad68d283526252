package ddbstore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"
)

// This file has the requests about the table itself, which locks do not need.

// A Status is DynamoDB's word for the state of a table.
type Status string

// The statuses that pass by themselves, and during which no item can be read.
const (
	Creating = Status(types.TableStatusCreating)
	Deleting = Status(types.TableStatusDeleting)
)

// Serves reports whether a table with this status answers requests for items.
func (s Status) Serves() bool {
	return s == Status(types.TableStatusActive) || s == Status(types.TableStatusUpdating)
}

// A Description is what DynamoDB says of a table.
type Description struct {
	Status  Status
	Created time.Time
	// Protected is set if the table has deletion protection.
	Protected bool
	// Global is set for a global table, and Replicas are the regions that it names.
	Global   bool
	Replicas []string
	// WrongSchema is nil if the table is keyed as Terraform's is.
	WrongSchema error
}

// Describe returns the table's description.
func (t *Table) Describe(ctx context.Context) (*Description, error) {
	out, err := send(ctx, t, "dynamodb:DescribeTable", t.client.DescribeTable, &dynamodb.DescribeTableInput{TableName: &t.name})
	if err != nil {
		return nil, err
	}
	table := out.Table
	if table == nil {
		return nil, errors.New("the answer describes no table, so the endpoint does not seem to be DynamoDB")
	}
	d := &Description{
		Status: Status(table.TableStatus), Created: aws.ToTime(table.CreationDateTime), Protected: aws.ToBool(table.DeletionProtectionEnabled),
		Global: len(table.Replicas) > 0 || table.GlobalTableVersion != nil, WrongSchema: checkSchema(table),
	}
	for _, replica := range table.Replicas {
		d.Replicas = append(d.Replicas, aws.ToString(replica.RegionName))
	}
	return d, nil
}

// checkSchema holds only what the description says against a table, so a key of no stated type passes.
func checkSchema(table *types.TableDescription) error {
	kinds := map[string]types.ScalarAttributeType{}
	for _, attribute := range table.AttributeDefinitions {
		kinds[aws.ToString(attribute.AttributeName)] = attribute.AttributeType
	}
	var keys []string
	for _, key := range table.KeySchema {
		name := aws.ToString(key.AttributeName)
		keys = append(keys, fmt.Sprintf("%s (%s)", name, cmp.Or(kinds[name], types.ScalarAttributeTypeS)))
	}
	if found, want := strings.Join(keys, " and "), KeyAttribute+" (S)"; found != want {
		return fmt.Errorf("table %s has another schema: its key is %s, and a lock table's is %s alone",
			aws.ToString(table.TableName), found, want)
	}
	return nil
}

// ExpiryAttribute returns the attribute by which items expire, and whether they do.
func (t *Table) ExpiryAttribute(ctx context.Context) (attribute string, expire bool, err error) {
	out, err := send(ctx, t, "dynamodb:DescribeTimeToLive", t.client.DescribeTimeToLive, &dynamodb.DescribeTimeToLiveInput{TableName: &t.name})
	if err != nil || out.TimeToLiveDescription == nil {
		return "", false, err
	}
	ttl := out.TimeToLiveDescription
	return aws.ToString(ttl.AttributeName), ttl.TimeToLiveStatus == types.TimeToLiveStatusEnabled || ttl.TimeToLiveStatus == types.TimeToLiveStatusEnabling, nil
}

// Create asks for the table, with Terraform's schema and billed on demand. It does not wait.
func (t *Table) Create(ctx context.Context) error {
	key := new(KeyAttribute)
	_, err := send(ctx, t, "dynamodb:CreateTable", t.client.CreateTable, &dynamodb.CreateTableInput{
		TableName:            &t.name,
		BillingMode:          types.BillingModePayPerRequest,
		KeySchema:            []types.KeySchemaElement{{AttributeName: key, KeyType: types.KeyTypeHash}},
		AttributeDefinitions: []types.AttributeDefinition{{AttributeName: key, AttributeType: types.ScalarAttributeTypeS}},
	})
	return err
}

// Drop asks for the table's deletion. It does not wait.
func (t *Table) Drop(ctx context.Context) error {
	_, err := send(ctx, t, "dynamodb:DeleteTable", t.client.DeleteTable, &dynamodb.DeleteTableInput{TableName: &t.name})
	return err
}
