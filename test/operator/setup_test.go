package operator_test

import (
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"

	"github.com/statelock/statelock/internal/testbed"
	"github.com/statelock/statelock/internal/testbed/clients"
	"github.com/statelock/statelock/internal/testbed/faultproxy"
	"github.com/statelock/statelock/internal/testbed/tools"
)

type setupResult struct {
	Mode         string   `json:"mode"`
	Bucket       string   `json:"bucket"`
	BucketStatus string   `json:"bucket_status"`
	Versioning   string   `json:"versioning"`
	Table        string   `json:"table"`
	TableStatus  string   `json:"table_status"`
	WaitedFor    []string `json:"waited_for"`
	Warnings     []string `json:"warnings"`
	Leftovers    []string `json:"leftovers"`
}

var (
	tableThrottled = faultproxy.Answer(faultproxy.Error(http.StatusBadRequest, "ThrottlingException"))
	tableNotFound  = faultproxy.Answer(faultproxy.Error(http.StatusBadRequest, "ResourceNotFoundException"))
	setsVersioning = faultproxy.All(faultproxy.Writes, hasQuery("versioning"))
)

func (b *sandbox) setup() setupResult {
	b.Helper()
	return testbed.DecodeJSON[setupResult](b, b.RunCommand(0, "setup", key, "--json").Stdout)
}

// createsBucket matches CreateBucket.
func (b *sandbox) createsBucket(r faultproxy.Request) bool {
	return r.Method == http.MethodPut && strings.Trim(r.Path, "/") == b.Bucket && !r.Query.Has("versioning")
}

// changesBucket matches every request that could change the bucket or its settings.
func changesBucket(r faultproxy.Request) bool {
	return r.Method != http.MethodGet && r.Method != http.MethodHead && !strings.Contains(r.Path, "lockctl-scratch-")
}

func TestSetupMakesADirectoryReadyForTerraformAndIsSafeToRepeat(t *testing.T) {
	t.Parallel()
	for _, mode := range testbed.Sample(t, clients.Modes...) {
		t.Run(string(mode), func(t *testing.T) {
			t.Parallel()
			b := emptySandbox(t, testbed.Shared(t), mode)
			c := b.client(tools.Terraform, nil)
			testbed.WantText(b, clients.WantExit(b, 0, clients.Run(b, c.Lockctl(b, "setup"))).Stdout, b.Bucket+" (created, versioning enabled)", "work in mode")
			b.wantEmpty()
			c.Init(b)
			c.Apply(b, "one")

			before := b.contents()
			r := b.setup()
			if r.Bucket != b.Bucket || r.BucketStatus != "existed" || r.Versioning != "enabled" || b.versioning() != "Enabled" ||
				(r.TableStatus == "existed") == (mode == clients.Lockfile) || len(r.Warnings)+len(r.WaitedFor)+len(r.Leftovers) > 0 {
				t.Errorf("got %+v", r)
			}
			if after := b.contents(); !slices.Equal(before, after) {
				t.Errorf("there was %q, and now there is %q", before, after)
			}
		})
	}
}

func TestSetupAdoptsTheTableThatAFailedRequestCreated(t *testing.T) {
	t.Parallel()
	b := emptySandbox(t, testbed.Shared(t), clients.Dual)
	proxy, create := b.ProxyTable(), faultproxy.Operation("CreateTable")
	for _, do := range []faultproxy.Action{tableThrottled, faultproxy.ForwardThenAnswer(serverError), tableThrottled} {
		proxy.Add(faultproxy.Rule{Match: create, Do: do})
	}
	if r := b.setup(); r.TableStatus != "adopted" || !slices.Equal(r.WaitedFor, []string{"throttled", "server_error"}) {
		t.Errorf("got %+v", r)
	}
	log := proxy.Log()
	// The fourth gets dynalite's own ResourceInUseException.
	inUse := slices.IndexFunc(log, func(e faultproxy.Entry) bool { return create(e.Request) && e.UpstreamStatus == http.StatusBadRequest })
	if len(proxy.Log(create)) != 4 || inUse < 0 || log[inUse+1].Operation != "DescribeTable" {
		t.Errorf("the table was not described after the fourth CreateTable: %v", log)
	}
	b.wantEmpty()
}

