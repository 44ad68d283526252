package testbed

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	dynamodbtypes "github.com/aws/aws-sdk-go-v2/service/dynamodb/types"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	s3types "github.com/aws/aws-sdk-go-v2/service/s3/types"
)

// Config returns an SDK configuration for the server, with a connection pool of
// its own that closes when the test ends. It reads nothing from the
// environment. Retries are the SDK's default; checksums are sent where required.
func (s *Server) Config(t testing.TB) aws.Config {
	// Idle connections go before dynalite's 5 s are up, or it could close one under a request.
	transport := &http.Transport{MaxIdleConnsPerHost: 256, IdleConnTimeout: 2 * time.Second}
	t.Cleanup(transport.CloseIdleConnections)
	return s.config(transport)
}

// S3Client returns a path-style client made from a new Config.
func (s *Server) S3Client(t testing.TB, options ...func(*s3.Options)) *s3.Client {
	return s3.NewFromConfig(s.Config(t), append([]func(*s3.Options){pathStyle}, options...)...)
}

// DynamoDBClient returns a client made from a new Config.
func (s *Server) DynamoDBClient(t testing.TB, options ...func(*dynamodb.Options)) *dynamodb.Client {
	return dynamodb.NewFromConfig(s.Config(t), options...)
}

// pathStyle puts the bucket in the path, except on AWS.
func pathStyle(o *s3.Options) { o.UsePathStyle = o.BaseEndpoint != nil }

func (s *Server) config(transport *http.Transport) aws.Config {
	transport.TLSClientConfig = &tls.Config{RootCAs: s.roots}
	transport.DisableCompression = true
	endpoint := aws.String(s.Endpoint)
	if s.OnAWS() {
		endpoint = nil
		proxyFor := s.account.proxies.ProxyFunc()
		transport.Proxy = func(r *http.Request) (*url.URL, error) { return proxyFor(r.URL) }
	}
	return aws.Config{
		Region:       s.Region(),
		BaseEndpoint: endpoint,
		Credentials:  credentials.StaticCredentialsProvider{Value: s.Credentials()},
		HTTPClient: &http.Client{
			Transport:     transport,
			CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		},
		RequestChecksumCalculation: aws.RequestChecksumCalculationWhenRequired,
		ResponseChecksumValidation: aws.ResponseChecksumValidationWhenRequired,
	}
}

// probeConfig tries each request once, and leaves no connection open.
func (s *Server) probeConfig() aws.Config {
	config := s.config(&http.Transport{DisableKeepAlives: true})
	config.RetryMaxAttempts = 1
	return config
}

func (s *Server) listsBuckets(ctx context.Context) error {
	_, err := s3.NewFromConfig(s.probeConfig(), pathStyle).ListBuckets(ctx, &s3.ListBucketsInput{})
	return err
}

func freshName(kind string) string { return kind + "-" + strings.ToLower(rand.Text()[:12]) }

// A BucketOption is a feature of a new bucket.
type BucketOption int

const (
	// Versioned turns versioning on.
	Versioned BucketOption = iota + 1
	// ObjectLock turns versioning and Object Lock on, with a default retention of one day in governance mode.
	ObjectLock
)

// Bucket makes a fresh bucket, and returns its name.
func (s *Server) Bucket(t testing.TB, options ...BucketOption) string {
	t.Helper()
	name := freshName("bucket")
	if err := s.CreateBucket(t.Context(), name, options...); err != nil {
		t.Fatal(err)
	}
	return name
}

// CreateBucket makes the named bucket.
func (s *Server) CreateBucket(ctx context.Context, name string, options ...BucketOption) error {
	client := s3.NewFromConfig(s.probeConfig(), pathStyle)
	input := &s3.CreateBucketInput{Bucket: &name}
	var versioned bool
	for _, option := range options {
		switch option {
		case Versioned:
			versioned = true
		case ObjectLock:
			input.ObjectLockEnabledForBucket = aws.Bool(true)
		}
	}
	_, err := client.CreateBucket(ctx, input)
	if err == nil && versioned {
		_, err = client.PutBucketVersioning(ctx, &s3.PutBucketVersioningInput{
			Bucket:                  &name,
			VersioningConfiguration: &s3types.VersioningConfiguration{Status: s3types.BucketVersioningStatusEnabled},
		})
	}
	if err == nil && input.ObjectLockEnabledForBucket != nil {
		_, err = client.PutObjectLockConfiguration(ctx, &s3.PutObjectLockConfigurationInput{
			Bucket: &name,
			ObjectLockConfiguration: &s3types.ObjectLockConfiguration{
				ObjectLockEnabled: s3types.ObjectLockEnabledEnabled,
				Rule: &s3types.ObjectLockRule{DefaultRetention: &s3types.DefaultRetention{
					Mode: s3types.ObjectLockRetentionModeGovernance, Days: aws.Int32(1),
				}},
			},
		})
	}
	if err != nil {
		return fmt.Errorf("making bucket %s at %s: %w", name, s.Endpoint, err)
	}
	return nil
}

// Table makes a fresh lock table, and returns its name once it is ACTIVE.
func (s *Server) Table(t testing.TB) string {
	t.Helper()
	name := freshName("table")
	if err := s.CreateTable(t.Context(), name); err != nil {
		t.Fatal(err)
	}
	return name
}

// CreateTable makes the named lock table, and waits until it is ACTIVE.
func (s *Server) CreateTable(ctx context.Context, name string) error {
	client := dynamodb.NewFromConfig(s.probeConfig())
	key := aws.String("LockID")
	_, err := client.CreateTable(ctx, &dynamodb.CreateTableInput{
		TableName:            &name,
		BillingMode:          dynamodbtypes.BillingModePayPerRequest,
		KeySchema:            []dynamodbtypes.KeySchemaElement{{AttributeName: key, KeyType: dynamodbtypes.KeyTypeHash}},
		AttributeDefinitions: []dynamodbtypes.AttributeDefinition{{AttributeName: key, AttributeType: dynamodbtypes.ScalarAttributeTypeS}},
	})
	if err == nil {
		err = dynamodb.NewTableExistsWaiter(client, func(o *dynamodb.TableExistsWaiterOptions) {
			o.MinDelay, o.MaxDelay = 5*time.Millisecond, 100*time.Millisecond
		}).Wait(ctx, &dynamodb.DescribeTableInput{TableName: &name}, patience)
	}
	if err != nil {
		return fmt.Errorf("making table %s at %s: %w", name, s.Endpoint, err)
	}
	return nil
}

// Credentials returns the server's keys.
func (s *Server) Credentials() aws.Credentials {
	keys := aws.Credentials{AccessKeyID: s.AccessKey, SecretAccessKey: s.SecretKey}
	if s.OnAWS() {
		keys.SessionToken = s.account.sessionToken
	}
	return keys
}
