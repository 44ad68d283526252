package tfdir

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/statelock/statelock/internal/testbed"
	"github.com/statelock/statelock/internal/testbed/tftest"
	"github.com/statelock/statelock/internal/tf/eval"
)

// layout is a directory, and what it is read with.
type layout struct {
	files  files
	flags  []string
	env    map[string]string
	client string
}

func (l layout) load(t *testing.T) (Backend, error) {
	t.Helper()
	environ := eval.NewEnv(nil).With(l.env).List()
	return Load(t.Context(), Options{Dir: l.files.Write(t, t.TempDir()), BackendConfig: l.flags, Client: l.client, Environ: environ})
}

func utf16(order unicode.Endianness, s string) string {
	encoded, _ := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(s)
	return encoded
}

var (
	right = tftest.Keyed(`"right"`)
	wrong = tftest.Keyed(`"wrong"`)
)

func TestTheKeyIsFoundWhereverItIsWritten(t *testing.T) {
	crlf := strings.ReplaceAll(right, "\n", "\r\n")
	for name, l := range map[string]layout{
		"block":                  {files: files{"main.tf": right}},
		"JSON":                   {files: files{"a.tf.json": `{"terraform":[{"backend":{"s3":{"//":"x","bucket":"b","key":"right"}}}]}`}},
		"JSON template":          {files: files{"a.tofu.json": `{"locals":{"k":"right"},"terraform":{"backend":{"s3":{"bucket":"b","key":"${local.k}"}}}}`}},
		"CRLF and BOM":           {files: files{"main.tf": "\ufeff" + crlf}},
		"UTF-16LE":               {files: files{"main.tf": utf16(unicode.LittleEndian, crlf)}},
		"UTF-16BE options":       {files: files{"main.tf": wrong, "b.hcl": utf16(unicode.BigEndian, `key = "right"`)}, flags: []string{"b.hcl"}},
		"Latin-1 comment":        {files: files{"main.tf": "# caf\xe9\n" + right}},
		"last override":          {files: files{"z.tf": wrong, "a_override.tf": wrong, "override.tf": right}},
		"override of cloud":      {files: files{"z.tf": "terraform {\n cloud {}\n}", "override.tf": right}},
		"editors' files":         {files: files{"main.tf": right, ".main.tf": wrong, "main.tf~": wrong, "#main.tf#": wrong, "sub/main.tf": wrong}},
		"unrelated broken file":  {files: files{"main.tf": right, "other.tf": `resource "a" {{`}},
		"tofu shadows":           {files: files{"main.tf": wrong, "main.tofu": right}, client: eval.OpenTofu},
		"terraform ignores tofu": {files: files{"main.tf": right, "main.tofu": wrong}, client: eval.Terraform},
		"clients agree":          {files: files{"main.tf": right, "main.tofu": right}},
		"only tofu has one":      {files: files{"main.tf": "", "backend.tofu": right}},
		"init tells the client":  {files: files{"main.tf": right, "main.tofu": wrong, tftest.RecordFile: tftest.Record(`"bucket":"b","key":"right","use_lockfile":true`)}},
		"later flag":             {files: files{"main.tf": wrong, "b.json": `{"key":"right"}`}, flags: []string{"key=wrong", "b.json"}},
		"flag over unresolved":   {files: files{"main.tf": tftest.Keyed("var.none")}, flags: []string{"key=right"}},
		"unused unresolved":      {files: files{"main.tf": tftest.Keyed(`"right"`, "retry_mode = var.none")}},
		"init arguments":         {files: files{"main.tf": wrong, "a b.hcl": `key="right"`}, env: map[string]string{"TF_CLI_ARGS_init": `-upgrade -backend-config=key=x --backend-config 'a b.hcl'`}},
		"flag over environment":  {files: files{"main.tf": wrong}, env: map[string]string{"TF_CLI_ARGS_init": "-backend-config=key=x"}, flags: []string{"key=right"}},
		"initialised":            {files: files{"main.tf": tftest.Block(), tftest.RecordFile: tftest.Record(`"bucket":"b","key":"right","acl":null,"future":1`)}},
		"TF_DATA_DIR":            {files: files{"main.tf": tftest.Block(), "d/terraform.tfstate": tftest.Record(`"bucket":"b","key":"right"`)}, env: map[string]string{"TF_DATA_DIR": "d"}},
		"TF_VAR":                 {files: files{"main.tf": tftest.Variable + tftest.Keyed("var.v")}, env: map[string]string{"TF_VAR_v": "right"}},
		"tfvars over TF_VAR":     {files: files{"main.tf": tftest.Variable + tftest.Keyed("var.v"), "terraform.tfvars": `v="right"`}, env: map[string]string{"TF_VAR_v": "x"}},
		"last auto.tfvars":       {files: files{"main.tf": tftest.Variable + tftest.Keyed("var.v"), "terraform.tfvars": `v="x"`, "a.auto.tfvars": `v="x"`, "b.auto.tfvars.json": `{"v":"right"}`, "c.tfvars": `v="x"`}},
		"-var":                   {files: files{"main.tf": tftest.Variable + tftest.Keyed("var.v"), "terraform.tfvars": `v="x"`}, env: map[string]string{"TF_CLI_ARGS_init": "-var v=right"}},
		"overridden default":     {files: files{"main.tf": tftest.Variable + tftest.Keyed("var.v"), "override.tf": `variable "v" { default = "right" }`}},
		"overridden local":       {files: files{"main.tf": "locals {\n k = \"x\"\n other = aws_vpc.a.id\n}\n" + tftest.Keyed("local.k"), "override.tf": `locals { k = "right" }`}},
	} {
		t.Run(name, func(t *testing.T) {
			b, err := l.load(t)
			if err != nil || b.Config.Bucket != "b" || b.Config.Key != "right" || b.Workspace != "default" {
				t.Errorf("got %s/%s in %q, %v", b.Config.Bucket, b.Config.Key, b.Workspace, err)
			}
		})
	}
}