func TestSetupRefusesATableWithAnotherSchema(t *testing.T) {
	t.Parallel()
	for name, keys := range wrongSchemas {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			b := emptySandbox(t, testbed.Shared(t), clients.Dual)
			b.useTableKeyed(keys)
			bucket, table := b.ProxyS3(), b.ProxyTable()
			testbed.WantText(b, b.RunCommand(1, "setup", key).Stderr, "another schema", "LockID (S)")
			if made := bucket.Log(changesBucket); len(made) > 0 {
				t.Errorf("it went on to %v", made)
			}

			// Now it learns of the table only from ResourceInUseException.
			table.Add(faultproxy.Rule{Match: faultproxy.Operation("DescribeTable"), Do: tableNotFound})
			testbed.WantText(b, b.RunCommand(1, "setup", key).Stderr, "another schema")
			if changes := table.Log(faultproxy.Not(faultproxy.Operation("DescribeTable", "CreateTable"))); len(changes) > 0 {
				t.Errorf("it went on to %v", changes)
			}
		})
	}
}

func TestSetupNeverChangesABucketThatExists(t *testing.T) {
	t.Parallel()
	noBucket := faultproxy.Answer(faultproxy.Error(http.StatusNotFound, "NoSuchBucket"))
	for name, c := range map[string]struct {
		versioning types.BucketVersioningStatus
		rules      []faultproxy.Rule
		reported   string
		creates    int
	}{
		"unversioned":         {reported: "off"},
		"suspended":           {versioning: "Suspended", reported: "suspended"},
		"not to be listed":    {rules: []faultproxy.Rule{always(hasQuery("list-type"), denied)}, reported: "off"},
		"not to be asked":     {rules: []faultproxy.Rule{always(hasQuery("list-type"), denied), always(hasQuery("versioning"), denied)}, reported: "not_checked"},
		"unwell":              {rules: []faultproxy.Rule{{Times: 3, Do: faultproxy.Answer(serverError)}}, reported: "off"},
		"created just before": {rules: []faultproxy.Rule{{Do: noBucket}}, reported: "off", creates: 1},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			b := emptySandbox(t, testbed.Shared(t), clients.Lockfile)
			b.Bucket = b.Servers.Bucket(t)
			if c.versioning != "" {
				_, err := b.Servers.S3.S3Client(b).PutBucketVersioning(t.Context(), &s3.PutBucketVersioningInput{
					Bucket: &b.Bucket, VersioningConfiguration: &types.VersioningConfiguration{Status: c.versioning},
				})
				testbed.Must(b, err)
			}
			proxy := b.ProxyS3()
			for _, rule := range c.rules {
				proxy.Add(rule)
			}
			r := b.setup()
			if r.BucketStatus != "existed" || r.Versioning != c.reported || b.versioning() != string(c.versioning) {
				t.Errorf("got %+v, and versioning is %q", r, b.versioning())
			}
			if c.reported != "not_checked" {
				testbed.WantText(b, strings.Join(r.Warnings, "\n"), "put-bucket-versioning")
			}
			if changes := proxy.Log(changesBucket); len(changes) != c.creates {
				t.Errorf("it sent %v", changes)
			}
			b.wantEmpty()
		})
	}
}

func TestSetupCreatesAMissingBucketThatTheStoreListsAsEmpty(t *testing.T) {
	t.Parallel()
	b := emptySandbox(t, testbed.Shared(t), clients.Table)
	empty := faultproxy.Reply{Status: http.StatusOK, Body: "<ListBucketResult><Name>" + b.Bucket + "</Name><IsTruncated>false</IsTruncated></ListBucketResult>"}
	listed := b.ProxyS3().Add(faultproxy.Rule{Match: hasQuery("list-type"), Do: faultproxy.Answer(empty)})
	if r := b.setup(); r.BucketStatus != "created" || b.versioning() != "Enabled" || listed.Fired() != 1 {
		t.Errorf("got %+v", r)
	}
}

