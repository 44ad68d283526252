package tfdir

import (
	"encoding/base64"
	"fmt"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/zclconf/go-cty/cty"

	"github.com/statelock/statelock/internal/testbed"
	"github.com/statelock/statelock/internal/testbed/clients"
	"github.com/statelock/statelock/internal/testbed/tftest"
	"github.com/statelock/statelock/internal/testbed/tools"
	"github.com/statelock/statelock/internal/tf/backendargs"
	"github.com/statelock/statelock/internal/tf/eval"
)

func tableBackend(t *testing.T, arguments map[string]string) clients.Backend {
	t.Helper()
	servers := testbed.Shared(t)
	return clients.Backend{
		Servers: servers, Bucket: servers.Bucket(t), Key: "app.tfstate", Table: servers.Table(t), Mode: clients.Table, Arguments: arguments,
	}
}

func forEachClient(t *testing.T, test func(*testing.T, tools.Program)) {
	for _, program := range testbed.Sample(t, tools.Terraform, tools.OldTerraform, tools.OpenTofu) {
		t.Run(string(program), func(t *testing.T) {
			t.Parallel()
			test(t, program)
		})
	}
}

// wantState checks that the client has written the state that b names.
func wantState(t *testing.T, b Backend) *s3.HeadObjectOutput {
	t.Helper()
	key := b.Config.Key
	if b.Workspace != "default" {
		prefix := "env:"
		if b.Config.WorkspaceKeyPrefix != nil {
			prefix = *b.Config.WorkspaceKeyPrefix
		}
		key = path.Join(prefix, b.Workspace, key)
	}
	head, err := testbed.Shared(t).S3.S3Client(t).HeadObject(t.Context(), &s3.HeadObjectInput{Bucket: &b.Config.Bucket, Key: &key})
	if err != nil {
		t.Fatalf("the client wrote no %s: %v", key, err)
	}
	return head
}

func TestInitFillsInAPartialBlockAndEveryArgumentIsKnown(t *testing.T) {
	forEachClient(t, func(t *testing.T, program tools.Program) {
		declared := tableBackend(t, map[string]string{"key": "null", "dynamodb_table": "null"})
		c := clients.New(t, program, declared)
		c.WriteFile(t, "b.hcl", "key = \"from/file\"\nworkspace_key_prefix = \"spaces\"\n")
		c.Init(t, "-backend-config=b.hcl", "-backend-config=dynamodb_table="+declared.Table)
		c.MustRun(t, "workspace", "new", "dev")

		b := mustLoad(t, Options{Dir: c.Dir})
		wantState(t, b)
		if b.Workspace != "dev" || b.Config.DynamoDBTable != declared.Table || len(b.Warnings) > 0 {
			t.Errorf("got workspace %q, table %q, warnings %q", b.Workspace, b.Config.DynamoDBTable, b.Warnings)
		}
		recorded, err := readInitialised(dataDirectory(eval.NewEnv(nil), c.Dir))
		if err != nil || len(recorded.raw) < 25 {
			t.Fatal(recorded, err)
		}
		for name := range recorded.raw {
			set := backendargs.Settings{name: {Result: eval.Result{Value: cty.True}}}
			if program == tools.Terraform && set.Retired() != "" {
				t.Errorf("Terraform still knows %s", name)
			}
			if err := backendargs.CheckName(name, backendargs.FromBlock, eval.Place{}); err != nil {
				t.Error(err)
			}
		}
	})
}

func TestAValueOverriddenAtInitNeedsTheSameOptionAgain(t *testing.T) {
	forEachClient(t, func(t *testing.T, program tools.Program) {
		c := clients.New(t, program, tableBackend(t, map[string]string{"max_retries": "1"}))
		c.Init(t, "-backend-config=key=other", "-backend-config=max_retries=2")
		c.Apply(t, "x")
		_, err := Load(t.Context(), Options{Dir: c.Dir})
		tftest.WantProblem(t, err, "backend.tf:", `"other"`, "pass the same with --backend-config")

		b := mustLoad(t, Options{Dir: c.Dir, BackendConfig: []string{"key=other"}})
		wantState(t, b)
		if b.Config.MaxRetries != 2 || len(b.Warnings) > 0 {
			t.Errorf("got %d retries, warnings %q", b.Config.MaxRetries, b.Warnings)
		}
	})
}

