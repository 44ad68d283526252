package testbed_test

import (
	"crypto/md5"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	dynamodbtypes "github.com/aws/aws-sdk-go-v2/service/dynamodb/types"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	s3types "github.com/aws/aws-sdk-go-v2/service/s3/types"
	"github.com/aws/smithy-go"

	"github.com/statelock/statelock/internal/testbed"
)

const probeText = "probe"

func base64MD5(text string) *string {
	sum := md5.Sum([]byte(text))
	return aws.String(base64.StdEncoding.EncodeToString(sum[:]))
}

// probeInput creates the object "probe" if it is absent.
func probeInput(bucket string) *s3.PutObjectInput {
	return &s3.PutObjectInput{
		Bucket: &bucket, Key: aws.String("probe"), Body: strings.NewReader(probeText),
		ContentMD5: base64MD5(probeText), IfNoneMatch: aws.String("*"),
	}
}

func putProbe(t *testing.T, s *testbed.Server, input *s3.PutObjectInput) *s3.PutObjectOutput {
	t.Helper()
	output, err := s.S3Client(t).PutObject(t.Context(), input)
	if err != nil {
		t.Fatal(err)
	}
	return output
}

func requireProbe(t *testing.T, s *testbed.Server, bucket string) {
	t.Helper()
	output, err := s.S3Client(t).GetObject(t.Context(), &s3.GetObjectInput{Bucket: &bucket, Key: aws.String("probe")})
	if err != nil {
		t.Fatal(err)
	}
	defer output.Body.Close()
	if body, err := io.ReadAll(output.Body); err != nil || string(body) != probeText {
		t.Fatalf("read %q, %v; want %q", body, err, probeText)
	}
}

func serviceCode(err error) string {
	if apiErr, ok := errors.AsType[smithy.APIError](err); ok {
		return apiErr.ErrorCode()
	}
	return fmt.Sprint(err)
}

func requireRefused(t *testing.T, endpoint string) {
	t.Helper()
	conn, err := net.Dial("tcp", strings.TrimPrefix(endpoint, "http://"))
	if err == nil {
		conn.Close()
	}
	if !errors.Is(err, syscall.ECONNREFUSED) {
		t.Fatalf("dialling %s: %v; want a refusal", endpoint, err)
	}
}

func TestIsolateLeavesTheSDKNoWayToAWS(t *testing.T) {
	cfg, err := config.LoadDefaultConfig(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	if got := aws.ToString(cfg.BaseEndpoint); got != testbed.ClosedEndpoint() {
		t.Errorf("default endpoint is %q", got)
	}
	requireRefused(t, testbed.ClosedEndpoint())

	foreign := []string{"AWS_PROFILE", "TF_WORKSPACE", "https_proxy", "GITHUB_RUN_ID"}
	for _, name := range append(foreign, "CI") {
		t.Setenv(name, "set")
	}
	env := testbed.Env()
	for _, name := range foreign {
		if slices.Contains(env, name+"=set") {
			t.Errorf("children inherit %s", name)
		}
	}
	for _, want := range []string{"CI=set", "AWS_EC2_METADATA_DISABLED=true"} {
		if !slices.Contains(env, want) {
			t.Errorf("children lack %s", want)
		}
	}
}

func TestSharedUsesGivenEndpointsOrElseLoopback(t *testing.T) {
	servers := testbed.Shared(t)
	for variable, got := range map[string]string{
		testbed.S3EndpointVariable:       servers.S3.Endpoint,
		testbed.DynamoDBEndpointVariable: servers.DynamoDB.Endpoint,
	} {
		given := os.Getenv(variable)
		if (given != "" && got != given) || (given == "" && !strings.HasPrefix(got, "http://127.0.0.1:")) {
			t.Errorf("%s=%q, and the endpoint is %s", variable, given, got)
		}
	}
}

func TestStoresServeObjectsAndDifferOnASecondCreate(t *testing.T) {
	const refused, overwritten = "PreconditionFailed", "<nil>"
	for name, store := range map[string]struct {
		start func(testing.TB) *testbed.Server
		want  string
	}{
		"MinIO":         {func(t testing.TB) *testbed.Server { return testbed.Shared(t).S3 }, refused},
		"MinIO 2024.02": {func(t testing.TB) *testbed.Server { return testbed.NewMinIO(t, testbed.MinIOOptions{Unsafe: true}) }, overwritten},
		"SeaweedFS":     {testbed.NewSeaweedFS, refused},
		"Garage":        {testbed.NewGarage, overwritten},
		"gofakes3":      {testbed.NewFakeS3, refused},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			if name == "SeaweedFS" || name == "Garage" {
				testbed.OnlyLong(t)
			}
			s := store.start(t)
			bucket := s.Bucket(t)
			putProbe(t, s, probeInput(bucket))
			requireProbe(t, s, bucket)
			if _, err := s.S3Client(t).PutObject(t.Context(), probeInput(bucket)); serviceCode(err) != store.want {
				t.Errorf("second create: %v; want %s", err, store.want)
			}
		})
	}
}

func TestMinIORefusesAWrongRegion(t *testing.T) {
	s := testbed.Shared(t).S3
	client := s.S3Client(t, func(o *s3.Options) { o.Region = "eu-west-1" })
	if _, err := client.PutObject(t.Context(), probeInput(s.Bucket(t))); serviceCode(err) != "AuthorizationHeaderMalformed" {
		t.Errorf("got %v", err)
	}
}

