//go:build unix

package ship_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/statelock/statelock/internal/testbed"
	"github.com/statelock/statelock/internal/testbed/clients"
	"github.com/statelock/statelock/internal/testbed/tools"
)

// A job runs steps as GitHub's runner does, as far as action.yml depends on it.
type job struct {
	*testing.T
	dir, temporary string
	env            []string
}

func newJob(t *testing.T, dir string, env []string) *job {
	j := &job{T: t, dir: dir, temporary: t.TempDir(), env: env}
	j.env = append(j.env, "RUNNER_TEMP="+j.temporary, "GITHUB_PATH="+j.file("path"), "GITHUB_OUTPUT="+j.file("output"), "GITHUB_ACTIONS=true",
		"GITHUB_SERVER_URL=https://github.example", "GITHUB_REPOSITORY=acme/infra", "GITHUB_RUN_ID=42")
	writeFile(t, j.file("path"), "")
	return j
}

func (j *job) file(name string) string { return filepath.Join(j.temporary, name) }

// step runs a script. The directories that earlier steps have added are on PATH, the last one first.
func (j *job) step(script string, env ...string) clients.Result {
	j.Helper()
	path := os.Getenv("PATH")
	for dir := range strings.Lines(readFile(j.T, j.file("path"))) {
		path = strings.TrimSpace(dir) + ":" + path
	}
	writeFile(j.T, j.file("output"), "")
	cmd := exec.Command("bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", script)
	cmd.Dir, cmd.Env = j.dir, slices.Concat(j.env, env, []string{"PATH=" + path})
	return clients.Run(j, cmd)
}

// use runs the action in source, as "uses: OWNER/statelock@ref" does.
func (j *job) use(source, ref string, with map[string]string) clients.Result {
	j.Helper()
	var action struct {
		Inputs map[string]struct{ Default string }
		Runs   struct {
			Steps []struct {
				Run string
				Env map[string]string
			}
		}
	}
	testbed.Must(j, yaml.Unmarshal([]byte(readFile(j.T, source, "action.yml")), &action))
	values := map[string]string{"github.action_ref": ref}
	for name, input := range action.Inputs {
		values["inputs."+name] = input.Default
	}
	for name, value := range with {
		values["inputs."+name] = value
	}
	testbed.Equal(j, "the number of steps", len(action.Runs.Steps), 1)
	env := []string{"GITHUB_ACTION_PATH=" + source}
	for name, value := range action.Runs.Steps[0].Env {
		env = append(env, name+"="+regexp.MustCompile(`\$\{\{.*?\}\}`).ReplaceAllStringFunc(value, func(expression string) string {
			value, known := values[strings.Trim(expression, "${ }")]
			testbed.Equal(j, "whether "+expression+" has a value", known, true)
			return value
		}))
	}
	return j.step(action.Runs.Steps[0].Run, env...)
}

// setUpTerraform does what hashicorp/setup-terraform does by default.
func (j *job) setUpTerraform() {
	dir := j.file("terraform")
	writeFile(j.T, filepath.Join(dir, "terraform"), readFile(j.T, "testdata", "wrapper.js"))
	testbed.Must(j, os.Symlink(tools.Path(j, tools.Terraform), filepath.Join(dir, "terraform-bin")))
	testbed.Must(j, os.Symlink(tools.Path(j, tools.Node), filepath.Join(dir, "node")))
	j.env = append(j.env, "TERRAFORM_CLI_PATH="+dir)
	writeFile(j.T, j.file("path"), dir+"\n")
}

func isInstalledByTheAction(t *testing.T, s snapshot) {
	b := clients.NewSandbox(t, clients.Lockfile)
	behindFence(&b)
	c := b.Client(tools.Terraform, key)
	c.WriteFile(t, "look.tf", `resource "terraform_data" "look" {
  provisioner "local-exec" { command = "lockctl show > lock.txt" }
}`)
	j := newJob(t, c.Dir, c.Environ())
	j.setUpTerraform()
	with := map[string]string{"shims": "true", "releases-url": serveRelease(t, filepath.Join(s.repo, "dist"))}
	testbed.WantText(t, clients.WantExit(t, 0, j.use(s.repo, tag, with)).Stdout, "Installed lockctl version "+s.version)

	j.want(0, "terraform init -input=false")
	j.want(0, "terraform plan -detailed-exitcode -out=plan.tfplan")
	if outputs := readFile(t, j.file("output")); !strings.HasSuffix(outputs, "exitcode=2\n") {
		t.Errorf("the step's last output is not the plan's exit code: %q", outputs)
	}
	j.want(0, "terraform apply plan.tfplan")
	testbed.WantText(t, readFile(t, c.Dir, "lock.txt"), "https://github.example/acme/infra/actions/runs/42", "Lease")
	testbed.Equal(t, "the output", j.step("terraform output -raw value").Stdout, "initial")
	testbed.Equal(t, "the lockfile", b.Object(key+".tflock"), "")
}

func isBuiltByTheAction(t *testing.T, s snapshot) {
	for _, ref := range []string{"v9.9.9", "main"} {
		j := newJob(t, t.TempDir(), append(testbed.Env(), "GOOS=windows"))
		result := j.use(s.repo, ref, map[string]string{"releases-url": serveRelease(t, t.TempDir())})
		testbed.WantText(t, clients.WantExit(t, 0, result).Stdout, "Building")
		testbed.WantText(t, j.step("command -v lockctl; lockctl --version").Stdout, j.temporary, "lockctl version")
		testbed.Equal(t, "the number of directories added to PATH", strings.Count(readFile(t, j.file("path")), "\n"), 1)
	}
}

func TestTheActionStopsAtABadReleaseOrInput(t *testing.T) {
	t.Parallel()
	dist := tinyRelease(t, thisPlatform)
	writeFile(t, filepath.Join(dist, "lockctl_"+tag+"_"+thisPlatform+".tar.gz"), "something else")
	releases := serveRelease(t, dist)
	for message, with := range map[string]map[string]string{
		"does not match its checksum": {"releases-url": releases},
		"there is no release":         {"releases-url": releases, "version": "v9.9.9"},
		"must be true or false":       {"releases-url": releases, "shims": "yes"},
	} {
		j := newJob(t, t.TempDir(), testbed.Env())
		result := j.use(inCheckout(t, "."), tag, with)
		testbed.WantText(t, result.Output, message)
		if result.ExitCode == 0 || strings.Contains(result.Output, "Building") || readFile(t, j.file("path")) != "" {
			t.Errorf("it went on: %v", result)
		}
	}
}
