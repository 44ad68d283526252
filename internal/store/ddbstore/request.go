package ddbstore

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"

	"github.com/statelock/statelock/internal/protocol"
	"github.com/statelock/statelock/internal/retry"
	"github.com/statelock/statelock/internal/store/awscall"
	"github.com/statelock/statelock/lock"
)

// These bound one request: a page of a scan, and any other.
const (
	pageTimeout    = 30 * time.Second
	requestTimeout = 10 * time.Second
)

const scanAction = "dynamodb:Scan"

// ErrBusy is DynamoDB's refusal to create a table that exists, or to delete one that is changing.
var ErrBusy = errors.New("another operation on the table is in progress")

// send makes one request, which needs the IAM action, whatever retries the client is set to make.
func send[In, Out any](ctx context.Context, t *Table, action string,
	operation func(context.Context, *In, ...func(*dynamodb.Options)) (*Out, error), in *In,
) (*Out, error) {
	timeout := requestTimeout
	if action == scanAction {
		timeout = pageTimeout
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	call := &awscall.Call{Service: "DynamoDB", Action: action, Resource: "table " + t.name}
	out, err := operation(ctx, in, func(o *dynamodb.Options) {
		o.Retryer, o.RetryMaxAttempts = aws.NopRetryer{}, 0
		o.HTTPClient = call.Through(o.HTTPClient)
	})
	// Some other server's 200 must not pass for "no item", or for a lock.
	if status := call.Status(); status >= http.StatusOK && status < http.StatusMultipleChoices && !call.FromService() {
		return nil, call.WrongServer()
	}
	if err != nil {
		return nil, t.classify(call, err)
	}
	return out, nil
}

// classify puts the SDK's error into the protocol's terms.
func (t *Table) classify(call *awscall.Call, err error) error {
	failure := call.Classify(err)
	if strings.Contains(awscall.Message(err), "KMS key") && !retry.Transient(failure) {
		return fmt.Errorf("the KMS key that encrypts table %s cannot be used; %s: %w", t.name, awscall.KMSRemedy(err), failure)
	}
	switch awscall.Code(err) {
	case "ConditionalCheckFailedException":
		return protocol.ErrRefused
	case "ResourceInUseException":
		return ErrBusy
	case "ResourceNotFoundException":
		return fmt.Errorf("%w: %q is not in region %s; check the name, the region and the account, or create it with lockctl setup",
			lock.ErrNoTable, t.name, t.Region())
	case "ReplicatedWriteConflictException", "TransactionConflictException":
		return &retry.Fault{Effect: retry.NotApplied, Err: failure}
	case "ValidationException":
		// Only a request for items fails so because of the schema.
		if strings.HasSuffix(call.Action, "Item") || call.Action == scanAction {
			return fmt.Errorf("%w; a lock table has the string %s as its only key", failure, KeyAttribute)
		}
	}
	return failure
}

// A Condition is a DynamoDB condition expression. The zero value is none. A false one
// gives protocol.ErrRefused.
type Condition struct {
	expression *string
	values     item
}

func condition(expression string, values item) Condition { return Condition{&expression, values} }

// get reads the item with this LockID, consistently. It returns an empty one if there is none.
func (t *Table) get(ctx context.Context, id string) (item, error) {
	out, err := send(ctx, t, "dynamodb:GetItem", t.client.GetItem, &dynamodb.GetItemInput{
		TableName: &t.name, Key: item{KeyAttribute: str(id)}, ConsistentRead: new(true),
	})
	if err != nil {
		return nil, err
	}
	return out.Item, nil
}

func (t *Table) put(ctx context.Context, it item, when Condition) error {
	_, err := send(ctx, t, "dynamodb:PutItem", t.client.PutItem, &dynamodb.PutItemInput{
		TableName: &t.name, Item: it, ConditionExpression: when.expression, ExpressionAttributeValues: when.values,
	})
	return err
}

// DeleteItem removes the item with this LockID.
func (t *Table) DeleteItem(ctx context.Context, id string, when Condition) error {
	_, err := send(ctx, t, "dynamodb:DeleteItem", t.client.DeleteItem, &dynamodb.DeleteItemInput{
		TableName: &t.name, Key: item{KeyAttribute: str(id)}, ConditionExpression: when.expression, ExpressionAttributeValues: when.values,
	})
	return err
}
