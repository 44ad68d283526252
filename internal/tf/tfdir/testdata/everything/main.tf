terraform {
  backend "s3" {
    bucket               = "states"
    key                  = "app/terraform.tfstate"
    workspace_key_prefix = ""
    use_lockfile         = "true"
    dynamodb_table       = "locks"
    region               = "auto"
    endpoints = {
      s3       = "s3.test"
      dynamodb = "http://db.test"
      sts      = "http://sts.test"
      sso      = "http://sso.test"
      iam      = "http://iam.test"
    }
    use_path_style           = false
    use_fips_endpoint        = true
    use_dualstack_endpoint   = true
    profile                  = "ops"
    access_key               = "access"
    secret_key               = "secret"
    token                    = "session"
    shared_config_files      = ["aws/config"]
    shared_credentials_files = ["~/credentials"]
    skip_metadata_api_check  = true
    assume_role = {
      role_arn            = "arn:role"
      session_name        = "name"
      external_id         = "external"
      source_identity     = "source"
      duration            = "1h"
      policy              = <<-JSON
        {}
      JSON
      policy_arns         = ["arn:policy"]
      tags                = { team = 7 }
      transitive_tag_keys = ["team"]
    }
    assume_role_with_web_identity = {
      role_arn                = "arn:web"
      session_name            = "web"
      web_identity_token      = "jwt"
      web_identity_token_file = "jwt"
      duration                = "15m"
      policy                  = "{}"
      policy_arns             = ["arn:other"]
    }
    allowed_account_ids   = [123456789012]
    forbidden_account_ids = ["000000000000"]
    encrypt               = true
    kms_key_id            = "kms"
    sse_customer_key      = "customer"
    acl                   = "private"
    lock_tags             = { kind = "lock" }
    state_tags            = { kind = "state" }
    skip_s3_checksum      = true
    custom_ca_bundle      = "ca.pem"
    insecure              = true
    http_proxy            = "http://plain.test"
    https_proxy           = "http://secure.test"
    no_proxy              = "local.test"
    max_retries           = "3"
    retry_mode            = "standard"
  }
}