func TestMinIOEncryptsWithKMS(t *testing.T) {
	s := testbed.Shared(t).S3
	input := probeInput(s.Bucket(t))
	input.ServerSideEncryption, input.SSEKMSKeyId = s3types.ServerSideEncryptionAwsKms, aws.String(testbed.KMSKeyID)
	if got := putProbe(t, s, input).ServerSideEncryption; got != s3types.ServerSideEncryptionAwsKms {
		t.Errorf("encryption is %q", got)
	}
}

func TestMinIOTakesCustomerKeysOverTLS(t *testing.T) {
	t.Parallel()
	s := testbed.NewMinIO(t, testbed.MinIOOptions{TLS: true})
	key := strings.Repeat("k", 32)
	input := probeInput(s.Bucket(t))
	input.SSECustomerAlgorithm = aws.String("AES256")
	input.SSECustomerKey, input.SSECustomerKeyMD5 = aws.String(base64.StdEncoding.EncodeToString([]byte(key))), base64MD5(key)
	if got := aws.ToString(putProbe(t, s, input).SSECustomerAlgorithm); got != "AES256" {
		t.Errorf("customer algorithm is %q", got)
	}
}

func TestBucketsKeepVersionsAndRetainThem(t *testing.T) {
	s := testbed.Shared(t).S3
	for option, wantRetained := range map[testbed.BucketOption]bool{testbed.Versioned: false, testbed.ObjectLock: true} {
		input := probeInput(s.Bucket(t, option))
		version := putProbe(t, s, input).VersionId
		if version == nil {
			t.Fatalf("option %d: no version ID", option)
		}
		_, err := s.S3Client(t).DeleteObject(t.Context(), &s3.DeleteObjectInput{Bucket: input.Bucket, Key: input.Key, VersionId: version})
		if retained := err != nil; retained != wantRetained {
			t.Errorf("option %d: deleting the version: %v", option, err)
		}
	}
}

func TestMinIOComesBackWithItsData(t *testing.T) {
	t.Parallel()
	s := testbed.NewMinIO(t, testbed.MinIOOptions{})
	bucket := s.Bucket(t)
	putProbe(t, s, probeInput(bucket))
	s.Stop()
	requireRefused(t, s.Endpoint)
	if err := s.Restart(); err != nil {
		t.Fatal(err)
	}
	requireProbe(t, s, bucket)
}

func TestUserMayDoOnlyWhatThePolicyAllows(t *testing.T) {
	s := testbed.Shared(t).S3
	bucket := s.Bucket(t)
	user := s.User(t, `{"Version": "2012-10-17", "Statement": [
		{"Effect": "Allow", "Action": ["s3:GetObject"], "Resource": ["arn:aws:s3:::`+bucket+`/*"]}]}`)
	if _, err := user.S3Client(t).PutObject(t.Context(), probeInput(bucket)); serviceCode(err) != "AccessDenied" {
		t.Errorf("writing: %v", err)
	}
	putProbe(t, s, probeInput(bucket))
	requireProbe(t, user, bucket)
}

func TestTableIsReadyAndEnforcesConditions(t *testing.T) {
	servers := testbed.Shared(t)
	client := servers.DynamoDB.DynamoDBClient(t)
	input := &dynamodb.PutItemInput{
		TableName:           aws.String(servers.Table(t)),
		Item:                map[string]dynamodbtypes.AttributeValue{"LockID": &dynamodbtypes.AttributeValueMemberS{Value: "probe"}},
		ConditionExpression: aws.String("attribute_not_exists(LockID)"),
	}
	if _, err := client.PutItem(t.Context(), input); err != nil {
		t.Fatal(err)
	}
	if _, err := client.PutItem(t.Context(), input); serviceCode(err) != "ConditionalCheckFailedException" {
		t.Errorf("second put: %v", err)
	}
}

// Tests kill and cancel clients at any moment, and share the server with other tests.
func TestDynaliteOutlivesARequestThatIsCutShort(t *testing.T) {
	t.Parallel()
	s := testbed.NewDynalite(t, testbed.DynaliteOptions{})
	conn, err := net.Dial("tcp", strings.TrimPrefix(s.Endpoint, "http://"))
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = conn.Close() }()
	if _, err := io.WriteString(conn, "POST / HTTP/1.1\r\nHost: dynalite\r\nContent-Length: 100\r\n\r\n{"); err != nil {
		t.Fatal(err)
	}
	if err := conn.(*net.TCPConn).CloseWrite(); err != nil {
		t.Fatal(err)
	}
	_, _ = io.Copy(io.Discard, conn) // Until the server has dropped the connection.
	if _, err := s.DynamoDBClient(t).ListTables(t.Context(), &dynamodb.ListTablesInput{}); err != nil {
		t.Fatal(err)
	}
}

func TestDynaliteKeepsATableInTransition(t *testing.T) {
	t.Parallel()
	s := testbed.NewDynalite(t, testbed.DynaliteOptions{Creating: 50 * time.Millisecond, Deleting: time.Hour})
	client, table := s.DynamoDBClient(t), s.Table(t)
	if _, err := client.DeleteTable(t.Context(), &dynamodb.DeleteTableInput{TableName: &table}); err != nil {
		t.Fatal(err)
	}
	output, err := client.DescribeTable(t.Context(), &dynamodb.DescribeTableInput{TableName: &table})
	if err != nil {
		t.Fatal(err)
	}
	if got := output.Table.TableStatus; got != dynamodbtypes.TableStatusDeleting {
		t.Errorf("table is %s", got)
	}
}
