package fence_test

import (
	"net/http"
	"slices"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"golang.org/x/net/http/httpproxy"

	"github.com/statelock/statelock/internal/retry"
	"github.com/statelock/statelock/internal/run/fence"
	"github.com/statelock/statelock/internal/store/ddbstore"
	"github.com/statelock/statelock/internal/store/s3store"
	"github.com/statelock/statelock/internal/testbed"
)

// storesAt returns the addresses of a bucket and a table. Working them out sends no request.
func storesAt(t *testing.T, region, bucketName string, endpoint *string) fence.Stores {
	t.Helper()
	bucket, err := s3store.New(s3.New(s3.Options{Region: region, BaseEndpoint: endpoint}), s3store.Options{Bucket: bucketName})
	testbed.Must(t, err)
	table, err := ddbstore.New(dynamodb.New(dynamodb.Options{Region: region, BaseEndpoint: endpoint}), "locks", retry.Policy{})
	testbed.Must(t, err)
	ofBucket, err := bucket.Addresses(t.Context())
	testbed.Must(t, err)
	ofTable, err := table.Addresses(t.Context())
	testbed.Must(t, err)
	return slices.Concat(ofBucket, ofTable)
}

// The trial's dialer stands in for every host, so none of these is contacted.
func TestEveryNameOfTheBucketAndTheTableIsFenced(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		region, bucket string
		endpoint       *string
		fenced, free   []string
	}{
		{
			region: "us-east-1", bucket: "states",
			fenced: []string{
				"states.s3.us-east-1.amazonaws.com", "states.s3.amazonaws.com", "s3.us-east-1.amazonaws.com", "s3.amazonaws.com",
				"states.s3-fips.us-east-1.amazonaws.com", "s3-fips.us-east-1.amazonaws.com",
				"states.s3.dualstack.us-east-1.amazonaws.com", "s3.dualstack.us-east-1.amazonaws.com",
				"states.s3-fips.dualstack.us-east-1.amazonaws.com", "s3-fips.dualstack.us-east-1.amazonaws.com",
				"states.s3.eu-west-1.amazonaws.com", "states.s3-eu-west-1.amazonaws.com",
				"dynamodb.us-east-1.amazonaws.com", "dynamodb-fips.us-east-1.amazonaws.com",
				"dynamodb.us-east-1.api.aws", "dynamodb-fips.us-east-1.api.aws",
				"111122223333.ddb.us-east-1.amazonaws.com", "111122223333.ddb.us-east-1.api.aws",
			},
			free: []string{
				"assets.s3.us-east-1.amazonaws.com", "old-states.s3.us-east-1.amazonaws.com", "sts.us-east-1.amazonaws.com",
				"ec2.us-east-1.amazonaws.com", "dynamodb.eu-west-1.amazonaws.com",
			},
		},
		{region: "eu-west-1", bucket: "with.dots", fenced: []string{"s3.eu-west-1.amazonaws.com", "with.dots.s3.eu-west-1.amazonaws.com"}},
		{region: "us-gov-west-1", bucket: "states", fenced: []string{"s3-fips.us-gov-west-1.amazonaws.com", "dynamodb.us-gov-west-1.amazonaws.com"}},
		{
			region: "cn-north-1", bucket: "states",
			fenced: []string{"states.s3.cn-north-1.amazonaws.com.cn", "s3.cn-north-1.amazonaws.com.cn", "dynamodb.cn-north-1.amazonaws.com.cn"},
		},
		{
			region: "us-east-1", bucket: "states", endpoint: new("https://Store.test/prefix"),
			fenced: []string{"store.test", "states.store.test"}, free: []string{"states.s3.us-east-1.amazonaws.com"},
		},
		{region: "us-east-1", bucket: "states", endpoint: new("https://bücher.test"), fenced: []string{"xn--bcher-kva.test"}},
	} {
		tr := newTrial(t, storesAt(t, c.region, c.bucket, c.endpoint), httpproxy.Config{})
		tr.lock.lose()
		for _, host := range c.fenced {
			testbed.Equal(t, "the answer for "+host, tr.request(http.MethodConnect, host+":443").head()[0], "HTTP/1.1 "+lostStatus)
		}
		for _, host := range c.free {
			wantPassage(tr.tunnel(host + ":443"))
		}
	}
}

func TestAStoreThatClientsNeverProxyIsReported(t *testing.T) {
	t.Parallel()
	for host, want := range map[string]bool{"localhost:9000": true, "127.0.0.1:9000": true, "[::1]": true, "LOCALHOST:9000": false, "store.test": false} {
		got, found := fence.Stores{testStores[0], {Scheme: "http", Host: host}}.Unproxied()
		testbed.Equal(t, "that "+host+" is reported", found && got == host, want)
	}
}
