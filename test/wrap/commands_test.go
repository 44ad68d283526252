//go:build linux || darwin

package wrap_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/statelock/statelock/internal/testbed"
	"github.com/statelock/statelock/internal/testbed/clients"
	"github.com/statelock/statelock/internal/testbed/tools"
)

// addWitness makes an apply in dir record the lock that its own state has meanwhile.
func (s *stack) addWitness(dir, key string) (seen func() string) {
	record := filepath.Join(s.TempDir(), "lock")
	show := strings.Join(s.Command("show", key, "--json").Args, " ")
	testbed.Must(s, os.WriteFile(filepath.Join(dir, "witness.tf"), fmt.Appendf(nil, `resource "terraform_data" "witness" {
  triggers_replace = timestamp()
  provisioner "local-exec" { command = %q }
}`, show+" >"+record), 0o600))
	return func() string {
		content, err := os.ReadFile(record)
		testbed.Must(s, err)
		return string(content)
	}
}

func TestAClientLeasesExactlyTheLocksThatItsBackendNames(t *testing.T) {
	forEachClient(t, func(s *stack, c *checkout) {
		mode := s.Mode
		s.Mode = clients.Dual // The witness looks in both stores.
		seen := s.addWitness(c.Dir, key)
		if r := c.want(0, "wrap --lease 45s --info job-7 --", c.Path(), "apply", "-auto-approve"); r.Stderr != "" {
			s.Errorf("needless messages: %s", r.Stderr)
		}
		stores := map[clients.Mode]string{clients.Lockfile: `"s3"`, clients.Table: `"dynamodb"`, clients.Dual: `"s3","dynamodb"`}[mode]
		testbed.WantText(s, strings.Join(strings.Fields(seen()), ""), `"stores":[`+stores+"]", `"lease_seconds":45`, `"info":"job-7"`)
		s.wantFree()
	})
}

func TestAMakefileAndAScriptWithTwoDirectoriesWorkUnchanged(t *testing.T) {
	t.Parallel()
	s := newStack(t, clients.Dual)
	app, db := s.checkout(tools.Terraform, key), s.checkout(tools.OpenTofu, "db.tfstate")
	appSeen, dbSeen := s.addWitness(app.Dir, key), s.addWitness(db.Dir, "db.tfstate")
	script := app.writeScript("deploy.sh", "set -e; terraform init; terraform apply -auto-approve; cd '"+db.Dir+"'; tofu apply -auto-approve")
	app.WriteFile(t, "Makefile", "apply:\n\tterraform plan -out=saved\n\tterraform apply saved\n")

	app.want(0, "wrap --lease 45s --", script)
	testbed.WantText(t, appSeen(), "lockctl wrap terraform apply", `"lease_seconds": 45`)
	testbed.WantText(t, dbSeen(), "lockctl wrap tofu apply", `"lease_seconds": 45`)

	app.want(0, "run --", script)
	testbed.WantText(t, appSeen(), "lockctl run deploy.sh")
	testbed.WantText(t, dbSeen(), "lockctl wrap tofu apply")

	app.want(0, "wrap -- make apply")
	testbed.WantText(t, appSeen(), "lockctl wrap terraform apply")
	app.want(2, "wrap -- make no-such-target")
	s.RunCommand(0, "lock", key, "--id", "maintenance")
	testbed.WantText(t, app.want(75, "wrap -- make apply").Stderr, "maintenance")

	temporary := strings.TrimPrefix(app.Env[slices.IndexFunc(app.Env, func(v string) bool { return strings.HasPrefix(v, "TMPDIR=") })], "TMPDIR=")
	if left, _ := filepath.Glob(filepath.Join(temporary, "lockctl*")); len(left) > 0 {
		t.Errorf("left behind: %q", left)
	}
}