func TestEveryDoubtIsAnErrorWithPlaceAndRemedy(t *testing.T) {
	initialised := tftest.Record(`"bucket":"b","key":"right","use_lockfile":true`)
	for name, c := range map[string]struct {
		layout
		want string
	}{
		"empty":             {layout{}, "no Terraform, OpenTofu or Terragrunt files"},
		"no block":          {layout{files: files{"main.tf": ""}}, `no backend "s3"|s3://BUCKET/KEY`},
		"other type":        {layout{files: files{"main.tf": "terraform {\n backend \"gcs\" {}\n}"}}, `main.tf:2|"gcs"`},
		"cloud":             {layout{files: files{"main.tf": right, "override.tf": "terraform {\n cloud {}\n}"}}, "override.tf:2|cloud"},
		"two blocks":        {layout{files: files{"a.tf": right, "b.tf": right}}, "b.tf:2|a.tf:2|remove one"},
		"override is whole": {layout{files: files{"a.tf": right, "override.tf": tftest.Block(`key="k"`)}}, "override.tf:2|no bucket"},
		"partial":           {layout{files: files{"main.tf": tftest.Block(`bucket="b"`)}}, "main.tf:2|--backend-config key=VALUE"},
		"misspelt":          {layout{files: files{"main.tf": tftest.Keyed(`"k"`, `dynamo_table="t"`)}}, `main.tf:6|did you mean "dynamodb_table"`},
		"transposed":        {layout{files: files{"main.tf": right}, flags: []string{"kye=x"}}, `did you mean "key"`},
		"misspelt field":    {layout{files: files{"main.tf": tftest.Keyed(`"k"`, `endpoints={S3="x"}`)}}, `main.tf:6|did you mean "s3"`},
		"field as a pair":   {layout{files: files{"main.tf": right}, flags: []string{"endpoints.s3=x"}}, `endpoints={s3="…"}`},
		"lost quotes":       {layout{files: files{"main.tf": right}, flags: []string{"endpoints={s3=http://x}"}}, "shell"},
		"nested block":      {layout{files: files{"main.tf": tftest.Keyed(`"k"`, "endpoints {}")}}, "main.tf:6|endpoints = {"},
		"two spellings":     {layout{files: files{"main.tf": tftest.Keyed(`"k"`, `lock_table="a"`, `dynamodb_table="b"`)}}, "main.tf:6|keep only dynamodb_table"},
		"not a boolean":     {layout{files: files{"main.tf": right}, flags: []string{"use_lockfile=yes"}}, "true or false"},
		"trust_store":       {layout{files: files{"main.tf": tftest.Keyed(`"k"`, "trust_store=true")}}, "main.tf:6|--backend-config trust_store=true"},
		"no such file":      {layout{files: files{"main.tf": right}, flags: []string{"none.hcl"}}, "no file|none.hcl"},
		"no value":          {layout{files: files{"main.tf": tftest.Keyed("var.v") + `variable "v" {}`}}, "main.tf:3|TF_VAR_v"},
		"terraform and var": {layout{files: files{"main.tf": tftest.Keyed("var.v") + tftest.Variable}, client: eval.Terraform}, "main.tf:3|constant"},
		"resource":          {layout{files: files{"main.tf": tftest.Keyed("data.a.b.c")}}, "main.tf:3|data.a"},
		"function":          {layout{files: files{"main.tf": tftest.Keyed("uuid()")}}, "main.tf:3|uuid"},
		"function in try":   {layout{files: files{"main.tf": tftest.Keyed(`try(base64gzip("k"), "fallback")`)}}, "main.tf:3|base64gzip"},
		"same in JSON":      {layout{files: files{"a.tf.json": `{"terraform":{"backend":{"s3":{"bucket":"b","key":"${try(base64gzip(\"k\"), \"x\")}"}}}}`}}, "a.tf.json:1|base64gzip"},
		"cycle":             {layout{files: files{"main.tf": tftest.Keyed("local.a") + "locals {\n a = local.b\n b = local.a\n}"}}, "depends on itself"},
		"broken tfvars":     {layout{files: files{"main.tf": tftest.Keyed("var.v") + tftest.Variable, "terraform.tfvars": "v = \""}}, "terraform.tfvars:1"},
		"broken override":   {layout{files: files{"main.tf": right, "override.tf": strings.TrimSuffix(wrong, "}\n")}}, "override.tf:"},
		"broken variables":  {layout{files: files{"main.tf": tftest.Keyed("var.v") + tftest.Variable, "override.tf": `variable "v" {`}}, "may be overridden"},
		"broken JSON":       {layout{files: files{"main.tf.json": "{\n\"terraform\": x}"}}, "main.tf.json:2"},
		"clients disagree":  {layout{files: files{"main.tf": right, "main.tofu": wrong}}, "main.tofu:2|main.tf:2"},
		"too large":         {layout{files: files{"main.tf": right + strings.Repeat(" ", maxFileSize)}}, "4 MiB"},
		"workspace":         {layout{files: files{"main.tf": right}, env: map[string]string{"TF_WORKSPACE": "a/b"}}, "TF_WORKSPACE"},
		"stale key":         {layout{files: files{"main.tf": wrong, tftest.RecordFile: initialised}}, `main.tf:3|"wrong"|"right"|-reconfigure`},
		"added table":       {layout{files: files{"main.tf": tftest.Keyed(`"right"`, `dynamodb_table="t"`), tftest.RecordFile: initialised}}, "main.tf:6|not set"},
		"empty prefix":      {layout{files: files{"main.tf": tftest.Keyed(`"right"`, `workspace_key_prefix=""`), tftest.RecordFile: initialised}}, "main.tf:6|workspace_key_prefix"},
		"stale environment": {layout{files: files{"main.tf": tftest.Block(), tftest.RecordFile: initialised}, env: map[string]string{"TF_CLI_ARGS_init": "-backend-config=key=x"}}, "TF_CLI_ARGS_init"},
		"half another":      {layout{files: files{"main.tf": tftest.Block(), tftest.RecordFile: initialised}, flags: []string{"key=x"}}, "cannot supply bucket, use_lockfile"},
		"client elsewhere":  {layout{files: files{"main.tf": right, tftest.RecordFile: initialised}, flags: []string{"key=x"}, client: eval.Terraform}, "the command would use"},
		"block gone":        {layout{files: files{"main.tf": "", tftest.RecordFile: initialised}}, "no file declares one now"},
		"other initialised": {layout{files: files{"main.tf": right, tftest.RecordFile: `{"backend":{"type":"gcs"}}`}}, `main.tf:2|"gcs"`},
		"damaged record":    {layout{files: files{"main.tf": right, tftest.RecordFile: `{"backend":`}}, "terraform.tfstate|run init"},
		"no terragrunt":     {layout{files: files{"terragrunt.hcl": ""}, env: map[string]string{"PATH": ""}}, "terragrunt.hcl:1|not on PATH"},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := c.load(t)
			tftest.WantProblem(t, err, strings.Split(c.want, "|")...)
		})
	}
}

