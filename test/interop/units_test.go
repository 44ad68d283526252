package interop_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/statelock/statelock/internal/testbed"
	"github.com/statelock/statelock/internal/testbed/clients"
	"github.com/statelock/statelock/internal/testbed/tools"
)

// A unit is a Terragrunt unit with two stores that have its bucket. The default profile
// names an empty one, so missing the profile "prod" gives the answer "free".
type unit struct {
	dir string
	env []string
}

func newUnit(t *testing.T, config string, env ...string) unit {
	prod, other := testbed.Shared(t).S3, testbed.NewFakeS3(t)
	bucket, root := prod.Bucket(t), t.TempDir()
	testbed.Must(t, other.CreateBucket(t.Context(), bucket))
	for name, text := range map[string]string{
		"aws-config": fmt.Sprintf("[default]\nendpoint_url = %s\n[profile prod]\nendpoint_url = %s\n", other.Endpoint, prod.Endpoint),
		"provider":   "#!/bin/sh\necho '{\"envs\": {\"AWS_PROFILE\": \"prod\"}}'\n",
		"root.hcl": fmt.Sprintf(`remote_state {
  backend  = "s3"
  generate = { path = "backend.tf", if_exists = "overwrite" }
  config = {
    bucket = %q, key = "${path_relative_to_include()}/state", region = "us-east-1", use_lockfile = true
    skip_credentials_validation = true, skip_requesting_account_id = true
  }
}`, bucket),
		"app/terragrunt.hcl": "include {\n path = find_in_parent_folders(\"root.hcl\")\n}\n" + config,
		"app/main.tf":        `resource "terraform_data" "a" {}`,
	} {
		testbed.Must(t, os.MkdirAll(filepath.Join(root, "app"), 0o700))
		testbed.Must(t, os.WriteFile(filepath.Join(root, name), []byte(text), 0o700))
	}
	return unit{dir: filepath.Join(root, "app"), env: append(testbed.Env(), append(env,
		"PATH="+filepath.Dir(tools.Path(t, tools.Terragrunt))+string(os.PathListSeparator)+root+string(os.PathListSeparator)+os.Getenv("PATH"),
		"HOME="+t.TempDir(), "AWS_CONFIG_FILE="+filepath.Join(root, "aws-config"), "AWS_ENDPOINT_URL=",
		"HTTPS_PROXY="+testbed.ClosedEndpoint(), // A request that lost its endpoint must not reach AWS.
	)...)}
}

func (u unit) command(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(program, args...)
	cmd.Dir, cmd.Env = u.dir, u.env
	return cmd
}

func TestAUnitsLockIsFoundInTheStoreThatItsClientIsSentTo(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ config, variable string }{
		"env_vars": {config: `terraform {
  extra_arguments "account" {
    commands = ["init", "plan", "apply"]
    env_vars = { AWS_PROFILE = "prod" }
  }
}`},
		"auth provider": {variable: "TG_AUTH_PROVIDER_CMD=provider"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			u, lockctl := newUnit(t, c.config, "TF_IN_AUTOMATION=1", c.variable), clients.BuildLockctl(t)
			apply := clients.Start(t, u.command(tools.Path(t, tools.Terragrunt), "apply"))
			apply.WaitFor(t, "Only 'yes' will be accepted")
			defer apply.Decline(t)

			copies, _ := filepath.Glob(filepath.Join(u.dir, ".terragrunt-cache", "*", "*"))
			if len(copies) != 1 {
				t.Fatalf("Terragrunt's copies of the unit are %q", copies)
			}
			for _, dir := range []string{u.dir, copies[0]} {
				shown := clients.WantExit(t, 0, clients.Run(t, u.command(lockctl, "show", dir)))
				testbed.WantText(t, shown.Stdout, "/app/state", "OperationTypeApply")
			}
		})
	}
}

func TestAPathInABackendIsExpandedAsTheClientExpandsIt(t *testing.T) {
	testbed.OnlyLong(t)
	t.Parallel()
	servers := testbed.Shared(t)
	for _, program := range testbed.Sample(t, tools.Terraform, tools.OpenTofu) {
		c := clients.New(t, program, clients.Backend{
			Servers: servers, Bucket: servers.Bucket(t), Key: "app.tfstate", Mode: clients.Lockfile,
			Arguments: map[string]string{"profile": `"ci"`, "shared_credentials_files": `["$HOME/keys"]`},
		})
		c.WriteFile(t, "keys", fmt.Sprintf("[ci]\naws_access_key_id = %s\naws_secret_access_key = %s\n", servers.S3.AccessKey, servers.S3.SecretKey))
		c.Env = []string{"HOME=" + c.Dir, "AWS_ACCESS_KEY_ID=", "AWS_SECRET_ACCESS_KEY="}
		c.Init(t)
		c.Hold(t, "never").Kill()
		wantLockSeenAndRemoved(t, c, clients.Lockfile)
	}
}
