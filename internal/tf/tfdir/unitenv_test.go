package tfdir

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/statelock/statelock/internal/testbed"
	"github.com/statelock/statelock/internal/testbed/tftest"
)

func terraformBlockOf(parts ...string) string {
	return "terraform {\n" + strings.Join(parts, "") + "}\n"
}

func envVars(label, commands, variables string) string {
	return fmt.Sprintf("extra_arguments %q {\n commands = [%s]\n env_vars = { %s }\n}\n", label, commands, variables)
}

func hookOf(kind, command, program string) string {
	return fmt.Sprintf("%s \"h\" {\n commands = [%q]\n execute = [%q]\n}\n", kind, command, program)
}

const allCommands = `"init", "plan", "apply"`

// loadUnitWith reads a unit whose auth provider, unless it is empty, is this shell script.
func loadUnitWith(t *testing.T, config, provider string) (Backend, error) {
	t.Helper()
	l := layout{files: files{"terragrunt.hcl": config, "main.tf": right, "provider.sh": provider}, env: tftest.TerragruntEnv(t)}
	if provider != "" {
		l.env["TG_AUTH_PROVIDER_CMD"] = "sh provider.sh"
	}
	return l.load(t)
}

func TestAUnitsClientGetsTheProvidersVariablesAndThenTheUnits(t *testing.T) {
	t.Parallel()
	b, err := loadUnitWith(t,
		terraformBlockOf(envVars("a", allCommands, `AWS_REGION = "unit", TF_WORKSPACE = "blue"`), envVars("b", `"output"`, `AWS_PROFILE = "unused"`)),
		`echo '{"awsCredentials": {"ACCESS_KEY_ID": "ID", "SECRET_ACCESS_KEY": "secret"}, "envs": {"AWS_REGION": "provider", "AWS_PROFILE": "provider"}}'`)
	testbed.Must(t, err)
	for _, want := range []string{"AWS_REGION=unit", "AWS_PROFILE=provider", "AWS_ACCESS_KEY_ID=ID"} {
		testbed.Equal(t, "that the client gets "+want, slices.Contains(b.Config.Environ, want), true)
	}
	testbed.Equal(t, "the workspace", b.Workspace, "blue")
	testbed.Equal(t, "the process's AWS_PROFILE", os.Getenv("AWS_PROFILE"), "")
}

func TestAnEnvironmentThatLeavesTheLockInDoubtIsAnError(t *testing.T) {
	t.Parallel()
	for want, config := range map[string]string{
		"take different locks":       envVars("a", `"apply"`, `TF_WORKSPACE = "blue"`),
		"two extra_arguments blocks": envVars("a", allCommands, `AWS_PROFILE = "a"`) + envVars("b", allCommands, `AWS_PROFILE = "b"`),
	} {
		_, err := loadUnitWith(t, terraformBlockOf(config), "")
		tftest.WantProblem(t, err, "terragrunt.hcl", want)
	}
}

func TestWhatMayChangeAUnitsLockIsWarnedOf(t *testing.T) {
	t.Parallel()
	for want, config := range map[string]string{
		`before_hook "h"`:      hookOf("before_hook", "apply", "./sign-in"),
		`after_hook "h"`:       hookOf("after_hook", "init", "./select-workspace"),
		"lockctl uses apply's": envVars("a", `"apply"`, `AWS_PROFILE = "writer"`),
		"":                     hookOf("before_hook", "apply", "tflint") + hookOf("after_hook", "apply", "./notify"),
	} {
		b, err := loadUnitWith(t, terraformBlockOf(config), "")
		testbed.Must(t, err)
		wantWarning(t, b, want)
		testbed.Equal(t, "that there are warnings", len(b.Warnings) > 0, want != "")
	}
}

func TestACopyWhoseUnitIsNotAboveItIsAnError(t *testing.T) {
	t.Parallel()
	root := files{
		".terragrunt-cache/a/b/terragrunt.hcl": "", "shared/a/b/terragrunt.hcl": "", "shared/a/b/.terragrunt-module-manifest": "",
	}.Write(t, t.TempDir())
	for _, cache := range []string{".terragrunt-cache", "shared"} {
		_, err := Load(t.Context(), Options{Dir: filepath.Join(root, cache, "a", "b")})
		tftest.WantProblem(t, err, "give the unit's own directory")
	}
}