func TestWhatIsPassedOverIsWarnedOf(t *testing.T) {
	for want, l := range map[string]layout{
		"take no lock":                {files: files{"main.tf": tftest.Block(`bucket="b"`, `key="k"`)}},
		"other.tf:1":                  {files: files{"main.tf": right, "other.tf": "}"}},
		"kms_key_id is ignored":       {files: files{"main.tf": tftest.Keyed(`"k"`, `kms_key_id="x"`)}},
		"sse_customer_key is ignored": {files: files{"main.tf": tftest.Keyed(`"k"`, `sse_customer_key="x"`)}},
		`key is "x" here`:             {files: files{"main.tf": right, tftest.RecordFile: tftest.Record(`"bucket":"b","key":"right","use_lockfile":true`)}, flags: []string{"key=x"}},
	} {
		t.Run(want, func(t *testing.T) {
			b, err := l.load(t)
			if err != nil || b.Config.KMSKeyID != "" || b.Config.SSECustomerKey != "" {
				t.Fatalf("got %+v, %v", b.Config, err)
			}
			wantWarning(t, b, want)
		})
	}
}

func TestTheWorkspaceIsTheFlagThenTheVariableThenTheSelection(t *testing.T) {
	dir := files{"main.tf": tftest.Keyed("terraform.workspace"), ".terraform/environment": "selected\r\n"}.Write(t, t.TempDir())
	for _, c := range []struct{ flag, variable, want string }{{"", "", "selected"}, {"", "env", "env"}, {"flag", "env", "flag"}} {
		t.Setenv("TF_WORKSPACE", c.variable)
		if b := mustLoad(t, Options{Dir: dir, Workspace: c.flag}); b.Workspace != c.want || b.Config.Key != c.want {
			t.Errorf("got workspace %q and key %q, want %q", b.Workspace, b.Config.Key, c.want)
		}
	}
}