func TestTerragruntsUnitsAreLeasedByTheClientThatItWouldChoose(t *testing.T) {
	testbed.OnlyLong(t)
	t.Parallel()
	s := newStack(t, clients.Table)
	root := onPath(t, s.Client(tools.Terraform, key))
	root.Dir = t.TempDir()
	seen := map[string]func() string{}
	for unit, config := range map[string]string{
		"net": "",
		"app": "dependencies {\n  paths = [\"../net\"]\n}\n",
	} {
		c := s.Client(tools.Terraform, unit)
		c.WriteFile(t, "terragrunt.hcl", config)
		seen[unit] = s.addWitness(c.Dir, unit)
		testbed.Must(t, os.CopyFS(filepath.Join(root.Dir, unit), os.DirFS(c.Dir)))
	}
	root.Env = append(root.Env, "TG_NON_INTERACTIVE=true")

	root.want(0, "wrap -- terragrunt run --all apply")
	testbed.WantText(t, seen["net"](), "lockctl wrap tofu apply")
	testbed.WantText(t, seen["app"](), "lockctl wrap tofu apply")

	root.Dir = filepath.Join(root.Dir, "app")
	testbed.Must(t, os.RemoveAll(filepath.Join(root.Dir, ".terragrunt-cache")))
	root.WriteFile(t, "terragrunt.hcl", `terraform_binary = "terraform"`)
	root.want(0, "wrap -- terragrunt apply -auto-approve")
	testbed.WantText(t, seen["app"](), "lockctl wrap terraform apply")
	root.want(0, "run -- terragrunt apply -auto-approve")
	testbed.WantText(t, seen["app"](), "lockctl run terragrunt")

	pinned := root.writeScript("../pinned/terraform-9.9", "echo used-pinned >&2; exec '"+root.Path()+"' \"$@\"")
	testbed.WantText(t, root.want(0, "wrap -- terragrunt apply -auto-approve --tf-path", pinned).Output, "used-pinned")
	testbed.WantText(t, seen["app"](), "lockctl wrap terraform-9.9 apply")
	root.Env = append(root.Env, "TG_TF_PATH="+pinned)
	testbed.WantText(t, root.want(0, "wrap --info pinned-by-variable -- terragrunt apply -auto-approve").Output, "used-pinned")
	testbed.WantText(t, seen["app"](), "pinned-by-variable")
}

func TestWhatTakesNoLockOfOursPassesStraightThrough(t *testing.T) {
	t.Parallel()
	s := newStack(t, clients.Dual)
	c := s.checkout(tools.Terraform, key)
	c.Apply(t, "stored")
	s.RunCommand(0, "lock", key)
	same := func(line string) {
		t.Helper()
		plain := c.Run(t, strings.Fields(line)...)
		if wrapped := c.want(plain.ExitCode, "wrap -- TF "+line); wrapped.Stdout != plain.Stdout || wrapped.Stderr != plain.Stderr {
			t.Errorf("%s gave %v\nand plain %v", line, wrapped, plain)
		}
	}
	for _, line := range []string{"output -json", "plan -lock=false -detailed-exitcode", "apply -help", "no-such-command"} {
		same(line)
	}
	c.WriteFile(t, "backend.tf", "terraform {\n  backend \"local\" {}\n}")
	c.Init(t)
	same("plan")
}

func TestAClientWhoseStateIsInDoubtKeepsItsLockingWithOneLine(t *testing.T) {
	t.Parallel()
	c := onPath(t, newStack(t, clients.Lockfile).Client(tools.Terraform, key))
	// A real client would go to AWS in the last case, so this one only shows its arguments.
	echo := c.writeScript("bin/terraform", `echo "$@"`)
	c.WriteFile(t, "encrypted", `{"encrypted_data":"AAAA"}`)
	const oldRecord = `{"backend":{"type":"s3","config":{"bucket":"tfstate","key":"k","dynamodb_table":"locks","endpoint":null}}}`
	for _, doubt := range []struct{ record, line, reason string }{
		{oldRecord, "apply encrypted", "it is encrypted"},
		{oldRecord, "workspace new dev", "the workspace that it names"},
		{"{", "apply", "is damaged"},
		{oldRecord, "apply", "this version of Terraform ignores"},
	} {
		testbed.Must(t, os.MkdirAll(filepath.Join(c.Dir, ".terraform"), 0o700))
		c.WriteFile(t, ".terraform/terraform.tfstate", doubt.record)
		r := c.want(0, "wrap -- "+echo+" "+doubt.line)
		testbed.Equal(t, "the client's arguments", r.Stdout, doubt.line+"\n")
		testbed.Equal(t, "the number of lines in "+r.Stderr, strings.Count(r.Stderr, "\n"), 1)
		testbed.WantText(t, r.Stderr, "keeps its own locking", doubt.reason)
	}
}

