// Package clients runs real Terraform and OpenTofu against the test bed, and builds lockctl.
package clients

import (
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/statelock/statelock/internal/testbed"
	"github.com/statelock/statelock/internal/testbed/tools"
)

// A Mode says where a client locks.
type Mode string

// The modes. tools.OldTerraform has only Table.
const (
	Lockfile Mode = "lockfile"
	Table    Mode = "table"
	Dual     Mode = "dual"
)

// Modes lists all three.
var Modes = []Mode{Lockfile, Table, Dual}

// A Backend describes the backend "s3" block.
type Backend struct {
	// Servers gives the endpoints and credentials. For a proxy, see [testbed.Server.Via].
	Servers *testbed.Servers
	Bucket  string
	Key     string
	Table   string // ignored in Lockfile mode
	Mode    Mode
	// Arguments adds or replaces arguments. Values are HCL, such as `true` or `"text"`.
	Arguments map[string]string
}

// A Client is one program in a directory of its own. The configuration there
// has one terraform_data resource and an output "value", both set from the
// variable "value".
type Client struct {
	Dir string
	// Env is added to the environment of each command, as in "TF_WORKSPACE=dev".
	Env []string

	program tools.Program
	path    string
	home    string
	servers *testbed.Servers
}

const mainFile = `variable "value" {
  type    = string
  default = "initial"
}

resource "terraform_data" "value" {
  input = var.value
}

output "value" {
  value = terraform_data.value.output
}
`

// New writes a configuration for tools.Terraform, tools.OldTerraform or
// tools.OpenTofu into a temporary directory. It does not run init.
func New(t testing.TB, program tools.Program, backend Backend) *Client {
	t.Helper()
	c := &Client{path: tools.Path(t, program), program: program, Dir: t.TempDir(), home: t.TempDir()}
	c.WriteFile(t, "main.tf", mainFile)
	c.SetBackend(t, backend)
	return c
}

// WriteFile adds a file to the directory, such as more HCL, or replaces one.
func (c *Client) WriteFile(t testing.TB, name, content string) {
	t.Helper()
	if err := os.WriteFile(filepath.Join(c.Dir, name), []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
}

// SetBackend rewrites backend.tf. Call Init for it to take effect.
func (c *Client) SetBackend(t testing.TB, b Backend) {
	t.Helper()
	if !slices.Contains(Modes, b.Mode) {
		t.Fatalf("unknown mode %q", b.Mode)
	}
	c.servers = b.Servers
	arguments := map[string]string{"bucket": quote(b.Bucket), "key": quote(b.Key), "region": quote(b.Servers.S3.Region())}
	if !b.Servers.S3.OnAWS() {
		maps.Copy(arguments, c.endpointArguments())
	}
	if b.Mode != Table {
		arguments["use_lockfile"] = "true"
	}
	if b.Mode != Lockfile {
		arguments["dynamodb_table"] = quote(b.Table)
	}
	maps.Copy(arguments, b.Arguments)

	var lines strings.Builder
	for _, name := range slices.Sorted(maps.Keys(arguments)) {
		fmt.Fprintf(&lines, "    %s = %s\n", name, arguments[name])
	}
	c.WriteFile(t, "backend.tf", "terraform {\n  backend \"s3\" {\n"+lines.String()+"  }\n}\n")
}

// endpointArguments send the client to the test's servers in place of AWS.
func (c *Client) endpointArguments() map[string]string {
	s3, dynamoDB, closed := quote(c.servers.S3.Endpoint), quote(testbed.ClosedEndpoint()), quote(testbed.ClosedEndpoint())
	if c.servers.DynamoDB != nil {
		dynamoDB = quote(c.servers.DynamoDB.Endpoint)
	}
	arguments := map[string]string{"skip_credentials_validation": "true", "skip_metadata_api_check": "true", "skip_region_validation": "true"}
	if c.program == tools.OldTerraform {
		arguments["endpoint"], arguments["dynamodb_endpoint"] = s3, dynamoDB
		arguments["iam_endpoint"], arguments["sts_endpoint"] = closed, closed
		arguments["force_path_style"] = "true"
	} else {
		arguments["endpoints"] = fmt.Sprintf("{ s3 = %s, dynamodb = %s, iam = %s, sts = %[3]s }", s3, dynamoDB, closed)
		arguments["use_path_style"], arguments["skip_requesting_account_id"] = "true", "true"
	}
	return arguments
}

func quote(text string) string {
	return strings.NewReplacer("${", "$${", "%{", "%%{").Replace(strconv.Quote(text))
}

// Path returns the path of the client's program.
func (c *Client) Path() string { return c.path }

// Environ returns the environment of the client's commands. It suits a lockctl that runs in Dir too.
func (c *Client) Environ() []string {
	// A home of its own keeps the user's CLI configuration out.
	own := []string{"HOME=" + c.home, "XDG_CONFIG_HOME=" + c.home, "TF_IN_AUTOMATION=1", "TF_CLI_ARGS=-no-color"}
	return slices.Concat(c.servers.Env(), own, c.Env)
}

// Command returns the client's command, not yet started.
func (c *Client) Command(args ...string) *exec.Cmd {
	cmd := exec.Command(c.path, args...)
	cmd.Dir, cmd.Env = c.Dir, c.Environ()
	return cmd
}

// Run runs the client with empty standard input. An exit code other than 0 does not fail the test.
func (c *Client) Run(t testing.TB, args ...string) Result {
	t.Helper()
	return Run(t, c.Command(args...))
}

// MustRun is Run, but fails the test unless the exit code is 0.
func (c *Client) MustRun(t testing.TB, args ...string) Result {
	t.Helper()
	result := c.Run(t, args...)
	if result.ExitCode != 0 {
		t.Fatalf("%s %s: %v", c.program, strings.Join(args, " "), result)
	}
	return result
}

// Init runs init -reconfigure, which must succeed.
func (c *Client) Init(t testing.TB, args ...string) {
	t.Helper()
	c.MustRun(t, append([]string{"init", "-reconfigure", "-input=false"}, args...)...)
}

// Apply stores value in the state, which must succeed.
func (c *Client) Apply(t testing.TB, value string) {
	t.Helper()
	c.MustRun(t, "apply", "-auto-approve", "-input=false", "-var=value="+value)
}

// Value returns the value that was last applied, as the client reads it from the state.
func (c *Client) Value(t testing.TB) string {
	t.Helper()
	return c.MustRun(t, "output", "-raw", "value").Stdout
}

// Start starts the client in the background.
func (c *Client) Start(t testing.TB, args ...string) *Running {
	t.Helper()
	return Start(t, c.Command(args...))
}

// Hold starts an apply of value, and returns once it waits at its prompt with
// the lock held. End it with Approve, Decline or Kill. The value must differ
// from the stored one, or there is nothing to approve.
func (c *Client) Hold(t testing.TB, value string, args ...string) *Running {
	t.Helper()
	r := c.Start(t, append([]string{"apply", "-var=value=" + value}, args...)...)
	r.WaitFor(t, "Enter a value:")
	return r
}