func TestTheRecordSuppliesNoPartOfTheLockOnceTheBlockHasChanged(t *testing.T) {
	forEachClient(t, func(t *testing.T, program tools.Program) {
		arguments := map[string]string{"key": "null", "acl": `"private"`, "max_retries": "2"}
		if program != tools.OldTerraform {
			arguments["shared_config_files"] = `["z", "a"]`
		}
		if program == tools.OpenTofu {
			arguments["lock_tags"] = `{ b = 1, a = "2" }`
		}
		declared := tableBackend(t, arguments)
		c := clients.New(t, program, declared)
		c.Init(t, "-backend-config=key=k")

		if b := mustLoad(t, Options{Dir: c.Dir}); b.Config.Key != "k" || len(b.Warnings) > 0 {
			t.Errorf("the unchanged block gave key %q, warnings %q", b.Config.Key, b.Warnings)
		}

		delete(arguments, "acl")
		c.SetBackend(t, declared)
		_, err := Load(t.Context(), Options{Dir: c.Dir})
		tftest.WantProblem(t, err, "backend.tf:2", "changed since init and does not set key", "-reconfigure")
		wantWarning(t, mustLoad(t, Options{Dir: c.Dir, BackendConfig: []string{"key=k"}}), "still supplies acl")

		arguments["key"], arguments["dynamodb_table"] = `"k"`, "null"
		c.SetBackend(t, declared)
		_, err = Load(t.Context(), Options{Dir: c.Dir})
		tftest.WantProblem(t, err, "changed since init and does not set dynamodb_table")
	})
}

func TestOldTerraformsEndpointsAreTheOnesThatItReads(t *testing.T) {
	t.Parallel()
	declared := tableBackend(t, map[string]string{"dynamodb_endpoint": "null"})
	c := clients.New(t, tools.OldTerraform, declared)
	closed := testbed.ClosedEndpoint()
	c.Env = []string{"AWS_DYNAMODB_ENDPOINT=" + declared.Servers.DynamoDB.Endpoint, "AWS_ENDPOINT_URL_DYNAMODB=" + closed, "HTTPS_PROXY=" + closed}
	c.Init(t)
	c.Apply(t, "x")
	testbed.Equal(t, "the table's endpoint", mustLoad(t, Options{Dir: c.Dir, Environ: c.Environ()}).Config.Endpoints.DynamoDB, declared.Servers.DynamoDB.Endpoint)

	_, err := Load(t.Context(), Options{Dir: c.Dir, Environ: append(c.Environ(), "AWS_DYNAMODB_ENDPOINT=")})
	tftest.WantProblem(t, err, "ignores AWS_ENDPOINT_URL_DYNAMODB")
}

func TestEncryptionKeysCountOnlyWithEncrypt(t *testing.T) {
	forEachClient(t, func(t *testing.T, program tools.Program) {
		kms := `"` + testbed.KMSKeyID + `"`
		if program != tools.OldTerraform {
			kms = `"alias/` + testbed.KMSKeyID + `"`
		}
		customer := `"` + base64.StdEncoding.EncodeToString(make([]byte, 32)) + `"`
		for name, value := range map[string]string{"kms_key_id": kms, "sse_customer_key": customer} {
			c := clients.New(t, program, tableBackend(t, map[string]string{name: value}))
			c.Init(t)
			c.Apply(t, "x")
			b := mustLoad(t, Options{Dir: c.Dir})
			wantWarning(t, b, name+" is ignored")
			if head := wantState(t, b); head.ServerSideEncryption != "" || head.SSECustomerAlgorithm != nil {
				t.Errorf("the client applied %s without encrypt", name)
			}
		}
	})
}

func TestEachClientUsesTheFileThatWeSay(t *testing.T) {
	for program, client := range map[tools.Program]string{tools.Terraform: eval.Terraform, tools.OpenTofu: eval.OpenTofu} {
		t.Run(client, func(t *testing.T) {
			t.Parallel()
			declared := tableBackend(t, nil)
			c := clients.New(t, program, declared)
			src, err := eval.ReadText(filepath.Join(c.Dir, "backend.tf"))
			if err != nil {
				t.Fatal(err)
			}
			for _, name := range []string{"a_override.tf", "b_override.tf", "b_override.tofu", ".c_override.tf"} {
				c.WriteFile(t, name, strings.Replace(string(src), declared.Key, name, 1))
			}
			before := mustLoad(t, Options{Dir: c.Dir, Client: client})
			c.Init(t)
			c.Apply(t, "x")
			wantState(t, before)
			wantConfig(t, mustLoad(t, Options{Dir: c.Dir}).Config, before.Config)
		})
	}
}

