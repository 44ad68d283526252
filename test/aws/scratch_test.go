package aws_test

import (
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"
	"github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/statelock/statelock/internal/testbed"
	"github.com/statelock/statelock/internal/testbed/clients"
)

// A prefix starts every key that a test uses. It ends in "/".
type prefix string

// fresh returns a prefix under p that no other test has.
func (p prefix) fresh() prefix { return p + prefix(strings.ToLower(rand.Text()[:12])) + "/" }

// sandbox returns the account's bucket and table, and a fresh key under p.
func (p prefix) sandbox(t *testing.T, mode clients.Mode) (_ *clients.Sandbox, key string) {
	own := string(p.fresh())
	b := clients.SandboxOn(t, clients.Backend{
		Servers: account, Bucket: *bucket, Table: *table, Mode: mode,
		Arguments: map[string]string{"workspace_key_prefix": fmt.Sprintf("%q", own+"env")},
	})
	return &b, own + "app.tfstate"
}

// newScratch returns this run's prefix, and empties it when the test ends.
func newScratch(t *testing.T) prefix {
	scratch := prefix("statelock-test/").fresh()
	b, _ := scratch.sandbox(t, clients.Dual)
	versioning, err := b.S3().GetBucketVersioning(t.Context(), &s3.GetBucketVersioningInput{Bucket: bucket})
	testbed.Must(t, err)
	if versioning.Status != "Enabled" {
		t.Fatalf("bucket %s needs versioning, for the test of history", *bucket)
	}
	contents(t.Context(), b, scratch) // Write nothing unless the clean-up may find it.
	t.Logf("Working under %s", b.URL(string(scratch)))

	// The first Ctrl-C ends the clients. The tests then fail or finish, and the clean-up follows.
	interrupted, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	context.AfterFunc(interrupted, stop)
	t.Cleanup(func() {
		defer stop()
		for _, left := range contents(context.Background(), b, scratch) {
			if err := left.remove(context.Background(), b); err != nil {
				t.Errorf("%s is left: %v", left.key, err)
			}
		}
	})
	return scratch
}

// A stored is a version or a delete marker in the bucket or, with no version, an item in the table.
type stored struct{ key, version string }

// contents lists all that the bucket and the table have under a prefix.
func contents(ctx context.Context, b *clients.Sandbox, under prefix) (all []stored) {
	b.Helper()
	versions := s3.NewListObjectVersionsPaginator(b.S3(), &s3.ListObjectVersionsInput{Bucket: &b.Bucket, Prefix: new(string(under))})
	var markers []stored // They come last, since a version whose marker is gone is a lock again.
	for versions.HasMorePages() {
		page, err := versions.NextPage(ctx)
		testbed.Must(b, err)
		for _, v := range page.Versions {
			all = append(all, stored{*v.Key, *v.VersionId})
		}
		for _, m := range page.DeleteMarkers {
			markers = append(markers, stored{*m.Key, *m.VersionId})
		}
	}
	items := dynamodb.NewScanPaginator(b.DynamoDB(), &dynamodb.ScanInput{
		TableName: &b.Table, ConsistentRead: new(true), FilterExpression: new("begins_with(LockID, :prefix)"),
		ExpressionAttributeValues: map[string]types.AttributeValue{":prefix": &types.AttributeValueMemberS{Value: b.Bucket + "/" + string(under)}},
	})
	for items.HasMorePages() {
		page, err := items.NextPage(ctx)
		testbed.Must(b, err)
		for _, item := range page.Items {
			all = append(all, stored{key: item["LockID"].(*types.AttributeValueMemberS).Value})
		}
	}
	return append(all, markers...)
}

func (s stored) remove(ctx context.Context, b *clients.Sandbox) (err error) {
	if s.version != "" {
		_, err = b.S3().DeleteObject(ctx, &s3.DeleteObjectInput{Bucket: &b.Bucket, Key: &s.key, VersionId: &s.version})
		return err
	}
	_, err = b.DynamoDB().DeleteItem(ctx, &dynamodb.DeleteItemInput{
		TableName: &b.Table, Key: map[string]types.AttributeValue{"LockID": &types.AttributeValueMemberS{Value: s.key}},
	})
	return err
}
