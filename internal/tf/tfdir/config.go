package tfdir

import (
	"cmp"
	"time"

	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/gocty"

	"github.com/statelock/statelock/backend"
)

// The settings that decide the lock and have several spellings, today's first.
var (
	tableSpellings            = []string{"dynamodb_table", "lock_table"}
	s3EndpointSpellings       = []string{"endpoints.s3", "endpoint"}
	dynamoDBEndpointSpellings = []string{"endpoints.dynamodb", "dynamodb_endpoint"}
)

// decoder turns settings into Go values, and keeps the first error.
type decoder struct {
	settings settings
	dir      string
	env      environment
	err      error
}

// decode returns the zero value for an argument that is not set.
func decode[T any](d *decoder, spellings ...string) T {
	var result T
	found := d.settings.find(spellings...)
	switch {
	case found.err != nil:
		d.fail(found.err)
	case found.value.IsNull():
	case gocty.FromCtyValue(found.value, &result) == nil:
	case found.value.Type() == cty.Number:
		d.fail(found.at.problem("%s must be a whole number that is not negative or huge", spellings[0]))
	default:
		d.fail(found.at.problem("%s holds a null; remove it", spellings[0]))
	}
	return result
}

func (d *decoder) fail(err error) { d.err = cmp.Or(d.err, err) }

func (d *decoder) text(spellings ...string) string { return decode[string](d, spellings...) }

func (d *decoder) flag(name string) bool { return decode[bool](d, name) }

func (d *decoder) list(spellings ...string) []string { return decode[[]string](d, spellings...) }

func (d *decoder) path(name string) string { return d.env.configPath(d.dir, d.text(name)) }

func (d *decoder) paths(name string) []string {
	paths := d.list(name)
	for i, path := range paths {
		paths[i] = d.env.configPath(d.dir, path)
	}
	return paths
}

func (d *decoder) duration(name string) time.Duration {
	duration, err := time.ParseDuration(cmp.Or(d.text(name), "0s"))
	if err != nil || duration < 0 {
		d.fail(d.settings.find(name).at.problem(`%s must be a duration, as in "1h" or "15m"`, name))
	}
	return duration
}

// lock decodes the arguments that name the state and choose its lock.
func (d *decoder) lock() backend.Config {
	return backend.Config{
		Bucket:             d.text("bucket"),
		Key:                d.text("key"),
		WorkspaceKeyPrefix: decode[*string](d, "workspace_key_prefix"),
		UseLockfile:        d.flag("use_lockfile"),
		DynamoDBTable:      d.text(tableSpellings...),
	}
}

// config returns the Config and its warnings. Relative paths start at dir.
func (s settings) config(dir string, env environment) (backend.Config, []string, error) {
	c, warnings, err := s.configWithoutEnviron(dir, env)
	c.Environ = env.forConfig()
	return c, warnings, err
}

// configWithoutEnviron is for an env that is known to be the process's, which is slow to find out.
func (s settings) configWithoutEnviron(dir string, env environment) (backend.Config, []string, error) {
	d := &decoder{settings: s, dir: dir, env: env}
	c := d.lock()
	c.TrustStore = d.flag(trustStore)
	d.connection(&c)
	d.credentials(&c)
	warnings := d.objects(&c)
	return c, warnings, d.err
}

func (d *decoder) connection(c *backend.Config) {
	c.Region, c.STSRegion = d.text("region"), d.text("sts_region")
	c.Endpoints = backend.Endpoints{
		S3:       d.text(s3EndpointSpellings...),
		DynamoDB: d.text(dynamoDBEndpointSpellings...),
		STS:      d.text("endpoints.sts", "sts_endpoint"),
		SSO:      d.text("endpoints.sso"),
	}
	c.UsePathStyle = decode[*bool](d, "use_path_style", "force_path_style")
	c.UseFIPSEndpoint = d.flag("use_fips_endpoint")
	c.UseDualStackEndpoint = d.flag("use_dualstack_endpoint")
	c.CustomCABundle = d.path("custom_ca_bundle")
	c.Insecure = d.flag("insecure")
	c.HTTPProxy = d.text("http_proxy")
	c.HTTPSProxy = d.text("https_proxy")
	c.DisableHTTPProxy = isEmptyString(d.settings.find("http_proxy").value)
	c.DisableHTTPSProxy = isEmptyString(d.settings.find("https_proxy").value)
	c.NoProxy = d.text("no_proxy")
	c.MaxRetries = int(decode[uint16](d, "max_retries"))
}

