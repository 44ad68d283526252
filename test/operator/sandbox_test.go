// Package operator_test runs lockctl doctor and setup against real servers, and
// holds the pages on stores and permissions to what they say.
package operator_test

import (
	"crypto/rand"
	"encoding/json"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"
	"github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/statelock/statelock/internal/testbed"
	"github.com/statelock/statelock/internal/testbed/clients"
	"github.com/statelock/statelock/internal/testbed/faultproxy"
	"github.com/statelock/statelock/internal/testbed/tools"
)

func TestMain(m *testing.M) { os.Exit(testbed.Main(m)) }

const key = "app/terraform.tfstate"

var (
	denied      = faultproxy.Answer(faultproxy.Error(http.StatusForbidden, "AccessDenied"))
	tableDenied = faultproxy.Answer(faultproxy.Error(http.StatusBadRequest, "AccessDeniedException"))
	serverError = faultproxy.Error(http.StatusInternalServerError, "InternalError")
)

// A sandbox adds this suite's helpers to the shared one.
type sandbox struct {
	T *testing.T
	clients.Sandbox
}

// emptySandbox has names for a bucket and a table that do not exist.
func emptySandbox(t *testing.T, servers *testbed.Servers, mode clients.Mode) *sandbox {
	name := strings.ToLower(rand.Text()[:12])
	return &sandbox{t, clients.SandboxOn(t, clients.Backend{Servers: servers, Bucket: "bucket-" + name, Table: "table-" + name, Mode: mode})}
}

func newSandbox(t *testing.T, mode clients.Mode) *sandbox {
	return &sandbox{t, clients.NewSandbox(t, mode, testbed.Versioned)}
}

func inEveryMode(t *testing.T, test func(*sandbox)) {
	t.Parallel()
	clients.InModes(t, clients.Modes, func(t *testing.T, mode clients.Mode) { test(newSandbox(t, mode)) })
}

func always(match faultproxy.Matcher, do faultproxy.Action) faultproxy.Rule {
	return faultproxy.Rule{Match: match, Times: faultproxy.Always, Do: do}
}

func hasQuery(name string) faultproxy.Matcher {
	return func(r faultproxy.Request) bool { return r.Query.Has(name) }
}

func (b *sandbox) client(program tools.Program, arguments map[string]string) *clients.Client {
	return clients.New(b, program, clients.Backend{Servers: &b.Route, Bucket: b.Bucket, Key: key, Table: b.Table, Mode: b.Mode, Arguments: arguments})
}

// contents names every object, version, delete marker and item there is.
func (b *sandbox) contents() (all []string) {
	b.Helper()
	client := b.Servers.S3.S3Client(b)
	objects, err := client.ListObjectsV2(b.Context(), &s3.ListObjectsV2Input{Bucket: &b.Bucket})
	testbed.Must(b, err)
	for _, o := range objects.Contents {
		all = append(all, "object "+*o.Key+" "+aws.ToString(o.ETag))
	}
	if b.versioning() != "" {
		versions, err := client.ListObjectVersions(b.Context(), &s3.ListObjectVersionsInput{Bucket: &b.Bucket})
		testbed.Must(b, err)
		for _, v := range versions.Versions {
			all = append(all, "version "+*v.Key+" "+*v.VersionId)
		}
		for _, m := range versions.DeleteMarkers {
			all = append(all, "marker "+*m.Key+" "+*m.VersionId)
		}
	}
	if b.Mode != clients.Lockfile {
		items, err := b.Servers.DynamoDB.DynamoDBClient(b).Scan(b.Context(), &dynamodb.ScanInput{TableName: &b.Table})
		testbed.Must(b, err)
		for _, item := range items.Items {
			encoded, err := json.Marshal(item)
			testbed.Must(b, err)
			all = append(all, "item "+string(encoded))
		}
	}
	slices.Sort(all)
	return all
}

func (b *sandbox) wantEmpty() {
	b.Helper()
	if left := b.contents(); len(left) > 0 {
		b.Errorf("left behind: %q", left)
	}
}

func (b *sandbox) versioning() string {
	b.Helper()
	out, err := b.Servers.S3.S3Client(b).GetBucketVersioning(b.Context(), &s3.GetBucketVersioningInput{Bucket: &b.Bucket})
	testbed.Must(b, err)
	return string(out.Status)
}

// wrongSchemas are keys, as NAME:TYPE, that a lock table does not have.
var wrongSchemas = map[string][]string{"another name": {"id:S"}, "a number": {"LockID:N"}, "a sort key": {"LockID:S", "At:S"}}

// useTableKeyed gives the sandbox a fresh table with these keys.
func (b *sandbox) useTableKeyed(keys []string) {
	b.Helper()
	b.Table += "-other"
	in := &dynamodb.CreateTableInput{TableName: &b.Table, BillingMode: types.BillingModePayPerRequest}
	for i, k := range keys {
		name, kind, _ := strings.Cut(k, ":")
		in.KeySchema = append(in.KeySchema, types.KeySchemaElement{AttributeName: &name, KeyType: []types.KeyType{types.KeyTypeHash, types.KeyTypeRange}[i]})
		in.AttributeDefinitions = append(in.AttributeDefinitions, types.AttributeDefinition{AttributeName: &name, AttributeType: types.ScalarAttributeType(kind)})
	}
	client := b.Servers.DynamoDB.DynamoDBClient(b)
	_, err := client.CreateTable(b.Context(), in)
	testbed.Must(b, err)
	for status := types.TableStatusCreating; status != types.TableStatusActive; {
		out, err := client.DescribeTable(b.Context(), &dynamodb.DescribeTableInput{TableName: &b.Table})
		testbed.Must(b, err)
		status = out.Table.TableStatus
	}
}

// tableAnswer is a successful answer of DynamoDB's.
func tableAnswer(body string) faultproxy.Action {
	return faultproxy.Answer(faultproxy.Reply{Status: http.StatusOK, Body: body, Header: http.Header{
		"Content-Type": {"application/x-amz-json-1.0"}, "X-Amzn-Requestid": {"1"},
	}})
}

// described answers DescribeTable for a lock table with these further fields.
func described(fields string) faultproxy.Action {
	return tableAnswer(`{"Table":{"KeySchema":[{"AttributeName":"LockID","KeyType":"HASH"}],` +
		`"AttributeDefinitions":[{"AttributeName":"LockID","AttributeType":"S"}],` + fields + `}}`)
}

// section returns what a page of the docs has under a heading.
func section(t *testing.T, page, heading string) string {
	t.Helper()
	root, err := tools.Root()
	if err != nil {
		t.Fatal(err)
	}
	content, err := os.ReadFile(filepath.Join(root, "docs", page))
	if err != nil {
		t.Fatal(err)
	}
	_, rest, found := strings.Cut(strings.ReplaceAll(string(content), "\r", ""), "# "+heading+"\n")
	if !found {
		t.Fatalf("%s has no heading %q", page, heading)
	}
	body, _, _ := strings.Cut(rest, "\n## ")
	return body
}

func jsonBlock(section string) string {
	_, rest, _ := strings.Cut(section, "```json\n")
	block, _, _ := strings.Cut(rest, "```")
	return block
}

// tableRows returns the cells of a section's table, header first, without their markup.
func tableRows(section string) (rows [][]string) {
	for line := range strings.Lines(strings.NewReplacer("`", "", "**", "").Replace(section)) {
		if strings.HasPrefix(line, "| ") {
			rows = append(rows, strings.Split(strings.Trim(line, "| \n"), " | "))
		}
	}
	return rows
}
