// Package ddbstore sends requests to a lock table, knows the stored form of its items,
// and puts DynamoDB's failures into the protocol's terms. It decides nothing about locks.
package ddbstore

import (
	"context"
	"fmt"
	"net/http"
	"regexp"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"github.com/statelock/statelock/internal/protocol"
	"github.com/statelock/statelock/internal/retry"
	"github.com/statelock/statelock/internal/store/awscall"
	"github.com/statelock/statelock/lock"
)

// KeyAttribute is the table's only key, a string.
const KeyAttribute = "LockID"

var tableName = regexp.MustCompile(`^(arn:[\w-]+:dynamodb:[\w-]*:\d*:table/)?[\w.-]{3,255}$`)

// A Table is Terraform's lock table, which may serve many buckets.
type Table struct {
	client *dynamodb.Client
	name   string
	retry  retry.Policy
}

// CheckName refuses what is neither a table's name nor its ARN.
func CheckName(name string) error {
	if !tableName.MatchString(name) {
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

// A request is one call of the SDK, with its retries off.
type request struct {
	awscall.Call
	table *Table
}

// request prepares a call that needs the IAM action. Pass its Options to the SDK,
// and the SDK's error to its Classify.
func (t *Table) request(action string) *request {
	c := &request{table: t}
	c.Service, c.Action, c.Resource = "DynamoDB", action, "table "+t.name
	return c
}

// Options applies to one SDK call, whatever the client's own settings.
func (c *request) Options(o *dynamodb.Options) {
	o.Retryer, o.RetryMaxAttempts = aws.NopRetryer{}, 0
	o.HTTPClient = c.Through(o.HTTPClient)
}

// Classify puts the SDK's error, which may be nil, into the protocol's terms.
func (c *request) Classify(err error) error {
	// Some other server's 200 must not pass for "no item", or for a lock.
	if status := c.Status(); status >= http.StatusOK && status < http.StatusMultipleChoices && !c.FromService() {
		return c.WrongServer()
	}
	if err == nil {
		return nil
	}
	if failure := c.Call.Classify(err); strings.Contains(awscall.Message(err), "KMS key") && !retry.Transient(failure) {
		return fmt.Errorf("the KMS key that encrypts table %s cannot be used; %s: %w", c.table.name, awscall.KMSRemedy(err), failure)
	}
	switch awscall.Code(err) {
	case "ConditionalCheckFailedException":
		return protocol.ErrRefused
	case "ResourceNotFoundException":
		return fmt.Errorf("%w: %q is not in region %s; check the name, the region and the account, or create it with lockctl setup",
			lock.ErrNoTable, c.table.name, c.table.Region())
	case "ValidationException":
		return fmt.Errorf("%w; a lock table has the string %s as its only key", c.Call.Classify(err), KeyAttribute)
	case "ReplicatedWriteConflictException", "TransactionConflictException":
		return &retry.Fault{Effect: retry.NotApplied, Err: c.Call.Classify(err)}
	}
	return c.Call.Classify(err)
}

type item = map[string]types.AttributeValue

func str(value string) types.AttributeValue { return &types.AttributeValueMemberS{Value: value} }

// stringOf returns the attribute, if it is a string.
func stringOf(it item, name string) (string, bool) {
	if s, ok := it[name].(*types.AttributeValueMemberS); ok {
		return s.Value, true
	}
	return "", false
}

// A Condition is a DynamoDB condition expression. The zero value is none. A false one
// gives protocol.ErrRefused.
type Condition struct {
	Expression string
	Values     map[string]types.AttributeValue
}

func (c Condition) expression() *string {
	if c.Expression == "" {
		return nil
	}
	return &c.Expression
}

// ID returns the LockID of a state's lock.
func ID(bucket, key string) string { return bucket + "/" + key }

func (t *Table) get(ctx context.Context, id string) (item, error) {
	call := t.request("dynamodb:GetItem")
	out, err := t.client.GetItem(ctx, &dynamodb.GetItemInput{
		TableName: &t.name, Key: item{KeyAttribute: str(id)}, ConsistentRead: new(true),
	}, call.Options)
	if err := call.Classify(err); err != nil {
		return nil, err
	}
	return out.Item, nil
}

func (t *Table) put(ctx context.Context, it item, when Condition) error {
	call := t.request("dynamodb:PutItem")
	_, err := t.client.PutItem(ctx, &dynamodb.PutItemInput{
		TableName: &t.name, Item: it, ConditionExpression: when.expression(), ExpressionAttributeValues: when.Values,
	}, call.Options)
	return call.Classify(err)
}

// DeleteItem removes the item with this LockID.
func (t *Table) DeleteItem(ctx context.Context, id string, when Condition) error {
	call := t.request("dynamodb:DeleteItem")
	_, err := t.client.DeleteItem(ctx, &dynamodb.DeleteItemInput{
		TableName: &t.name, Key: item{KeyAttribute: str(id)},
		ConditionExpression: when.expression(), ExpressionAttributeValues: when.Values,
	}, call.Options)
	return call.Classify(err)
}
