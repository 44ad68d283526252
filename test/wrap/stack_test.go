//go:build linux || darwin

// Package wrap_test runs real Terraform, OpenTofu and Terragrunt under lockctl wrap and lockctl run.
package wrap_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/statelock/statelock/internal/testbed"
	"github.com/statelock/statelock/internal/testbed/clients"
	"github.com/statelock/statelock/internal/testbed/tools"
)

func TestMain(m *testing.M) { os.Exit(testbed.Main(m)) }

const key = "app/terraform.tfstate"

// A setup is a client in a mode that it has.
type setup struct {
	name    string
	program tools.Program
	mode    clients.Mode
}

var setups = []setup{
	{"terraform-lockfile", tools.Terraform, clients.Lockfile},
	{"tofu-dual", tools.OpenTofu, clients.Dual},
	{"terraform1.5-table", tools.OldTerraform, clients.Table},
	{"terraform-dual", tools.Terraform, clients.Dual},
	{"terraform-table", tools.Terraform, clients.Table},
	{"tofu-lockfile", tools.OpenTofu, clients.Lockfile},
	{"tofu-table", tools.OpenTofu, clients.Table},
}

// forEachClient runs test with a sample of the clients, each in a mode of its own.
func forEachClient(t *testing.T, test func(*stack, *checkout)) {
	t.Parallel()
	for _, s := range testbed.Sample(t, setups[:3]...) {
		t.Run(s.name, func(t *testing.T) {
			t.Parallel()
			stack := newStack(t, s.mode)
			test(stack, stack.checkout(s.program, key))
		})
	}
}

// A stack is a bucket and a table that clients reach by a name that Go sends through a proxy.
type stack struct{ clients.Sandbox }

func newStack(t *testing.T, mode clients.Mode) *stack {
	s := &stack{clients.NewSandbox(t, mode)}
	s.Route = fenceable(s.Route)
	return s
}

func fenceable(route testbed.Servers) testbed.Servers {
	byName := func(s *testbed.Server) *testbed.Server {
		return s.Via(strings.Replace(s.Endpoint, "127.0.0.1", "LOCALHOST", 1))
	}
	return testbed.Servers{S3: byName(route.S3), DynamoDB: byName(route.DynamoDB)}
}

func (s *stack) show() string { return s.RunCommand(0, "show", key, "--json").Stdout }

func (s *stack) wantFree() {
	s.Helper()
	testbed.WantText(s, s.show(), `"status": "free"`)
}

// A checkout is an initialised directory, with its client first on PATH.
type checkout struct {
	testing.TB
	*clients.Client
	// name is the client's on PATH.
	name string
}

func (s *stack) checkout(program tools.Program, key string) *checkout {
	c := onPath(s, s.Client(program, key))
	c.Init(s)
	return c
}

func onPath(t testing.TB, c *clients.Client) *checkout {
	c.Env = append(c.Env, "PATH="+filepath.Dir(c.Path())+":"+os.Getenv("PATH"), "TMPDIR="+t.TempDir())
	return &checkout{TB: t, Client: c, name: filepath.Base(c.Path())}
}

// lockctl takes a line of words, in which TF is the client's name, and then further arguments as they are.
func (c *checkout) lockctl(line string, more ...string) *exec.Cmd {
	words := slices.Concat(strings.Fields(line), more)
	for i, word := range words {
		words[i] = strings.ReplaceAll(" "+word+" ", " TF ", " "+c.name+" ")
		words[i] = words[i][1 : len(words[i])-1]
	}
	return c.Lockctl(c, words...)
}

func (c *checkout) want(code int, line string, more ...string) clients.Result {
	c.Helper()
	return clients.WantExit(c, code, clients.Run(c, c.lockctl(line, more...)))
}

func (c *checkout) file(name string) string {
	content, _ := os.ReadFile(filepath.Join(c.Dir, name)) // A missing file reads as empty.
	return string(content)
}

// A job is lockctl with an apply under it that waits in a provisioner.
type job struct {
	*clients.Running
	t     testing.TB
	group int
	// client and provisioner are process IDs.
	client, provisioner int
	proceed             *os.File
}

// addSlowResource makes each apply in the checkout wait until it is told to proceed.
func (c *checkout) addSlowResource() {
	c.WriteFile(c, "slow.tf", `resource "terraform_data" "slow" {
  input = terraform_data.value.output
  provisioner "local-exec" { command = "echo $PPID $$ . >started; read line <proceed" }
}`)
}

// start runs lockctl in a process group of its own, until an apply is halfway.
func (c *checkout) start(line string, more ...string) *job {
	c.Helper()
	c.addSlowResource()
	pipe := filepath.Join(c.Dir, "proceed")
	testbed.Must(c, syscall.Mkfifo(pipe, 0o600))
	proceed, err := os.OpenFile(pipe, os.O_RDWR, 0)
	testbed.Must(c, err)
	c.Cleanup(func() { _ = proceed.Close() })

	cmd := c.lockctl(line, more...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	j := &job{Running: clients.Start(c, cmd), t: c, proceed: proceed}
	j.group = cmd.Process.Pid
	c.Cleanup(func() {
		select {
		case <-j.Done():
		default:
			j.killEverything()
		}
	})
	testbed.Eventually(c, "the provisioner", func() bool {
		select {
		case <-j.Done():
			c.Fatalf("it ended early: %v", j.Wait(c))
		default:
		}
		return strings.HasSuffix(c.file("started"), ".\n")
	})
	_, err = fmt.Sscan(c.file("started"), &j.client, &j.provisioner)
	testbed.Must(c, err)
	return j
}

// finishApply lets the provisioner end, so that the client goes on to save its state.
func (j *job) finishApply() {
	_, err := j.proceed.WriteString("\n")
	testbed.Must(j.t, err)
}

func (j *job) signalGroup(signal syscall.Signal) { testbed.Must(j.t, syscall.Kill(-j.group, signal)) }

// killEverything is the end of a CI runner. The provisioner has a group of its own, and ends by itself.
func (j *job) killEverything() {
	_ = syscall.Kill(-j.group, syscall.SIGKILL) // It may have ended just now.
	j.finishApply()
	<-j.Done()
}

// writeScript adds a shell script, and the directory that it is in. It returns the script's path.
func (c *checkout) writeScript(name, script string) string {
	path := filepath.Join(c.Dir, name)
	testbed.Must(c, os.MkdirAll(filepath.Dir(path), 0o700))
	testbed.Must(c, os.WriteFile(path, []byte("#!/bin/sh\n"+script+"\n"), 0o700))
	return path
}