func (d *decoder) credentials(c *backend.Config) {
	c.Profile = d.text("profile")
	c.AccessKey = d.text("access_key")
	c.SecretKey = d.text("secret_key")
	c.Token = d.text("token")
	c.SharedConfigFiles = d.paths("shared_config_files")
	c.SharedCredentialsFiles = d.paths("shared_credentials_files")
	if path := d.path("shared_credentials_file"); path != "" && len(c.SharedCredentialsFiles) == 0 {
		c.SharedCredentialsFiles = []string{path}
	}
	c.SkipMetadataAPICheck = d.flag("skip_metadata_api_check")
	c.EC2MetadataServiceEndpoint = d.text("ec2_metadata_service_endpoint")
	c.EC2MetadataServiceEndpointMode = d.text("ec2_metadata_service_endpoint_mode")
	c.AllowedAccountIDs = d.list("allowed_account_ids")
	c.ForbiddenAccountIDs = d.list("forbidden_account_ids")
	c.AssumeRole = d.assumeRole()
	c.AssumeRoleWithWebIdentity = d.webIdentity()
}

func (d *decoder) assumeRole() *backend.AssumeRole {
	role := &backend.AssumeRole{
		RoleARN:        d.text("assume_role.role_arn", "role_arn"),
		SessionName:    d.text("assume_role.session_name", "session_name"),
		ExternalID:     d.text("assume_role.external_id", "external_id"),
		SourceIdentity: d.text("assume_role.source_identity"),
		Duration: cmp.Or(d.duration("assume_role.duration"),
			time.Duration(decode[uint16](d, "assume_role_duration_seconds"))*time.Second),
		Policy:            d.text("assume_role.policy", "assume_role_policy"),
		PolicyARNs:        d.list("assume_role.policy_arns", "assume_role_policy_arns"),
		Tags:              decode[map[string]string](d, "assume_role.tags", "assume_role_tags"),
		TransitiveTagKeys: d.list("assume_role.transitive_tag_keys", "assume_role_transitive_tag_keys"),
	}
	if role.RoleARN != "" {
		return role
	}
	if object := d.settings.find("assume_role"); object.err == nil && !object.value.IsNull() && object.value.GetAttr("role_arn").IsNull() {
		d.fail(object.at.problem("assume_role has no role_arn; add it"))
	}
	return nil
}

func (d *decoder) webIdentity() *backend.WebIdentity {
	const name = "assume_role_with_web_identity"
	if object := d.settings.find(name); object.err == nil && object.value.IsNull() {
		return nil
	}
	return &backend.WebIdentity{
		RoleARN:     d.text(name + ".role_arn"),
		SessionName: d.text(name + ".session_name"),
		Token:       d.text(name + ".web_identity_token"),
		TokenFile:   d.path(name + ".web_identity_token_file"),
		Duration:    d.duration(name + ".duration"),
		Policy:      d.text(name + ".policy"),
		PolicyARNs:  d.list(name + ".policy_arns"),
	}
}

// objects decodes how objects are written, and warns of keys that the clients ignore.
func (d *decoder) objects(c *backend.Config) []string {
	c.ACL = d.text("acl")
	c.LockTags = decode[map[string]string](d, "lock_tags")
	c.StateTags = decode[map[string]string](d, "state_tags")
	c.SkipS3Checksum = d.flag("skip_s3_checksum")
	c.Encrypt = d.flag("encrypt")
	var warnings []string
	key := func(name string) string {
		value := d.text(name)
		if c.Encrypt || value == "" {
			return value
		}
		warnings = append(warnings, d.settings[name].at.warning("%s is ignored without encrypt = true, as Terraform and OpenTofu ignore it", name))
		return ""
	}
	c.KMSKeyID, c.SSECustomerKey = key("kms_key_id"), key("sse_customer_key")
	return warnings
}
