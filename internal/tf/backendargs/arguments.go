// Package backendargs knows the arguments of the s3 backend in Terraform 0.12 to 1.15 and OpenTofu up to
// 1.11: their names, their types, which of them decide the lock, and the backend.Config that they make.
//
// To add one, add a line to this file. Its type follows from the Go value that it fills.
// CONTRIBUTING.md lists the other steps.
package backendargs

import (
	"github.com/zclconf/go-cty/cty"

	"github.com/statelock/statelock/backend"
)

// An Argument is one setting of the backend, which may have several names.
type Argument struct {
	// Names has today's name first, and then older ones. "endpoints.s3" is a field of an object.
	Names   []string
	Decides Question
	// Unset is the text of the value that means the same as none. Only the Deciding arguments have one.
	Unset string
	// target points to the Go value that the argument fills.
	target any
}

// A Question is one of those that together decide which lock is taken.
type Question int

// The questions. Most arguments decide none.
const (
	WhichState Question = iota + 1
	WhichLocks
	WhichServer
)

// decoded is a backend.Config, and the arguments that need more work before they go into it.
type decoded struct {
	backend.Config
	role                           backend.AssumeRole
	identity                       backend.WebIdentity
	roleDuration, identityDuration string
	roleSeconds, maxRetries        uint16
	credentialsFile                string
	httpProxy, httpsProxy          *string
}

// TableNames are the names of the argument for the lock table.
var TableNames = []string{"dynamodb_table", "lock_table"}

const (
	// trustStore is our own argument. The clients would refuse it in a block.
	trustStore  = "trust_store"
	webIdentity = "assume_role_with_web_identity"
)

// Deciding has the arguments that decide which lock is taken.
var Deciding = new(decoded).deciding()

func (d *decoded) deciding() []Argument {
	return []Argument{
		{target: &d.Bucket, Names: []string{"bucket"}, Decides: WhichState},
		{target: &d.Key, Names: []string{"key"}, Decides: WhichState},
		{target: &d.WorkspaceKeyPrefix, Names: []string{"workspace_key_prefix"}, Decides: WhichState, Unset: "env:"},
		{target: &d.DynamoDBTable, Names: TableNames, Decides: WhichLocks},
		{target: &d.UseLockfile, Names: []string{"use_lockfile"}, Decides: WhichLocks, Unset: "false"},
		{target: &d.Endpoints.S3, Names: []string{"endpoints.s3", "endpoint"}, Decides: WhichServer},
		{target: &d.Endpoints.DynamoDB, Names: []string{"endpoints.dynamodb", "dynamodb_endpoint"}, Decides: WhichServer},
		{target: &d.Region, Names: []string{"region"}, Decides: WhichServer},
	}
}

func into[T any](target *T, names ...string) Argument { return Argument{Names: names, target: target} }

func (d *decoded) all() []Argument {
	return append(d.deciding(),
		into(&d.TrustStore, trustStore),

		into(&d.STSRegion, "sts_region"),
		into(&d.Endpoints.STS, "endpoints.sts", "sts_endpoint"),
		into(&d.Endpoints.SSO, "endpoints.sso"),
		into(&d.UsePathStyle, "use_path_style", "force_path_style"),
		into(&d.UseFIPSEndpoint, "use_fips_endpoint"),
		into(&d.UseDualStackEndpoint, "use_dualstack_endpoint"),
		into(&d.CustomCABundle, "custom_ca_bundle"),
		into(&d.Insecure, "insecure"),
		into(&d.httpProxy, "http_proxy"),
		into(&d.httpsProxy, "https_proxy"),
		into(&d.NoProxy, "no_proxy"),
		into(&d.maxRetries, "max_retries"),

		into(&d.Profile, "profile"),
		into(&d.AccessKey, "access_key"),
		into(&d.SecretKey, "secret_key"),
		into(&d.Token, "token"),
		into(&d.SharedConfigFiles, "shared_config_files"),
		into(&d.SharedCredentialsFiles, "shared_credentials_files"),
		into(&d.credentialsFile, "shared_credentials_file"),
		into(&d.SkipMetadataAPICheck, "skip_metadata_api_check"),
		into(&d.EC2MetadataServiceEndpoint, "ec2_metadata_service_endpoint"),
		into(&d.EC2MetadataServiceEndpointMode, "ec2_metadata_service_endpoint_mode"),
		into(&d.AllowedAccountIDs, "allowed_account_ids"),
		into(&d.ForbiddenAccountIDs, "forbidden_account_ids"),

		into(&d.role.RoleARN, "assume_role.role_arn", "role_arn"),
		into(&d.role.SessionName, "assume_role.session_name", "session_name"),
		into(&d.role.ExternalID, "assume_role.external_id", "external_id"),
		into(&d.role.SourceIdentity, "assume_role.source_identity"),
		into(&d.roleDuration, "assume_role.duration"),
		into(&d.roleSeconds, "assume_role_duration_seconds"),
		into(&d.role.Policy, "assume_role.policy", "assume_role_policy"),
		into(&d.role.PolicyARNs, "assume_role.policy_arns", "assume_role_policy_arns"),
		into(&d.role.Tags, "assume_role.tags", "assume_role_tags"),
		into(&d.role.TransitiveTagKeys, "assume_role.transitive_tag_keys", "assume_role_transitive_tag_keys"),

		into(&d.identity.RoleARN, webIdentity+".role_arn"),
		into(&d.identity.SessionName, webIdentity+".session_name"),
		into(&d.identity.Token, webIdentity+".web_identity_token"),
		into(&d.identity.TokenFile, webIdentity+".web_identity_token_file"),
		into(&d.identityDuration, webIdentity+".duration"),
		into(&d.identity.Policy, webIdentity+".policy"),
		into(&d.identity.PolicyARNs, webIdentity+".policy_arns"),

		into(&d.ACL, "acl"),
		into(&d.LockTags, "lock_tags"),
		into(&d.StateTags, "state_tags"),
		into(&d.SkipS3Checksum, "skip_s3_checksum"),
		into(&d.Encrypt, "encrypt"),
		into(&d.KMSKeyID, "kms_key_id"),
		into(&d.SSECustomerKey, "sse_customer_key"),
	)
}

// ignoredTypes has the arguments that we accept and have no use for.
var ignoredTypes = map[string]cty.Type{
	"endpoints.iam": cty.String, "iam_endpoint": cty.String, "retry_mode": cty.String,
	"use_legacy_workflow": cty.Bool, "skip_credentials_validation": cty.Bool, "skip_region_validation": cty.Bool,
	"skip_requesting_account_id": cty.Bool, "skip_get_ec2_platforms": cty.Bool,
}

// retired has the arguments that no Terraform with use_lockfile accepts, and what to do with each.
var retired = map[string]string{
	"role_arn": intoAssumeRole, "session_name": intoAssumeRole, "external_id": intoAssumeRole,
	"assume_role_duration_seconds": intoAssumeRole, "assume_role_policy": intoAssumeRole, "assume_role_policy_arns": intoAssumeRole,
	"assume_role_tags": intoAssumeRole, "assume_role_transitive_tag_keys": intoAssumeRole,
	"lock_table": "rename it to dynamodb_table", "use_legacy_workflow": "remove it", "skip_get_ec2_platforms": "remove it",
}

const intoAssumeRole = "move it into assume_role"
