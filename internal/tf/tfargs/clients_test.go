package tfargs

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/zclconf/go-cty/cty"

	"github.com/statelock/statelock/internal/testbed"
	"github.com/statelock/statelock/internal/testbed/clients"
	"github.com/statelock/statelock/internal/testbed/tools"
)

// withEachClient gives test an initialised client. Table mode is the one that all three have.
func withEachClient(t *testing.T, test func(*testing.T, *clients.Client, clients.Backend)) {
	for _, program := range testbed.Sample(t, tools.Terraform, tools.OldTerraform, tools.OpenTofu) {
		t.Run(string(program), func(t *testing.T) {
			t.Parallel()
			servers := testbed.Shared(t)
			backend := clients.Backend{Servers: servers, Bucket: servers.Bucket(t), Key: "app/state", Table: servers.Table(t), Mode: clients.Table}
			c := clients.New(t, program, backend)
			c.Init(t)
			test(t, c, backend)
		})
	}
}

func parseFor(t *testing.T, c *clients.Client, line string) Invocation {
	t.Helper()
	return mustParse(t, append([]string{c.Path()}, strings.Fields(line)...)...)
}

var listedSubcommand = regexp.MustCompile(`(?m)^ {2,4}([a-z][a-z-]+) {2,}[A-Z]`)

func TestLockFlagIsAddedForExactlyTheSubcommandsThatTakeIt(t *testing.T) {
	withEachClient(t, func(t *testing.T, c *clients.Client, _ clients.Backend) {
		var subcommands []string
		for _, group := range []string{"", "state ", "workspace ", "providers "} {
			help := c.Run(t, strings.Fields(group+"-help")...).Output
			for _, match := range listedSubcommand.FindAllStringSubmatch(help, -1) {
				subcommands = append(subcommands, group+match[1])
			}
		}
		if !slices.Contains(subcommands, "apply") || !slices.Contains(subcommands, "state mv") {
			t.Fatalf("the help was misread: %q", subcommands)
		}
		for _, subcommand := range subcommands {
			if subcommand == "stacks" || subcommand == "login" || subcommand == "logout" {
				continue // These are about a hosted service, and might call it.
			}
			// Only a subcommand that has the option objects to its value, and none goes on to run.
			output := c.Run(t, strings.Fields(subcommand+" -lock=maybe")...).Output
			takes := strings.Contains(output, `invalid boolean value "maybe"`)
			if !takes && !strings.Contains(output, "not defined") { // Some print only their usage.
				takes = strings.Contains(output, "-lock=false")
			}
			if got := parseFor(t, c, subcommand).TakesLockFlag(); got != takes {
				t.Errorf("%s: TakesLockFlag = %t, but the client says:\n%s", subcommand, got, output)
			}
		}
	})
}

func TestRewrittenCommandsPassALockThatStopsTheOriginals(t *testing.T) {
	withEachClient(t, func(t *testing.T, c *clients.Client, _ clients.Backend) {
		c.WriteFile(t, "more.tf", `resource "terraform_data" "a" {}`)
		c.Apply(t, "one")
		c.Hold(t, "two").Kill()
		c.Env = append(c.Env, "TF_VAR_value=three", "TF_CLI_ARGS_plan=-lock=true")
		for _, line := range []string{
			"-chdir=. plan -lock=true -out saved --lock",
			"apply saved",
			"apply -auto-approve -state=ignored -state-out=ignored",
			"taint terraform_data.a",
			"untaint terraform_data.a",
			"state mv terraform_data.a terraform_data.b",
			"state mv -state-out=moved terraform_data.b terraform_data.b",
			"import terraform_data.a id",
			"state rm terraform_data.a",
			"refresh",
			"destroy -auto-approve",
		} {
			if result := c.Run(t, strings.Fields(line)...); !strings.Contains(result.Output, "acquiring the state lock") {
				t.Errorf("%s did not meet the lock:\n%s", line, result)
			}
			inv := parseFor(t, c, line)
			if inv.OtherState != "" {
				t.Errorf("%s: OtherState = %q", line, inv.OtherState)
			}
			c.MustRun(t, argsOf(inv.WithoutLocking())[1:]...)
		}
		c.MustRun(t, "state", "rm", "-state=moved", "terraform_data.b") // It locks the file alone.
	})
}

func TestSavedPlanTellsItsBackendAndWorkspace(t *testing.T) {
	withEachClient(t, func(t *testing.T, c *clients.Client, backend clients.Backend) {
		workspace, prefix := "default", cty.NullVal(cty.DynamicPseudoType)
		check := func() {
			t.Helper()
			c.MustRun(t, "plan", "-var=value=x", "-out=saved")
			got, err := mustParse(t, c.Path(), "-chdir="+c.Dir, "apply", "saved").ReadPlan()
			if err != nil || got.Backend != "s3" || got.Workspace != workspace {
				t.Fatalf("got %+v, %v", got, err)
			}
			endpoint := got.Arguments["endpoint"]
			if endpoints, ok := got.Arguments["endpoints"]; ok {
				endpoint = endpoints.GetAttr("s3")
			}
			if !endpoint.RawEquals(cty.StringVal(backend.Servers.S3.Endpoint)) {
				t.Errorf("the endpoint is %#v", endpoint)
			}
			for name, want := range map[string]cty.Value{
				"bucket": cty.StringVal(backend.Bucket), "key": cty.StringVal(backend.Key),
				"dynamodb_table": cty.StringVal(backend.Table), "workspace_key_prefix": prefix,
			} {
				if !got.Arguments[name].RawEquals(want) {
					t.Errorf("%s is %#v, want %#v", name, got.Arguments[name], want)
				}
			}
		}
		check()

		c.Init(t, "-backend-config=workspace_key_prefix=spaces")
		c.MustRun(t, "workspace", "new", "dev")
		workspace, prefix = "dev", cty.StringVal("spaces")
		check()
	})
}

func TestArgumentsInTheEnvironmentComeInTheClientsOrder(t *testing.T) {
	withEachClient(t, func(t *testing.T, c *clients.Client, _ clients.Backend) {
		c.Env = append(c.Env, "TF_CLI_ARGS_plan=-out=specific", "TF_CLI_ARGS=-out='general plan'")
		c.MustRun(t, "plan", "-var=value=x")
		if _, err := os.Stat(filepath.Join(c.Dir, "general plan")); err != nil {
			t.Errorf("TF_CLI_ARGS did not come last: %v", err)
		}
	})
}