func TestAnOptionsFileMayBeInEitherDirectoryButNotBoth(t *testing.T) {
	root := files{"stack/main.tf": wrong, "b.hcl": `key="right"`}.Write(t, t.TempDir())
	t.Chdir(root)
	opts := Options{Dir: "stack", BackendConfig: []string{"b.hcl"}}
	if key := mustLoad(t, opts).Config.Key; key != "right" {
		t.Errorf("key is %q", key)
	}
	files{"stack/b.hcl": `key="other"`}.Write(t, root)
	_, err := Load(t.Context(), opts)
	tftest.WantProblem(t, err, filepath.Join("stack", "b.hcl"), "absolute path")
}

func TestMessagesHoldNoSecretsOrControlCharacters(t *testing.T) {
	const secret = "hunter2Secret"
	for i, l := range []layout{
		{files: files{"main.tf": tftest.Keyed(`"k"`, "secret_key = "+secret)}},
		{files: files{"main.tf": tftest.Keyed(`"k"`, "token = "+secret+".part")}},
		{files: files{"main.tf": tftest.Keyed(`"k"`, `secret_key = "`+secret)}},
		{files: files{"main.tf": tftest.Keyed(`"k"`, `secret_key = tonumber("`+secret+`")`)}},
		{files: files{"main.tf": tftest.Keyed(`"k"`, `secret_key = ["`+secret+`"]`)}},
		{files: files{"main.tf.json": `{"terraform":{"backend":{"s3":{"secret_key":` + secret + `}}}}`}},
		{files: files{"main.tf": right}, flags: []string{"secret_kye=" + secret}},
		{files: files{"main.tf": right}, flags: []string{"secret_key: " + secret}},
		{files: files{"main.tf": right}, flags: []string{secret + "="}},
		{files: files{"main.tf": right}, flags: []string{"assume_role={external_id=" + secret + "}"}},
		{files: files{"main.tf": right}, env: map[string]string{"TF_CLI_ARGS_init": `-backend-config="token=` + secret}},
		{files: files{"main.tf": tftest.Keyed(`"k"`, `endpoint="http://u:`+secret+`@h"`), tftest.RecordFile: tftest.Record(`"bucket":"b","key":"k","use_lockfile":true`)}},
		{files: files{"main.tf": "terraform {\n backend \"\\u001b[2J\" {}\n}"}},
	} {
		t.Run(fmt.Sprint(i), func(t *testing.T) {
			if _, err := l.load(t); err == nil || strings.Contains(err.Error(), secret) || strings.ContainsAny(err.Error(), "\x1b\n") {
				t.Errorf("got %q", err)
			}
		})
	}
}

func TestAnArgumentThatOnlyInitKnowsIsAWarning(t *testing.T) {
	f := files{"main.tf": tftest.Keyed(`"right"`, `from_the_future = true`)}
	_, err := layout{files: f}.load(t)
	tftest.WantProblem(t, err, "main.tf:6", "from_the_future")

	f[tftest.RecordFile] = tftest.Record(`"bucket":"b","key":"right","use_lockfile":true,"from_the_future":true`)
	b, err := layout{files: f, flags: []string{"from_the_future=false"}}.load(t)
	testbed.Must(t, err)
	wantWarning(t, b, "main.tf:6: lockctl does not know the argument from_the_future")
}
