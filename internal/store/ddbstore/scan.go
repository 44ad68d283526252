package ddbstore

import (
	"context"
	"iter"
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"github.com/statelock/statelock/internal/protocol"
	"github.com/statelock/statelock/internal/retry"
)

// An Item is a lock or a seal if Lock is set, and otherwise a digest.
type Item struct {
	// Path is the BUCKET/KEY of the state.
	Path   string
	Lock   *protocol.Object
	Digest string
}

// Scan yields, in no order, the items of the states whose BUCKET/KEY starts with
// prefix, and stops after an error. It calls scanned with the size of each page.
func (t *Table) Scan(ctx context.Context, prefix string, scanned func(n int)) iter.Seq2[Item, error] {
	return func(yield func(Item, error) bool) {
		in := &dynamodb.ScanInput{TableName: &t.name, ConsistentRead: new(true)}
		if prefix != "" {
			in.FilterExpression = new("begins_with(" + KeyAttribute + ", :prefix)")
			in.ExpressionAttributeValues = item{":prefix": str(prefix)}
		}
		for {
			out, err := retry.Do(ctx, t.retry, func() (*dynamodb.ScanOutput, error) { return send(ctx, t, scanAction, t.client.Scan, in) })
			if err != nil {
				yield(Item{}, err)
				return
			}
			for _, raw := range out.Items {
				if raw[ticketAttribute] != nil {
					continue // A ticket stands in for a digest during a write. It is neither a digest nor a lock.
				}
				if it := itemOf(raw); strings.HasPrefix(it.Path, prefix) && !yield(it, nil) {
					return
				}
			}
			scanned(int(out.ScannedCount))
			// A page can be empty with more to come.
			if in.ExclusiveStartKey = out.LastEvaluatedKey; len(in.ExclusiveStartKey) == 0 {
				return
			}
		}
	}
}

// TryScan asks once for a count of one item, which shows that the table may be scanned.
func (t *Table) TryScan(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	_, err := send(ctx, t, scanAction, t.client.Scan, &dynamodb.ScanInput{TableName: &t.name, Limit: new(int32(1)), Select: types.SelectCount})
	return err
}

func itemOf(raw item) Item {
	id, _ := stringOf(raw, KeyAttribute)
	if path, ok := strings.CutSuffix(id, digestSuffix); ok && raw[infoAttribute] == nil {
		digest, _ := stringOf(raw, digestAttribute)
		return Item{Path: path, Digest: digest}
	}
	return Item{Path: id, Lock: new(decode(raw))}
}
