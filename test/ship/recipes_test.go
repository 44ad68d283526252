//go:build unix

package ship_test

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/statelock/statelock/internal/testbed"
	"github.com/statelock/statelock/internal/testbed/clients"
	"github.com/statelock/statelock/internal/testbed/tools"
)

// A block is a page's fenced code, with the heading above it.
type block struct{ heading, language, code string }

var headingOrBlock = regexp.MustCompile("(?ms)^#+ ([^\n]*)|^```(\\w*)\n(.*?)^```")

func blocksOf(t *testing.T, page string) (all []block) {
	var heading string
	for _, match := range headingOrBlock.FindAllStringSubmatch(readFile(t, inCheckout(t, page)), -1) {
		if match[1] != "" {
			heading = match[1]
		} else {
			all = append(all, block{heading, match[2], match[3]})
		}
	}
	return all
}

// recipe returns the code under a heading of the CI guide.
func recipe(t *testing.T, heading string) string {
	for _, b := range blocksOf(t, "docs/guides/ci.md") {
		if b.heading == heading {
			return b.code
		}
	}
	t.Fatalf("the CI guide has no code under %q", heading)
	return ""
}

func TestActionlintAcceptsTheGuidesWorkflowsAndTheirUseOfTheAction(t *testing.T) {
	t.Parallel()
	actionlint, project := tools.Path(t, tools.Actionlint), t.TempDir()
	writeFile(t, filepath.Join(project, "action.yml"), readFile(t, inCheckout(t, "action.yml")))
	run(t, project, nil, "git", "init", "-q")
	for _, b := range blocksOf(t, "docs/guides/ci.md") {
		if b.language == "yaml" && b.heading != "GitLab" {
			// actionlint checks an action's inputs only if it is local.
			writeFile(t, filepath.Join(project, ".github/workflows", b.heading+".yml"), strings.ReplaceAll(b.code, "statelock/statelock@main", "./"))
		}
	}
	run(t, project, nil, actionlint, "-shellcheck", tools.Path(t, tools.ShellCheck))
}

// behindFence spells the store's host so that clients send it to a proxy.
func behindFence(b *clients.Sandbox) {
	b.Route.S3 = b.Route.S3.Via(strings.Replace(b.Route.S3.Endpoint, "127.0.0.1", "LOCALHOST", 1))
}

// programs returns a directory that has lockctl and Terraform.
func programs(t *testing.T) string {
	dir := t.TempDir()
	testbed.Must(t, os.Symlink(clients.BuildLockctl(t), filepath.Join(dir, "lockctl")))
	testbed.Must(t, os.Symlink(tools.Path(t, tools.Terraform), filepath.Join(dir, "terraform")))
	return dir
}

// repository returns a job in a directory that has lockctl in bin, and a configuration in each of dirs.
func repository(t *testing.T, dirs ...string) (*job, *clients.Sandbox) {
	b := clients.NewSandbox(t, clients.Lockfile)
	behindFence(&b)
	root := t.TempDir()
	var c *clients.Client
	for _, dir := range dirs {
		c = b.Client(tools.Terraform, filepath.Join(dir, "terraform.tfstate"))
		testbed.Must(t, os.CopyFS(filepath.Join(root, dir), os.DirFS(c.Dir)))
	}
	j, bin := newJob(t, root, append(c.Environ(), "GITHUB_ACTOR=alice")), programs(t)
	testbed.Must(t, os.Symlink(bin, filepath.Join(root, "bin")))
	writeFile(t, j.file("path"), bin+"\n")
	return j, &b
}

func (j *job) want(code int, script string) clients.Result {
	j.Helper()
	return clients.WantExit(j, code, j.step(script))
}

// commands returns the run steps of a workflow in the CI guide.
func commands(t *testing.T, heading string) (all []string) {
	var workflow struct {
		Jobs map[string]struct{ Steps []struct{ Run string } }
	}
	testbed.Must(t, yaml.Unmarshal([]byte(recipe(t, heading)), &workflow))
	for _, job := range workflow.Jobs {
		for _, step := range job.Steps {
			if step.Run != "" {
				all = append(all, step.Run)
			}
		}
	}
	return all
}

func TestTheGuidesPlanDriftAndFreezeWorkflowsWork(t *testing.T) {
	testbed.OnlyLong(t)
	t.Parallel()
	j, _ := repository(t, "prod")
	inProd := func(heading string) string { return "cd prod\n" + strings.Join(commands(t, heading), "\n") }
	j.want(2, inProd("Nightly drift"))
	j.want(0, inProd("GitHub Actions"))

	freeze := commands(t, "A freeze")
	j.want(0, freeze[0])
	testbed.WantText(t, j.want(1, inProd("GitHub Actions")).Stderr, "release freeze", "alice")
	testbed.WantText(t, j.want(0, inProd("Pull-request plans")).Stdout, "No changes")
	j.want(0, freeze[1])
	j.want(0, "lockctl list -r prod --exit-code; terraform -chdir=prod plan")
}

func TestTheGuidesGitLabPipelineApplies(t *testing.T) {
	testbed.OnlyLong(t)
	t.Parallel()
	j, b := repository(t, ".")
	var pipeline struct{ Plan, Apply struct{ Script []string } }
	testbed.Must(t, yaml.Unmarshal([]byte(recipe(t, "GitLab")), &pipeline))
	j.want(0, strings.Join(pipeline.Plan.Script, "\n"))
	j.want(0, "rm -r .terraform\n"+strings.Join(pipeline.Apply.Script, "\n"))
	testbed.WantText(t, b.Object("terraform.tfstate"), `"initial"`)
}

func TestTheGuideMovesAResourceUnderBothLocks(t *testing.T) {
	testbed.OnlyLong(t)
	t.Parallel()
	j, b := repository(t, "old", "new")
	writeFile(t, filepath.Join(j.dir, "old", "logs.tf"), `resource "terraform_data" "logs" { input = "moved" }`)
	j.want(0, "for dir in old new; do terraform -chdir=$dir init; terraform -chdir=$dir apply -auto-approve; done")
	script := strings.NewReplacer("aws_s3_bucket", "terraform_data", "  rm ", "  lockctl list -r .\n  rm ").Replace(recipe(t, "Moving a resource between two states"))
	testbed.WantText(t, j.want(0, script).Stdout, "old/terraform.tfstate", "new/terraform.tfstate")
	testbed.WantText(t, b.Object("new/terraform.tfstate"), `"moved"`, `"initial"`)
	if old := b.Object("old/terraform.tfstate"); strings.Contains(old, `"moved"`) || !strings.Contains(old, `"initial"`) {
		t.Errorf("the old state is %s", old)
	}
	testbed.Equal(t, "what is left in the directory", j.want(0, "lockctl list -r . --exit-code >&2; ls").Stdout, "bin\nnew\nold\n")
}