func TestSetupVersionsTheBucketThatAFailedRequestCreated(t *testing.T) {
	t.Parallel()
	b := emptySandbox(t, testbed.Shared(t), clients.Lockfile)
	proxy := b.ProxyS3()
	lost := proxy.Add(faultproxy.Rule{Match: b.createsBucket, Do: faultproxy.ForwardThenCut()})
	proxy.Add(faultproxy.Rule{Match: setsVersioning, Do: faultproxy.Answer(faultproxy.Error(http.StatusNotFound, "NoSuchBucket"))})
	if r := b.setup(); r.BucketStatus != "created" || b.versioning() != "Enabled" || lost.Fired() != 1 {
		t.Errorf("got %+v, and versioning is %q", r, b.versioning())
	}
}

func TestSetupSurvivesALostReplyToVersioning(t *testing.T) {
	t.Parallel()
	b := emptySandbox(t, testbed.Shared(t), clients.Lockfile)
	lost := b.ProxyS3().Add(faultproxy.Rule{Match: setsVersioning, Do: faultproxy.ForwardThenCut()})
	if r := b.setup(); r.Versioning != "enabled" || len(r.Warnings) != 0 || b.versioning() != "Enabled" || lost.Fired() != 1 {
		t.Errorf("got %+v, and versioning is %q", r, b.versioning())
	}
}

func TestSetupSurvivesAWriteThatLandsJustAheadOfItsRetry(t *testing.T) {
	testbed.OnlyLong(t)
	t.Parallel()
	for _, write := range []string{"CreateBucket", "PutBucketVersioning", "CreateTable"} {
		t.Run(write, func(t *testing.T) {
			t.Parallel()
			b := emptySandbox(t, testbed.Shared(t), clients.Dual)
			var retried *faultproxy.Fault
			tableStatus := "created"
			switch write {
			case "CreateBucket":
				retried = b.ProxyS3().LandAheadOfRetry(t, b.createsBucket)
			case "PutBucketVersioning":
				retried = b.ProxyS3().LandAheadOfRetry(t, setsVersioning)
			case "CreateTable":
				retried, tableStatus = b.ProxyTable().LandAheadOfRetry(t, faultproxy.Operation(write)), "adopted"
			}
			r := b.setup()
			if r.BucketStatus != "created" || r.TableStatus != tableStatus || len(r.Warnings) != 0 || b.versioning() != "Enabled" || retried.Fired() != 1 {
				t.Errorf("got %+v, and versioning is %q", r, b.versioning())
			}
			b.wantEmpty()
		})
	}
}

func TestSetupWaitsUntilANewTableLocks(t *testing.T) {
	testbed.OnlyLong(t)
	t.Parallel()
	servers := testbed.Shared(t)
	servers.DynamoDB = testbed.NewDynalite(t, testbed.DynaliteOptions{Creating: 3 * time.Second})
	b := emptySandbox(t, servers, clients.Dual)
	proxy := b.ProxyTable()
	proxy.Add(faultproxy.Rule{Match: faultproxy.Operation("DescribeTable"), Skip: 2, Do: tableNotFound})
	proxy.Add(faultproxy.Rule{Match: faultproxy.Operation("PutItem"), Do: tableNotFound})
	proxy.Add(faultproxy.Rule{Match: faultproxy.Operation("PutItem"), Do: tableDenied})
	r := b.setup()
	if r.TableStatus != "created" || !slices.Equal(r.WaitedFor, []string{"table_creating", "table_not_found", "access_denied"}) {
		t.Errorf("got %+v", r)
	}
	locked := slices.IndexFunc(proxy.Log(), func(e faultproxy.Entry) bool { return e.Operation == "PutItem" && e.Status == http.StatusOK })
	if locked < 0 {
		t.Errorf("it returned without a real lock: %v", proxy.Log())
	}
	b.wantEmpty()
}

