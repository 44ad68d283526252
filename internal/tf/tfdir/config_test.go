package tfdir

import (
	"path/filepath"
	"reflect"
	"testing"
	"time"

	"github.com/statelock/statelock/backend"
	"github.com/statelock/statelock/internal/testbed/tftest"
)

func wantConfig(t *testing.T, got, want backend.Config) {
	t.Helper()
	gotValue, wantValue := reflect.ValueOf(got), reflect.ValueOf(want)
	for i := range gotValue.NumField() {
		if g, w := gotValue.Field(i).Interface(), wantValue.Field(i).Interface(); !reflect.DeepEqual(g, w) {
			t.Errorf("%s is %#v, want %#v", gotValue.Type().Field(i).Name, g, w)
		}
	}
}

func TestEveryArgumentReachesItsField(t *testing.T) {
	home := t.TempDir()
	t.Setenv("HOME", home)
	t.Setenv("USERPROFILE", home)
	dir := filepath.Join("testdata", "everything")
	wantConfig(t, mustLoad(t, Options{Dir: dir, BackendConfig: []string{"trust_store=true"}}).Config, backend.Config{
		Bucket: "states", Key: "app/terraform.tfstate", WorkspaceKeyPrefix: new(""),
		UseLockfile: true, DynamoDBTable: "locks", TrustStore: true, Region: "auto",
		Endpoints:    backend.Endpoints{S3: "s3.test", DynamoDB: "http://db.test", STS: "http://sts.test", SSO: "http://sso.test"},
		UsePathStyle: new(false), UseFIPSEndpoint: true, UseDualStackEndpoint: true,
		Profile: "ops", AccessKey: "access", SecretKey: "secret", Token: "session",
		SharedConfigFiles:      []string{filepath.Join(dir, "aws", "config")},
		SharedCredentialsFiles: []string{filepath.Join(home, "credentials")},
		SkipMetadataAPICheck:   true,
		AssumeRole: &backend.AssumeRole{
			RoleARN: "arn:role", SessionName: "name", ExternalID: "external", SourceIdentity: "source", Duration: time.Hour,
			Policy: "{}\n", PolicyARNs: []string{"arn:policy"}, Tags: map[string]string{"team": "7"}, TransitiveTagKeys: []string{"team"},
		},
		AssumeRoleWithWebIdentity: &backend.WebIdentity{
			RoleARN: "arn:web", SessionName: "web", Token: "jwt", TokenFile: filepath.Join(dir, "jwt"),
			Duration: 15 * time.Minute, Policy: "{}", PolicyARNs: []string{"arn:other"},
		},
		AllowedAccountIDs: []string{"123456789012"}, ForbiddenAccountIDs: []string{"000000000000"},
		Encrypt: true, KMSKeyID: "kms", SSECustomerKey: "customer", ACL: "private",
		LockTags: map[string]string{"kind": "lock"}, StateTags: map[string]string{"kind": "state"}, SkipS3Checksum: true,
		CustomCABundle: filepath.Join(dir, "ca.pem"), Insecure: true,
		HTTPProxy: "http://plain.test", HTTPSProxy: "http://secure.test", NoProxy: "local.test", MaxRetries: 3,
	})
}

func TestOlderSpellingsMeanTheSame(t *testing.T) {
	b, err := FromArguments([]string{
		"lock_table=t", "endpoint=s3.test", "dynamodb_endpoint=db.test", "sts_endpoint=sts.test", "force_path_style=true",
		"shared_credentials_file=credentials", "role_arn=arn:role", "session_name=name", "external_id=a=b",
		"assume_role_duration_seconds=900", "assume_role_policy={}", `assume_role_policy_arns=["arn:policy"]`,
		`assume_role_tags={a="b"}`, `assume_role_transitive_tag_keys=["a"]`,
	})
	if err != nil || len(b.Warnings) > 0 || b.Workspace != "default" {
		t.Fatal(b, err)
	}
	wantConfig(t, b.Config, backend.Config{
		DynamoDBTable: "t", Endpoints: backend.Endpoints{S3: "s3.test", DynamoDB: "db.test", STS: "sts.test"},
		UsePathStyle: new(true), SharedCredentialsFiles: []string{"credentials"},
		AssumeRole: &backend.AssumeRole{
			RoleARN: "arn:role", SessionName: "name", ExternalID: "a=b", Duration: 15 * time.Minute, Policy: "{}",
			PolicyARNs: []string{"arn:policy"}, Tags: map[string]string{"a": "b"}, TransitiveTagKeys: []string{"a"},
		},
	})
}

func TestAFlagWinsUnderAnySpelling(t *testing.T) {
	dir := files{"main.tf": tftest.Keyed(`"k"`, `endpoints = { s3 = "block" }`, `dynamodb_table = "block"`)}.Write(t, t.TempDir())
	wantConfig(t, mustLoad(t, Options{Dir: dir, BackendConfig: []string{"endpoint=flag", "lock_table="}}).Config,
		backend.Config{Bucket: "b", Key: "k", UseLockfile: true, Endpoints: backend.Endpoints{S3: "flag"}, UsePathStyle: new(false)})
}

func TestEmptyAndRarelyUsedArgumentsMeanWhatTheyMeanToTheClients(t *testing.T) {
	dir := files{"main.tf": tftest.Keyed(`"k"`,
		`sts_region = "eu-west-1"`, `ec2_metadata_service_endpoint = "http://127.0.0.1:1"`, `ec2_metadata_service_endpoint_mode = "IPv6"`,
		`https_proxy = ""`, `assume_role = { role_arn = "" }`, `custom_ca_bundle = "$CERTS/ca.pem"`, `shared_config_files = ["~/config"]`,
	)}.Write(t, t.TempDir())
	environ := []string{"CERTS=certs", "HOME=" + dir, "USERPROFILE=" + dir}
	wantConfig(t, mustLoad(t, Options{Dir: dir, Environ: environ}).Config, backend.Config{
		Bucket: "b", Key: "k", UseLockfile: true, UsePathStyle: new(false), Environ: environ, DisableHTTPSProxy: true,
		STSRegion: "eu-west-1", EC2MetadataServiceEndpoint: "http://127.0.0.1:1", EC2MetadataServiceEndpointMode: "IPv6",
		CustomCABundle: filepath.Join(dir, "certs", "ca.pem"), SharedConfigFiles: []string{filepath.Join(dir, "config")},
	})
}