func TestLastingShimsReadTheEnvironmentAndNeverCallThemselves(t *testing.T) {
	t.Parallel()
	s := newStack(t, clients.Lockfile)
	c := s.checkout(tools.Terraform, key)
	seen, shims := s.addWitness(c.Dir, key), filepath.Join(t.TempDir(), "new", "shims")
	c.want(0, "wrap --install", shims)
	testbed.WantText(t, c.want(0, "wrap --install", shims).Stdout, shims+"/terraform\n", shims+"/tofu\n")
	shell := func(path, script string, env ...string) *exec.Cmd {
		cmd := exec.Command("/bin/sh", "-c", script)
		cmd.Dir, cmd.Env = c.Dir, slices.Concat(c.Environ(), []string{"PATH=" + path}, env)
		return cmd
	}
	call := func(path, script string, env ...string) clients.Result {
		return clients.Run(t, shell(path, script, env...))
	}
	// This version manager looks on PATH for the system's client, and so finds the shim again.
	manager := filepath.Dir(c.writeScript("manager/terraform", `exec terraform "$@"`))
	path := strings.Join([]string{shims, manager, shims, filepath.Dir(c.Path()), os.Getenv("PATH")}, ":")

	r := clients.WantExit(t, 0, call(path, "terraform apply -auto-approve", "LOCKCTL_LEASE=77s"))
	testbed.WantText(t, seen(), `"lease_seconds": 77`)
	testbed.Equal(t, "standard error", r.Stderr, "")
	clients.WantExit(t, 0, call(path, "'"+clients.BuildLockctl(t)+"' run -- terraform plan"))

	testbed.WantText(t, clients.WantExit(t, 125, call(path, "terraform plan", "LOCKCTL_ON_EXPIRED=maybe")).Stderr, "LOCKCTL_ON_EXPIRED=maybe", "replan")
	testbed.WantText(t, clients.WantExit(t, 127, call(shims, "terraform plan")).Stderr, "no client behind it")
	growing := filepath.Dir(c.writeScript("growing/terraform", `exec terraform "$@" -no-color`))
	testbed.WantText(t, clients.WantExit(t, 126, call(shims+":"+growing, "terraform version")).Stderr, "keeps calling")
	s.RunCommand(0, "lock", key, "--id", "holder")
	waiting := clients.Start(t, shell(path, "exec terraform plan", "LOCKCTL_WAIT=1h"))
	waiting.WaitFor(t, "waiting for the lock")
	s.RunCommand(0, "unlock", key, "--id", "holder")
	clients.WantExit(t, 0, waiting.Wait(t))

	testbed.WantText(t, c.want(125, "wrap --install", manager).Stderr, "is not a shim")
	testbed.WantText(t, c.file("manager/terraform"), "#!/bin/sh")
}

func TestWrapRefusesWhatItWouldIgnore(t *testing.T) {
	t.Parallel()
	c := onPath(t, newStack(t, clients.Lockfile).Client(tools.Terraform, key))
	for line, want := range map[string]string{
		"wrap terraform":                      "after --",
		"wrap . -- true":                      "no target",
		"wrap --profile other -- true":        "no --profile",
		"wrap --backend-config key=k -- true": "only trust_store",
		"wrap --lease 1ms -- true":            "at least",
		"wrap --json -- true":                 "no --json",
		"wrap --install shims --lease 1m":     "LOCKCTL_LEASE",
		"wrap --on-expired sometimes -- true": "take, replan or fail",
	} {
		testbed.WantText(t, c.want(125, line).Stderr, want)
	}
	c.want(127, "wrap -- no-such-program")
}

func TestRunLeavesAPathWithoutClientsAsItIs(t *testing.T) {
	t.Parallel()
	cmd := newStack(t, clients.Lockfile).Command("run", key, "--", "/bin/sh", "-c", "ls")
	cmd.Env = slices.DeleteFunc(cmd.Env, func(v string) bool { return strings.HasPrefix(v, "PATH=") })
	clients.WantExit(t, 0, clients.Run(t, cmd))
}

func TestWithNoPlaceForShimsOnlyAWrappedScriptIsRefused(t *testing.T) {
	t.Parallel()
	c := newStack(t, clients.Lockfile).checkout(tools.Terraform, key)
	unfit := filepath.Join(t.TempDir(), "12:00")
	testbed.Must(t, os.Mkdir(unfit, 0o700))
	for _, dir := range []string{filepath.Join(c.Dir, "main.tf"), unfit} {
		c.Env = append(c.Env, "TMPDIR="+dir)
		testbed.WantText(t, c.want(125, "wrap -- sh -c", "terraform plan").Stderr, "set TMPDIR")
		c.want(0, "wrap -- TF plan")
		c.want(0, "run -- TF plan")
		c.want(0, "run -- true")
	}
}