func TestSetupWaitsForATableThatSomeoneElseIsCreating(t *testing.T) {
	t.Parallel()
	b := newSandbox(t, clients.Table)
	proxy := b.ProxyTable()
	proxy.Add(faultproxy.Rule{Match: faultproxy.Operation("DescribeTable"), Do: described(`"TableStatus":"CREATING"`)})
	proxy.Add(faultproxy.Rule{Match: faultproxy.Operation("PutItem"), Do: tableNotFound})
	if r := b.setup(); r.TableStatus != "existed" || !slices.Equal(r.WaitedFor, []string{"table_not_found"}) {
		t.Errorf("got %+v", r)
	}
}

func TestSetupReplacesATableThatIsBeingDeleted(t *testing.T) {
	testbed.OnlyLong(t)
	t.Parallel()
	servers := testbed.Shared(t)
	servers.DynamoDB = testbed.NewDynalite(t, testbed.DynaliteOptions{Deleting: 2 * time.Second})
	b := emptySandbox(t, servers, clients.Table)
	b.setup()
	_, err := servers.DynamoDB.DynamoDBClient(t).DeleteTable(t.Context(), &dynamodb.DeleteTableInput{TableName: &b.Table})
	testbed.Must(b, err)
	if r := b.setup(); r.TableStatus != "created" {
		t.Errorf("got %+v", r)
	}
}

func TestSetupSaysWhatItSawWhenItTimesOut(t *testing.T) {
	t.Parallel()
	for saw, rule := range map[string]faultproxy.Rule{
		"table CREATING":  {Match: faultproxy.Operation("DescribeTable"), Skip: 1, Do: described(`"TableStatus":"CREATING"`)},
		"table not found": {Match: faultproxy.Operation("DescribeTable"), Do: tableNotFound},
		"access denied":   {Match: faultproxy.Operation("PutItem"), Do: tableDenied},
		"throttled":       {Match: faultproxy.Operation("CreateTable"), Do: tableThrottled},
	} {
		t.Run(saw, func(t *testing.T) {
			t.Parallel()
			b := emptySandbox(t, testbed.Shared(t), clients.Table)
			b.Bucket, rule.Times = b.Servers.Bucket(t, testbed.Versioned), faultproxy.Always
			b.ProxyTable().Add(rule)
			r := b.RunCommand(1, "setup", key, "--wait", "4s")
			_, last, _ := strings.Cut(r.Stderr, "timed out after 4s")
			testbed.WantText(b, last, saw, "--wait")
		})
	}
}

func TestSetupDoesNotWaitForWhatWillNotPass(t *testing.T) {
	t.Parallel()
	for cause, spoil := range map[string]func(*sandbox){
		"dynamodb:PutItem": func(b *sandbox) { b.ProxyTable().Add(always(faultproxy.Operation("PutItem"), tableDenied)) },
		"dynamodb:CreateTable": func(b *sandbox) {
			b.Table += "-new"
			b.ProxyTable().Add(always(faultproxy.Operation("CreateTable"), tableDenied))
		},
		"s3:CreateBucket": func(b *sandbox) {
			b.Bucket += "-new"
			b.ProxyS3().Add(always(b.createsBucket, denied))
		},
		"taken by another account": func(b *sandbox) {
			b.Bucket += "-new"
			b.ProxyS3().Add(always(b.createsBucket, faultproxy.Answer(faultproxy.Error(http.StatusConflict, "BucketAlreadyExists"))))
		},
		"cannot reach": func(b *sandbox) { b.Route.S3 = b.Route.S3.Via(testbed.ClosedEndpoint()) },
	} {
		t.Run(cause, func(t *testing.T) {
			t.Parallel()
			b := newSandbox(t, clients.Dual)
			spoil(b)
			r := b.RunCommand(1, "setup", key)
			if testbed.WantText(b, r.Stderr, cause); strings.Contains(r.Stderr, "waiting") {
				t.Errorf("it waited: %s", r.Stderr)
			}
		})
	}
}