func TestExpressionsGiveWhatOpenTofuGives(t *testing.T) {
	expressions := []string{
		`var.default`, `var.file`, `var.auto`, `var.object.name`, `var.object.extra`, `var.strict`, `var.number + 1`,
		`path.module`, `path.root`, `terraform.workspace`, `basename(abspath(path.module))`, `file("${path.module}/name.txt")`,
		`abs(-1)`, `ceil(1.5)`, `floor(1.5)`, `max(1, 2)`, `min(1, 2)`, `parseint("ff", 16)`,
		`chomp("a\n")`, `format("%03d-%s", 7, "a")`, `formatlist("%s!", ["a"])`, `join("/", split(",", "a,b"))`,
		`lower("A")`, `upper("a")`, `title("a b")`, `regex("[0-9]+", "a12")`, `regexall("a", "aa")`, `strrev("ab")`, `substr("abc", 1, -1)`,
		`trim("/a/", "/")`, `trimprefix("ab", "a")`, `trimsuffix("ab", "b")`, `trimspace(" a ")`,
		`replace("a.b", ".", "-")`, `replace("a1", "/([0-9])/", "<$1>")`, `replace("a/b", "/", "-")`,
		`startswith("ab", "a")`, `endswith("ab", "a")`, `strcontains("ab", "b")`,
		`coalesce("", null, "a")`, `coalescelist([], ["a"])`, `compact(["", "a"])`, `concat(["a"], ["b"])`, `contains(["a"], "a")`,
		`distinct(["a", "a"])`, `element(["a", "b"], 3)`, `flatten([["a"], []])`, `keys({b = 1, a = 2})`, `values({b = 1, a = 2})`,
		`length("ab")`, `length({a = 1})`, `length([])`, `lookup({a = "b"}, "a")`, `lookup({a = "b"}, "x", "c")`,
		`lookup({a = "b"}, "x", null)`, `lookup(tomap({a = "b"}), "x", 1)`, `merge({a = 1}, {a = 2})`, `reverse([1, 2])`,
		`slice([1, 2], 0, 1)`, `sort(["b", "a"])`, `zipmap(["a"], [1])`,
		`tobool("true")`, `tonumber("01")`, `tostring(1)`, `tolist(["a"])`, `toset(["b", "a", "b"])`,
		`can(regex("x", "a"))`, `try(var.object.none, "fallback")`, `[for x in ["a"] : try(upper(x))]`, `jsondecode("[1]")`,
		`dirname("a/b/c")`, `base64encode("a")`, `md5("a")`, `sha1("a")`, `sha256("a")`, `pathexpand("a/../b")`,
		`one([])`, `one(toset(["a"]))`, `can(one([1, 2]))`, `can(one({a = 1}))`, `log(8, 2)`, `pow(2, 3)`, `signum(-2)`, `indent(2, "a\nb")`,
		`chunklist([1, 2, 3], 2)`, `range(3)`, `setunion(["a"], ["b"])`, `setintersection(["a"], ["a"])`, `setsubtract(["a"], ["b"])`,
		`setproduct(["a"], [1, 2])`, `csvdecode("a\n1")`, `yamldecode("a: [1, no]")`, `yamlencode({a = 1})`, `urlencode("a b/c")`,
		`formatdate("YYYY", timeadd("2020-12-31T23:00:00Z", "1h"))`, `try(file("missing"), "none")`,
	}
	source := "jsonencode([" + strings.Join(expressions, ",\n") + "])"
	for _, name := range slices.Sorted(maps.Keys(new(eval.Directory).Functions())) {
		if !strings.Contains(source, name+"(") {
			t.Errorf("%s is not compared", name)
		}
	}
	// The value goes into an argument that init records and has no use for here.
	c := clients.New(t, tools.OpenTofu, tableBackend(t, map[string]string{"lock_tags": "{ all = local.all }"}))
	files{
		"name.txt":         "a\r\n",
		"terraform.tfvars": "file = \"file\"\nauto = \"file\"\nobject = { name = 1 }\nstrict = null\nnumber = \"2\"\n",
		"a.auto.tfvars":    `auto = "auto"`,
		"values.tf": fmt.Sprintf(`
			locals { all = %s }
			variable "default" { default = "default" }
			variable "file" {}
			variable "auto" {}
			variable "number" { type = number }
			variable "object" { type = object({ name = string, extra = optional(string, "extra") }) }
			variable "strict" {
				default  = "strict"
				nullable = false
			}`, source),
	}.Write(t, c.Dir)
	got := mustLoad(t, Options{Dir: c.Dir}).Config.LockTags["all"]
	c.Init(t)
	recorded, err := readInitialised(dataDirectory(eval.NewEnv(nil), c.Dir))
	if err != nil {
		t.Fatal(err)
	}
	if want := recorded.settings["lock_tags"].Value.AsValueMap()["all"].AsString(); got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
}
