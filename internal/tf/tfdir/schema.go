package tfdir

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/agext/levenshtein"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"
)

// trustStore is our own argument. The clients would refuse it in a block.
const trustStore = "trust_store"

var (
	stringList = cty.List(cty.String)
	stringMap  = cty.Map(cty.String)
)

// argumentTypes holds every argument of the s3 backend in Terraform 0.12 to 1.15
// and in OpenTofu up to 1.11, whether or not we have a use for it.
var argumentTypes = func() map[string]cty.Type {
	types := map[string]cty.Type{}
	add := func(t cty.Type, names string) {
		for name := range strings.FieldsSeq(names) {
			types[name] = t
		}
	}
	add(cty.String, `bucket key region workspace_key_prefix dynamodb_table lock_table
		endpoint dynamodb_endpoint sts_endpoint iam_endpoint sts_region
		profile access_key secret_key token shared_credentials_file
		role_arn session_name external_id assume_role_policy
		kms_key_id sse_customer_key acl custom_ca_bundle http_proxy https_proxy no_proxy
		retry_mode ec2_metadata_service_endpoint ec2_metadata_service_endpoint_mode`)
	add(cty.Bool, trustStore+` use_lockfile use_path_style force_path_style encrypt insecure
		use_fips_endpoint use_dualstack_endpoint use_legacy_workflow
		skip_credentials_validation skip_metadata_api_check skip_region_validation
		skip_requesting_account_id skip_s3_checksum skip_get_ec2_platforms`)
	add(cty.Number, `max_retries assume_role_duration_seconds`)
	add(stringList, `shared_config_files shared_credentials_files allowed_account_ids forbidden_account_ids
		assume_role_policy_arns assume_role_transitive_tag_keys`)
	add(stringMap, `lock_tags state_tags assume_role_tags`)
	types["endpoints"] = optionalObject(map[string]cty.Type{
		"s3": cty.String, "dynamodb": cty.String, "sts": cty.String, "iam": cty.String, "sso": cty.String,
	})
	types["assume_role"] = optionalObject(map[string]cty.Type{
		"role_arn": cty.String, "session_name": cty.String, "external_id": cty.String, "source_identity": cty.String,
		"duration": cty.String, "policy": cty.String, "policy_arns": stringList,
		"tags": stringMap, "transitive_tag_keys": stringList,
	})
	types["assume_role_with_web_identity"] = optionalObject(map[string]cty.Type{
		"role_arn": cty.String, "session_name": cty.String,
		"web_identity_token": cty.String, "web_identity_token_file": cty.String,
		"duration": cty.String, "policy": cty.String, "policy_arns": stringList,
	})
	return types
}()

func optionalObject(fields map[string]cty.Type) cty.Type {
	return cty.ObjectWithOptionalAttrs(fields, slices.Collect(maps.Keys(fields)))
}

// secretArguments may hold a secret, so no message quotes their expressions.
var secretArguments = []string{
	"access_key", "secret_key", "token", "sse_customer_key", "external_id",
	"assume_role", "assume_role_with_web_identity", "http_proxy", "https_proxy",
}

// plausibleName matches what may be a misspelt name. Anything else may be a secret that was
// pasted in its place, and is not quoted.
var plausibleName = regexp.MustCompile(`^([a-z_][a-z0-9_.-]{0,39}|[A-Z_]{1,40})$`)

func checkName(name string, from layer, at place) error {
	if name == trustStore && from != fromFlag {
		return at.problem("%s is lockctl's own argument, which Terraform and OpenTofu refuse; pass it as --backend-config %[1]s=true", name)
	}
	if _, known := argumentTypes[name]; known {
		return nil
	}
	if outer, inner, dotted := strings.Cut(name, "."); dotted && argumentTypes[outer] != cty.NilType && plausibleName.MatchString(name) {
		return at.problem(`%s cannot be set in parts; write %[1]s={%s="…"}`, outer, inner)
	}
	if suggestion := nearest(name, argumentTypes); suggestion != "" {
		return at.problem("the s3 backend has no argument %q; did you mean %q?", name, suggestion)
	}
	if !plausibleName.MatchString(name) {
		return at.problem("this is no argument of the s3 backend; write NAME=VALUE")
	}
	return at.problem("the s3 backend has no argument %q; remove it", name)
}

// nearest returns the known name that name is probably a typo of, or "".
func nearest(name string, known map[string]cty.Type) string {
	if len(name) > 64 {
		return ""
	}
	best, least := "", min(4, 2+len(name)/5, len(name))
	if len(name) <= 3 {
		least = 2
	}
	for _, candidate := range slices.Sorted(maps.Keys(known)) {
		distance := levenshtein.Distance(strings.ToLower(name), candidate, nil)
		if distance == 2 && sortedLetters(name) == sortedLetters(candidate) {
			distance = 1
		}
		if distance < least {
			best, least = candidate, distance
		}
	}
	return best
}

func sortedLetters(s string) string { return string(slices.Sorted(slices.Values([]rune(s)))) }

// conform gives a value its argument's type. The clients drop a field that an
// object does not have; so do we, unless it looks misspelt.
func conform(name string, value cty.Value, at place) (cty.Value, error) {
	want := argumentTypes[name]
	if size, err := measure(value); err != nil || size.bytes > maxArgumentSize {
		return cty.NilVal, at.problem("%s is over the limit of 64 KiB, or holds a huge number; shorten it", name)
	}
	if want.IsObjectType() && !value.IsNull() && (value.Type().IsObjectType() || value.Type().IsMapType()) {
		for _, field := range slices.Sorted(maps.Keys(value.AsValueMap())) {
			if suggestion := nearest(field, want.AttributeTypes()); suggestion != "" && suggestion != field {
				return cty.NilVal, at.problem("%s has no field %q; did you mean %q?", name, field, suggestion)
			}
		}
	}
	converted, err := convert.Convert(value, want)
	if err == nil {
		_, err = measure(converted)
	}
	if err != nil {
		return cty.NilVal, at.problem("%s must be %s", name, describe(want))
	}
	return converted, nil
}

func describe(t cty.Type) string {
	switch {
	case t == cty.Bool:
		return "true or false"
	case t.IsListType():
		return `a list of strings, as in ["a", "b"]`
	case t.IsMapType():
		return `a map of strings, as in {name="value"}`
	case t.IsObjectType():
		fields := slices.Sorted(maps.Keys(t.AttributeTypes()))
		return `an object, as in {name="value"}, with fields among ` + strings.Join(fields, ", ")
	}
	return "a " + t.FriendlyName()
}
